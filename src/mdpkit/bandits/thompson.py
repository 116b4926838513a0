"""Thompson sampling: draw each arm's mean from its posterior, and take the arm with the largest draw."""

from collections import defaultdict
from dataclasses import dataclass
from math import nan, sqrt
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from mdpkit.bandits.exploration import Choice, greedy
from mdpkit.bandits.strategy import Arms, Strategy, shares_of_best
from mdpkit.support.arrays import Floats
from mdpkit.support.checks import ANY, FRACTION, POSITIVE, settle
from mdpkit.support.compiler import inlined

_BATCH, _MOST_IN_STOCK = 32, 2**14


@inlined
def _sample_beta(prior: "ThompsonBeta", mean: float, count: float, rng: Generator, size: int | None) -> Any:
    wins = mean * count
    return rng.beta(prior.alpha + wins, prior.beta + (count - wins), size)


@inlined
def _sample_gaussian(prior: "ThompsonGaussian", mean: float, count: float, rng: Generator, size: int | None) -> Any:
    worth = (prior.noise / prior.spread) * (prior.noise / prior.spread)  # The prior weighs as much as so many rewards.
    share = 1 / (count + worth)
    return rng.normal((mean * count + prior.mean * worth) * share, prior.noise * sqrt(share), size)


class _Thompson(Strategy):
    _sample: ClassVar[Any]

    def probabilities(self, arms: Arms, samples: int, rng: Generator) -> Floats:
        scores = np.array([self._sample(*arm, rng, samples) for arm in zip(arms.values, arms.counts, strict=True)])
        shares: Floats = shares_of_best(scores).mean(axis=1)
        return shares


@dataclass(frozen=True)
class ThompsonBeta(_Thompson):
    """For rewards from 0 to 1, with a Beta(`alpha`, `beta`) prior. A reward r counts as r wins and 1 - r losses."""

    alpha: float = 1.0
    beta: float = 1.0

    reward_range = FRACTION
    _sample = _sample_beta

    def __post_init__(self) -> None:
        settle(self, alpha=POSITIVE, beta=POSITIVE)

    def choose(self, arms: Arms, draw: float, rng: Generator) -> Choice:
        for arm in range(len(arms.scores)):
            arms.scores[arm] = _sample_beta(self, arms.values[arm], arms.counts[arm], rng, None)
        return greedy(arms.scores, 0, len(arms.scores), draw)[0], nan


@dataclass(frozen=True)
class ThompsonGaussian(_Thompson):
    """For rewards with deviation `noise`, about means whose prior is normal, with `mean` and deviation `spread`."""

    noise: float = 1.0
    mean: float = 0.0
    spread: float = 1.0

    _sample = _sample_gaussian

    def __post_init__(self) -> None:
        settle(self, noise=POSITIVE, mean=ANY, spread=POSITIVE)

    def choose(self, arms: Arms, draw: float, rng: Generator) -> Choice:
        for arm in range(len(arms.scores)):
            arms.scores[arm] = _sample_gaussian(self, arms.values[arm], arms.counts[arm], rng, None)
        return greedy(arms.scores, 0, len(arms.scores), draw)[0], nan


class Stock:
    """A live agent's samples from each arm's posterior, by name: NumPy makes 32 in the time of four single ones.

    Each is used once, and none outlives its posterior, so the choices are distributed exactly as those of `choose`.
    """

    def __init__(self, strategy: _Thompson, rng: Generator) -> None:
        self.samples: defaultdict[Any, list[float]] = defaultdict(list)
        self._sample, self._rng = strategy._sample, rng

    def choose(self, arms: Arms, names: list[Any], draw: float) -> Choice:
        samples = self.samples
        scores = [(samples[name] or self._refill(arms, arm, name)).pop() for arm, name in enumerate(names)]
        top = max(scores)
        return scores.index(top) if scores.count(top) == 1 else greedy(scores, 0, len(scores), draw)[0], nan

    def renew(self, arms: Arms, arm: int, name: Any) -> None:
        """After a reward. The arm is likely to get the next one too, so a batch would be wasted."""
        self.samples[name] = [self._sample(arms.values[arm], arms.counts[arm], self._rng, None)]

    def _refill(self, arms: Arms, arm: int, name: Any) -> list[float]:
        size = min(_BATCH, 2 + _MOST_IN_STOCK // len(arms.values))
        self.samples[name] = self._sample(arms.values[arm], arms.counts[arm], self._rng, size).tolist()
        return self.samples[name]
