"""Thompson sampling: draw each arm's mean from its posterior, and take the arm with the largest draw."""

from dataclasses import dataclass
from functools import partial
from math import nan, sqrt
from types import SimpleNamespace
from typing import Any, ClassVar

from numpy.random import Generator

from mdpkit.arrays import Floats
from mdpkit.bandits.checks import ANY, FRACTION, POSITIVE, settle
from mdpkit.bandits.exploration import Choice, greedy
from mdpkit.bandits.strategy import Arms, Strategy, shares_of_best
from mdpkit.compiler import inlined


@inlined
def _sample_beta(prior: "ThompsonBeta", arms: Arms, rng: Generator) -> None:
    values, counts, scores = arms.values, arms.counts, arms.scores
    sample, alpha, beta = rng.beta, prior.alpha, prior.beta
    for arm in range(len(values)):
        count = counts[arm]
        wins = values[arm] * count
        scores[arm] = sample(alpha + wins, beta + (count - wins))


@inlined
def _sample_gaussian(prior: "ThompsonGaussian", arms: Arms, rng: Generator) -> None:
    values, counts, scores = arms.values, arms.counts, arms.scores
    mean, noise = prior.mean, prior.noise
    worth = (noise / prior.spread) * (noise / prior.spread)  # The prior weighs as much as this many rewards.
    for arm in range(len(values)):
        count = counts[arm]
        share = 1 / (count + worth)
        scores[arm] = (values[arm] * count + mean * worth) * share + noise * sqrt(share) * rng.standard_normal()


class _Thompson(Strategy):
    _sample: ClassVar[Any]

    def probabilities(self, arms: Arms, samples: int, rng: Generator) -> Floats:
        # With a generator that gives every sample at once, the rule leaves a row of scores for each arm.
        many = SimpleNamespace(beta=partial(rng.beta, size=samples), standard_normal=partial(rng.normal, size=samples))
        self._sample(self, arms, many)
        shares: Floats = shares_of_best(arms.scores).mean(axis=1)
        return shares


@dataclass(frozen=True)
class ThompsonBeta(_Thompson):
    """For rewards from 0 to 1, with a Beta(`alpha`, `beta`) prior. A reward r counts as r wins and 1 - r losses."""

    alpha: float = 1.0
    beta: float = 1.0

    reward_range = FRACTION
    _sample = staticmethod(_sample_beta)

    def __post_init__(self) -> None:
        settle(self, alpha=POSITIVE, beta=POSITIVE)

    def choose(self, arms: Arms, draw: float, rng: Generator) -> Choice:
        _sample_beta(self, arms, rng)
        return greedy(arms.scores, 0, len(arms.scores), draw)[0], nan


@dataclass(frozen=True)
class ThompsonGaussian(_Thompson):
    """For rewards with deviation `noise`, about means whose prior is normal, with `mean` and deviation `spread`."""

    noise: float = 1.0
    mean: float = 0.0
    spread: float = 1.0

    _sample = staticmethod(_sample_gaussian)

    def __post_init__(self) -> None:
        settle(self, noise=POSITIVE, mean=ANY, spread=POSITIVE)

    def choose(self, arms: Arms, draw: float, rng: Generator) -> Choice:
        _sample_gaussian(self, arms, rng)
        return greedy(arms.scores, 0, len(arms.scores), draw)[0], nan
