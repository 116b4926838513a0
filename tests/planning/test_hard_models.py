"""Models that are large, stiff or full of ties, against closed forms and SciPy's sparse LU."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import mdpkit as mk
from benchmarks.families import FAMILIES, Pairs, every_pair, pairs, shuffled
from mdpkit.planning.graph.strong_components import strong_components
from mdpkit.support import threads
from tests.planning import exact
from tests.planning.reference import best_q, build, policy_values, rows_of


@cache
def family(name, shuffle=False):
    model = FAMILIES[name]({"forest": 0.003, "garnet": 0.01, "inventory": 0.2, "fishery": 0.1}.get(name, 0.03), seed=1)
    return shuffled(model) if shuffle else model


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("name", FAMILIES)
def test_discounted_families(name, shuffle):
    model = family(name, shuffle)
    solution = mk.solve(build(model), mk.Discounted(model.discount), atol=2e-6, rtol=0)
    assert (solution.upper - solution.lower).max() <= 2e-6
    own = optimum = policy_values(model, solution.policy, model.discount)
    for _ in range(200):  # These values rise towards the optimum, and would cross a false upper bound.
        optimum = best_q(model, optimum, model.discount)
    slack = 1e-12 * np.abs(own).max()
    assert (solution.lower - slack <= own).all()
    assert (optimum <= solution.upper + slack).all()


@pytest.mark.parametrize("name", ["garnet", "maze", "queue", "seasons", "islands", "pendulum", "savings"])
def test_discount_near_one_and_the_average(name):
    """(1 - discount) times the value tends to the gain."""
    model, discount = family(name), 1 - 1e-8
    gain = mk.solve(build(model), mk.Average())
    own = policy_values(model, gain.policy, discount) * (1 - discount)
    assert own == pytest.approx(gain.values, abs=1e-4)
    assert mk.solve(build(model), mk.Discounted(discount)).values * (1 - discount) == pytest.approx(own, abs=1e-4)


@pytest.mark.parametrize("name", ["garnet", "maze", "queue", "forest", "inventory"])
def test_horizon_families(name):
    model = family(name)
    solution, values = mk.solve(build(model), mk.Horizon(30)), [np.zeros(model.transitions.shape[1])]
    for _ in range(30):
        values.insert(0, best_q(model, values[0], 1))
    frame = solution.to_frame()
    assert frame["value"].to_numpy() == pytest.approx(np.concatenate(values[:-1]), rel=1e-12, abs=1e-12)
    rows = rows_of(model, frame.filter(step=7)["action"].to_numpy())
    assert model.rewards[rows] + model.transitions[rows] @ values[8] == pytest.approx(values[7], rel=1e-12, abs=1e-12)


def test_total_with_a_cost_for_each_step():
    model = family("maze")
    goes_on = model.transitions[np.arange(len(model.states)), model.states].A1 < 0.999
    goes_on = goes_on.reshape(-1, 4).any(axis=1)[model.states]
    model = model._replace(rewards=model.rewards - 0.01 * goes_on)
    solution = mk.solve(build(model), mk.Total())
    finite = np.isfinite(solution.values)
    own = policy_values(model, solution.policy, 1 - 1e-13)
    assert (own[~finite] < -1e9).all()
    assert solution.values[finite] == pytest.approx(own[finite], abs=1e-7)
    assert best_q(model, own, 1)[finite] == pytest.approx(own[finite], abs=1e-7)


@pytest.mark.parametrize("objective", [mk.Discounted(0.5), mk.Discounted(0.999), mk.Total()])
@pytest.mark.parametrize("pit", [False, True])
@pytest.mark.parametrize("numbering", ["forwards", "backwards", "random"])
@pytest.mark.parametrize("towards", [0, 1])
def test_corridor_leads_to_the_prize(towards, numbering, pit, objective):
    n = 5000
    label = {
        "forwards": range(n),
        "backwards": range(n)[::-1],
        "random": np.random.default_rng(0).permutation(n).tolist(),
    }[numbering]
    rows = [(label[i], towards, label[i + 1], 1, float(i == n - 2)) for i in range(pit, n - 1)]
    rows += [(label[i], 1 - towards, label[max(i - 1, 0)], 1, -float(pit and i == 1)) for i in range(pit, n - 1)]
    solution = mk.solve(mk.MDP.from_table(sorted(rows)), objective)
    assert {solution.action(label[i]) for i in range(pit, n - 1)} == {towards}


def test_corridor_with_a_cost_for_each_step():
    rows = [(i, a, max(i + step, 0), 1, -1) for i in range(500) for a, step in (("back", -1), ("on", 1))]
    assert set(mk.solve(mk.MDP.from_table(rows), mk.Discounted(0.5)).policy) == {"on", None}


def test_corridor_with_uneven_costs():
    rows = [(i, a, max(i + step, 0), 1, -2 + i % 2) for i in range(2000) for a, step in (("back", -1), ("on", 1))]
    assert set(mk.solve(mk.MDP.from_table(rows), mk.Discounted(0.9)).policy) == {"on", None}


@pytest.mark.parametrize("objective", [mk.Total(), mk.Reach(2000), mk.Discounted(0.99)])
def test_a_faint_chance_beats_quitting(objective):
    rows = [(i, "quit", -1, 1, 0) for i in range(2000)] + [(i, "on", -1, 0.5, 0) for i in range(2000)]
    rows += [(i, "on", i + 1, 0.5, float(i == 1999)) for i in range(2000)]
    assert set(mk.solve(mk.MDP.from_table(rows), objective).policy) == {"on", None}


@pytest.mark.parametrize(("faults", "chance"), [(2, 1e-9), (3, 1e-6), (120, 0.4)])
def test_rare_events(faults, chance):
    """A system that fails after some faults in a row runs for 1e18 steps or more."""
    model = {i: {0: [(chance, i + 1, 1), (1 - chance, max(i - 1, 0), 1)]} for i in range(faults)}
    model |= {faults: {0: [(0.3, faults + 1, 0), (0.7, faults + 2, 0)]}, faults + 1: {}, faults + 2: {}}
    assert mk.solve(exact.build(model), mk.Reach(faults + 1)).value(0) == pytest.approx(0.3)
    up = [1 / chance]  # The expected time to climb each rung.
    for _ in range(faults - 1):
        up.append((1 + (1 - chance) * up[-1]) / chance)
    assert mk.solve(exact.build(model), mk.Total()).value(0) == pytest.approx(sum(up))


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_large_frozen_lake(seed):
    """The best policies take astronomically long. Value iteration from 0 never overshoots, so it checks the ceiling."""
    lakes = pytest.importorskip("gymnasium.envs.toy_text.frozen_lake")
    model = mk.MDP.from_gymnasium(lakes.FrozenLakeEnv(desc=lakes.generate_random_map(30, 0.9, seed)))
    solution = mk.solve(model, mk.Total())
    assert (mk.solve(model, mk.Horizon(3000)).lower <= solution.upper).all()
    assert mk.evaluate(model, solution, mk.Total()).values == pytest.approx(solution.values, rel=2e-6, abs=1e-9)
    assert 0 < solution.start_value <= 1 + 1e-6


def test_river_swim_takes_few_rounds():
    n, rounds = 20_000, []
    s, a = every_pair(n, 2)
    chances = np.where(a[:, None], [0.05, 0.6, 0.35], [1, 0, 0])
    rewards = (s == n - 1) * a + 0.005 * (s == 0) * (1 - a)
    model = pairs(np.clip(s[:, None] + [-1, 0, 1], 0, n - 1), chances, rewards, s, a, 0.9999)
    solution = mk.solve(build(model), mk.Discounted(0.9999), progress=lambda *_: rounds.append(1))
    assert solution.values == pytest.approx(policy_values(model, solution.policy, 0.9999))
    assert len(rounds) < 50


def drifting_corridor(n, first):
    """Every policy leaves at the far end, but one that drifts back takes 9^n steps."""
    chances = (0.1, 0.9) if first == "back" else (0.9, 0.1)
    rows = [(i, a, i + 1, p, 0) for i in range(n) for a, p in enumerate(chances)]
    rows += [(i, a, max(i - 1, 0), 1 - p, 0) for i in range(n) for a, p in enumerate(chances)]
    return mk.MDP.from_table([*rows, (n, 0, n + 1, 0.3, 1), (n, 0, n + 2, 0.7, -2)])


@pytest.mark.parametrize("first", ["back", "on"])
@pytest.mark.parametrize("n", [30, 2000])
@pytest.mark.parametrize("minimize", [False, True])
def test_ties_with_a_policy_that_dawdles(minimize, n, first):
    model = drifting_corridor(n, first)
    assert mk.solve(model, mk.Total(minimize=minimize)).values[: n + 1] == pytest.approx(-1.1)
    assert mk.solve(model, mk.Reach(n + 1, minimize=minimize)).values[: n + 1] == pytest.approx(0.3)


def test_tiny_probabilities_keep_their_relative_precision():
    """Gambler's ruin against the odds, down to 1e-190."""
    n = 200
    rows = [(i, "bet", i + step, p, 0) for i in range(1, n) for step, p in ((1, 0.1), (-1, 0.9))]
    values = mk.solve(mk.MDP.from_table(rows), mk.Reach(n)).values
    assert values == pytest.approx((9.0 ** np.arange(n + 1) - 1) / (9.0**n - 1), rel=1e-6, abs=0)


@pytest.mark.parametrize("detour", [False, True])
def test_a_long_walk_with_waiting_allowed(detour):
    """Finding the end components one whole pass at a time would take quadratic time here."""
    n = 50_000
    s, a = every_pair(2 * (n + 1), 2)
    moves, waiting = (a == 1) & (s % n > 0) & (s < n), (s + detour * (n + 1)) % (2 * n + 2)
    successors = np.stack([np.where(moves, s + step, waiting) for step in (-1, 1)], 1)
    model = pairs(successors, np.full((len(s), 2), 0.5), 0 * s, s, a, 1)
    assert mk.solve(build(model), mk.Reach(n)).values[: n + 1] == pytest.approx(np.arange(n + 1) / n)


@pytest.mark.parametrize("objective", [mk.Discounted(0.9), mk.Horizon(40, 0.9), mk.Total()])
def test_one_huge_penalty_loosens_nothing(objective):
    rows = [("a", "go", "b", 1, 1), ("a", "jump", "cliff", 1, 0), ("b", "go", "c", 1, -1), ("c", "go", "d", 1, 0)]
    solution = mk.solve(mk.MDP.from_table([*rows, ("cliff", "fall", "d", 1, -1e12)]), objective)
    assert (solution.upper - solution.lower <= 1e-9 + 1e-6 * np.abs(solution.values)).all()


@pytest.mark.parametrize("objective", [mk.Discounted(0.999999), mk.Discounted(0.9), mk.Average(), mk.Horizon(5)])
def test_impossible_tolerance_is_refused_with_true_bounds(objective):
    model = build(family("garnet"))
    with pytest.raises(mk.NotCertified, match="Allow atol=") as refusal:
        mk.solve(model, objective, atol=1e-30, rtol=0)
    solution = mk.solve(model, objective)
    assert (refusal.value.lower <= solution.upper).all()
    assert (refusal.value.upper >= solution.lower).all()
    assert refusal.value.upper == pytest.approx(refusal.value.lower, rel=1e-9)


def test_one_huge_penalty_leaves_the_gain_tight():
    rows = [("a", "stay", "a", 1, 0.1), ("a", "jump", "b", 1, 2), ("b", "climb", "a", 1, -1e12 / 3)]
    solution = mk.solve(mk.MDP.from_table(rows), mk.Average())
    assert [*solution.lower, *solution.upper] == pytest.approx([0.1] * 4)


def test_a_discount_very_near_one():
    model = {
        0: {0: [(1, 0, 1)], 1: [(1, 1, 5)]},
        1: {0: [(0.5, 1, 0.3), (0.5, 2, 0)]},
        2: {0: [(1, 2, -1)], 1: [(1, 1, 0)]},
    }
    for objective in mk.Discounted(1 - 1e-9), mk.Discounted(1 - 1e-12):
        exact.assert_promise(model, objective, mk.solve(exact.build(model), objective))


def test_warm_start_saves_work():
    model, rounds = family("seasons"), []
    changed = build(model._replace(rewards=model.rewards * 1.000001))
    earlier = mk.solve(build(model), mk.Discounted(0.995))
    cold = mk.solve(changed, mk.Discounted(0.995), progress=lambda *_: rounds.append("cold"))
    warm = mk.solve(changed, mk.Discounted(0.995), progress=lambda *_: rounds.append("warm"), warm_start=earlier)
    assert warm.values == pytest.approx(cold.values, rel=2e-6)
    mk.solve(changed, mk.Discounted(0.995), rtol=1e-5, progress=lambda *_: rounds.append("again"), warm_start=warm)
    assert 1 == rounds.count("again") < rounds.count("warm") < rounds.count("cold")


def solved_values(name="maze"):
    return mk.solve(build(family(name)), mk.Discounted(0.99)).values


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_same_bits_on_any_threads_and_after_a_fork(monkeypatch):
    alone = solved_values()
    monkeypatch.setattr(threads, "SMALLEST_BLOCK", 100)
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(values, alone) for values in pool.map(solved_values, ["maze"] * 4))
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as workers:
            assert np.array_equal(workers.apply_async(solved_values).get(60), alone)


@pytest.mark.parametrize("arrangement", ["sorted", "middle swapped", "middle repeated"])
@pytest.mark.parametrize("objective", [mk.Discounted(0.9), mk.Horizon(300, 0.9)], ids=str)
def test_rows_whose_ends_suggest_that_they_have_no_gaps(arrangement, objective):
    rng, (states, actions), width = np.random.default_rng(0), every_pair(150, 3), 20
    successors = rng.integers(150 - width, size=(450, 1)) + np.arange(width)
    if arrangement != "sorted":
        successors[-3:, [1, 18]] = successors[-3:, [18, 1 if arrangement == "middle swapped" else 18]]
    chances = rng.dirichlet(np.ones(width), 450)
    matrix = sparse.csr_matrix((chances.ravel(), successors.ravel(), np.arange(451) * width), (450, 150))
    model = Pairs(matrix, rng.normal(size=450), states, actions, 0.9)
    solution = mk.solve(build(model), objective, atol=1e-9, rtol=0)
    expected = policy_values(model, solution.policy, 0.9)
    assert solution.values == pytest.approx(expected, abs=2e-9)
    assert best_q(model, expected, 0.9) == pytest.approx(expected, abs=2e-9)


@pytest.mark.parametrize("drift", [-3, 0, 3])
def test_strong_components_against_scipy(drift):
    for seed in range(20):
        rng, (states, actions) = np.random.default_rng(seed), every_pair(60, 2)
        successors = np.clip(states[:, None] + drift + rng.integers(-4, 5, (120, 2)), 0, 59)
        model, allowed = pairs(successors, np.full((120, 2), 0.5), states, states, actions, 1), rng.random(120) < 0.7
        tails, heads = states[allowed].repeat(2), successors[allowed].ravel()
        count, expected = connected_components(
            sparse.coo_array((np.ones(len(tails)), (tails, heads)), (60, 60)), connection="strong"
        )
        component, order, number = strong_components(build(model).dynamics, allowed=allowed)
        assert number == count == len(set(zip(component, expected, strict=True)))
        assert (component[heads] <= component[tails]).all()
        assert sorted(order) == list(range(60))
        assert (np.diff(component[order].astype(int)) >= 0).all()


def test_news_of_a_far_prize_takes_few_rounds():
    """Improving the policy alone would turn about two cells a round, and the discount lets it matter for 130."""
    model, rounds = mk.Maze.parse("\n".join(["." * 150] * 149 + ["." * 149 + "G"])).to_mdp(slip=0.2), []
    solution = mk.solve(model, mk.Discounted(0.9), progress=lambda *widths: rounds.append(widths))
    assert len(rounds) < 25
    assert set(solution.policy[:-1]) == {"down", "right"}
