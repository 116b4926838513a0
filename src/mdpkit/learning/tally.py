"""A count of the outcomes seen, for the learners that build a model of their own."""

from typing import Any, NamedTuple

import numpy as np

from mdpkit.learning.world import World
from mdpkit.support.compiler import inlined


class Tally(NamedTuple):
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
    def open(cls, world: World) -> "Tally":
        by_pair, by_entry = np.zeros((3, world.layout.n_pairs), np.uint32), np.zeros((3, 1), np.uint32)
        return cls(*map(world.hold, (np.zeros(2, np.int64), *by_pair, *by_entry, *np.zeros((2, 1)))))

    def with_room(self, world: World, steps: int) -> "Tally":
        """A tally that has an entry to spare for each of the next `steps` steps."""
        needed = self.sizes[0] + 1 + steps
        if needed <= len(self.link):
            return self
        longer = (world.hold(np.pad(column, (0, 2 * needed - len(column)))) for column in self[4:])
        return Tally(*self[:4], *longer)


@inlined
def record(tally: Tally, state: int, pair: int, reward: float, after: int) -> None:
    entry = tally.head[pair]
    if not entry:
        tally.tried[tally.sizes[1]], tally.tried_in[tally.sizes[1]] = pair, state
        tally.sizes[1] += 1
    while entry and tally.successor[entry] != after:
        entry = tally.link[entry]
    if not entry:
        tally.sizes[0] += 1
        entry = tally.sizes[0]
        tally.link[entry], tally.pair[entry], tally.successor[entry] = tally.head[pair], pair, after
        tally.head[pair] = entry
    tally.seen[entry] += 1.0
    tally.reward[entry] += (reward - tally.reward[entry]) / tally.seen[entry]


@inlined
def recall(tally: Tally, pair: int, sample: float) -> int:
    """The entry that holds a pair's `sample`-th outcome."""
    entry: int = tally.head[pair]
    while sample >= tally.seen[entry] and tally.link[entry]:
        sample -= tally.seen[entry]
        entry = tally.link[entry]
    return entry
