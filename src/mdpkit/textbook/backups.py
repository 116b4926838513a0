"""One sweep of Bellman backups, on v or on q.

The solver's operator does the sweeps on v over long or shared rows. It cannot work in place or keep q, and on short
rows its accounts for the certificate double the time, so the one loop here does the rest.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from mdpkit.model.dynamics import LONG_ROW, Dynamics
from mdpkit.planning.operators.rows import padded_expectation, row_expectation
from mdpkit.planning.operators.table import TableOperator
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import ONE, Floats, unsigned
from mdpkit.support.checks import flag
from mdpkit.support.compiler import Kernel, kernel
from mdpkit.support.threads import in_blocks

_WIDEST_PADDED = 8
_NOTHING = np.empty(0)


class Sweeper:
    """Does q(s, a) ← r + discount·Σ p·v, and v(s) ← the greatest q.

    Args:
        problem: The rows and rewards.
        in_place: Whether to use each new value at once. Otherwise the sweep can use every thread.
        weights: A policy's probability of each pair. With them, the sweeps on q make v the mean q.
    """

    def __init__(self, problem: Problem, in_place: bool, weights: Floats = _NOTHING) -> None:
        rows, longest = problem.dynamics, problem.dynamics.longest_row()
        self._in_place, self._operator = flag("in_place", in_place), None
        if not in_place and (rows.shares_rows or rows.mean_row_length >= LONG_ROW):
            self._operator, self._policy = TableOperator(problem), problem.first_pairs()
        is_even = longest <= min(_WIDEST_PADDED, 1.5 * rows.mean_row_length) and not rows.shares_rows
        self._width, self._work = longest if is_even else 0, 0 if in_place else rows.work
        self._terms = _padded(rows, longest) if is_even else rows, problem.reward, problem.discount, weights

    def sweep(self, values: Floats, q: Floats | None = None) -> tuple[Floats, float]:
        """The v that follows `values`, in a new array, and the largest change.

        Given the `q` that those are the state values of, it overwrites that too, and measures the change in it.
        """
        if q is None and self._operator:
            step = self._operator.step(values, self._policy, np.empty_like(values))
            return step.backed_up, max(0.0, -step.low, step.high)
        new = values.copy() if self._in_place else np.empty_like(values)
        arrays = _NOTHING if q is None else q, new if self._in_place else values, new
        changes = in_blocks(_loop(self._width, q is not None), len(new), self._work, *self._terms, *arrays)
        return new, float(max(changes))


def _padded(rows: Dynamics, width: int) -> Dynamics:
    """A row for each pair, filled up to `width` with outcomes of no probability."""
    size = rows.n_pairs * width
    copy = rows._replace(successor=np.empty(size, np.uint32), probability=np.empty(size))
    in_blocks(_pad, rows.n_pairs, size, rows, unsigned(width), copy)
    return copy


@kernel
def _pad(start: int, stop: int, rows: Dynamics, width: int, copy: Dynamics) -> None:
    for pair in range(unsigned(start), unsigned(stop)):
        first, last = rows.first_outcome[rows.row[pair]], rows.first_outcome[rows.row[pair] + ONE]
        for k in range(width):
            source = min(first + k, last - ONE)
            copy.successor[pair * width + k] = rows.successor[source]
            copy.probability[pair * width + k] = rows.probability[source] if first + k < last else 0.0


@cache
def _loop(width: int, keeps_q: bool) -> Callable[..., float]:
    """For rows padded to a `width` or, given 0, for any rows. Both arguments compile as constants."""

    def sweep(
        start: int, stop: int, rows: Dynamics, reward: Floats, discount: float, weights: Floats, *arrays: Floats
    ) -> float:
        q, old, new = arrays
        pair, change, averages = unsigned(rows.first_pair[start]), 0.0, keeps_q and len(weights) > 0
        for state in range(unsigned(start), unsigned(stop)):
            last = unsigned(rows.first_pair[state + ONE])
            value = -np.inf if pair < last and not averages else 0.0
            while pair < last:
                if width:
                    ahead = padded_expectation(rows, pair, width, old)
                else:
                    ahead = row_expectation(rows, rows.row[pair], old)
                backed_up = reward[pair] + discount * ahead
                if keeps_q:
                    change, q[pair] = max(change, abs(backed_up - q[pair])), backed_up
                value = value + weights[pair] * backed_up if averages else max(value, backed_up)
                pair += ONE
            if not keeps_q:
                change = max(change, abs(value - old[state]))
            new[state] = value
        return change

    return Kernel(sweep, allocates=False)
