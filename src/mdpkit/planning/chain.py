"""The rows of one policy, kept close together so that sweeping them is fast."""

from typing import NamedTuple

import numpy as np

from mdpkit.arrays import NONE, ONE, Floats, Indices, offsets, signed, unsigned
from mdpkit.compiler import inlined, kernel
from mdpkit.model.dynamics import Dynamics
from mdpkit.threads import in_blocks

_LONG_ROW = 200

_TWO, _THREE, _FOUR = unsigned(2), unsigned(3), unsigned(4)


@inlined
def expectation(first: int, last: int, successor: Indices, probability: Floats, values: Floats) -> float:
    k, stop = unsigned(first), unsigned(last)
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
def padded_expectation(index: int, width: int, successor: Indices, probability: Floats, values: Floats) -> float:
    """`expectation`, to the bit, where all rows have one `width` from 2 to 4. Given a constant, it has no branches."""
    k = unsigned(index) * unsigned(width)
    total = probability[k] * values[successor[k]] + probability[k + ONE] * values[successor[k + ONE]]
    if width > 2:
        third = probability[k + _TWO] * values[successor[k + _TWO]]
        total += third + probability[k + _THREE] * values[successor[k + _THREE]] if width > 3 else third
    return float(total)


def padded_width(dynamics: Dynamics) -> int:
    """The length to pad every row to with zeros, or 0 if the rows are too long or too unlike for that to pay."""
    longest = dynamics.longest_row()
    return longest if 2 <= longest <= min(4, 1.5 * dynamics.mean_row_length) and not dynamics.shares_rows else 0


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


def empty_chain(dynamics: Dynamics) -> Chain:
    """Short rows get a slot for each state, to be copied into. Long or shared rows are read where they lie."""
    n = dynamics.n_states
    pair, reward, first = np.full(n, NONE, np.uint32), np.zeros(n), np.zeros(n, np.uint32)
    if dynamics.n_rows > 1.5 * n and (width := padded_width(dynamics)):
        first = np.arange(0, n * width, width, dtype=np.uint32)
        return Chain(
            pair, reward, first, first.copy(), np.zeros(n * width, np.uint32), np.zeros(n * width), True, width
        )
    if dynamics.shares_rows or dynamics.mean_row_length >= _LONG_ROW or dynamics.n_rows <= 1.5 * n:
        return Chain(pair, reward, first, first.copy(), dynamics.successor, dynamics.probability, False, 0)
    in_blocks(_longest_rows, n, 2 * dynamics.n_pairs, dynamics, first)
    slots = offsets(first)
    return Chain(
        pair, reward, slots[:-1], slots[:-1].copy(), np.empty(slots[-1], np.uint32), np.empty(slots[-1]), True, 0
    )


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
    ahead = expectation(chain.first[state], chain.last[state], chain.successor, chain.probability, values)
    return float(chain.reward[state] + discount * ahead)


def sweep(chain: Chain, discount: float, values: Floats, swept: Floats, work: float) -> tuple[float, float]:
    """Fill `swept` with r + discount·Pv. Returns the least and the greatest change."""
    lows, highs = zip(*in_blocks(_sweep, len(values), work, chain, discount, values, swept), strict=True)
    return min(lows), max(highs)


@kernel
def _sweep(start: int, stop: int, chain: Chain, discount: float, values: Floats, swept: Floats) -> tuple[float, float]:
    # Each constant width compiles to a loop of its own.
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
            value = chain.reward[state] + discount * padded_expectation(
                state, width, chain.successor, chain.probability, values
            )
        else:
            value = backup(chain, state, discount, values)
        swept[state], low, high = value, min(low, value - values[state]), max(high, value - values[state])
    return low, high
