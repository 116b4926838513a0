"""One pass over a source's rows, which checks them all and learns what a solve needs to know beforehand."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.model.labels import Labels
from mdpkit.planning.task import SPREAD
from mdpkit.scale.blocks import Block
from mdpkit.support.arrays import ONE, Flags, Floats, Indices, Integers, owners, signed, unsigned
from mdpkit.support.compiler import kernel
from mdpkit.support.errors import ModelError


class Sizes(NamedTuple):
    """The `largest` size of a metric, and a `sample` of the non-zero sizes, each of which stands for `weights`."""

    largest: float
    sample: Floats
    weights: Floats

    def typical(self) -> float:
        """A little less than the median non-zero size, or 0."""
        if not len(self.sample):
            return 0.0
        return float(np.quantile(self.sample, 0.4, weights=self.weights, method="inverted_cdf"))

    def plus(self, other: "Sizes") -> "Sizes":
        """Roughly those of a sum of two amounts. None is larger than `largest`."""
        return _pooled([self, other])._replace(largest=self.largest + other.largest)


class Survey(NamedTuple):
    """Of any run of states. For each metric, it tells if that `varies` among a pair's outcomes, and its `sizes`."""

    pairs: int
    transitions: int
    longest_row: int
    varies: Flags
    actions: Integers
    sizes: tuple[Sizes, ...]


def survey_block(block: Block, states: Labels, varies: Flags | None = None) -> Survey:
    """That of one block. Raises `ModelError` if one of `states` has an action twice."""
    dynamics, sizes = block.dynamics, tuple(map(sizes_of, np.atleast_2d(block.reward)))
    lengths = dynamics.first_outcome[dynamics.row + 1] - dynamics.first_outcome[dynamics.row]
    counts = len(block.action), int(lengths.sum()), int(lengths.max(initial=0))
    return Survey(*counts, np.zeros(1, bool) if varies is None else varies, distinct_actions(block, states), sizes)


def sizes_of(amounts: Floats) -> Sizes:
    """Those of some `amounts`. If one is not a number, neither is the largest."""
    largest = float(np.maximum(-amounts.min(initial=0), amounts.max(initial=0)))
    sample = _spread(amounts)
    if 4 * np.count_nonzero(sample) <= len(sample):
        sample = _spread(amounts := amounts[amounts != 0] if largest else amounts[:0])
    weight, sample = len(amounts) / max(len(sample), 1), np.abs(sample[sample != 0])
    return Sizes(largest, sample, np.full(len(sample), weight))


def _spread(amounts: Floats) -> Floats:
    return amounts[(SPREAD[:64] * len(amounts)).astype(int)] if len(amounts) > 64 else amounts


def distinct_actions(block: Block, states: Labels) -> Integers:
    """Those of all the states in `block`, in order. Raises `ModelError` if one of `states` has an action twice."""
    first_pair, action = block.dynamics.first_pair, block.action
    if len(action) and _are_runs(first_pair, action):  # The ends of each state's run tell all.
        acting = first_pair[1:] > first_pair[:-1]
        lowest, highest = action[first_pair[:-1][acting]].astype(np.int64), action[first_pair[1:][acting] - 1]
        if (span := int(highest.max()) - (least := int(lowest.min())) + 2) <= 2 * len(action):
            open_runs = np.bincount(lowest - least, minlength=span)
            open_runs[1:] -= np.bincount(highest.astype(np.int64) - least, minlength=span - 1)
            return np.flatnonzero(open_runs.cumsum()) + least
    owner = owners(first_pair)
    if ((action[1:] <= action[:-1]) & (owner[1:] == owner[:-1])).any():
        ordered = action[np.lexsort((action, owner))]
        for pair in np.flatnonzero((ordered[1:] == ordered[:-1]) & (owner[1:] == owner[:-1]))[:1]:
            raise ModelError(f"State {states[block.states[owner[pair]]]!r} has the action {ordered[pair]} twice.")
    return np.unique(action).astype(np.int64)


@kernel
def _are_runs(first_pair: Indices, action: Integers) -> bool:
    """Whether each state's actions are consecutive integers."""
    gaps = 0
    for state in range(len(first_pair) - 1):
        for pair in range(unsigned(first_pair[state]) + ONE, unsigned(first_pair[state + 1])):
            gaps |= (signed(action[pair]) - signed(action[pair - ONE])) ^ 1
    return bool(gaps == 0)


def combined(surveys: list[Survey]) -> Survey:
    """That of all their states."""
    pairs, transitions, longest, varies, actions, sizes = zip(*surveys, strict=True)
    pooled = tuple(map(_pooled, zip(*sizes, strict=True)))
    counts = sum(pairs), sum(transitions), max(longest)
    return Survey(*counts, np.logical_or.reduce(varies), np.unique(np.concatenate(actions)), pooled)


def _pooled(parts: Sequence[Sizes]) -> Sizes:
    largest, samples, all_weights = zip(*parts, strict=True)
    sample, weights = np.concatenate(samples), np.concatenate(all_weights)
    if len(sample) > 4096:  # Keeps what ranks send each other small.
        shares = (np.arange(4096) + 0.5) / 4096
        sample = np.quantile(sample, shares, weights=weights, method="inverted_cdf")
        weights = np.full(len(sample), weights.sum() / len(sample))
    return Sizes(max(largest), sample, weights)


@kernel
def mark_successors(dynamics: Dynamics, marks: Flags) -> None:
    """Mark the states that any row leads to."""
    for row in dynamics.row:
        for k in range(dynamics.first_outcome[row], dynamics.first_outcome[row + 1]):
            if not marks[dynamics.successor[k]]:  # Threads would fight over the cache if all kept writing.
                marks[dynamics.successor[k]] = True
