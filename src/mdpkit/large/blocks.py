"""Blocks of rows, and the sources that hand them out: a rule that generates them, or a table that holds them."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.bellman import row_expectation
from mdpkit.support.arrays import Floats, Indices, Integers, signed
from mdpkit.support.compiler import kernel
from mdpkit.support.threads import SMALLEST_BLOCK, in_blocks

Result = TypeVar("Result")

CHUNK = 200_000
"""Transitions to handle at a time: enough to hide the cost of Python, and few enough to stay in the cache."""


class Block(NamedTuple):
    """The rows of some consecutive `states`. Pairs count from 0, and successors are numbered as in the whole model."""

    states: range
    dynamics: Dynamics
    reward: Floats
    action: Integers


class Sweep(NamedTuple):
    """For some states, fill `out` with sign·r + discount·Pv under their choices, after improving those.

    A choice is an `action`, and its `place` among the state's actions: NONE if there are none, or before the first.
    The rivals that are tried lie within `reach` places of the best so far.
    """

    reach: int
    sign: float
    discount: float
    values: Floats
    place: Indices
    action: Integers
    out: Floats


class Source(Protocol):
    def blocks(self, states: range) -> Iterator[Block]:
        """Checked and normalised rows that cover `states`. Each block is valid until this thread asks for another."""

    def sweep(self, states: range, sweep: Sweep) -> int:
        """The quick way, which no bound relies on. Returns the number of choices that changed."""


class Table:
    """A source that holds its rows."""

    def __init__(self, whole: Block) -> None:
        self._whole = whole

    def blocks(self, states: range) -> Iterator[Block]:
        _, dynamics, reward, action = self._whole
        first_pair = self._first_pair(states)
        pairs = slice(first_pair[0], first_pair[-1])
        dynamics = dynamics._replace(first_pair=first_pair - first_pair[0], row=dynamics.row[pairs])
        yield Block(states, dynamics, reward[pairs], action[pairs].astype(np.int64))

    def sweep(self, states: range, sweep: Sweep) -> int:
        _, dynamics, reward, action = self._whole
        return _sweep(dynamics._replace(first_pair=self._first_pair(states)), reward, action, sweep)

    def _first_pair(self, states: range) -> Indices:
        return self._whole.dynamics.first_pair[states.start - self._whole.states.start :][: len(states) + 1]


@kernel
def _sweep(dynamics: Dynamics, reward: Floats, action: Integers, sweep: Sweep) -> int:
    switched = 0
    for state in range(len(sweep.out)):
        first, last = signed(dynamics.first_pair[state]), signed(dynamics.first_pair[state + 1])
        best, own = -np.inf if last > first else 0.0, first + signed(sweep.place[state])
        for pair in range(max(first, own - sweep.reach), min(own + sweep.reach + 1, last)):
            q = sweep.sign * reward[pair] + sweep.discount * row_expectation(dynamics, dynamics.row[pair], sweep.values)
            if q > best or (q == best and pair == own):
                best, sweep.place[state], sweep.action[state] = q, pair - first, action[pair]
        sweep.out[state] = best
        switched += int(first + signed(sweep.place[state]) != own)
    return switched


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
