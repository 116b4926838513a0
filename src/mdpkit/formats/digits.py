"""Read numbers from bytes inside kernels. The bytes must end in something that is not part of a number."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from mdpkit.support.arrays import NONE, Floats
from mdpkit.support.compiler import inlined
from mdpkit.support.rounding import TINY, two_product, two_sum

Bytes = NDArray[np.uint8]

TAB, NEWLINE, RETURN, SPACE, QUOTE, PERCENT, PLUS, COMMA, MINUS, POINT, SLASH, ZERO = b'\t\n\r "%+,-./0'
_E, _LOWER_CASE = ord("e"), 32
_LEAST, _MOST = -350, 310
_HIGH_BYTES = np.array([0, *(-1 << 64 - 8 * count for count in range(1, 9))])


@cache
def powers_of_ten() -> Floats:
    """Each power as (high + low) × scale, where the scale keeps products clear of overflow and underflow."""
    table = []
    for exponent in range(_LEAST, _MOST + 1):
        shift = 300 * (exponent > 200) - 300 * (exponent < -200)
        top, bottom = 10 ** max(exponent, 0) << max(-shift, 0), 10 ** max(-exponent, 0) << max(shift, 0)
        high = top / bottom
        above, below = high.as_integer_ratio()
        table.append((high, (top * below - above * bottom) / (bottom * below), 2.0**shift))
    return np.array(table)


@inlined
def digit_at(data: Bytes, at: int) -> int:
    """The digit's value, or more than 9."""
    return (np.int64(data[np.uint64(at)]) - ZERO) & 255  # type: ignore[return-value]


@inlined
def bytes_before(data: Bytes, stop: int, count: int) -> int:
    """The `count` bytes before `stop`, or eight if that is fewer, in the high end of one word. Eight must exist."""
    word = np.int64(0)
    for k in range(8):  # This compiles to one load.
        word |= np.int64(data[np.uint64(stop - 8) + np.uint64(k)]) << 8 * k
    return word & _HIGH_BYTES[np.uint64(min(max(count, 0), 8))]  # type: ignore[no-any-return]


@inlined
def digits_before(data: Bytes, stop: int, count: int) -> int:
    """The number in `bytes_before`, or -1 unless all are digits. They are worked on together, in one word."""
    word = (bytes_before(data, stop, 8) ^ 0x3030303030303030) & _HIGH_BYTES[np.uint64(min(max(count, 0), 8))]
    others = (word | (word + 0x0606060606060606)) & ~0x0F0F0F0F0F0F0F0F
    word = (word * 0xA01 >> 8) & 0x00FF00FF00FF00FF
    word = (word * 0x640001 >> 16) & 0x0000FFFF0000FFFF
    return -1 if others else word * 0x271000000001 >> 32


@inlined
def read_index(data: Bytes, at: int) -> tuple[int, int]:
    """A whole number, or NONE if there is none or it is too large; and where it ends."""
    start, value = at, 0
    while digit_at(data, at) <= 9:
        value = min(value * 10 + digit_at(data, at), NONE)
        at += 1
    return (value if at > start else NONE), at


@inlined
def scaled(whole: int, rest: float, exponent: int, powers: Floats, doubt: float) -> float:
    """(whole + rest) × 10^exponent, to about 100 bits: the nearest float, unless it is that close to half-way.

    It is NaN if it is within about `doubt` of half-way, as a share of the step between floats.
    """
    power, value = np.uint64(min(max(exponent, _LEAST), _MOST) - _LEAST), float(whole)
    high, low, scale = powers[power, 0], powers[power, 1], powers[power, 2]
    product, error = two_product(value, high)
    error, offset = error + (value * low + (float(whole - int(value)) + rest) * high), 0.0
    if exponent < -300 and product + error < TINY / scale:  # Round only once, to the wider steps of subnormal floats.
        offset = TINY / scale
        product, lost = two_sum(offset, product)
        error += lost
    if 0 <= exponent < 19 and rest == 0:  # Nothing has been rounded yet.
        doubt = 0.0
    nearest = product + error * (1 + doubt)
    return float((nearest - offset) * scale) if nearest == product + error * (1 - doubt) else np.nan


@inlined
def read_float(
    data: Bytes, at: int, powers: Floats, mark: int = POINT, exponent: int = 0, doubt: float = 0.0
) -> tuple[float, int]:
    """A decimal number times 10^exponent, or NaN if there is none or it is in `doubt`; and where it ends."""
    negative = data[at] == MINUS
    at += int(negative or data[at] == PLUS)
    start, whole, point = at, 0, 0
    rest, weight = 0.0, 1.0  # The digits after the eighteenth, as a fraction of the last one in `whole`.
    while True:
        while point and whole < 10**10 and at + 8 <= len(data):
            eight = digits_before(data, at + 8, 8)
            if eight < 0:
                break
            whole, at = whole * 10**8 + eight, at + 8
        while digit_at(data, at) <= 9:
            digit = digit_at(data, at)
            if whole < 10**17:
                whole = whole * 10 + digit
            else:
                weight /= 10
                rest += weight * digit
                exponent += 1
            at += 1
        if point or data[at] != mark:
            break
        at += 1
        point = at
    if at - start == int(point > 0):
        return np.nan, at
    if point:
        exponent -= at - point
    if data[at] | _LOWER_CASE == _E:
        down = data[at + 1] == MINUS
        written, at = read_index(data, at + 1 + int(down or data[at + 1] == PLUS))
        if written == NONE:
            return np.nan, at
        exponent += -written if down else written
    value = scaled(whole, rest, exponent, powers, doubt) if exponent != 0 or rest != 0 else float(whole)
    return (-value if negative else value), at
