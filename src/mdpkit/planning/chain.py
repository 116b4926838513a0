"""The rows of one policy, kept close together so that sweeping them is fast."""

from typing import Any, NamedTuple

import numpy as np

from mdpkit.model.dynamics import LONG_ROW, Dynamics
from mdpkit.support.arrays import NONE, ONE, Floats, Indices, offsets, signed, unsigned
from mdpkit.support.compiler import inlined, kernel, reordering
from mdpkit.support.threads import in_blocks

_UNCOPIED_ROW = 200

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


def padded_width(dynamics: Dynamics, most: int) -> int:
    """The length to pad every row to with zeros, or 0 if the rows are too long or too unlike for that to pay."""
    longest = dynamics.longest_row()
    return longest if 2 <= longest <= min(most, 1.5 * dynamics.mean_row_length + 0.5) else 0


class Chain(NamedTuple):
    """State s follows `pair[s]`, which earns `reward[s]` and has the outcomes `first[s]:last[s]`.

    If there is a `width`, each state's slot is that long, and padded with zeros.
    """

    pair: Indices
    reward: Floats
    first: Indices
    last: Indices
    successor: Indices
    probability: Floats
    copies: bool
    width: int
    ascending: bool


def empty_chain(dynamics: Dynamics) -> Chain:
    """Short rows get a slot for each state, to be copied into. Long or shared rows are read where they lie."""
    n = dynamics.n_states
    first, rows, width = np.zeros(n, np.uint32), (dynamics.successor, dynamics.probability), 0
    if dynamics.n_pairs > 1.5 * n and (width := padded_width(dynamics, 7)):
        first = np.arange(0, n * width, width, dtype=np.uint32)
        rows = np.zeros(n * width, np.uint32), np.zeros(n * width)
    elif not dynamics.shares_rows and dynamics.mean_row_length < _UNCOPIED_ROW and dynamics.n_rows > 1.5 * n:
        in_blocks(_longest_rows, n, 2 * dynamics.n_pairs, dynamics, first)
        slots = offsets(first)
        first, rows = slots[:-1], (np.empty(slots[-1], np.uint32), np.empty(slots[-1]))
    pair, copies = np.full(n, NONE, np.uint32), rows[0] is not dynamics.successor
    return Chain(pair, np.zeros(n), first, first.copy(), *rows, copies, width, dynamics.ascending)


@kernel
def _longest_rows(start: int, stop: int, dynamics: Dynamics, longest: Indices) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        length = 0
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + ONE]):
            row = dynamics.row[pair]
            length = max(length, signed(dynamics.first_outcome[row + ONE] - dynamics.first_outcome[row]))
        longest[state] = length


def follow(chain: Chain, dynamics: Dynamics, reward: Floats, policy: Indices) -> None:
    """Bring `chain` up to date with `policy`."""
    in_blocks(_follow, len(policy), len(policy) * (1 + chain.copies), dynamics, reward, policy, chain)


@kernel
def _follow(start: int, stop: int, dynamics: Dynamics, reward: Floats, policy: Indices, chain: Chain) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        pair = policy[state]
        if pair == chain.pair[state]:
            continue
        chain.pair[state], chain.reward[state] = pair, reward[pair]
        first, last = dynamics.first_outcome[dynamics.row[pair]], dynamics.first_outcome[dynamics.row[pair] + ONE]
        if chain.copies:
            slot = chain.first[state]
            for k in range(last - first):
                chain.successor[slot + k] = dynamics.successor[first + k]
                chain.probability[slot + k] = dynamics.probability[first + k]
            for k in range(last - first, unsigned(chain.width)):
                chain.probability[slot + k] = 0.0
            chain.last[state] = slot + (last - first)
        else:
            chain.first[state], chain.last[state] = first, last


@inlined
def backup(chain: Chain, state: int, discount: float, values: Floats) -> float:
    return float(chain.reward[state] + discount * expectation(chain, chain.first[state], chain.last[state], values))


def sweep(chain: Chain, discount: float, values: Floats, swept: Floats, work: float) -> tuple[float, float]:
    """Fill `swept` with r + discount·Pv. Returns the least and the greatest change."""
    lows, highs = zip(*in_blocks(_sweep, len(values), work, chain, discount, values, swept), strict=True)
    return min(lows), max(highs)


@kernel
def _sweep(start: int, stop: int, chain: Chain, discount: float, values: Floats, swept: Floats) -> tuple[float, float]:
    # Each constant width compiles to a loop of its own.
    if chain.width == 7:
        return _sweep_rows(start, stop, chain, 7, discount, values, swept)
    if chain.width == 6:
        return _sweep_rows(start, stop, chain, 6, discount, values, swept)
    if chain.width == 5:
        return _sweep_rows(start, stop, chain, 5, discount, values, swept)
    if chain.width == 4:
        return _sweep_rows(start, stop, chain, 4, discount, values, swept)
    if chain.width == 3:
        return _sweep_rows(start, stop, chain, 3, discount, values, swept)
    if chain.width == 2:
        return _sweep_rows(start, stop, chain, 2, discount, values, swept)
    return _sweep_rows(start, stop, chain, 0, discount, values, swept)


@inlined
def _sweep_rows(
    start: int, stop: int, chain: Chain, width: int, discount: float, values: Floats, swept: Floats
) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for state in range(unsigned(start), unsigned(stop)):
        if width:
            value = chain.reward[state] + discount * padded_expectation(chain, state, width, values)
        else:
            value = backup(chain, state, discount, values)
        swept[state], low, high = value, min(low, value - values[state]), max(high, value - values[state])
    return low, high
