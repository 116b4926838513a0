"""Blocks of rows, and the sources that hand them out: a rule that generates them, or a table that holds them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.support.arrays import Floats, Integers

NO_ACTION = -(2**63)
"""In a policy of actions, the entry of a state that has none, or has not yet chosen."""

CHUNK = 200_000
"""Transitions to handle at a time: enough to hide the cost of Python, and few enough to stay in the cache."""


class Block(NamedTuple):
    """The rows of some consecutive `states`. Pairs count from 0, and successors are numbered as in the whole model."""

    states: range
    dynamics: Dynamics
    reward: Floats
    action: Integers


class BlockSource(Protocol):
    """Hands out rows a block at a time."""

    def blocks(self, states: range) -> Iterator[Block]:
        """Checked and normalised rows that cover `states`. Each block is valid until this thread asks for another."""


class StoredBlocks(NamedTuple):
    """A source that holds the `whole` of its rows."""

    whole: Block

    def blocks(self, states: range) -> Iterator[Block]:
        """One block, which shares their memory."""
        own, dynamics, reward, action = self.whole
        first_pair = dynamics.first_pair[states.start - own.start :][: len(states) + 1]
        pairs = slice(first_pair[0], first_pair[-1])
        dynamics = dynamics._replace(first_pair=first_pair - first_pair[0], row=dynamics.row[pairs])
        yield Block(states, dynamics, reward[pairs], action[pairs].astype(np.int64))


def within(states: range, own: range) -> slice:
    """Where `states` lie in an array that covers `own`."""
    return slice(states.start - own.start, states.stop - own.start)


def cut(states: range, marks: Integers, work_before: Any, parts: int) -> list[range]:
    """Split `states` into at most `parts` ranges of like work, given the work that lies before some marked states."""
    first, last = np.interp([states.start, states.stop], marks, work_before)
    inner = np.interp(np.linspace(first, last, parts + 1)[1:-1], work_before, marks).round().astype(int)
    return [range(*ends) for ends in pairwise(sorted({states.start, *inner.tolist(), states.stop}))]
