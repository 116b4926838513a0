"""Thompson sampling: draw each arm's mean from its posterior, and take the arm with the largest draw."""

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
        """How often each of the `arms` wins in so many `samples` from `rng`."""
        scores = np.array([self._sample(*arm, rng, samples) for arm in zip(arms.values, arms.counts, strict=True)])
        return np.asarray(shares_of_best(scores).mean(axis=1))


@dataclass(frozen=True)
class ThompsonBeta(_Thompson):
    """Thompson sampling for rewards from 0 to 1. A reward r counts as r wins and 1 - r losses.

    Args:
        alpha: The wins that the beta prior stands for.
        beta: Its losses.
    """

    alpha: float = 1.0
    beta: float = 1.0

    reward_range = FRACTION
    _sample = _sample_beta

    def __post_init__(self) -> None:
        settle(self, alpha=POSITIVE, beta=POSITIVE)

    def choose(self, arms: Arms, draw: float, rng: Generator) -> Choice:
        """The one of the `arms` with the largest sample from `rng`. `draw` breaks ties."""
        for arm in range(len(arms.scores)):
            arms.scores[arm] = _sample_beta(self, arms.values[arm], arms.counts[arm], rng, None)
        return greedy(arms.scores, 0, len(arms.scores), draw)[0], nan


@dataclass(frozen=True)
class ThompsonGaussian(_Thompson):
    """Thompson sampling for normal rewards, about means whose prior is normal.

    Args:
        noise: The deviation of a reward.
        mean: The centre of the prior.
        spread: Its deviation.
    """

    noise: float = 1.0
    mean: float = 0.0
    spread: float = 1.0

    _sample = _sample_gaussian

    def __post_init__(self) -> None:
        settle(self, noise=POSITIVE, mean=ANY, spread=POSITIVE)

    def choose(self, arms: Arms, draw: float, rng: Generator) -> Choice:
        """The one of the `arms` with the largest sample from `rng`. `draw` breaks ties."""
        for arm in range(len(arms.scores)):
            arms.scores[arm] = _sample_gaussian(self, arms.values[arm], arms.counts[arm], rng, None)
        return greedy(arms.scores, 0, len(arms.scores), draw)[0], nan
