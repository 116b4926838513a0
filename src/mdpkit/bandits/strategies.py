"""The built-in strategies."""

from dataclasses import KW_ONLY, dataclass
from math import exp, inf
from typing import final

import numpy as np
from numpy.random import Generator

from mdpkit.bandits.exploration import Choice, epsilon_greedy, rank, ucb
from mdpkit.bandits.strategy import Arms, Strategy, shares_of_best
from mdpkit.support.arrays import Floats
from mdpkit.support.checks import ANY, FRACTION, NOT_NEGATIVE, POSITIVE, POSITIVE_FRACTION, as_call, flag, settle
from mdpkit.support.compiler import inlined

FRESH, LEADER, RIVAL = range(3)  # The places in `Arms.cache`.


@inlined
def _fade_estimate(arms: Arms, arm: int, step_size: float | None) -> None:
    """An estimate weighs as much as 1 / step_size + `memory` rewards. Each pull takes the share `step_size` of that."""
    if step_size:
        arms.memory[arm] = (1.0 - step_size) * arms.memory[arm] - 1.0


@inlined
def _update_estimate(arms: Arms, arm: int, reward: float, step_size: float | None) -> None:
    """Add a reward to a weighted mean. Where each reward follows its pull, the step is exactly `step_size`."""
    if step_size:
        arms.memory[arm] += 1.0
        step = step_size / max(1.0 + step_size * arms.memory[arm], step_size)
    else:
        step = 1.0 / arms.counts[arm]
    arms.values[arm] += step * (reward - arms.values[arm])


@final  # `choose` relies on `learn` to keep the cache true.
@dataclass(frozen=True)
class EpsilonGreedy(Strategy):
    """Any arm with probability `epsilon`, and otherwise the one with the best estimate.

    Estimates start at `initial_value`; a high one makes even greedy play try every arm. They are sample averages,
    or move by `step_size` towards each reward, which follows drifting arms.
    """

    epsilon: float = 0.1
    _: KW_ONLY
    initial_value: float = 0.0
    step_size: float | None = None

    __repr__ = as_call

    def __post_init__(self) -> None:
        settle(self, epsilon=FRACTION, initial_value=ANY)
        if self.step_size is not None:
            settle(self, step_size=POSITIVE_FRACTION)

    def choose(self, arms: Arms, draw: float, rng: Generator) -> Choice:
        values, cache = arms.values, arms.cache
        leader, ties = int(cache[LEADER]), 1
        if not (cache[FRESH] and values[leader] > cache[RIVAL]):  # Most of the time the leader stays in front.
            leader, ties, rival = rank(values, 0, len(values))
            cache[FRESH], cache[LEADER], cache[RIVAL] = 1.0, leader, rival
        return epsilon_greedy(values, 0, len(values), leader, ties, self.epsilon, draw)

    def learn(self, arms: Arms, arm: int, reward: float) -> None:
        values, cache = arms.values, arms.cache
        _update_estimate(arms, arm, reward, self.step_size)
        if arm != cache[LEADER] and values[arm] > cache[RIVAL]:
            cache[RIVAL] = values[arm]

    def forget(self, arms: Arms, arm: int) -> None:
        _fade_estimate(arms, arm, self.step_size)

    def probabilities(self, arms: Arms, samples: int, rng: Generator) -> Floats:
        return self.epsilon / len(arms.values) + (1 - self.epsilon) * shares_of_best(arms.values)


def Greedy(*, initial_value: float = 0.0, step_size: float | None = None) -> EpsilonGreedy:
    """Always the arm with the best estimate."""
    return EpsilonGreedy(0.0, initial_value=initial_value, step_size=step_size)


class _Optimist(Strategy):
    def probabilities(self, arms: Arms, samples: int, rng: Generator) -> Floats:
        self.choose(arms, 0.0, rng)
        return shares_of_best(arms.scores)


@dataclass(frozen=True)
class UCB(_Optimist):
    """Untried arms first, and then the largest Q + c·sqrt(ln t / N). `c` is in the units of the rewards.

    N includes the pulls whose rewards are still awaited, which spreads a burst of decisions over the arms.
    """

    c: float = 2.0
    _: KW_ONLY
    initial_value: float = 0.0
    step_size: float | None = None

    __repr__ = as_call

    def __post_init__(self) -> None:
        settle(self, c=NOT_NEGATIVE, initial_value=ANY)
        if self.step_size is not None:
            settle(self, step_size=POSITIVE_FRACTION)

    def choose(self, arms: Arms, draw: float, rng: Generator) -> Choice:
        if 0.0 in arms.counts:
            _guess_awaited(arms)
        pulls = arms.pulls
        return ucb(arms.values, pulls, 0, len(pulls), self.c, sum(pulls, 1.0), arms.scores, draw)

    def learn(self, arms: Arms, arm: int, reward: float) -> None:
        _update_estimate(arms, arm, reward, self.step_size)

    def forget(self, arms: Arms, arm: int) -> None:
        _fade_estimate(arms, arm, self.step_size)


@dataclass(frozen=True)
class DiscountedUCB(_Optimist):
    """UCB that forgets: each decision multiplies the weight of all earlier rewards by `discount`.

    It remembers about 1 / (1 - discount) rewards. `memory` holds each arm's total weight.
    """

    c: float = 1.0
    discount: float = 0.999

    memory_range = (0.0, inf)

    def __post_init__(self) -> None:
        settle(self, c=NOT_NEGATIVE, discount=POSITIVE_FRACTION)

    def choose(self, arms: Arms, draw: float, rng: Generator) -> Choice:
        values, counts, pulls, weights, scores, _ = arms
        if 0.0 in counts:
            _guess_awaited(arms)
        time = 1.0
        for arm in range(len(values)):
            scores[arm] = weight = weights[arm] + (pulls[arm] - counts[arm])
            time += weight
        return ucb(values, scores, 0, len(values), self.c, time, scores, draw)

    def learn(self, arms: Arms, arm: int, reward: float) -> None:
        arms.memory[arm] += 1
        arms.values[arm] += (reward - arms.values[arm]) / arms.memory[arm]

    def forget(self, arms: Arms, arm: int) -> None:
        weights = arms.memory
        for other in range(len(weights)):
            weights[other] *= self.discount


@inlined
def _guess_awaited(arms: Arms) -> None:
    """Let an arm whose first reward is awaited equal the best. At 0, it could take every decision, or none."""
    values, counts, pulls, _, _, _ = arms
    awaited = 0
    for arm in range(len(values)):
        awaited += (counts[arm] == 0) & (pulls[arm] > 0)
    if awaited:
        best = -inf
        for arm in range(len(values)):
            best = max(best, values[arm] if counts[arm] else -inf)
        for arm in range(len(values)):
            if counts[arm] == 0 and pulls[arm] > 0 and best > -inf:
                values[arm] = best


@dataclass(frozen=True)
class Gradient(Strategy):
    """Choose by the softmax of preferences, kept in `memory`, which climb the gradient of the expected reward.

    With a `baseline`, each reward is measured against the mean of the earlier ones.
    """

    step_size: float = 0.1
    baseline: bool = True

    def __post_init__(self) -> None:
        settle(self, step_size=POSITIVE)
        object.__setattr__(self, "baseline", flag("baseline", self.baseline))

    def choose(self, arms: Arms, draw: float, rng: Generator) -> Choice:
        _softmax(arms)
        chances, choice = arms.scores, 0
        for arm in range(len(chances)):
            if draw >= 0 and chances[arm] > 0:
                choice = arm
            draw -= chances[arm]
        return choice, chances[choice]

    def learn(self, arms: Arms, arm: int, reward: float) -> None:
        values, counts, _, preferences, chances, cache = arms
        earlier, total = -1.0, -values[arm]  # The counts already include this reward.
        for other in range(len(values)):
            earlier += counts[other]
            total += counts[other] * values[other]
        baseline = (total / earlier if earlier else reward) if self.baseline else 0.0
        step = self.step_size * (reward - baseline)
        _softmax(arms)
        for other in range(len(values)):
            preferences[other] -= step * chances[other]
        preferences[arm] += step
        cache[FRESH] = 0.0
        values[arm] += (reward - values[arm]) / counts[arm]

    def probabilities(self, arms: Arms, samples: int, rng: Generator) -> Floats:
        _softmax(arms)
        return np.array(arms.scores)

    def reconcile(self, arms: Arms) -> None:
        """Set the preferences from the estimates, since a gradient step is right only for the choice just made.

        Over many steps, an arm falls behind the best by the step size, times the gap between their means, times the
        harmonic mean of their counts. That sum does not depend on the order of the rewards.
        """
        best, best_count = max(
            ((value, count) for value, count in zip(*arms[:2], strict=True) if count), default=(0, 1)
        )
        for arm, (value, count) in enumerate(zip(arms.values, arms.counts, strict=True)):
            arms.memory[arm] = self.step_size * (value - best) * 2 * count * best_count / (count + best_count)
        arms.cache[FRESH] = 0.0


@inlined
def _softmax(arms: Arms) -> None:
    _, _, _, preferences, chances, cache = arms
    if not cache[FRESH]:
        top, total = max(preferences), 0.0
        for arm in range(len(chances)):
            chances[arm] = weight = exp(preferences[arm] - top)
            total += weight
        for arm in range(len(chances)):
            chances[arm] /= total
        cache[FRESH] = 1.0
