"""Σ p·v over one row: the loop that every stored method spends its time in."""

from typing import Any

import numpy as np

from mdpkit.model.dynamics import LONG_ROW, Dynamics
from mdpkit.support.arrays import ONE, Floats, unsigned
from mdpkit.support.compiler import inlined, kernel, reordering
from mdpkit.support.threads import in_blocks

_TWO, _THREE, _FOUR = unsigned(2), unsigned(3), unsigned(4)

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
    total = 0.0
    if k + _FOUR <= stop:  # Four sums at once hide the latency of addition.
        second = third = fourth = 0.0
        while k + _FOUR <= stop:
            total += probability[k] * values[successor[k]]
            second += probability[k + ONE] * values[successor[k + ONE]]
            third += probability[k + _TWO] * values[successor[k + _TWO]]
            fourth += probability[k + _THREE] * values[successor[k + _THREE]]
            k += _FOUR
        total = (total + second) + (third + fourth)
    while k < stop:
        total += probability[k] * values[successor[k]]
        k += ONE
    return total


@inlined
def padded_expectation(rows: Rows, index: int, width: int, values: Floats) -> float:
    """`expectation`, to the bit, where all rows have one `width` from 2 to 7. Given a constant, it has no branches."""
    k, successor, probability = unsigned(index) * unsigned(width), rows.successor, rows.probability
    total = probability[k] * values[successor[k]] + probability[k + ONE] * values[successor[k + ONE]]
    if width > 2:
        third = probability[k + _TWO] * values[successor[k + _TWO]]
        total += third + probability[k + _THREE] * values[successor[k + _THREE]] if width > 3 else third
    for rest in range(_FOUR, unsigned(width)):
        total += probability[k + rest] * values[successor[k + rest]]
    return float(total)


@inlined
def row_expectation(dynamics: Dynamics, row: int, values: Floats) -> float:
    """Σ p·v over one row."""
    return expectation(dynamics, dynamics.first_outcome[row], dynamics.first_outcome[row + ONE], values)


def row_expectations(dynamics: Dynamics, values: Floats) -> Floats:
    """Σ p·v over each row."""
    expected = np.empty(dynamics.n_rows)
    in_blocks(_row_expectations, dynamics.n_rows, len(dynamics.successor), dynamics, values, expected)
    return expected


@kernel
def _row_expectations(start: int, stop: int, dynamics: Dynamics, values: Floats, expected: Floats) -> None:
    for row in range(unsigned(start), unsigned(stop)):
        expected[row] = row_expectation(dynamics, row, values)
