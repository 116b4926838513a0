"""Sums and products together with their exact rounding errors (Knuth's and Dekker's algorithms)."""

from mdpkit.support.compiler import inlined

UNIT = 2.0**-53
"""The largest relative error of one floating-point operation."""

TINY = 2.0**-1022
"""More than the absolute error of any sum of products that underflow."""


@inlined
def two_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


@inlined
def _halves(x: float) -> tuple[float, float]:
    scaled = 134217729.0 * x
    high = scaled - (scaled - x)
    return high, x - high


@inlined
def two_product(a: float, b: float) -> tuple[float, float]:
    product = a * b
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    return product, a_low * b_low - (((product - a_high * b_high) - a_low * b_high) - a_high * b_low)


@inlined
def add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """high + low + a·b, as a number in two parts."""
    product, product_error = two_product(a, b)
    total, sum_error = two_sum(high, product)
    return total, low + (product_error + sum_error)


@inlined
def divide(high: float, low: float, by_high: float, by_low: float) -> tuple[float, float]:
    """(high + low) / (by_high + by_low), as a number in two parts."""
    quotient = (high + low) / by_high
    product, product_error = two_product(quotient, by_high)
    return quotient, ((high - product) + (low - product_error) - quotient * by_low) / by_high
