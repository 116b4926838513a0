"""Evaluate a policy exactly by sparse elimination, one strongly connected component after another.

In depth-first order little fills in if the chain is mostly acyclic, restarts at a few states, or runs along a line.
Pivots are sums of what leaves a state, so no digits cancel (Grassmann, Taksar and Heyman, 1985).
"""

from typing import NamedTuple

import numpy as np

from mdpkit.planning.chain import Chain
from mdpkit.planning.components import Components
from mdpkit.support.arrays import Floats, Indices, offsets, owners, ranges, signed
from mdpkit.support.compiler import inlined, kernel
from mdpkit.support.rounding import UNIT


class _Row(NamedTuple):
    """A sparse row in the making: `weight` by place, and the places that have one, in no order."""

    weight: Floats
    places: Indices


class _Factor(NamedTuple):
    """The value at place i is `constant[i]` plus the weighted values at the later places `first[i]:first[i + 1]`."""

    constant: Floats
    leak: Floats
    first: Indices
    place: Indices
    weight: Floats


class Eliminated(NamedTuple):
    values: Floats
    work: int
    relative_error: float
    """If no reward is negative, a proven bound on each value's error from rounding, as a share of it."""


def sparse_places(chain: Chain) -> Indices:
    """Each state's place in a minimum-degree order, in which a grid fills in far less than depth first."""
    from scipy import sparse
    from scipy.sparse.linalg import spilu

    n, lengths = len(chain.pair), chain.last - chain.first
    places = ranges(chain.first, lengths)
    moves = sparse.csc_array((chain.probability[places], (owners(offsets(lengths)), chain.successor[places])), (n, n))
    # SciPy gives the order only with a factorisation, so ask for one that drops everything.
    matrix, options = 2 * sparse.eye_array(n, format="csc") - moves, {"SymmetricMode": True}
    return spilu(matrix, drop_tol=1, fill_factor=1, diag_pivot_thresh=0, options=options).perm_c.astype(np.uint32)


def eliminate(chain: Chain, discount: float, components: Components, budget: float) -> Eliminated | None:
    """The chain's values; None if it never ends, or needs more multiplications than `budget`.

    By the matrix-tree theorem, a value is a ratio of two sums of positive products, each with one entry from every
    row. So rounding a row's entries moves it by at most twice as much, and the errors of all steps merely add up
    (O'Cinneide, 1993), however long the chain runs. That fails only if something underflows.
    """
    n = len(chain.pair)
    values = np.empty(n)
    work, least = _eliminate(chain, discount, *components[:2], int(budget), values)
    if work < 0 or not (values.max() < 1e290 and values.min() > -1e290):
        return None
    roundings = 2 * work + 8 * float((chain.last - chain.first).sum()) + 40 * n
    return Eliminated(values, work, 4 * UNIT * roundings if least > 1e-140 else np.inf)


@inlined
def _least(least: float, amount: float) -> float:
    return min(least, amount) if amount > 0 else least


@inlined
def _add(row: _Row, size: int, place: int, weight: float) -> int:
    if weight > 0 and row.weight[place] == 0:
        row.places[size] = place
        size += 1
    row.weight[place] += weight
    return size


@kernel
def _eliminate(
    chain: Chain, discount: float, component: Indices, order: Indices, budget: int, values: Floats
) -> tuple[int, float]:
    """Returns the work done, or -1 on failure; and the least positive number that was multiplied."""
    n, start, work, least = len(order), 0, 0, 1.0
    room = n + max(0, min(budget, 400 * n, 200_000_000))
    factor = _Factor(np.empty(n), np.empty(n), np.empty(n + 1, np.uint32), np.empty(room, np.uint32), np.empty(room))
    row, place_of = _Row(np.zeros(n), np.empty(n, np.uint32)), np.empty(n, np.uint32)
    for i in range(n):
        place_of[order[i]] = i
    used = 0
    for i in range(n):
        state, size = order[i], 0
        constant, leak = chain.reward[state], 1 - discount if chain.first[state] < chain.last[state] else 1.0
        for k in range(chain.first[state], chain.last[state]):
            successor, weight = chain.successor[k], discount * chain.probability[k]
            least = _least(least, weight)
            if place_of[successor] < start:
                constant, leak = constant + weight * values[successor], leak + weight
            elif successor != state:
                size = _add(row, size, place_of[successor], weight)

        while size:  # Substitute the earlier places, the earliest first.
            at = 0
            for slot in range(1, size):
                at = slot if row.places[slot] < row.places[at] else at
            earlier = signed(row.places[at])
            if earlier > i:
                break
            weight, size = row.weight[earlier], size - 1
            row.weight[earlier], row.places[at] = 0.0, row.places[size]
            constant, leak = constant + weight * factor.constant[earlier], leak + weight * factor.leak[earlier]
            for k in range(factor.first[earlier], factor.first[earlier + 1]):
                if factor.place[k] != i:
                    size = _add(row, size, factor.place[k], weight * factor.weight[k])
            work, least = work + 4 + 2 * size, _least(least, weight)

        pivot = leak
        for slot in range(size):
            pivot += row.weight[row.places[slot]]
        if pivot == 0 or work > budget or used + size > len(factor.place):
            return -1, least
        if size == 0 and i == start:
            values[state], start, least = constant / pivot, i + 1, _least(least, constant)
            continue
        factor.constant[i], factor.leak[i], factor.first[i] = constant / pivot, leak / pivot, used
        for slot in range(size):
            later = row.places[slot]
            least = _least(least, row.weight[later])
            factor.place[used], factor.weight[used], row.weight[later] = later, row.weight[later] / pivot, 0.0
            used += 1
        factor.first[i + 1], work, least = used, work + 2 * size, _least(_least(least, constant), leak)

        if i + 1 == n or component[order[i + 1]] != component[state]:
            for j in range(i, start - 1, -1):
                value = factor.constant[j]
                for k in range(factor.first[j], factor.first[j + 1]):
                    value += factor.weight[k] * values[order[factor.place[k]]]
                values[order[j]], least = value, _least(least, value)
            start, used = i + 1, 0
    return work, least
