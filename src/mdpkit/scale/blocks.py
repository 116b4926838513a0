"""Blocks of rows, and the sources that hand them out: a rule that generates them, or a table that holds them."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.support.arrays import Floats, Integers
from mdpkit.support.threads import SMALLEST_BLOCK, in_blocks

Result = TypeVar("Result")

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


def on_threads(work: Callable[[range], Result], chunks: list[range]) -> list[Result]:
    """`work` on each chunk, in order. A thread takes the next one when it is free; after an error, none does."""
    waiting, results = deque(enumerate(chunks)), dict[int, Result]()

    def take_turns(*_: int) -> None:
        try:
            while True:
                try:
                    at, chunk = waiting.popleft()
                except IndexError:
                    return
                results[at] = work(chunk)
        finally:
            waiting.clear()

    in_blocks(take_turns, len(chunks), len(chunks) * SMALLEST_BLOCK)
    return [results[at] for at in range(len(chunks))]
