"""Kernels for regular CSV. One finds where the cells end, and the others each read a column of one kind.

`data` has MARGIN line feeds before the rows, so that any cell can be loaded eight bytes at a time, backwards from its
end. Cell k, counted along the rows, lies between `ends[k]` and `ends[k + 1]`.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from mdpkit.formats.digits import (
    MINUS,
    NEWLINE,
    PERCENT,
    QUOTE,
    RETURN,
    SLASH,
    SPACE,
    ZERO,
    Bytes,
    bytes_before,
    digit_at,
    digits_before,
    read_float,
    read_index,
    scaled,
)
from mdpkit.support.arrays import NONE, Floats, Indices, signed, unsigned
from mdpkit.support.compiler import Kernel, inlined, kernel

MARGIN = 64

Words = NDArray[np.int64]

_TENS = 10 ** np.arange(19)
_DOUBT = 2.0**-40
"""A number this close to half-way between two floats is left to Python, which can tell the nearer one."""


@inlined
def _count_ones(word: int) -> int:
    """This compiles to one instruction."""
    word -= word >> 1 & 0x5555555555555555
    word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333)
    return ((word + (word >> 4 & 0x0FFFFFFFFFFFFFFF)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56 & 255


@kernel
def find_cells(data: Bytes, separator: int, flags: Bytes, words: Words, ends: Indices) -> int:
    """Fill `ends`, and count the cells of whole lines. There are none if a quote or line end needs more care.

    `flags` is scratch space, and `words` is the same space seen eight bytes at a time.
    """
    size, quoted, stray = len(data), False, False
    while data[size - 1] != NEWLINE:
        size -= 1
    for at in range(size - 1):
        byte = data[at]
        flags[at] = (byte == np.uint8(separator)) | (byte == NEWLINE)
        quoted |= byte == QUOTE
        stray |= (byte == RETURN) & (data[at + 1] != NEWLINE)
    for at in range(size - 1, size + 64):
        flags[at] = at < size
    ends[0], count = MARGIN - 1, 1
    if stray or (quoted and not _hide_quoted(data[:size], flags)):
        return 0
    for block in range(1, (size + 63) // 64):
        bits = signed(0)
        for k in range(8):
            bits |= (words[unsigned(8 * block + k)] * 0x0102040810204080 >> 56 & 255) << 8 * k
        at, count = count, count + _count_ones(bits)
        while at < count:
            for k in range(8):  # Writing too many is cheaper than a branch that cannot be predicted.
                ends[unsigned(at + k)] = 64 * block + _count_ones(~bits & (bits - 1))
                bits &= bits - 1
            at += 8
    return count - 1


@inlined
def _hide_quoted(data: Bytes, flags: Bytes) -> bool:
    """Separators in quotes end no cell. False if quotes open within a cell, or span lines."""
    inside, fresh = False, True
    for at in range(MARGIN, len(data)):
        byte = data[unsigned(at)]
        if (byte == QUOTE and not (inside or fresh or data[unsigned(at - 1)] == QUOTE)) or (byte == NEWLINE and inside):
            return False
        inside ^= byte == QUOTE
        flags[unsigned(at)] &= not inside
        fresh = (flags[unsigned(at)] != 0) | (fresh & (byte == SPACE))
    return True


@kernel
def fill_rows(data: Bytes, found: Indices, width: int, may_trim: bool, ends: Indices) -> bool:
    """Copy `found` to `ends`, with empty cells added to short rows. False if a row is too long.

    If it `may_trim`, empty cells beyond the `width` become padding.
    """
    ends[0], count, column = found[0], 1, 0
    for end in found[1:]:
        last = data[end] == NEWLINE
        if column == width - 1 and not last:
            if not (may_trim and (data[end + 1] == data[end] or data[end + 1] == RETURN or data[end + 1] == NEWLINE)):
                return False
            data[end] = SPACE
            continue
        for _ in range(width - column if last else 1):
            ends[count] = end
            count += 1
        column = 0 if last else column + 1
    return True


@inlined
def bounds(data: Bytes, ends: Indices, cell: int) -> tuple[int, int]:
    """Where a cell starts and stops, without its padding."""
    stop = signed(ends[unsigned(cell + 1)])
    start = min(signed(ends[unsigned(cell)]) + 1, stop)
    while data[unsigned(start)] == SPACE:
        start += 1
    while (data[unsigned(stop - 1)] == SPACE or data[unsigned(stop - 1)] == RETURN) and stop > start:
        stop -= 1
    return start, stop


@inlined
def _unquoted(data: Bytes, start: int, stop: int) -> tuple[int, int]:
    if data[unsigned(start)] == QUOTE and data[unsigned(stop - 1)] == QUOTE:
        return start + 1, stop - 1
    return start, stop


@kernel
def read_integers(data: Bytes, ends: Indices, column: int, width: int, integers: Indices) -> bool:
    """Fill `integers`, with NONE for a blank. False if a cell is not a plain integer."""
    for row in range(len(integers)):
        start, stop = bounds(data, ends, row * width + column)
        value = digits_before(data, stop, stop - start)
        if value < 0 or not 0 < stop - start <= 8:
            start, stop = _unquoted(data, start, stop)
            value, at = read_index(data, start)
            if at != stop or (value == NONE and stop > start):
                return False
        if (data[unsigned(start)] == ZERO) & (stop - start > 1):
            return False
        integers[row] = value
    return True


@inlined
def _short_decimal(data: Bytes, start: int, stop: int, mark: int) -> tuple[int, int]:
    """The usual kind of number, as a whole number and its decimal places. The first is negative for any other kind."""
    at, whole = start, 0
    while digit_at(data, at) <= 9:
        whole, at = whole * 10 + digit_at(data, at), at + 1
    places = max(stop - at - 1, 0)
    low, middle, high = digits_before(data, stop, places), 0, 0
    if places > 8:
        middle, high = digits_before(data, stop - 8, places - 8), digits_before(data, stop - 16, places - 16)
    fits = (at - start + places <= 18) | ((whole == 0) & (at == start + 1) & (places <= 24) & (high < 100))
    sound = (at > start) & ((at == stop) | (data[unsigned(at)] == mark)) & ((low | middle | high) >= 0)
    digits = whole * _TENS[unsigned(min(places, 18))] + (high * 10**8 + middle) * 10**8 + low
    return (digits if fits & sound else -1), places


@inlined
def _any_number(data: Bytes, start: int, stop: int, mark: int, powers: Floats) -> float:
    """A decimal number, a percentage or a fraction; or NaN."""
    top, at = read_index(data, start)
    if data[at] == SLASH:
        bottom, at = read_index(data, at + 1)
        return top / bottom if at == stop and top < NONE and 0 < bottom < NONE else np.nan
    percent = int(data[stop - 1] == PERCENT)
    value, at = read_float(data, start, powers, mark, -2 * percent, _DOUBT)
    return value if at + percent == stop else np.nan


@inlined
def _repeats(data: Bytes, start: int, stop: int, other_start: int, other_stop: int) -> bool:
    """Whether a cell of 9 to 24 bytes is the same as another."""
    size, back = stop - start, min(16, stop - start) - 8
    return (
        bytes_before(data, stop, 8) == bytes_before(data, other_stop, 8)
        and size == other_stop - other_start
        and bytes_before(data, stop - back, 8) == bytes_before(data, other_stop - back, 8)
        and bytes_before(data, start + 8, 8) == bytes_before(data, other_start + 8, 8)
    )


@partial(Kernel, _nrt=False)  # It allocates nothing, and need not count references to its arrays in every row.
def read_numbers(
    data: Bytes, ends: Indices, column: int, width: int, numbers: Floats, mark: int, powers: Floats
) -> bool:
    """Fill `numbers`, with NaN for a blank. False if a cell is not a finite number in a plain form."""
    above, value = (MARGIN, MARGIN), np.nan
    for row in range(len(numbers)):
        start, stop = bounds(data, ends, row * width + column)
        if not (8 < stop - start <= 24 and _repeats(data, start, stop, above[0], above[1])):
            above, negative = (start, stop), data[unsigned(start)] == MINUS
            digits, places = _short_decimal(data, start + int(negative), stop, mark)
            if digits >= 0:
                is_exact = stop - start <= 15  # Then only the division rounds.
                value = digits / _TENS[unsigned(places)] if is_exact else scaled(digits, 0.0, -places, powers, _DOUBT)
                value *= 1 - 2 * int(negative)
            else:
                start, stop = _unquoted(data, start, stop)
                value = _any_number(data, start, stop, mark, powers)
            if not abs(value) < np.inf and stop > start:
                return False
        numbers[row] = value
    return True
