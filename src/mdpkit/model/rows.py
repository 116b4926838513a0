"""Kernels that turn rows as given into rows as stored: checked, shared, normalised and averaged."""

import numpy as np
from numpy.typing import NDArray

from mdpkit.support.arrays import NONE, ONE, Floats, Indices, signed, unsigned
from mdpkit.support.compiler import inlined, kernel
from mdpkit.support.rounding import UNIT, add_product, divide, two_sum

_GOLDEN = unsigned(0x9E3779B97F4A7C15)
Bits = NDArray[np.uint64]

RESIDUE = 1e-13
"""A probability this little below 0, such as 1 - 0.9 - 0.1, is 0. A positive one is always taken as it is."""


@inlined
def _same_row(a: int, b: int, first_outcome: Indices, successor: Indices, bits: Bits) -> bool:
    start, other = first_outcome[unsigned(a)], first_outcome[b]
    length = first_outcome[unsigned(a) + ONE] - start
    if first_outcome[b + ONE] - other != length:
        return False
    difference = unsigned(0)
    for k in range(length):
        difference |= (successor[start + k] ^ successor[other + k]) | (bits[start + k] ^ bits[other + k])
    return difference == 0


@kernel
def share_rows(
    first_outcome: Indices,
    successor: Indices,
    bits: Bits,
    slots: Indices,
    row: Indices,
    source: Indices,
    follower: Indices,
) -> int:
    """Give equal rows one number in `row`, and note in `source` a pair that has each. Returns their count.

    `bits` are those of the probabilities, and `slots` is an empty hash table whose size is a power of two. The search
    gives up, returning 0, once `source` is full or the rows hash badly. As rows tend to come in the same order again,
    each one's last `follower` is tried first.
    """
    count, misses, mask = 0, 0, len(slots) - 1
    found = np.uint32(0)
    for pair in range(len(row)):
        before, found = found, follower[found]
        if count and _same_row(pair, source[found], first_outcome, successor, bits):
            row[pair] = found
            continue
        start, stop = unsigned(first_outcome[pair]), unsigned(first_outcome[pair + 1])
        key = stop - start
        if stop > start:
            for k in start, (start + stop) >> ONE, stop - ONE:
                key = (((key + successor[k]) * _GOLDEN >> unsigned(17)) + bits[k]) * _GOLDEN
        slot = signed(key >> unsigned(32)) & mask
        while slots[slot] != NONE and not _same_row(pair, source[slots[slot]], first_outcome, successor, bits):
            slot = (slot + 1) & mask
            misses += 1
        if misses > 2 * pair + 100:
            return 0
        if slots[slot] == NONE:
            if count == len(source):
                return 0
            slots[slot], source[count] = count, pair
            count += 1
        row[pair] = follower[before] = found = slots[slot]
    return count


@kernel
def all_ascend(start: int, stop: int, first_outcome: Indices, successor: Indices) -> bool:
    """Whether the successors rise within each row from `start` to `stop`."""
    for row in range(start, stop):
        falls = np.uint32(0)
        for k in range(unsigned(first_outcome[row]) + ONE, unsigned(first_outcome[row + 1])):
            falls |= np.uint32(successor[k] <= successor[k - ONE])
        if falls:
            return False
    return True


@kernel
def all_within(amounts: Floats, largest: float) -> bool:
    """Whether all `amounts` are numbers, of at most the size `largest`."""
    within = True
    for i in range(len(amounts)):
        within &= abs(amounts[i]) <= largest
    return within


@inlined
def is_zero(probability: float) -> bool:
    """Whether `probability` is 0, or what rounding has left of that."""
    return -RESIDUE <= probability <= 0


@inlined
def sum_is_near_one(total: float, outcomes: int) -> bool:
    """Whether rounding each probability to six decimals can explain this `total` of so many `outcomes`."""
    return abs(total - 1) <= min(5e-7 * outcomes, 1e-5) + 1e-15


@kernel
def normalise_rows(
    start: int,
    stop: int,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    n_states: int,
    rescale: bool,
    stored_successor: Indices,
    stored_probability: Floats,
) -> tuple[int, int]:
    """Store each row divided by its sum. Returns the first faulty row, or NONE, and the number of zeros.

    With `rescale`, any positive sum will do. A stored probability is within one rounding of a common multiple of the
    row's true ones, and within four of its own true value.
    """
    zeros = 0
    for row in range(start, stop):
        first, last = first_outcome[row], first_outcome[row + 1]
        total, error, outcomes, valid = 0.0, 0.0, 0, True
        for k in range(first, last):
            p = 0.0 if is_zero(probability[k]) else probability[k]
            valid &= (p >= 0) & (successor[k] < n_states)
            outcomes += int(p > 0)
            total, lost = two_sum(total, p)
            error += lost
            stored_successor[k], stored_probability[k] = successor[k], p
        total += error
        if not (valid and (0 < total < np.inf if rescale else sum_is_near_one(total, outcomes))):
            return row, zeros
        zeros += int(last - first) - outcomes
        if abs(total - 1) > 2 * UNIT:
            for k in range(first, last):
                stored_probability[k] /= total
    return NONE, zeros


@kernel
def average_rows(start: int, stop: int, first_outcome: Indices, weight: Floats, amount: Floats, mean: Floats) -> bool:
    """Each row's weighted mean, to one rounding, and 0 for a fair bet. Returns whether any row's amounts vary."""
    varied = False
    for row in range(start, stop):
        first, last = first_outcome[row], first_outcome[row + 1]
        constant = True
        for k in range(first, last):
            constant &= amount[k] == amount[first]
        if constant:
            mean[row] = amount[first] if last > first else 0.0
            continue
        varied = True
        high, low, total, total_error, size = 0.0, 0.0, 0.0, 0.0, 0.0
        for k in range(first, last):
            if not is_zero(weight[k]):
                high, low = add_product(high, low, weight[k], amount[k])
                total, lost = two_sum(total, weight[k])
                total_error += lost
                size += weight[k] * abs(amount[k])
        quotient, remainder = divide(high, low, total, total_error)
        mean[row] = 0.0 if abs(high + low) <= 8 * UNIT * size else quotient + remainder
    return varied
