"""Evaluate a policy exactly by sparse elimination, one strongly connected component after another.

In depth-first order little fills in if the chain is mostly acyclic, restarts at a few states, or runs along a line.
Pivots are sums of what leaves a state, so no digits cancel (Grassmann, Taksar and Heyman, 1985).
"""

from typing import NamedTuple

import numpy as np

from mdpkit.arrays import Floats, Indices, signed
from mdpkit.compiler import inlined, kernel
from mdpkit.planning.chain import Chain
from mdpkit.planning.components import Components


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


def eliminate(chain: Chain, discount: float, components: Components, budget: float) -> Floats | None:
    """The chain's values; None if it never ends, or needs more multiplications than `budget`."""
    n = len(chain.pair)
    values, room = np.empty(n), int(min(budget, 20 * n, 4e9)) + n
    factor = _Factor(np.empty(n), np.empty(n), np.empty(n + 1, np.uint32), np.empty(room, np.uint32), np.empty(room))
    row = _Row(np.zeros(n), np.empty(n, np.uint32))
    return values if _eliminate(chain, discount, *components[:2], int(budget), row, factor, values) else None


@inlined
def _add(row: _Row, size: int, place: int, weight: float) -> int:
    if weight > 0 and row.weight[place] == 0:
        row.places[size] = place
        size += 1
    row.weight[place] += weight
    return size


@kernel
def _eliminate(
    chain: Chain,
    discount: float,
    component: Indices,
    order: Indices,
    budget: int,
    row: _Row,
    factor: _Factor,
    values: Floats,
) -> bool:
    n, start = len(order), 0
    place_of = np.empty(n, np.uint32)
    for i in range(n):
        place_of[order[i]] = i
    used = 0
    for i in range(n):
        state, size = order[i], 0
        constant, leak = chain.reward[state], 1 - discount if chain.first[state] < chain.last[state] else 1.0
        for k in range(chain.first[state], chain.last[state]):
            successor, weight = chain.successor[k], discount * chain.probability[k]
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
            budget -= 4 + 2 * size

        pivot = leak
        for slot in range(size):
            pivot += row.weight[row.places[slot]]
        if pivot == 0 or budget < 0 or used + size > len(factor.place):
            return False
        if size == 0 and i == start:
            values[state], start = constant / pivot, i + 1
            continue
        factor.constant[i], factor.leak[i], factor.first[i] = constant / pivot, leak / pivot, used
        for slot in range(size):
            later = row.places[slot]
            factor.place[used], factor.weight[used], row.weight[later] = later, row.weight[later] / pivot, 0.0
            used += 1
        factor.first[i + 1] = used

        if i + 1 == n or component[order[i + 1]] != component[state]:
            for j in range(i, start - 1, -1):
                value = factor.constant[j]
                for k in range(factor.first[j], factor.first[j + 1]):
                    value += factor.weight[k] * values[order[factor.place[k]]]
                values[order[j]] = value
            start, used = i + 1, 0
    return True
