"""Whatever the certificate is handed, and whatever a method does, no bound is false."""

import ast
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.planning import certify as core
from mdpkit.planning.certify.by_state import certify_by_elimination, certify_by_state
from mdpkit.planning.certify.gains import certify_chain_gains, certify_gains
from mdpkit.planning.certify.span import certify
from mdpkit.planning.methods import howard, iteration, ordering, search, tuning
from mdpkit.planning.methods.equations import evaluation, incomplete
from mdpkit.planning.operators.table import TableOperator
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import NONE
from tests.planning import exact
from tests.planning.reference import assert_true_bounds, build, optimal_values
from tests.planning.samples import SAMPLES


def test_the_core_imports_nothing_from_the_methods():
    planning = Path(core.__file__).parents[1]
    for path in [*planning.glob("certify/*.py"), *planning.glob("operators/*.py"), planning / "problem.py"]:
        imported = [node.module for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)]
        assert not [name for name in imported if ".methods" in name or ".driver" in name or ".objectives" in name]


def spoiled(values, rng):
    """From a last digit to nonsense."""
    scale = rng.choice([0, 1e-15, 1e-9, 1e-3, 1, 1e9])
    values = np.array([float(value) * (1 + scale * rng.gauss()) + scale * rng.gauss() for value in values])
    if rng.random() < 0.15:
        values[rng.randrange(len(values))] = rng.choice([np.nan, np.inf, -np.inf, 1e308])
    return values


def ending_model(rng):
    """Every pair may end, so that there is a total."""
    model = exact.random_model(rng, lambda rng: rng.choice([0, 1, -1, rng.uniform(-5, 5)]))
    end = len(model) + 100
    halved = {
        s: {a: [(p / 2, t, r) for p, t, r in row] + [(0.5, end, 0)] for a, row in model[s].items()} for s in model
    }
    return halved | {end: {}}


def assert_true(model, built, objective, answer):
    best = exact.optimal_values(model, objective)
    actions = mk.Policy.from_pairs(built.choices, answer.policy)
    for values in best, exact.policy_values(model, actions, objective):
        for state, lower, upper in zip(built.states, answer.lower, answer.upper, strict=True):
            assert lower <= values[state] <= upper


@np.errstate(all="ignore")
@pytest.mark.parametrize("discount", [0, 0.9, 0.999999, 1])
def test_wrong_values_and_wrong_policies(discount, either_way):
    finite = 0
    for seed in range(60):
        rng = Random(seed)
        model, objective = ending_model(rng), mk.Discounted(discount) if discount < 1 else mk.Total()
        built, best = exact.build(model), exact.optimal_values(model, objective)
        problem, n = Problem(built.dynamics, built.rewards, float(discount)), len(built.states)
        operator = TableOperator(problem)
        for _ in range(4):
            values = spoiled([best[state] for state in built.states], rng)
            policy = np.array([rng.choice([*range(built.n_pairs), NONE]) for _ in range(n)], np.uint32)
            below, above = (spoiled(np.full(n, rng.choice([0, 1e-8, 100])), rng) for _ in range(2))
            order = np.array(rng.sample(range(n), n) if rng.random() < 0.8 else [0] * n, np.uint32)
            answers = [certify_by_state(problem, values, policy, below, above)]
            answers += [certify(operator, values, policy)] if discount < 1 else []
            for answer in filter(None, [*answers, certify_by_elimination(problem, policy, order, 1e6)]):
                assert_true(model, built, objective, answer)
            finite += np.isfinite(answers[0].lower).all() + np.isfinite(answers[0].upper).all()
    assert finite > 40, "Infinite bounds are true, but would test nothing."


@np.errstate(all="ignore")
def test_wrong_relative_values():
    for seed in range(60):
        rng = Random(seed)
        model = {
            s: {a: [(0.5, (s + 1) % 4, rng.gauss()), (0.5, rng.randrange(4), 0)] for a in (0, 1)} for s in range(4)
        }
        built = exact.build(model)
        problem = Problem(built.dynamics, built.rewards, 1.0)
        relative = spoiled(mk.solve(built, mk.Average()).relative_values, rng)
        found, _ = certify_gains(problem, np.zeros(1, np.uint32), relative, precisely=bool(seed % 2))
        assert_true(
            model, built, mk.Average(), found._replace(lower=found.lower.repeat(4), upper=found.upper.repeat(4))
        )
        assert_true(model, built, mk.Average(), certify(TableOperator(problem), relative, found.policy[::-1]))


def test_the_gain_of_a_chain_in_any_order():
    proven = 0
    for seed in range(60):
        rng = Random(seed)
        rare = rng.choice([0.5, 2.0**-20, 2.0**-45])
        model = {s: {0: [(rare, (s + 1) % 5, rng.gauss()), (1 - rare, rng.randrange(5), 0)]} for s in range(5)}
        built = exact.build(model)
        order = np.array(rng.sample(range(5), 5) if seed % 6 else [0, 1, 2, 2, 4], np.uint32)
        if bounds := certify_chain_gains(
            Problem(built.dynamics, built.rewards, 1.0), np.zeros(1, np.uint32), order, 1e6
        ):
            assert bounds[0][0] <= exact.optimal_values(model, mk.Average())[0] <= bounds[1][0]
            proven += 1
    assert proven == 50


@np.errstate(all="ignore")
def test_nonsense_leaves_nothing_behind_in_an_operator_that_skips_pairs():
    model = SAMPLES["garnet"](0)
    built = build(model)
    operator, best = TableOperator(Problem(built.dynamics, built.rewards, 0.99)), optimal_values(model, [0] * 500, 0.99)
    for nonsense in np.nan, np.inf, -np.inf, 1e300, -1e300:
        for values in np.where(np.arange(500) == 7, nonsense, best), np.zeros(500):
            answer = certify(operator, values, built.dynamics.first_pair[:-1])
            assert ((answer.lower <= best) & (best <= answer.upper)).all()


def noise(array, rng):
    if array.dtype == float:
        array += 1e-3 * rng.normal(size=len(array)) * (1 + np.abs(array))
    else:
        array[array != NONE] = rng.permutation(array[array != NONE])


def skipped_row(array, rng):
    array[len(array) // 2] = 0


def wrong_numbering(array, rng):
    movable = array != NONE
    array[movable] = np.roll(array[movable], 1)


METHODS = {
    # The place, what to spoil given the arguments and the result, and the samples that run it.
    "dense": (howard, "policy_iteration", lambda given, _: given[-2:], ["small"]),
    "sweeps": (
        "mdpkit.planning.operators.table",
        "sweep_to_and_fro",
        lambda given, _: given[2:5:2],
        ["leaking"],
    ),
    "Gauss-Seidel": (search, "gauss_seidel", lambda given, _: given[2:3], ["acyclic", "acyclic total", "corridor"]),
    "BiCGSTAB": (evaluation, "bicgstab", lambda _, found: found[:1], ["shared rows"]),
    "elimination": (evaluation, "solve", lambda _, found: [found], ["corridor"]),
    "incomplete elimination": (incomplete, "_substitute", lambda given, _: given[1:], ["clusters"]),
    "climbing": (iteration, "climb", lambda given, _: given[3:4], ["quantities"]),
    "marching": (ordering, "march", lambda _, found: found[:1], ["maze"]),
    "renumbering": (ordering.Renumbering, "restored_policy", lambda _, found: [found], ["maze", "corridor"]),
    "Dijkstra": ("mdpkit.planning.objectives.total", "shortest_paths", lambda _, found: found, ["roads"]),
    "steering": ("mdpkit.planning.driver.span", "steered_policy", lambda _, found: [found], ["floor"]),
    "search": (search.Search, "run", lambda _, found: found[:2], ["queue", "corridor"]),
}


def sabotage(monkeypatch, method, fault):
    """Returns a list that grows whenever the fault strikes."""
    place, name, arrays, _ = METHODS[method]
    place = __import__(place, fromlist=[name]) if isinstance(place, str) else place
    sound, rng, struck = getattr(place, name), np.random.default_rng(0), []

    def faulty(*given, **options):
        found = sound(*given, **options)
        for array in arrays(given, found):
            if array is not None:
                struck.append(fault(array, rng))
        return found

    monkeypatch.setattr(place, name, faulty)
    return struck


@pytest.mark.parametrize("fault", [noise, skipped_row, wrong_numbering])
@pytest.mark.parametrize(("method", "name"), [(method, name) for method in METHODS for name in METHODS[method][3]])
def test_a_fault_in_a_method_costs_time_and_not_truth(method, name, fault, monkeypatch):
    model = SAMPLES[name](0)
    best = mk.solve(build(model), mk.Discounted(model.discount)).policy
    struck = sabotage(monkeypatch, method, fault)
    try:
        solution = mk.solve(build(model), mk.Discounted(model.discount))
        assert_true_bounds(model, model.discount, solution, solution.policy)
    except mk.NotCertified as refusal:
        assert_true_bounds(model, model.discount, refusal, best)
    assert struck


def test_a_search_that_overlooks_a_row(monkeypatch):
    model = SAMPLES["garnet"](0)
    best = mk.solve(build(model), mk.Discounted(0.99))

    def overlooking(problem):
        reward = problem.reward.copy()
        reward[8 * 7 + best.action(7)] = -100
        return TableOperator(Problem(problem.dynamics, reward, problem.discount))

    monkeypatch.setattr(search, "TableOperator", overlooking)
    with pytest.raises(mk.NotCertified) as refusal:
        mk.solve(build(model), mk.Discounted(0.99))
    assert_true_bounds(model, 0.99, refusal.value, best.policy)


@pytest.mark.parametrize("fault", [noise, skipped_row, wrong_numbering])
def test_a_faulty_search_under_every_objective(fault, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_DENSE_STATES", 0)
    struck = sabotage(monkeypatch, "search", fault)
    for seed in range(25):
        rng = Random(seed)
        model = exact.random_model(rng, lambda rng: rng.choice([0, 0, -1, -2, 0.5]))
        for objective in mk.Discounted(0.9), mk.Total(), mk.Reach([0]), mk.Reach([0], minimize=True), mk.Average():
            with suppress(mk.ModelError):  # There may be no total.
                try:
                    solution = mk.solve(exact.build(model), objective)
                    exact.assert_within(solution, exact.policy_values(model, solution.to_policy(), objective))
                except mk.NotCertified as refusal:
                    solution = refusal
                best = exact.optimal_values(model, objective)
                for state, lower, upper in zip(exact.build(model).states, solution.lower, solution.upper, strict=True):
                    assert lower <= best[state] <= upper
    assert len(struck) > 50
