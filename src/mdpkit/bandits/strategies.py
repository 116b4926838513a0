"""The built-in strategies."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from math import exp, inf
from typing import final

import numpy as np
from numpy.random import Generator

from mdpkit.bandits.exploration import Choice, epsilon_greedy, rank, ucb
from mdpkit.bandits.strategy import Arms, Strategy, shares_of_best
from mdpkit.support.arrays import Floats
from mdpkit.support.checks import ANY, FRACTION, NOT_NEGATIVE, POSITIVE, POSITIVE_FRACTION, as_call, settle
from mdpkit.support.compiler import inlined

FRESH, LEADER, RIVAL = range(3)  # The places in `Arms.cache`.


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
        values[arm] += (reward - values[arm]) * (self.step_size or 1.0 / arms.counts[arm])
        if arm != cache[LEADER] and values[arm] > cache[RIVAL]:
            cache[RIVAL] = values[arm]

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
        arms.values[arm] += (reward - arms.values[arm]) * (self.step_size or 1.0 / arms.counts[arm])


@dataclass(frozen=True)
class DiscountedUCB(_Optimist):
    """UCB that forgets: each new reward multiplies the weight of all earlier ones by `discount`.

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
        weights = arms.memory
        for other in range(len(weights)):
            weights[other] *= self.discount
        weights[arm] += 1
        arms.values[arm] += (reward - arms.values[arm]) / weights[arm]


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
        if self.baseline not in (False, True):
            raise ValueError(f"baseline is {self.baseline!r}. It must be true or false.")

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

    def replay(self, arms: Arms, log: Sequence[tuple[int, float]], rng: Generator) -> None:
        """The gradient is right only for the strategy's own choices, so it picks its rows until an arm has no more."""
        unused: list[list[float]] = [[] for _ in arms.values]
        for arm, reward in reversed(log):
            unused[arm].append(reward)
        while unused[arm := self.choose(arms, rng.random(), rng)[0]]:
            super().replay(arms, [(arm, unused[arm].pop())], rng)
        rest = [(arm, reward) for arm, rewards in enumerate(unused) for reward in rewards]
        Greedy().replay(arms, rest, rng)  # These count towards the estimates alone.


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
