"""A count of the outcomes seen, for the learners that build a model of their own."""

from typing import Any, NamedTuple

import numpy as np

from mdpkit.learning.samplers.sampler import Sampler
from mdpkit.support.compiler import inlined


class OutcomeCounts(NamedTuple):
    """An entry for each pair and next state seen, numbered from 1. Each pair's entries form a linked list."""

    sizes: Any
    """The last entry, and the number of pairs tried."""
    head: Any
    """By pair: its newest entry, or 0."""
    tried: Any
    """The pairs tried, in order."""
    tried_in: Any
    """Their states."""

    # By entry.
    link: Any
    pair: Any
    successor: Any
    seen: Any
    reward: Any
    """The mean."""

    @classmethod
    def empty(cls, sampler: Sampler) -> "OutcomeCounts":
        """Counts for the pairs of `sampler`, of which none has been tried."""
        by_pair, by_entry = np.zeros((3, sampler.choices.n_pairs), np.uint32), np.zeros((3, 1), np.uint32)
        return cls(*map(sampler.hold, (np.zeros(2, np.int64), *by_pair, *by_entry, *np.zeros((2, 1)))))

    def with_room(self, sampler: Sampler, steps: int) -> "OutcomeCounts":
        """These counts, with an entry to spare for each of the next `steps` steps of `sampler`."""
        needed = self.sizes[0] + 1 + steps
        if needed <= len(self.link):
            return self
        longer = (sampler.hold(np.pad(column, (0, 2 * needed - len(column)))) for column in self[4:])
        return OutcomeCounts(*self[:4], *longer)


@inlined
def record(counts: OutcomeCounts, state: int, pair: int, reward: float, after: int) -> None:
    """Add to `counts` that `pair`, in `state`, earned `reward` and led to the state `after`."""
    entry = counts.head[pair]
    if not entry:
        counts.tried[counts.sizes[1]], counts.tried_in[counts.sizes[1]] = pair, state
        counts.sizes[1] += 1
    while entry and counts.successor[entry] != after:
        entry = counts.link[entry]
    if not entry:
        counts.sizes[0] += 1
        entry = counts.sizes[0]
        counts.link[entry], counts.pair[entry], counts.successor[entry] = counts.head[pair], pair, after
        counts.head[pair] = entry
    counts.seen[entry] += 1.0
    counts.reward[entry] += (reward - counts.reward[entry]) / counts.seen[entry]


@inlined
def recall(counts: OutcomeCounts, pair: int, sample: float) -> int:
    """The entry of `counts` that holds the `sample`-th outcome of `pair`."""
    entry: int = counts.head[pair]
    while sample >= counts.seen[entry] and counts.link[entry]:
        sample -= counts.seen[entry]
        entry = counts.link[entry]
    return entry
