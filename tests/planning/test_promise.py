"""The promise, on small random models, against every policy in exact arithmetic."""

import os
from contextlib import contextmanager
from math import inf, isnan
from random import Random

import pytest

import mdpkit as mk
from mdpkit.planning.methods import tuning
from tests.planning import exact

CASES = int(os.environ.get("MDPKIT_TEST_CASES", "150"))
DISCOUNTS = [0, 0.1, 0.5, 0.9, 0.99, 0.9999, 0.999999, 0.999999]


@pytest.fixture(params=["elimination", "iteration", "interpreted"], autouse=True)
def method(request, monkeypatch):
    """Models this small are solved by elimination, so also run them through the methods for large ones."""
    if request.param == "iteration":
        monkeypatch.setattr(tuning, "MOST_DENSE_STATES", 0)
        monkeypatch.setattr(tuning, "CHEAP_ELIMINATION", -1e5)
    if request.param == "interpreted":
        request.getfixturevalue("interpreted")


def small_rewards(rng):
    choices = rng.choice([[0, 0, 0, 1, -1], [0, 0, -1, -2], [0, 0, 0, 0, 1], [0, 1, -1, -2, -3, 0.5], [0, 0.1, -0.3]])
    return lambda rng: rng.choice(choices)


def wide_rewards(rng):
    scale = 10.0 ** rng.randint(-12, 12)
    return rng.choice(
        [
            lambda rng: scale,
            lambda rng: scale * rng.choice([-1, 0, 1]),
            lambda rng: scale * rng.uniform(-1, 1),
            lambda rng: rng.choice([-1, 1]) * 10 ** rng.uniform(-12, 12),
            lambda rng: rng.choice([0, 1, 2, 3, -1e12]),
        ]
    )


def cases(*kinds):
    for seed in range(CASES):
        rng = Random(seed)
        model = exact.random_model(rng, rng.choice(kinds)(rng))
        yield seed, rng, model, rng.random() < 0.5


@contextmanager
def noting(seed):
    try:
        yield
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise


def some_states(rng, model):
    return rng.sample(list(model), rng.randint(1, min(2, len(model))))


def test_discounted():
    for seed, rng, model, minimize in cases(wide_rewards):
        objective = mk.Discounted(rng.choice(DISCOUNTS), minimize=minimize)
        with noting(seed):
            exact.assert_promise(model, objective, mk.solve(exact.build(model), objective))


def test_total():
    for seed, _, model, minimize in cases(small_rewards):
        objective = mk.Total(minimize=minimize)
        with noting(seed):
            try:
                solution = mk.solve(exact.build(model), objective)
            except mk.ModelError:
                assert has_undefined_total(model)
            else:
                exact.assert_promise(model, objective, solution)


def has_undefined_total(model):
    chains = [exact.chain_of(model, policy) for policy in exact.policies(model)]
    swings = any(abs(g) < 1e-15 and chain[s][1] for chain in chains for s, g in exact.recurrent_gains(chain).items())
    return swings or any(isnan(value) for chain in chains for value in exact.total(chain).values())


def test_total_until():
    for seed, rng, model, minimize in cases(small_rewards):
        objective = mk.Total(some_states(rng, model), minimize=minimize)
        with noting(seed):
            best = exact.optimal_values(model, objective)
            on_the_way = {s for s in model if abs(best[s]) < inf}
            chains = [exact.chain_of(model, policy, objective.until) for policy in exact.policies(model)]
            if any(
                s in on_the_way and chain[s][1] and (-gain if minimize else gain) > -1e-15
                for chain in chains
                for s, gain in exact.recurrent_gains(chain).items()
            ):
                with pytest.raises(mk.ModelError, match="loop through state"):
                    mk.solve(exact.build(model), objective)
            else:
                exact.assert_promise(model, objective, mk.solve(exact.build(model), objective))


def test_reach():
    for seed, rng, model, minimize in cases(small_rewards):
        avoid = some_states(rng, model) if rng.random() < 0.5 else None
        objective = mk.Reach([rng.choice(list(model))], avoid, minimize=minimize)
        with noting(seed):
            exact.assert_promise(model, objective, mk.solve(exact.build(model), objective))


def test_average():
    for seed, _, model, minimize in cases(small_rewards, wide_rewards):
        objective = mk.Average(minimize=minimize)
        with noting(seed):
            solution = mk.solve(exact.build(model), objective)
            exact.assert_promise(model, objective, solution)
            size = max(
                abs(solution.relative_values).max(),
                max(abs(r) for s in model for a in model[s].values() for _, _, r in a),
            )
            for s, relative in zip(model, solution.relative_values, strict=True):
                if model[s]:
                    assert solution.q(s)[solution.action(s)] == pytest.approx(relative, abs=1e-5 * size)


def test_horizon():
    for seed, rng, model, minimize in cases(small_rewards, wide_rewards):
        final = {s: rng.choice([0, 1, -2.5]) for s in model if model[s]}
        objective = mk.Horizon(rng.randint(1, 10), rng.choice([1, 1, 0.9, 0]), final, minimize=minimize)
        with noting(seed):
            built = exact.build(model)
            solution = mk.solve(built, objective)
            best, own = exact.horizon_values(model, objective), exact.horizon_values(model, objective, solution.action)
            for frame in solution.to_frame(), mk.evaluate(built, solution, objective).to_frame():
                assert len(frame) == objective.steps * len(model)
                for step, s, action, _, lower, upper in frame.rows():
                    assert action == solution.action(s, step)
                    assert lower <= own[step][s] <= upper
            for step, s, _, _, lower, upper in solution.to_frame().rows():
                assert lower <= best[step][s] <= upper


def test_given_policies():
    for seed, rng, model, minimize in cases(small_rewards, wide_rewards):
        policy = {s: random_choice(rng, list(model[s])) for s in model if model[s]}
        objectives = mk.Total(minimize=minimize), mk.Total(some_states(rng, model), minimize=minimize)
        for objective in *objectives, mk.Discounted(rng.choice(DISCOUNTS)), mk.Reach([0]), mk.Average():
            with noting(seed):
                try:
                    solution = mk.evaluate(exact.build(model), policy, objective)
                except mk.ModelError:
                    assert objective == objectives[0]
                    assert has_undefined_total(
                        {s: {0: mixture(model[s], policy[s])} if model[s] else {} for s in model}
                    )
                else:
                    exact.assert_within(solution, exact.policy_values(model, policy, objective))
                    exact.assert_default_width(solution, model)


def random_choice(rng, actions):
    weights = [rng.choice([0, 1, 1, rng.random()]) for _ in actions]
    return {a: w / sum(weights) for a, w in zip(actions, weights, strict=True)} if sum(weights) else actions[0]


def mixture(actions, choice):
    mix = choice if isinstance(choice, dict) else {choice: 1}
    return [(w * p, t, r) for a, w in mix.items() if w for p, t, r in actions[a]]
