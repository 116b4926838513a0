"""Checks on the settings that users give."""

from dataclasses import fields
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np

from mdpkit.support.errors import ModelError

HUGE = 1e50
"""The limit on rewards and settings, under which no sum, square or quotient of them overflows."""

ANY = (-HUGE, HUGE)
NOT_NEGATIVE = (0.0, HUGE)
POSITIVE = (1 / HUGE, HUGE)
FRACTION = (0.0, 1.0)
POSITIVE_FRACTION = (1 / HUGE, 1.0)


def number(name: str, value: Any, limits: tuple[float, float]) -> float:
    """The `value` of the setting `name`, which must be a number within `limits`."""
    low, high = limits
    plain = value.item() if isinstance(value, np.generic) else value  # NumPy's narrow floats cannot hold the limits.
    if not isinstance(plain, (int, float, Real)) or not low <= plain <= high:  # type: ignore[operator]
        raise ModelError(f"{name} is {plain!r}. It must be a number from {low:g} to {high:g}.")
    return float(plain)


def whole(name: str, value: Any, least: int = 1, most: float = inf) -> int:
    """A count, which may be written as 1e6."""
    exact = isinstance(value, float) and value.is_integer() and value <= 2**53
    if not (exact or isinstance(value, Integral)) or value < least:
        raise ModelError(f"{name} is {value!r}. It must be a whole number, {least} or more.")
    if value > most:
        raise ModelError(f"{name} is {int(value):,}. The limit is {int(most):,}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    """A setting that is on or off. A text such as "False" would count as on, so it is refused."""
    if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
        raise ModelError(f"{name} is {value!r}. It must be True or False.")
    return bool(value)


def interval(name: str, value: Any) -> tuple[float, float]:
    """A lower and an upper limit, either of which may be infinite."""
    if np.ndim(value) != 1 or len(value) != 2:
        raise ModelError(f"{name} is {value!r}. It must be a pair of numbers, such as (0, 1).")
    low = number(f"The low end of {name}", value[0], (-inf, inf))
    return low, number(f"The high end of {name}", value[1], (low, inf))


def settle(settings: object, **limits: tuple[float, float]) -> None:
    """Check the named fields of a frozen dataclass, and make them floats."""
    for name, allowed in limits.items():
        object.__setattr__(settings, name, number(name, getattr(settings, name), allowed))


def as_call(settings: Any) -> str:
    """A dataclass as the call that makes it, without the keywords that have their defaults."""
    given = [(field, getattr(settings, field.name)) for field in fields(settings)]
    shown = [f"{field.name}={value!r}" for field, value in given if not field.kw_only or value != field.default]
    return f"{type(settings).__name__}({', '.join(shown)})"


def require(sound: bool, given: object, wanted: str) -> None:
    """Unless `given` is `sound`, say what is `wanted` in its place."""
    if not sound:
        found = f"the class {given.__name__}" if isinstance(given, type) else type(given).__name__
        raise TypeError(f"Expected {wanted}, but got {found}.")
