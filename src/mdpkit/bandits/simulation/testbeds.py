"""Simulated arms, on which to compare strategies."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.support.arrays import Floats
from mdpkit.support.checks import ANY, FRACTION, NOT_NEGATIVE, number, require, settle, whole
from mdpkit.support.errors import ModelError

LARGEST_TABLE = 2**17
MOST_ARMS = 10**7


class Segment(NamedTuple):
    """All that chance decides in some steps of some runs. Every strategy meets the same, which sharpens comparisons."""

    first: int
    means: Floats
    """By run, arm and step. Where the means stand still, one step stands for all."""
    best: Floats
    """The largest mean, by run and step."""
    noise: Floats
    """By run and step: what is added to the mean, or with `binary` rewards, what the mean must exceed to pay 1."""
    draws: Floats
    """By run and step, for the strategy's choice."""
    binary: bool


@dataclass(frozen=True)
class Testbed(ABC):
    """Arms whose true means are drawn for each run, or given as `means`.

    After each step, every mean moves by a normal amount with deviation `drift`. After every `change_every` steps, the
    means are shuffled among the arms.
    """

    arms: int = None  # type: ignore[assignment]  # Ten, or as many as the means.
    _: KW_ONLY
    means: Sequence[float] | None = None
    drift: float = 0.0
    change_every: int | None = None

    binary: ClassVar[bool]

    def __post_init__(self) -> None:
        arms = 10
        require(np.ndim(self.arms) == 0, self.arms, "the number of arms, or else means=[...]")
        if self.means is not None:
            require(isinstance(self.means, Iterable), self.means, "a list of means")
            means = tuple(number("A mean", mean, FRACTION if self.binary else ANY) for mean in self.means)
            object.__setattr__(self, "means", means)
            arms = len(means)
            if self.arms not in (None, arms):
                raise ModelError(f"There are {self.arms} arms but {arms} means. Give the means alone.")
        object.__setattr__(self, "arms", whole("arms", arms if self.arms is None else self.arms, most=MOST_ARMS))
        settle(self, drift=NOT_NEGATIVE)
        if self.change_every is not None:
            object.__setattr__(self, "change_every", whole("change_every", self.change_every))

    def segments(self, runs: int, steps: int, rng: Generator) -> Iterator[Segment]:
        """The course of `runs` runs, a few of the `steps` at a time, by the generator `rng`."""
        shape = (runs, self.arms)
        now = self._random_means(shape, rng) if self.means is None else np.tile(self.means, (runs, 1))
        longest = max(1, LARGEST_TABLE // (now.size if self.drift else runs))
        period = self.change_every or steps
        for start in range(0, steps, period):
            stop = min(start + period, steps)
            for first in range(start, stop, longest):
                length = min(longest, stop - first)
                means = now[:, :, None]
                if self.drift:
                    moves = rng.normal(0, self.drift, (*shape, length))
                    walk = np.concatenate([means, moves], axis=2).cumsum(axis=2)
                    if self.binary:  # Bounce off 0 and 1.
                        walk = np.abs(walk - 2 * np.rint(walk / 2))
                    means, now = walk[:, :, :-1], walk[:, :, -1]
                noise, draws = self._noise((runs, length), rng), rng.random((runs, length))
                yield Segment(first, np.ascontiguousarray(means), means.max(axis=1), noise, draws, self.binary)
            now = rng.permuted(now, axis=1)

    @abstractmethod
    def _random_means(self, shape: tuple[int, int], rng: Generator) -> Floats: ...

    @abstractmethod
    def _noise(self, shape: tuple[int, int], rng: Generator) -> Floats: ...


@dataclass(frozen=True, kw_only=True)
class Gaussian(Testbed):
    """Normal rewards, about true means that are normal too.

    Args:
        arms: How many. By default 10, or as many as the `means`.
        means: The true means, in place of random ones.
        drift: The deviation of each mean's move after each step.
        change_every: Shuffle the means among the arms after so many steps.
        mean: The centre of the random means.
        spread: Their deviation.
        noise: The deviation of a reward.
    """

    mean: float = 0.0
    spread: float = 1.0
    noise: float = 1.0

    binary = False

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, mean=ANY, spread=NOT_NEGATIVE, noise=NOT_NEGATIVE)

    def _random_means(self, shape: tuple[int, int], rng: Generator) -> Floats:
        return rng.normal(self.mean, self.spread, shape)

    def _noise(self, shape: tuple[int, int], rng: Generator) -> Floats:
        return rng.normal(0, self.noise, shape)


@dataclass(frozen=True)
class Bernoulli(Testbed):
    """Rewards of 0 or 1. Random means are uniform between 0 and 1, and drifting ones bounce off those limits.

    Args:
        arms: How many. By default 10, or as many as the `means`.
        means: The true means, in place of random ones.
        drift: The deviation of each mean's move after each step.
        change_every: Shuffle the means among the arms after so many steps.
    """

    binary = True

    def _random_means(self, shape: tuple[int, int], rng: Generator) -> Floats:
        return rng.random(shape)

    def _noise(self, shape: tuple[int, int], rng: Generator) -> Floats:
        return rng.random(shape)
