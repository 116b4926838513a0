"""What a strategy is, and what it knows about the arms."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import inf
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.bandits.exploration import Choice
from mdpkit.support.arrays import Floats

A_STRATEGY = "a strategy, such as UCB(c=2)"


class Arms(NamedTuple):
    """One float for each arm in every field but the last: lists in an agent, and arrays in a simulation."""

    values: Any
    """The estimated mean rewards."""
    counts: Any
    """The rewards received. Read only."""
    pulls: Any
    """The rewards received or still awaited. Read only."""
    memory: Any
    """The strategy's own, starting from 0."""
    scores: Any
    """Scratch space, which is not saved."""
    cache: Any
    """Three numbers that only save time: they may return to 0 between any two calls."""

    def take(self, positions: Sequence[int]) -> "Arms":
        """A copy of the arms at `positions`."""
        values, counts, pulls, memory = ([field[position] for position in positions] for field in self[:4])
        return Arms(values, counts, pulls, memory, [0.0] * len(positions), [0.0] * 3)

    def put(self, positions: Sequence[int], part: "Arms") -> None:
        """Write back the `part` that was taken from `positions`."""
        for field, numbers in zip(self[:4], part[:4], strict=True):
            for position, number in zip(positions, numbers, strict=True):
                field[position] = number
        self.cache[:] = [0.0] * 3


class Strategy(ABC):
    """A rule for choosing arms. Its attributes are its settings, and all that it learns goes into `Arms`.

    An agent calls `choose` and `learn` as they stand. A simulation compiles the same methods, and `forget`.
    """

    reward_range: ClassVar[tuple[float, float]] = (-inf, inf)
    memory_range: ClassVar[tuple[float, float]] = (-inf, inf)
    initial_value: float = 0.0

    @abstractmethod
    def choose(self, arms: Arms, draw: float, rng: Generator) -> Choice:
        """The position of one of the `arms` and the probability that it had, or NaN if that is unknown.

        `draw` is uniform in [0, 1). `rng` is for rules that need more chance than that.
        """

    def learn(self, arms: Arms, arm: int, reward: float) -> None:
        """Take in the `reward` of `arm`, which `arms.counts` already includes."""
        arms.values[arm] += (reward - arms.values[arm]) / arms.counts[arm]

    def probabilities(self, arms: Arms, samples: int, rng: Generator) -> Floats:
        """The chance of each of the `arms`. Unless overridden, its share of `samples` choices made with `rng`."""
        choices = [self.choose(arms, rng.random(), rng)[0] for _ in range(samples)]
        return np.bincount(choices, minlength=len(arms.values)) / samples

    def forget(self, arms: Arms, arm: int) -> None:  # noqa: B027
        """Let earlier rewards of `arms` fade for a pull of `arm`. Each decision calls it before the next `learn`.

        Fading here, and not in `learn`, gives the rewards of a batch equal weight, in whatever order they come.
        """

    def reconcile(self, arms: Arms) -> None:  # noqa: B027
        """Set `arms` right after rewards from a log, or for decisions that were awaited together with others."""


def shares_of_best(scores: Any) -> Floats:
    """1, split evenly between the largest scores (of each column)."""
    best = np.equal(scores, np.max(scores, axis=0))
    return np.asarray(best / best.sum(axis=0))
