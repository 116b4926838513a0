"""Checks on the numbers that users give."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from mdpkit.errors import ModelError

HUGE = 1e50
"""The limit on rewards and settings, under which no sum, square or quotient of them overflows."""

ANY = (-HUGE, HUGE)
NOT_NEGATIVE = (0.0, HUGE)
POSITIVE = (1 / HUGE, HUGE)
FRACTION = (0.0, 1.0)
POSITIVE_FRACTION = (1 / HUGE, 1.0)


def number(name: str, value: Any, limits: tuple[float, float]) -> float:
    low, high = limits
    plain = value.item() if isinstance(value, np.generic) else value  # NumPy's narrow floats cannot hold the limits.
    if not isinstance(plain, (int, float, Real)) or not low <= plain <= high:  # type: ignore[operator]
        raise ModelError(f"{name} is {plain!r}. It must be a number from {low:g} to {high:g}.")
    return float(plain)


def whole(name: str, value: Any, least: int = 1) -> int:
    """A count, which may be written as 1e6."""
    if not (isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())) or value < least:
        raise ModelError(f"{name} is {value!r}. It must be a whole number, {least} or more.")
    return int(value)


def settle(settings: object, **limits: tuple[float, float]) -> None:
    """Check the named fields of a frozen dataclass, and make them floats."""
    for name, allowed in limits.items():
        object.__setattr__(settings, name, number(name, getattr(settings, name), allowed))
