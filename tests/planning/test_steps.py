"""Rows that differ by step, goals within so many steps, and rewards at the end."""

import pickle
from fractions import Fraction
from random import Random

import pytest

import mdpkit as mk
from tests.planning import exact
from tests.planning.test_promise import CASES, noting

PLAN = "stage,state,action,to,p,reward\n0,open,sell,done,1,4\n0,open,wait,open,1,0\n"
PLAN += "1,open,sell,done,1,10\n1,open,wait,open,1,0\n"


def backwards(steps, discount, pick, last=None):
    """The values at each step, where `pick(step, state, {action: q})` gives a state's."""
    stages = [last or {}]
    for step, rows in reversed(list(enumerate(steps))):
        q = {s: {a: exact.exact_row(outcomes) for a, outcomes in rows[s].items()} for s in rows}
        q = {s: {a: r + Fraction(discount) * exact.mean(p, stages[0]) for a, (p, r) in q[s].items()} for s in q}
        stages.insert(0, (last or {}) | {s: pick(step, s, q[s]) for s in q if q[s]})
    return stages[:-1]


def assert_every_step(solution, steps, discount, last=None):
    best, frame = min if solution.minimize else max, solution.to_frame()

    def followed(step, state, q):
        return sum(q[action] for action in solution.probabilities(state, step)) / len(
            solution.probabilities(state, step)
        )

    for pick in [followed] + [lambda step, state, q: best(q.values())] * solution.is_optimal:
        values = backwards(steps, discount, pick, last)
        for step, state, lower, upper in frame.select("step", "state", "lower", "upper").rows():
            assert lower <= values[step].get(state, 0) <= upper


def test_rows_that_differ_by_step():
    for seed in range(CASES):
        with noting(seed):
            rng = Random(seed)
            kinds = [exact.random_model(rng, lambda rng: rng.choice([0, 1, -1, 0.3])) for _ in range(3)]
            kinds = [{s: kind.get(s) or {7: [(1, 0, 2)]} for s in range(7)} for kind in kinds]
            steps = [rng.choice(kinds) for _ in range(rng.randint(2, 5))]
            rows = [(t, s, a, *o) for t, kind in enumerate(steps) for s in kind for a in kind[s] for o in kind[s][a]]
            names = "period", "state", "action", "probability", "next_state", "reward"
            table = [dict(zip(names, (2030 + t, *row), strict=True)) for t, *row in rng.sample(rows, len(rows))]
            objective = mk.Horizon(len(steps), rng.choice([1, 0.9]), minimize=rng.random() < 0.5)
            for model in mk.MDP.from_steps(list(map(exact.build, steps))), mk.MDP.from_table(table):
                solution = pickle.loads(pickle.dumps(mk.solve(model, objective)))
                for each in solution, mk.evaluate(model, solution, objective), mk.evaluate(model, "uniform", objective):
                    assert_every_step(each, steps, objective.discount)
                assert solution.q(0, 1)[solution.action(0, 1)] == pytest.approx(solution.value(0, 1))


def test_a_goal_within_so_many_steps(either_way):
    for seed in range(CASES):
        with noting(seed):
            rng = Random(seed)
            rows = exact.random_model(rng, lambda rng: 0)
            goal, avoid, within = rng.choice(list(rows)), rng.choice(list(rows)), rng.randint(1, 6)
            objective = mk.Reach(goal, avoid, within=within, minimize=rng.random() < 0.5)
            model, going = exact.build(rows), rows | {goal: {}, avoid: {}}
            for solution in mk.solve(model, objective), mk.evaluate(model, "uniform", objective):
                assert_every_step(solution, [going] * within, 1, {goal: 1})
                assert (solution.action(goal), solution.value(goal)) == (None, 1)


def test_a_rare_arrival_keeps_its_digits():
    model = mk.MDP.from_table([(s, "go", t, p, 0) for s in range(30) for t, p in [(s + 1, 1e-3), (0, 0.999)]], start=0)
    assert mk.solve(model, mk.Reach(30, within=30)).start_value == pytest.approx(1e-90, rel=1e-9, abs=0)
    assert mk.solve(model, mk.Reach(30, within=29)).start_bounds == (0, 0)
    assert mk.solve(model, mk.Reach(0, within=0)).start_value == 1


def test_a_goal_may_list_sets_and_states():
    model = mk.Maze.parse("FSG\n#.#").to_mdp()
    assert model.members(["gate", "pit", (1, 1)]).tolist() == [True, False, True, True]
    assert mk.solve(model, mk.Reach(["gate", "pit"], within=1)).start_value == pytest.approx(1)


def test_what_steps_have_alike_is_stored_once():
    first = mk.gallery.forest(50)
    later = [mk.gallery.forest(50).replace(rewards=lambda state, action, price=price: price) for price in (1, 2, 1)]
    model = mk.MDP.from_steps([first, *later])
    assert len({id(model.at(step).dynamics) for step in range(4)}) == 1
    assert model.at(1).table is model.at(3).table
    assert (model.steps, model.start.tolist()) == (4, first.start.tolist())


def test_steps_may_list_only_the_states_that_they_can_be_in():
    first = mk.MDP.from_table([("young", "save", "rich", 0.5, -1), ("young", "save", "poor", 0.5, -1)], start="young")
    second = mk.MDP.from_table(
        [("poor", "work", "gone", 1, 2), ("rich", "rest", "gone", 1, 8), ("rich", "work", "gone", 1, 3)]
    )
    solution = mk.solve(model := mk.MDP.from_steps([first, second]), mk.Horizon(2))
    assert (solution.start_value, solution.action("rich", 1), solution.action("rich")) == (4, "rest", None)
    lazy = {"young": "save", "poor": "work", "rich": "work"}
    assert mk.evaluate(model, lazy, mk.Horizon(2)).start_value == 1.5
    played = mk.simulate(model, solution, mk.Horizon(2))
    assert set(played.returns) == {1, 7}
    assert set(played.to_frame().select("step", "state", "next_state").rows()) == {
        (0, "young", "rich"), (0, "young", "poor"), (1, "rich", "gone"), (1, "poor", "gone")
    }  # fmt: skip
    with pytest.raises(mk.ModelError, match=r"Step 1: .* no action for state 'poor'"):
        mk.evaluate(model, {"young": "save", "rich": "rest"}, mk.Horizon(2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAN.replace("\n1,", "\n2,"), "line 4: the stage is 2, and the one before it is 0. Add the rows for 1"),
        (PLAN + "3,open,sell,done,1,1\n", "line 6: the stage is 3, and the one before it is 1"),
        (PLAN.replace("\n1,", "\nlate,"), "line 4: the stage is late. It must be a whole number"),
        (PLAN + ",open,sell,done,1,1\n", "line 6: the stage is missing"),
        (PLAN + "0,done,rest,done,1,1\n", "line 2: this row leads to state 'done', which has no rows at the next step"),
        (PLAN + "1,open,sell,done,1,1\n", "line 4: .* sum to 2"),
    ],
)
def test_faults_in_the_steps(text, message, save):
    with pytest.raises(mk.ModelError, match=message):
        mk.read(save(text))


def test_only_a_horizon_goes_with_steps(save, tmp_path):
    model = mk.read(save(PLAN), start="open")
    assert [mk.solve(model, mk.Horizon(steps)).start_value for steps in (1, 2)] == [4, 10]
    for objective in mk.Horizon(3), mk.Discounted(0.9), mk.Total(), mk.Average(), mk.Reach("done"):
        with pytest.raises(mk.ModelError, match="must be a horizon of 1 to 2 steps"):
            mk.solve(model, objective)
    for call in (
        lambda: mk.learn(model, mk.QLearning(), mk.Total(), steps=10),
        lambda: mk.long_run_distribution(model, "uniform"),
        lambda: mk.solve(model, mk.Horizon(2), checkpoint=tmp_path / "saved"),
        lambda: model.outcomes("open", "sell"),
    ):
        with pytest.raises(mk.ModelError, match="same at every step"):
            call()


ROAD = "state,action,next_state,probability\nroad,drive,town,0.8\nroad,drive,ditch,0.2\n"


def test_a_terminal_state_earns_its_reward_a_step_after_arriving(save):
    apart = mk.read(save(ROAD), rewards=save("state,reward\nroad,-1\ntown,10\nditch,-10\n", "rewards.csv"))
    rows = (
        "state,action,next_state,p,reward\nroad,drive,town,0.8,-1\nroad,drive,ditch,0.2,-1\ntown,,,,10\nditch,,,,-10\n"
    )
    for model in apart, mk.read(save(rows)):
        assert mk.solve(model, mk.Total()).value("road") == pytest.approx(5)
        assert mk.evaluate(model, {"road": "drive"}, mk.Discounted(0.5)).value("road") == pytest.approx(2)
        assert [mk.solve(model, mk.Horizon(n)).value("road") for n in (1, 2, 3)] == pytest.approx([-1, 5, 5])
        assert mk.solve(model, mk.Reach("town")).value("road") == pytest.approx(0.8)
        assert mk.expected_steps(model, {"road": "drive"}).value("road") == pytest.approx(1)
        with pytest.raises(mk.ModelError, match="'town' earns its reward a step after"):
            mk.solve(model, mk.Total(["town", "ditch"]))


def test_the_grid_of_russell_and_norvig():
    """Their figure 17.3, in the third edition."""
    cells = [(x, y) for x in range(1, 5) for y in range(1, 4) if (x, y) != (2, 2)]
    ends, rows = {(4, 3): 1, (4, 2): -1}, []
    for x, y in set(cells) - set(ends):
        for dx, dy in (0, 1), (0, -1), (1, 0), (-1, 0):
            for p, after in (0.8, (x + dx, y + dy)), (0.1, (x + dy, y + dx)), (0.1, (x - dy, y - dx)):
                rows.append((x, y, f"{dx} {dy}", *(after if after in cells else (x, y)), p))
    table = dict(zip(["x", "y", "action", "next_x", "next_y", "p"], zip(*rows, strict=True), strict=True))
    rewards = [{"x": x, "y": y, "reward": ends.get((x, y), -0.04)} for x, y in cells]
    solution = mk.solve(mk.MDP.from_table(table, rewards=rewards, variables=["x", "y"]), mk.Total())
    published = {(1, 1): 0.705, (3, 1): 0.611, (4, 1): 0.388, (3, 2): 0.660, (3, 3): 0.918, (4, 3): 1}
    assert {cell: round(solution.value(cell), 3) for cell in published} == published
