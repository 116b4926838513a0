"""Limits and frontiers: known answers, larger models against an occupancy program, real time, and refusals."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.linalg import spsolve

import mdpkit as mk
from benchmarks import families, limits

TWO = mk.read(Path(__file__).parents[1] / "cases" / "two.csv", start="s")
TOTAL = mk.Total(of="reward")


def test_two_ways():
    best = pickle.loads(pickle.dumps(mk.solve(TWO, TOTAL, at_most={"cost": 1})))
    assert best.start_bounds[0] <= 4 <= best.start_bounds[1]
    assert best.gap <= 4e-6
    assert best.is_optimal
    assert best.probabilities("s") == pytest.approx({"fast": 0.25, "slow": 0.75})
    assert best.prices == pytest.approx({"cost": 2})
    assert best.slack == {"cost": 0}
    loose = mk.solve(TWO, TOTAL, at_most={"cost": 5})
    assert loose.prices == {"cost": 0}
    assert loose.slack == pytest.approx({"cost": 1})
    cheap = mk.solve(TWO, mk.Total(of="cost", minimize=True), at_least={"reward": 4})
    assert (cheap.start_value, cheap.prices["reward"]) == pytest.approx((1, 0.5))
    both = mk.solve(TWO, TOTAL, at_most={"cost": 2}, at_least={"cost": 2})
    assert (both.start_value, both.prices["cost"]) == pytest.approx((6, 2))


def test_progress_is_told():
    calls = []
    mk.solve(TWO, TOTAL, at_most={"cost": 1}, progress=lambda width, wanted: calls.append(width <= wanted))
    assert not calls[0]
    assert calls[-1]


def test_infeasible_limits_say_what_can_be_had():
    with pytest.raises(mk.Infeasible, match="cost at most -1: the least cost is 0") as caught:
        mk.solve(TWO, TOTAL, at_most={"cost": -1})
    assert pickle.loads(pickle.dumps(caught.value)).best == {"cost": 0}
    with pytest.raises(mk.Infeasible, match="Each alone, the least cost is 0, the greatest reward is 10"):
        mk.solve(TWO, TOTAL, at_most={"cost": 1}, at_least={"reward": 5})
    with pytest.raises(mk.ModelError, match="No deterministic policy was found"):
        mk.solve(TWO, TOTAL, at_most={"cost": 3}, at_least={"cost": 1}, deterministic=True)


def occupancy_optimum(model, rewards, rows, bounds, discount):
    """With a discount of None, per step in a model where every state can reach every other."""
    first, successor, probability = model.dynamics.outcomes()
    moves = sparse.csr_array((probability, successor, first), (model.n_pairs, len(model.states)))
    leaving = sparse.csr_array((np.ones(model.n_pairs), (np.arange(model.n_pairs), model.choices.owner)), moves.shape)
    balance, inflow = (leaving - (discount or 1) * moves).T.tocsr(), model.start
    if discount is None:
        balance, inflow = sparse.vstack([balance, np.ones((1, model.n_pairs))]), np.append(0 * inflow, 1)
    elif discount == 1:
        going = abs(balance.minimum(0)).sum(axis=0) > 0
        is_passing = np.bincount(model.choices.owner, going, len(inflow)) > 0
        balance, inflow = balance[is_passing], inflow[is_passing]
    return -linprog(-rewards, rows, bounds, balance, inflow).fun, moves, leaving


@pytest.mark.parametrize(
    ("family", "scale"), [("garnet", 0.002), ("maze", 0.003), ("queue", 0.004), ("inventory", 0.06)]
)
@pytest.mark.parametrize("count", [1, 3, 10])
def test_larger_models_against_the_occupancy_program(family, scale, count):
    pairs, rng = families.FAMILIES[family](scale), np.random.default_rng(count)
    costs = {f"c{k}": rng.random(len(pairs.rewards)) for k in range(count)}
    model = mk.MDP.from_pairs(pairs.transitions, {"reward": pairs.rewards, **costs}, *pairs[2:4], start=range(50))
    bounds = dict.fromkeys(costs, 0.47 / (1 - 0.95))
    solution = mk.solve(model, mk.Discounted(0.95), at_most=bounds)
    best, moves, leaving = occupancy_optimum(model, pairs.rewards, list(costs.values()), list(bounds.values()), 0.95)
    assert solution.start_value == pytest.approx(best, rel=2e-6, abs=1e-7)
    weights = solution.to_policy().weights(model.choices)
    assert np.count_nonzero(weights) <= len(model.states) + count
    chain = leaving.T @ sparse.diags_array(weights) @ moves
    flows = weights * (leaving @ spsolve((sparse.eye_array(chain.shape[0]) - 0.95 * chain.T).tocsc(), model.start))
    assert solution.start_bounds[0] - 1e-11 <= flows @ pairs.rewards <= solution.start_bounds[1] + 1e-11
    assert all(flows @ costs[name] <= bound * (1 + 1e-6) for name, bound in bounds.items())


@pytest.mark.skipif(not limits.DATA.is_dir(), reason="The published models are not there.")
@pytest.mark.parametrize("case", [limits.PUBLISHED[at] for at in (0, 2, 5)], ids=lambda case: case[0])
def test_published_values(case):
    pytest.importorskip("stormpy")
    name, constants, metric, bounds, published = case
    model = limits.our_model(name, constants)
    value = limits.solve_published(model, name, metric, bounds).start_value
    assert value == pytest.approx(published, rel=1e-6, abs=1e-4)
    if name != "rov":  # Storm is right only to 1e-4.
        sign, ((other, bound),) = 1 if name == "res" else -1, bounds.items()
        rewards, row = sign * model.measured(metric).rewards, -sign * model.measured(other).rewards
        best = occupancy_optimum(model, rewards, [row], [-sign * bound], None if name == "res" else 1)[0]
        assert value == pytest.approx(sign * best, rel=3e-6)


JOBS = [("shop", "small", "shop", 1, 3, 1, 2), ("shop", "big", "shop", 1, 10, 5, 0)]


def test_durations():
    jobs = mk.MDP.from_table(JOBS, metrics=["duration", "wear"], start="shop")
    best = mk.solve(jobs, mk.Average(), at_most={"wear": 1})  # Half of the time goes to each job.
    assert (best.start_value, best.probabilities("shop")["small"]) == pytest.approx((2.5, 5 / 6))
    best = mk.solve(jobs, mk.Discounted(0.9), at_most={"wear": 10})
    small = best.probabilities("shop")["small"]
    lost = small * 0.1 + (1 - small) * (1 - 0.9**5)
    assert (2 * small / lost, (10 - 7 * small) / lost) == pytest.approx((10, best.start_value))


@pytest.mark.parametrize("objective", [mk.Average(), mk.Discounted(rate=0.5)], ids=["average", "discounted"])
def test_rates(objective):
    def events(state, speed):
        yield speed, 0, (speed**2, 1)

    model = mk.MDP.from_function(lambda _: [1, 3], events, start=0, metrics=["power_rate", "lump_reward"], rates=True)
    time = 1 if objective.is_per_step else 2
    best = mk.solve(model, objective, at_most={"power": 5 * time})  # Half of the time is spent at each speed.
    assert (best.start_value, best.prices["power"]) == pytest.approx((2 * time, 0.25))


BETS = [
    ("play", "bold", "play", 0.5, 4),
    ("play", "bold", "ruin", 0.5, 4),
    ("play", "stop", "home", 1, 1),
    ("ruin", "wait", "ruin", 1, 0),
]


@pytest.mark.parametrize("objective", [mk.Total(), mk.Total(["ruin", "home"]), mk.Horizon(3)], ids=repr)
@pytest.mark.parametrize("ruined", [0, 0.1])
def test_a_limit_on_reaching(objective, ruined):
    """Each unit of the chance of ruin brings 8, and forgoes the 1 for going home."""
    model = mk.MDP.from_table(BETS, start={"play": 1 - ruined, "ruin": ruined})
    best = mk.solve(model, objective, at_most={mk.Reach(["ruin"]): 0.3})
    assert best.start_value == pytest.approx(1 - ruined + 7 * (0.3 - ruined))
    assert best.prices[mk.Reach(["ruin"])] == pytest.approx(7)


def test_steps_and_terminal_values():
    def market(price):
        rows = [("open", "sell", "sold", 1, price, 0), ("open", "wait", "open", 1, 0, 1)]
        return mk.MDP.from_table(rows, metrics=["waited"], start="open")

    model = mk.MDP.from_steps([market(4), market(10)])
    assert mk.solve(model, mk.Horizon(2), at_most={"waited": 0.5}).start_value == pytest.approx(7)
    keeping = mk.Horizon(2, terminal_values={"open": 30})
    assert mk.solve(model, keeping, at_most={"waited": 0.5}).start_value == pytest.approx(10.5)
    assert mk.solve(model, keeping, at_least={mk.Reach("sold"): 0.5}).start_value == pytest.approx(20)
    found = mk.frontier(model, keeping, mk.Horizon(2, of="waited", minimize=True))
    assert np.allclose(found.to_frame().rows(), [(30, 2), (4, 0)])


def test_rare_switches_stand_in_for_memory():
    rows = [
        ("a", "stay", "a", 1, 1, 1),
        ("a", "go", "b", 1, 0, 1),
        ("b", "stay", "b", 1, 0, 0),
        ("b", "go", "a", 1, 0, 1),
    ]
    model = mk.MDP.from_table(rows, metrics=["noise"], start="a")
    assert mk.solve(model, mk.Average(), at_most={"noise": 0.25}).start_value == pytest.approx(0.25)
    with pytest.raises(mk.ModelError, match=r"about 0\.25, but .* needs memory"):
        mk.solve(mk.MDP.from_table(rows[:3], metrics=["noise"], start="a"), mk.Average(), at_most={"noise": 0.25})


def test_a_policy_rests_out_of_the_way():
    """The one risky cell leads to the pit a fifth of the time. To risk less, some walkers must stay away for ever."""
    model = mk.Maze.parse(["#####F#", "...S..G", "#####F#"]).to_mdp(slip=0.2)
    best = mk.solve(model, mk.Total(), at_most={mk.Reach("pit"): 0.05})
    assert best.start_value == pytest.approx(0.15)
    assert mk.evaluate(model, best, mk.Reach("gate")).start_value == pytest.approx(0.2)


def test_tolerances_at_the_extremes():
    assert mk.solve(TWO, TOTAL, at_most={"cost": 1}, atol=0).gap <= 4e-6
    assert mk.solve(TWO, TOTAL, at_most={"cost": 1}, rtol=0).gap <= 1e-8
    with pytest.raises(mk.NotCertified):
        mk.solve(TWO, TOTAL, at_most={"cost": 1}, rtol=0, atol=1e-20)


LOOP = mk.MDP.from_table([("s", "spin", "s", 1, 1, 1), ("s", "go", "end", 1, 0, 0)], metrics=["fuel"], start="s")
STUCK = mk.MDP.from_table([("s", "spin", "s", 1, 0, 1)], metrics=["fuel"], start="s")
MACHINE = mk.read(mk.example("machine"), start="new")


@pytest.mark.parametrize(
    ("model", "objective", "at_most", "words"),
    [
        (mk.read(mk.example("machine")), mk.Average(), {"reward": 1}, "the model has none"),
        (TWO, TOTAL, {"fuel": 1}, "no metric 'fuel'"),
        (TWO, TOTAL, {"cost": np.nan}, "finite number"),
        (TWO, mk.Discounted(0.9, of="reward", temperature=1), {"cost": 1}, "temperature"),
        (TWO, mk.Reach("end"), {"cost": 1}, "not with Reach"),
        (TWO, mk.Horizon(0, of="reward"), {"cost": 1}, "horizon of 0"),
        (TWO, mk.Discounted(0.9, of="reward"), {mk.Reach("end"): 1}, "only with the total"),
        (TWO, TOTAL, {mk.Reach("end", within=2): 1}, "as many steps"),
        (MACHINE, mk.Horizon(9), {mk.Reach("broken"): 0.1}, "may need to remember"),
        (LOOP, mk.Total(), {"fuel": 1}, "total of reward infinite"),
        (STUCK, mk.Total(), {"fuel": 1}, "from being infinite"),
    ],
)
def test_refusals(model, objective, at_most, words):
    with pytest.raises(mk.ModelError, match=words):
        mk.solve(model, objective, at_most=at_most)


def test_other_refusals(tmp_path):
    with pytest.raises(mk.ModelError, match="checkpoint"):
        mk.solve(TWO, mk.Discounted(0.9, of="reward"), at_most={"cost": 1}, checkpoint=tmp_path / "saved")
    with pytest.raises(TypeError, match="must be like"):
        mk.solve(TWO, TOTAL, at_most=1)
    with pytest.raises(mk.ModelError, match="of one kind"):
        mk.frontier(TWO, TOTAL, mk.Discounted(0.9, of="cost", minimize=True))
