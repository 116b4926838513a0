"""The stationary distribution of a chain, from its elimination. Each share keeps the factor's relative accuracy."""

import math

import numpy as np
from numpy.typing import NDArray

from mdpkit.planning.certify.elimination import Factor, Rows
from mdpkit.support.arrays import NONE, Flags, Floats, Indices
from mdpkit.support.compiler import kernel

_NO_EXPONENT = -(2**40)


def eliminated_shares(factor: Factor, group: Indices, among: Flags) -> Floats | None:
    """Each state's share of the time in the states `among` its closed class in `group`. None after an underflow.

    Shares may differ by more than the range of a float, so each has an exponent of its own until the end.
    """
    leads_on = factor.rows.middle < factor.rows.first[1:]  # All but the last row of each class should.
    if np.count_nonzero(~leads_on & (group != NONE)[factor.order]) != len(np.unique(group[group != NONE])):
        return None
    mantissa, exponent = np.zeros(len(group)), np.full(len(group), _NO_EXPONENT)
    _substitute_backwards(factor.order, factor.rows, group, mantissa, exponent)
    greatest = np.full(len(group), _NO_EXPONENT)
    np.maximum.at(greatest, group[among], exponent[among])
    visits = np.zeros(len(group))
    visits[among] = np.ldexp(mantissa[among], np.maximum(exponent[among] - greatest[group[among]], -2000))
    return normalised(visits, group, among)


def normalised(visits: Floats, group: Indices, among: Flags) -> Floats:
    """The `visits` to the states `among` each `group`, scaled to add up to 1."""
    shares = np.zeros(len(visits))
    shares[among] = visits[among] / np.bincount(group[among], visits[among])[group[among]]
    return shares


@kernel
def _substitute_backwards(
    order: Indices, rows: Rows, group: Indices, mantissa: Floats, exponent: NDArray[np.int64]
) -> None:
    """The last state of a class is visited once. For any other, what flows in from later ones equals what leaves."""
    for i in range(len(order) - 1, -1, -1):
        state = order[i]
        if group[state] == NONE:
            continue
        if rows.middle[i] == rows.first[i + 1]:
            mantissa[state], exponent[state] = 1.0, 0
        else:
            pivot, shift = math.frexp(rows.pivot[i])
            mantissa[state], growth = math.frexp(mantissa[state] / pivot)
            exponent[state] += growth - shift
        for k in range(rows.first[i], rows.middle[i]):
            other, (flow, power) = order[rows.place[k]], math.frexp(mantissa[state] * rows.weight[k])
            top = max(exponent[other], exponent[state] + power)
            held = math.ldexp(mantissa[other], int(max(exponent[other] - top, -2000)))
            mantissa[other] = held + math.ldexp(flow, int(max(exponent[state] + power - top, -2000)))
            exponent[other] = top
