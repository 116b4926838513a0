"""Sweeps over a model's blocks: the same on one thread, on several, and on several ranks."""

from collections.abc import Callable
from itertools import pairwise
from typing import Self

import numpy as np

from mdpkit.large.blocks import Block, Result, Sweep, on_threads, within
from mdpkit.large.model import Share
from mdpkit.planning.bellman import Step, joined, step_precision, tally_block
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import NONE, Floats, Indices, Integers
from mdpkit.support.compiler import kernel
from mdpkit.support.threads import thread_count

Tally = tuple[float, float, int, float]
"""The `low`, `high`, `switched` and `size` of a `Step`, for some states."""


class Sweeper:
    """Holds values for all states, but touches only its own and those that they lead to.

    The system gives memory only to the pages that are touched, so the rest cost nothing.
    """

    def __init__(self, share: Share, discount: float, minimize: bool) -> None:
        self.share, self.discount, self._sign = share, discount, -1.0 if minimize else 1.0
        self.values, self.swept = np.zeros(share.shares[-1].stop), np.empty(len(share.own))
        self.own = self.values[share.own.start : share.own.stop]
        self.place, self.action = np.full(len(share.own), NONE, np.uint32), np.zeros(len(share.own), np.int64)
        self.earned = np.zeros(len(share.own))
        """The reward of each choice, as of the last `step`."""
        self.exchange = share.team.exchanger(share.needed, share.shares)
        # A quick sweep stores no rows and may try just one action in each state, so it takes several chunks at a time.
        starts = [chunk.start for chunk in share.chunks[:: min(32, len(share.chunks) // (16 * thread_count()) + 1)]]
        self._stretches = [range(*ends) for ends in pairwise([*starts, share.own.stop])]

    def fetched(self) -> Self:
        """Itself, with all its arrays in main memory. After a sweep they may be elsewhere."""
        return self

    def problem(self, block: Block) -> Problem:
        return Problem(block.dynamics, block.reward if self._sign > 0 else 0.0 - block.reward, self.discount)

    def step(self, *, improve: bool = True) -> Step:
        """Put the own part of Tv in `swept`, and improve the choices; or else apply just the present choices."""
        share = self.share
        self.exchange(self.values)

        def step_chunk(chunk: range) -> list[Tally]:
            tallies = []
            for block in share.source.blocks(chunk):
                part, problem = within(block.states, share.own), self.problem(block)
                before = self.pairs(block)
                if not improve:
                    problem = problem.following(before)
                policy = np.where(before == NONE, problem.first_pairs(), before) if improve else problem.first_pairs()
                tallies.append(tally_block(problem, block.states.start, self.values, policy, self.swept[part]))
                if improve:
                    self.choose(block, policy)
            return tallies

        return self._joined([tally for found in on_threads(step_chunk, share.chunks) for tally in found])

    def guess(self, *, reach: int) -> Step:
        """Much as `step`, but quick, unchecked, and only with the actions in `reach`. It proves nothing."""
        self.exchange(self.values)

        def sweep_part(part: slice) -> Tally:
            given = self.values, self.place[part], self.action[part], self.swept[part]
            switched = self.share.source.sweep(self.share.own[part], Sweep(reach, self._sign, self.discount, *given))
            return _tally(self.own[part], self.swept[part], switched)

        return self._joined(self.in_parts(sweep_part))

    def _joined(self, tallies: list[Tally]) -> Step:
        precision = step_precision(self.share.whole.longest_row)
        own = joined(tallies, self.swept, precision)
        return joined(self.share.team.from_all((own.low, own.high, own.switched, own.size)), self.swept, precision)

    def policy(self) -> Indices:
        """The choices as a solution holds them: pairs of a stored model, and else the positions of action labels."""
        share, policy = self.share, np.full(len(self.own), NONE, np.uint32)

        def fill(part: slice) -> None:
            found: Integers
            if share.first_pair is None:
                found = np.searchsorted(share.whole.actions, self.action[part])
            else:
                found = share.first_pair[part] + self.place[part]
            np.copyto(policy[part], found, "unsafe", share.acting[part])

        self.in_parts(fill)
        return policy

    def in_parts(self, work: Callable[[slice], Result]) -> list[Result]:
        """`work` on parts of the own states' arrays, on threads."""
        return on_threads(lambda stretch: work(within(stretch, self.share.own)), self._stretches)

    def choose(self, block: Block, policy: Indices) -> None:
        """Adopt the block's pairs in `policy`, wherever it has one."""
        part, chosen = within(block.states, self.share.own), policy != NONE
        place, action = self.place[part], self.action[part]
        np.subtract(policy, block.dynamics.first_pair[:-1], out=place, where=chosen)
        pairs = policy[chosen]
        action[chosen], self.earned[part][chosen] = block.action[pairs], self._sign * block.reward[pairs]

    def pairs(self, block: Block) -> Indices:
        """The choices, as pairs of `block`."""
        place = self.place[within(block.states, self.share.own)]
        known = place < block.dynamics.action_counts()
        return np.where(known, block.dynamics.first_pair[:-1] + place, np.uint32(NONE))


@kernel
def _tally(values: Floats, swept: Floats, switched: int) -> Tally:
    low, high, size = np.inf, -np.inf, 0.0
    for state in range(len(values)):
        change = swept[state] - values[state]
        low, high, size = min(low, change), max(high, change), max(size, abs(values[state]))
    return low, high, switched, size
