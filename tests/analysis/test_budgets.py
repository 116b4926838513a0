"""Limits and frontiers on small models, against a program over the exact values of every deterministic policy."""

import os
import random
from fractions import Fraction
from math import isfinite

import numpy as np
import pytest
from scipy.optimize import linprog

import mdpkit as mk
from tests.planning import exact

CASES = int(os.environ.get("MDPKIT_TEST_CASES", 150)) // 2
NAMES = "reward", "a", "b"
STEPS = 2


def sample(rng, kind):
    """A model for each metric, with the same transitions; all of them as one; and the start."""
    shape = exact.random_model(rng, lambda _: 0, most_states=3 if kind == "horizon" else 4)
    signs = (-1, 1, 1) if kind in ("total", "until") else [None] * 3

    def amounts(is_free):
        draws = [rng.choice([0, 1, 1, 2, 3, rng.random()]) * (sign or rng.choice([1, 1, -1])) for sign in signs]
        return [0] * 3 if is_free else draws

    paid = {(s, a): amounts(rng.random() < 0.2) for s in shape for a in shape[s]}
    rows = [(s, a, t, p, *paid[s, a]) for s in shape for a in shape[s] for p, t, _ in shape[s][a]]
    start = {0: 1} if rng.random() < 0.6 or len(shape) == 1 else {0: 0.25, max(shape): 0.75}
    by_metric = [
        {s: {a: [(p, t, paid[s, a][k]) for p, t, _ in shape[s][a]] for a in shape[s]} for s in shape} for k in range(3)
    ]
    return by_metric, mk.MDP.from_table(rows, metrics=NAMES[1:], start=start), start


def objective_of(kind, model, **options):
    if kind == "until":
        return mk.Total([max(model.states)], **options)
    if kind == "horizon":
        return mk.Horizon(STEPS, 0.9, **options)
    return {"discounted": lambda **o: mk.Discounted(0.9, **o), "total": mk.Total, "average": mk.Average}[kind](
        **options
    )


def exact_totals(by_metric, start, objective, rules):
    """Of each metric at the start, under a rule for each step, or one for all."""
    totals = []
    for model in by_metric:
        values = {} if objective.horizon else exact.policy_values(model, rules[0], objective)
        for rule in reversed(rules if objective.horizon else []):
            chain = exact.chain_of(model, rule).items()
            values = {s: r + Fraction(objective.discount) * exact.mean(p, values) for s, (p, r) in chain}
        totals.append(sum(Fraction(chance) * values.get(s, 0) for s, chance in start.items()))
    return totals


def every_total(by_metric, start, objective):
    """A row for each deterministic policy whose totals are finite. Any policy's totals are a mixture of those."""
    rules = exact.policies(by_metric[0])
    plans = [[one, other] for one in rules for other in rules] if objective.horizon else [[rule] for rule in rules]
    totals = (exact_totals(by_metric, start, objective, plan) for plan in plans)
    return np.array([row for row in totals if all(map(isfinite, row))], float).reshape(-1, 3)


def own_totals(by_metric, start, solution):
    steps = range(solution.objective.horizon or 1)
    rules = [{s: solution.probabilities(s, step) for s in solution.model.states} for step in steps]
    return exact_totals(by_metric, start, solution.objective, rules)


def best_mixture(totals, bounds):
    options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    rows = totals[:, 1 : 1 + len(bounds)].T
    found = linprog(-totals[:, 0], rows, bounds, np.ones((1, len(totals))), [1], options=options)
    return -found.fun if found.status == 0 else None


def drawn_bounds(rng, totals):
    """Limits that are slack, in between, tight at a corner, tight at the least, or just beyond that."""
    corner, count = totals[rng.randrange(len(totals)), 1:], rng.choice([1, 1, 2])
    least, middle = totals[:, 1:].min(axis=0), (totals[:, 1:].min(axis=0) + totals[totals[:, 0].argmax(), 1:]) / 2
    options = least + 100, middle, middle, middle, (corner + middle) / 2, corner, least, least - 1e-4
    return rng.choice(options)[:count].tolist()


KINDS = "discounted", "total", "until", "horizon", "average"


@pytest.mark.parametrize("kind", KINDS)
def test_the_promise_under_limits(kind):
    outcomes = []
    for seed in range(CASES // 2 if kind == "horizon" else CASES):
        by_metric, model, start = sample(rng := random.Random(seed), kind)
        objective = objective_of(kind, model)
        if not len(totals := every_total(by_metric, start, objective)):
            with pytest.raises(mk.ModelError, match="infinite"):
                mk.solve(model, objective, at_most={"a": 1, "b": 1})
            continue
        bounds = drawn_bounds(rng, totals)
        limits = dict(zip(NAMES[1:], bounds, strict=False))
        limits.setdefault("b", 1e4)
        best = best_mixture(totals, list(limits.values()))
        if kind not in ("total", "until") and len(bounds) == 1:
            del limits["b"]
        if best is None:
            with pytest.raises(mk.Infeasible) as caught:
                mk.solve(model, objective, at_most=limits)
            assert caught.value.best["a"] == pytest.approx(totals[:, 1].min(), rel=1e-5, abs=1e-8), seed
            continue
        try:
            solution = mk.solve(model, objective, at_most=limits)
        except mk.ModelError as error:
            if kind not in ("total", "average") or "needs memory" not in str(error):
                raise
            outcomes.append("memory")
            continue
        (lower, upper), own = solution.start_bounds, own_totals(by_metric, start, solution)
        assert lower <= own[0] <= upper, seed
        assert lower - 1e-10 <= best <= upper + 1e-10, seed
        assert upper - lower <= 1e-6 * abs(best) + 3e-8, seed
        for (name, bound), total in zip(limits.items(), own[1:], strict=False):
            assert total <= bound + 1e-6 * abs(bound) + 3e-9, seed
            assert solution.slack[name] == pytest.approx(bound - total, rel=1e-5, abs=1e-5), seed
        prices = np.array(list(solution.prices.values()))
        proven = (totals[:, 0] - (totals[:, 1 : 1 + len(limits)] - list(limits.values())) @ prices).max()
        assert proven == pytest.approx(best, rel=1e-6, abs=1e-7), seed
        steps = range(objective.horizon or 1)
        count = sum(len(solution.probabilities(s, step)) > 1 for s in model.states for step in steps)
        assert count <= len(bounds) or kind == "average", seed
        outcomes.append("random" if count else "plain")
    assert outcomes.count("random") >= 2
    assert outcomes.count("memory") <= len(outcomes) / 5


@pytest.mark.parametrize("kind", KINDS)
def test_a_deterministic_policy_has_a_true_gap(kind):
    for seed in range(CASES // 4):
        by_metric, model, start = sample(rng := random.Random(seed), kind)
        objective = objective_of(kind, model)
        if not len(totals := every_total(by_metric, start, objective)):
            continue
        bounds = [(totals[:, 1].min() + totals[rng.randrange(len(totals)), 1]) / 2 + 1e-9, 1e4]
        solution = mk.solve(model, objective, at_most=dict(zip("ab", bounds, strict=True)), deterministic=True)
        own, (lower, upper) = own_totals(by_metric, start, solution), solution.start_bounds
        assert "probability" not in solution.to_frame().columns
        assert own[1] <= bounds[0] + 1e-6 * abs(bounds[0]) + 3e-9, seed
        assert lower <= own[0] <= upper, seed
        assert best_mixture(totals, bounds) <= upper + 1e-10, seed


@pytest.mark.parametrize("kind", KINDS)
def test_the_frontier_has_every_corner_and_no_other(kind):
    for seed in range(CASES // 4):
        by_metric, model, start = sample(random.Random(seed), kind)
        by_metric[2] = by_metric[1]
        first, second = objective_of(kind, model), objective_of(kind, model, of="a", minimize=True)
        if not len(totals := every_total(by_metric, start, first)):
            continue
        points = mk.frontier(model, first, second).points
        for point in points:
            own = own_totals(by_metric, start, point.solution)
            assert all(low <= total <= high for total, (low, high) in zip(own, point.bounds, strict=False)), seed
            assert point.values[0] == pytest.approx(best_mixture(totals, [float(own[1]) + 1e-12]), abs=1e-5), seed
        rewards, amounts = np.transpose([point.values for point in points[::-1]])
        assert (np.diff(np.diff(rewards) / np.diff(amounts)) < 0).all(), seed
        assert (np.diff(rewards) > 0).all(), seed
        assert (totals[:, 0] <= np.interp(totals[:, 1] + 1e-5, amounts, rewards, left=-np.inf) + 1e-4).all(), seed
