"""Gaussian elimination for one policy, in which no digits cancel (Grassmann, Taksar and Heyman, 1985).

Each pivot is the sum of what leaves a state, so nothing is ever subtracted. By the matrix-tree theorem, a value is a
ratio of two sums of positive products, each with one entry from every row. So rounding a row's entries moves it by at
most twice as much, and the errors of all steps merely add up (O'Cinneide, 1993), however long the chain runs. What
underflows needs an account of its own.
"""

from typing import NamedTuple

import numpy as np

from mdpkit.planning.operators.chain import Chain
from mdpkit.support.arrays import Flags, Floats, Indices, inverse, signed
from mdpkit.support.compiler import inlined, kernel
from mdpkit.support.rounding import UNIT

LEAST_SAFE = 1e-140
"""No product of two numbers that are at least this large underflows."""

_MOST_ENTRIES = 300_000_000


class Rows(NamedTuple):
    """A row for each place in the order, with the entries `first[i]:first[i + 1]`, each a `place` and a `weight`.

    Those before `middle[i]` are the earlier places that were substituted into row i. The others are the later places
    that it still leads to, divided by its `pivot`. After a row that `closes`, none so far leads to a later one.
    """

    first: Indices
    middle: Indices
    place: Indices
    weight: Floats
    pivot: Floats
    closes: Flags


class Factor(NamedTuple):
    """A chain after elimination. `least` is the least positive number that was multiplied on the way."""

    order: Indices
    rows: Rows
    work: int
    least: float

    @property
    def error(self) -> float:
        """A bound on the relative error of whatever is found from this without subtracting, if nothing underflows."""
        return 4 * UNIT * (2 * self.work + 40 * len(self.order))


class Dropping(NamedTuple):
    """Makes an elimination incomplete, which is good only for guesses.

    An entry below the share `kept` of its row's largest is dropped. The share `lumped` of its weight then stays in its
    state, and the rest is lost.
    """

    kept: float = 0.0
    lumped: float = 0.0


EXACT = Dropping()


def factorise(
    chain: Chain, discount: float, order: Indices, budget: float, dropping: Dropping = EXACT
) -> Factor | None:
    """Eliminate the states in `order`; or None if that takes more multiplications than `budget`."""
    n, outcomes = len(order), int((chain.last - chain.first).sum())
    room = outcomes + max(0, min(int(budget), min(n, 400) * n, _MOST_ENTRIES))
    entries = np.empty(room, np.uint32), np.empty(room)
    rows = Rows(np.zeros(n + 1, np.uint32), np.empty(n, np.uint32), *entries, np.empty(n), np.empty(n, bool))
    scratch = np.zeros(n), np.empty(n, np.uint32), np.empty(n, np.uint32), np.empty(n)
    work, least = _factorise(chain, discount, order, inverse(order), int(budget), dropping, rows, *scratch)
    return None if work < 0 else Factor(order, rows, work + 4 * outcomes, least if dropping == EXACT else 0.0)


def solve(factor: Factor, reward: Floats) -> Floats | None:
    """The chain's values for `reward`. None if there are none, because the chain never ends or they overflow."""
    values, by_place = np.empty((2, len(reward)))
    _substitute(factor.order, factor.rows, reward, by_place, values)
    return values if values.max() < 1e290 and values.min() > -1e290 else None


@inlined
def _least(least: float, amount: float) -> float:
    return min(least, amount) if amount > 0 else least


@kernel
def _factorise(
    chain: Chain,
    discount: float,
    order: Indices,
    place_of: Indices,
    budget: int,
    dropping: Dropping,
    rows: Rows,
    weights: Floats,
    earlier: Indices,
    later: Indices,
    leaks: Floats,
) -> tuple[int, float]:
    """Returns the work done, or -1 on failure; and the least positive number that was multiplied.

    The row in the making has `weights` by place, at the places listed in `earlier` and `later`. A row's leak is the
    chance that it stops, or enters the closed rows, which are those before `start`.
    """
    start, furthest, used, work, least = 0, 0, 0, 0, 1.0
    for i in range(len(order)):
        state, n_earlier, n_later, largest = order[i], 0, 0, 0.0
        leak = 1 - discount if chain.first[state] < chain.last[state] else 1.0
        if used + signed(chain.last[state] - chain.first[state]) > len(rows.place):
            return -1, least
        for k in range(chain.first[state], chain.last[state]):
            other, weight = signed(place_of[chain.successor[k]]), discount * chain.probability[k]
            least, largest = _least(least, weight), max(largest, weight) if other != i else largest
            if other < start:
                rows.place[used], rows.weight[used], used, leak = other, weight, used + 1, leak + weight
            elif other != i and weight > 0:
                n_earlier, n_later = _add(i, other, weight, weights, earlier, n_earlier, later, n_later)

        while n_earlier:  # Substitute the earlier places, the earliest first.
            at = 0
            for slot in range(1, n_earlier):
                at = slot if earlier[slot] < earlier[at] else at
            source, n_earlier = signed(earlier[at]), n_earlier - 1
            weight, weights[source], earlier[at] = weights[source], 0.0, earlier[n_earlier]
            if used == len(rows.place):
                return -1, least
            if weight < dropping.kept * largest:
                leak += _lost(weight, largest, dropping)
                continue
            rows.place[used], rows.weight[used], used = source, weight, used + 1
            leak, least = leak + weight * leaks[source], _least(least, weight)
            for k in range(rows.middle[source], rows.first[source + 1]):
                other, passed = signed(rows.place[k]), weight * rows.weight[k]
                if other != i and passed > 0:
                    n_earlier, n_later = _add(i, other, passed, weights, earlier, n_earlier, later, n_later)
            work += 4 + 2 * (n_earlier + n_later)

        allowance = budget * min(1.0, 0.1 + 1.5 * i / len(order))  # Give up early what is far off course.
        if work > allowance or used + n_later > len(rows.place):
            return -1, least
        rows.middle[i], largest, pivot = used, 0.0, 0.0
        for slot in range(n_later):
            largest = max(largest, weights[later[slot]])
        for slot in range(n_later):
            other = signed(later[slot])
            weight, weights[other] = weights[other], 0.0
            if weight < dropping.kept * largest:
                leak += _lost(weight, largest, dropping)
            else:
                rows.place[used], rows.weight[used], used, pivot = other, weight, used + 1, pivot + weight
                least, furthest = _least(least, weight), max(furthest, other)
        pivot += leak
        for k in range(rows.middle[i], used):
            rows.weight[k] /= pivot
        rows.first[i + 1], rows.pivot[i], rows.closes[i] = used, pivot, furthest <= i
        leaks[i], least, work = leak / pivot if leak else 0.0, _least(least, leak), work + 2 * n_later
        start = i + 1 if furthest <= i else start
    return work, least


@inlined
def _lost(weight: float, largest: float, dropping: Dropping) -> float:
    """An entry far below the others is a rare jump to somewhere unlike, so none of it is lumped."""
    return weight * (1 - dropping.lumped * (weight > 0.03 * dropping.kept * largest))


@inlined
def _add(
    row: int, place: int, weight: float, weights: Floats, earlier: Indices, n_earlier: int, later: Indices, n_later: int
) -> tuple[int, int]:
    if weights[place] == 0:
        if place < row:
            earlier[n_earlier], n_earlier = place, n_earlier + 1
        else:
            later[n_later], n_later = place, n_later + 1
    weights[place] += weight
    return n_earlier, n_later


@kernel
def _substitute(order: Indices, rows: Rows, reward: Floats, by_place: Floats, values: Floats) -> None:
    """Forwards until a row closes, and then back."""
    start = 0
    for i in range(len(order)):
        constant = reward[order[i]]
        for k in range(rows.first[i], rows.middle[i]):
            constant += rows.weight[k] * by_place[rows.place[k]]
        by_place[i] = constant * (1 / rows.pivot[i])
        if rows.closes[i]:
            for j in range(i, start - 1, -1):
                value = by_place[j]
                for k in range(rows.middle[j], rows.first[j + 1]):
                    value += rows.weight[k] * by_place[rows.place[k]]
                values[order[j]] = by_place[j] = value
            start = i + 1
