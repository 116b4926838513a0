"""Σ p·v over one row: the loop that every stored method spends its time in."""

from typing import Any

import numpy as np

from mdpkit.model.dynamics import LONG_ROW, Dynamics
from mdpkit.support.arrays import ONE, Floats, unsigned
from mdpkit.support.compiler import inlined, kernel, reordering
from mdpkit.support.instructions import prefetch
from mdpkit.support.threads import in_blocks

_TWO = unsigned(2)

Rows = Any
"""A named tuple with the `successor`, `probability` and `ascending` of `Dynamics`."""


@reordering
def _dot(first: int, count: int, probability: Floats, state: int, values: Floats) -> float:
    total = 0.0
    for k in range(count):
        total += probability[first + k] * values[state + k]
    return total


@inlined
def expectation(rows: Rows, first: int, last: int, values: Floats) -> float:
    """Σ p·v over the outcomes from `first` up to `last`."""
    k, stop, successor, probability = unsigned(first), unsigned(last), rows.successor, rows.probability
    if rows.ascending and stop - k >= LONG_ROW and successor[stop - ONE] - successor[k] + ONE == stop - k:
        return _dot(k, stop - k, probability, unsigned(successor[k]), values)
    total = other = 0.0  # Two sums at once hide the latency of addition.
    while k + ONE < stop:
        total += probability[k] * values[successor[k]]
        other += probability[k + ONE] * values[successor[k + ONE]]
        k += _TWO
    if k < stop:
        total += probability[k] * values[successor[k]]
    return total + other


@inlined
def padded_expectation(rows: Rows, index: int, width: int, values: Floats) -> float:
    """Σ p·v where all rows have one `width`. If that is a constant, the loop has no branches."""
    first = unsigned(index) * unsigned(width)
    total: float = rows.probability[first] * values[rows.successor[first]]
    for k in range(ONE, unsigned(width)):
        total += rows.probability[first + k] * values[rows.successor[first + k]]
    return total


@inlined
def row_expectation(dynamics: Dynamics, row: int, values: Floats) -> float:
    """Σ p·v over one row."""
    return expectation(dynamics, dynamics.first_outcome[row], dynamics.first_outcome[row + ONE], values)


def row_expectations(dynamics: Dynamics, values: Floats) -> Floats:
    """Σ p·v over each row."""
    ahead, rows = np.empty(dynamics.n_rows), dynamics._replace(row=np.arange(dynamics.n_rows, dtype=np.uint32))
    in_blocks(look_ahead, len(ahead), len(dynamics.successor), rows, values, ahead)
    return ahead


@kernel
def look_ahead(start: int, stop: int, dynamics: Dynamics, values: Floats, ahead: Floats) -> None:
    """Σ p·v for the pairs from `start` up to `stop`."""
    for pair in range(unsigned(start), unsigned(stop)):
        ahead[pair] = row_expectation(dynamics, dynamics.row[pair], values)


@inlined
def prefetch_row(dynamics: Dynamics, pair: int) -> None:
    """Ask early for the first outcomes of a pair that is out of turn."""
    first = dynamics.first_outcome[dynamics.row[pair]]
    prefetch(dynamics.successor, first)
    prefetch(dynamics.successor, first + 12)
    prefetch(dynamics.probability, first)
    prefetch(dynamics.probability, first + 6)
    prefetch(dynamics.probability, first + 12)
