"""The exploration rules and strategies, against formulas and plain references."""

from collections import Counter
from math import inf, log, sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mdpkit import bandits
from mdpkit.bandits.exploration import epsilon_greedy, rank, ucb
from mdpkit.support.compiler import Kernel

DRAWS = (np.arange(600) + 0.5) / 600
few_values = st.lists(st.sampled_from([-inf, -1.0, 0.0, 2.5]), min_size=1, max_size=6)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(few_values, st.sampled_from([0.0, 0.1, 0.5, 1.0]))
def test_epsilon_greedy_has_its_distribution_within_a_slice(values, epsilon):
    flat, stop = [9.0, *values, 9.0], len(values) + 1
    leader, ties, rival = rank(flat, 1, stop)
    assert rival == sorted([-inf, *values])[-2]
    seen = Counter(epsilon_greedy(flat, 1, stop, leader, ties, epsilon, draw) for draw in DRAWS)
    for (position, stated), count in seen.items():
        best = flat[position] == max(values)
        assert stated == pytest.approx(epsilon / len(values) + best * (1 - epsilon) / values.count(max(values)))
        assert count / len(DRAWS) == pytest.approx(stated)
    for draw in 0.0, np.nextafter(epsilon, 0), np.nextafter(1, 0):
        assert 1 <= epsilon_greedy(flat, 1, stop, leader, ties, epsilon, draw)[0] < stop


def test_rules_compile_over_each_states_slice():
    def act(q, counts, first, scratch, chosen):
        for state in range(len(first) - 1):
            start, stop = np.int64(first[state]), np.int64(first[state + 1])
            leader, ties, _ = rank(q, start, stop)
            chosen[0, state] = epsilon_greedy(q, start, stop, leader, ties, 0.1, 0.9)[0]
            chosen[1, state] = ucb(q, counts, start, stop, 2.0, 10.0, scratch, 0.1)[0]

    q, counts = np.array([1.0, 1, 5, 3, 2.9, 0]), np.array([0, 0, 3, 9, 1, 4], np.uint32)
    for run in act, Kernel(act).compiled:
        run(q, counts, np.array([0, 2, 3, 6], np.uint32), np.zeros(6), chosen := np.zeros((2, 3), int))
        assert chosen.tolist() == [[1, 2, 3], [0, 2, 4]]


def history(strategy, rewards=(0.0, 0.5, 1.0)):
    """Before each of many decisions, the earlier arms and rewards; and the decision."""
    agent, rng, past = bandits.Agent(strategy, range(4), seed=1), np.random.default_rng(2), []
    for _ in range(300):
        stated, decision = agent.probabilities(), agent.choose()
        assert decision.probability == pytest.approx(stated[decision.arm])
        yield past, list(stated.values())
        past.append((decision.arm, float(rng.choice(rewards)) * (1 + decision.arm / 8)))
        agent.update(decision, past[-1][1])


def shares(scores):
    best = np.isclose(scores, max(scores), rtol=0, atol=1e-13)
    return best / best.sum()


def estimate(past, arm, initial=0.0, step=None):
    rewards = [reward for pulled, reward in past if pulled == arm]
    if step is None:
        return np.mean(rewards or [initial])
    return (1 - step) ** len(rewards) * initial + sum(step * (1 - step) ** k * r for k, r in enumerate(rewards[::-1]))


@pytest.mark.parametrize(("initial", "step"), [(0, None), (2, None), (2, 0.5)])
def test_epsilon_greedy_follows_the_best_estimate(initial, step):
    for past, stated in history(bandits.EpsilonGreedy(0.3, initial_value=initial, step_size=step)):
        assert stated == pytest.approx(0.3 / 4 + 0.7 * shares([estimate(past, a, initial, step) for a in range(4)]))


@pytest.mark.parametrize("step", [None, 0.25])
def test_ucb_follows_its_formula(step):
    for past, stated in history(bandits.UCB(0.7, step_size=step)):
        counts = Counter(arm for arm, _ in past)
        bonus = [0.7 * sqrt(log(len(past) + 1) / counts[arm]) if counts[arm] else inf for arm in range(4)]
        assert stated == pytest.approx(shares([estimate(past, arm, 0, step) + bonus[arm] for arm in range(4)]))


def test_discounted_ucb_follows_its_formula():
    for past, stated in history(bandits.DiscountedUCB(0.7, discount=0.9)):
        weights, totals = np.zeros(4), np.zeros(4)
        for age, (arm, reward) in enumerate(past[::-1]):
            weights[arm] += 0.9**age
            totals[arm] += 0.9**age * reward
        time = weights.sum() + 1
        bounds = [x / n + 0.7 * sqrt(log(time) / n) if n else inf for x, n in zip(totals, weights, strict=True)]
        assert stated == pytest.approx(shares(bounds))


@pytest.mark.parametrize("baseline", [True, False])
def test_gradient_follows_its_formula(baseline):
    preferences, chances = np.zeros(4), None
    for past, stated in history(bandits.Gradient(0.2, baseline=baseline)):
        if past:
            arm, reward = past[-1]
            mean = np.mean([earlier for _, earlier in past[:-1]] or [reward]) if baseline else 0
            preferences += 0.2 * (reward - mean) * (np.eye(4)[arm] - chances)
        chances = np.exp(preferences) / np.exp(preferences).sum()
        assert stated == pytest.approx(chances)


def test_thompson_sampling_uses_the_posterior():
    beta = bandits.Agent(bandits.ThompsonBeta(), ["a", "b"])
    beta.warm_start([("a", 1), ("b", 0)])
    assert beta.probabilities(samples=100_000)["a"] == pytest.approx(5 / 6, abs=0.005)  # Beta(2, 1) > Beta(1, 2)

    normal = bandits.Agent(bandits.ThompsonGaussian(noise=2, mean=1, spread=3), ["a", "b"])
    normal.warm_start([("a", 2), ("a", 4)])
    variance = 1 / (1 / 9 + 2 / 4)
    expected = stats.norm.cdf((variance * (1 / 9 + 6 / 4) - 1) / sqrt(variance + 9))
    assert normal.probabilities(samples=100_000)["a"] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: bandits.EpsilonGreedy(1.5), "epsilon is 1.5"),
        (lambda: bandits.EpsilonGreedy("0.1"), "epsilon"),
        (lambda: bandits.Greedy(step_size=0), "step_size"),
        (lambda: bandits.UCB(np.nan), "c is nan"),
        (lambda: bandits.DiscountedUCB(discount=2), "discount"),
        (lambda: bandits.ThompsonGaussian(noise=0), "noise"),
        (lambda: bandits.Gaussian(arms=0), "arms"),
        (lambda: bandits.Gaussian(arms=1e15), "The limit is 10,000,000"),
        (lambda: bandits.Gradient(baseline="False"), "True or False"),
        (lambda: bandits.Agent(bandits.UCB(), ["a"], reward_range="01"), "pair of numbers"),
        (lambda: bandits.Agent(bandits.UCB(), ["a"], reward_range=("0", "1")), "low end of reward_range"),
        (lambda: bandits.Agent(bandits.UCB(), 2.5), "list of the arms"),
        (lambda: bandits.Agent(bandits.ThompsonBeta(), ["a"]).probabilities(samples=1e15), "The limit"),
        (lambda: bandits.Gaussian(arms=3, means=[1, 2]), "3 arms but 2 means"),
        (lambda: bandits.Bernoulli(means=[0.5, 2]), "A mean is 2"),
        (lambda: bandits.compare([bandits.ThompsonBeta()], bandits.Gaussian()), "rewards from 0 to 1"),
        (lambda: bandits.compare([bandits.UCB()], bandits.Gaussian(), steps=5, last=6), "only 5 steps"),
        (lambda: bandits.compare({}, bandits.Gaussian()), "no strategies"),
    ],
)
def test_bad_settings_are_named(make, named):
    with pytest.raises(ValueError, match=named):
        make()
