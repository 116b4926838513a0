"""Durations and rates, against every policy in exact arithmetic."""

import math
from fractions import Fraction
from random import Random

import pytest

import mdpkit as mk
from tests.planning import exact
from tests.planning.test_promise import CASES, method, noting  # noqa: F401

END = "leak"


def timed_model(rng, kind):
    """Outcomes of `(weight, next_state, lump, duration or flow)`, and the model that they make."""
    plain, rows = exact.random_model(rng, lambda rng: rng.choice([0, 0, 1, -1, 2.5, -0.3])), {}
    for state, actions in plain.items():
        rows[state] = {}
        for action, outcomes in actions.items():
            speed, flow, shared = rng.choice([1, 3, 0.01, 70.5]), rng.choice([0, 1, -2]), rng.randint(1, 9)
            if kind == "rates":
                rows[state][action] = [(p * speed, after, r, flow) for p, after, r in outcomes]
            else:
                rows[state][action] = [(*outcome, rng.choice([shared, shared, 1, 30])) for outcome in outcomes]

    def outcomes(state, action):
        return [(weight, after, amounts) for weight, after, *amounts in rows[state][action]]

    metrics = ("lump_reward", "reward_rate") if kind == "rates" else ("reward", "duration")
    return rows, mk.MDP.from_function(rows.get, outcomes, start=list(rows), metrics=metrics, rates=kind == "rates")


def jumps(outcomes, kind):
    """The probability, next state, expected reward and mean duration of each outcome."""
    total = sum(Fraction(weight) for weight, *_ in outcomes)
    if kind == "rates":
        return [(Fraction(w) / total, s, Fraction(r) + flow / total, 1 / total) for w, s, r, flow in outcomes]
    return [(Fraction(w) / total, s, Fraction(r), Fraction(duration)) for w, s, r, duration in outcomes]


def undiscounted(rows, kind, pick=2):
    """With the rewards, or with the durations in their place."""
    return {s: {a: [(*o[:2], o[pick]) for o in jumps(rows[s][a], kind)] for a in rows[s]} for s in rows}


def leaking(rows, kind, objective):
    """A discount is a chance of ending."""

    def pair(outcomes):
        for p, after, reward, duration in jumps(outcomes, kind):
            if kind == "rates":
                kept = 1 / (1 + Fraction(objective.rate) * duration)
                yield from [(p * kept, after, reward), (p * (1 - kept), END, 0)]
            else:
                kept = Fraction(objective.discount) ** duration
                yield from [(p * kept, after, reward), (p * (1 - kept), END, reward)]

    return {s: {a: [o for o in pair(rows[s][a]) if o[0]] for a in rows[s]} for s in rows} | {END: {}}


def gains(rows, kind, policy):
    """In each closed class, the reward of a step over its duration."""
    earning, lasting = (exact.chain_of(undiscounted(rows, kind, pick), policy) for pick in (2, 3))
    times = exact.recurrent_gains(lasting)
    values = exact.final_mean(earning, {s: gain / times[s] for s, gain in exact.recurrent_gains(earning).items()})
    return {s: values.get(s, 0) for s in rows}


def cases(kind):
    for seed in range(CASES // 3):
        rng = Random(seed)
        rows, model = timed_model(rng, kind)
        mixed = {s: {a: 1 / len(rows[s]) for a in rows[s]} for s in rows if rows[s]}
        yield seed, rng, rows, model, mixed, rng.random() < 0.5


@pytest.mark.parametrize("kind", ["durations", "rates"])
def test_discounted(kind):
    for seed, rng, rows, model, mixed, minimize in cases(kind):
        with noting(seed):
            objective = mk.Discounted(rng.choice([0, 0.3, 0.9, 0.9999]), minimize=minimize)
            if kind == "rates":
                objective = mk.Discounted(rate=rng.choice([1e-4, 0.05, 3, 500]), minimize=minimize)
            twin, total, solution = (
                leaking(rows, kind, objective),
                mk.Total(minimize=minimize),
                mk.solve(model, objective),
            )
            exact.assert_within(solution, values := exact.optimal_values(twin, total))
            exact.assert_within(solution, exact.policy_values(twin, dict(solution.to_policy()), total))
            exact.assert_within(mk.evaluate(model, mixed, objective), exact.policy_values(twin, mixed, total))
            for action, q in solution.q(0).items():
                chances, reward = exact.exact_row(twin[0][action])
                assert q == pytest.approx(float(reward + exact.mean(chances, values)), rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("kind", ["durations", "rates"])
def test_average(kind):
    for seed, _, rows, model, mixed, minimize in cases(kind):
        with noting(seed):
            solution = mk.solve(model, mk.Average(minimize=minimize))
            every = [gains(rows, kind, policy) for policy in exact.policies(rows)]
            exact.assert_within(solution, {s: (min if minimize else max)(own[s] for own in every) for s in rows})
            exact.assert_within(solution, gains(rows, kind, dict(solution.to_policy())))
            exact.assert_within(mk.evaluate(model, mixed, mk.Average()), gains(rows, kind, mixed))


@pytest.mark.parametrize("kind", ["durations", "rates"])
def test_goals(kind):
    for seed, _, rows, model, mixed, minimize in cases(kind):
        with noting(seed):
            goal, twin = [max(rows)], undiscounted(rows, kind)
            exact.assert_promise(twin, reach := mk.Reach(goal, minimize=minimize), mk.solve(model, reach))
            waiting = mk.solve(model, mk.Total(goal, of="duration", minimize=True))
            exact.assert_within(waiting, exact.optimal_values(undiscounted(rows, kind, 3), waiting.objective))
            expected = exact.policy_values(twin, mixed, mk.Total())
            if not any(map(math.isnan, expected.values())):
                exact.assert_within(mk.evaluate(model, mixed, mk.Total()), expected)
