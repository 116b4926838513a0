"""Compile a user's plain functions with Numba, and explain in the user's terms when that fails."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from mdpkit.support.compiler import is_jit_disabled
from mdpkit.support.errors import ModelError
from mdpkit.support.numba_internals import inlining_generators

_LIBRARIES = {*sys.stdlib_module_names, "numba", "numpy", "scipy"}
_NUMBERS = types.Integer, types.Float, types.Boolean
_ADVICE = (
    "A rule may use numbers, tuples, ranges (range(0) for no actions), NumPy arrays, and functions that do the same. "
    "For any other Python, use MDP.from_function."
)


INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
"""Options that save compiling time, for a function that Python must never call."""


class Translator:
    """Compiles the functions of one rule, and checks the types of what they give.

    Args:
        variables: The number of integers in a state, or None if it is one integer and no tuple.
        next_variables: The same for the states that outcomes lead to.
        headings: The names of an outcome's amounts.
        weight: What an outcome's first number is called.

    Attributes:
        arrays: The functions' own copies of the arrays that they use.
    """

    def __init__(self, variables: int | None, next_variables: int | None, headings: Sequence[str], weight: str) -> None:
        self._state = types.int64 if variables is None else types.UniTuple(types.int64, variables)
        self._next_variables, self._headings, self._weight = next_variables, headings, weight
        self._amounts = headings[0] if len(headings) == 1 else f"({', '.join(headings)})"
        self.arrays: list[NDArray[Any]] = []

    def actions(self, function: Callable[..., Any]) -> tuple[Any, bool]:
        """`actions(state)`, and whether it returns a range."""
        compiled, listed = self._compiled(function, "actions(state)", self._state)
        if listed is not None and not isinstance(action := _item(listed), types.Integer):
            raise ModelError(f"actions(state) must return a range of integers, or yield them. It gives {action}.")
        return compiled, isinstance(listed, types.RangeType)

    def outcomes(self, function: Callable[..., Any], *, takes_action: bool = True) -> Any:
        """`outcomes(state, action)`, or else `outcomes(after_state)`."""
        name = "outcomes(state, action)" if takes_action else "outcomes(after_state)"
        compiled, listed = self._compiled(function, name, self._state, *([types.int64] if takes_action else []))
        if listed is not None:
            outcome = _item(listed)
            if not (_is_tuple(outcome, 3) and isinstance(outcome[0], _NUMBERS) and self._are_amounts(outcome[2])):
                raise ModelError(
                    f"{name} must yield ({self._weight}, next_state, {self._amounts}). It gives {outcome}."
                )
            self._require_state(outcome[1], "next state", name)
        return compiled

    def after(self, function: Callable[..., Any]) -> Any:
        """`after(state, action)`."""
        name = "after(state, action)"
        compiled, result = self._compiled(function, name, self._state, types.int64)
        if result is not None:
            if not (_is_tuple(result, 2) and self._are_amounts(result[1])):
                raise ModelError(f"{name} must return (after_state, {self._amounts}). It gives {result}.")
            self._require_state(result[0], "after-state", name, " For after-states of another form, give after_ranges.")
        return compiled

    def _are_amounts(self, kind: Any) -> bool:
        if len(self._headings) == 1:
            return isinstance(kind, _NUMBERS)
        return _is_tuple(kind, len(self._headings)) and all(isinstance(part, _NUMBERS) for part in kind)

    def _require_state(self, kind: Any, noun: str, name: str, remedy: str = "") -> None:
        count = self._next_variables
        parts = [kind] if count is None else kind if _is_tuple(kind, count) else [None]
        if not all(isinstance(part, types.Integer | types.Boolean) for part in parts):
            form = "an integer" if count is None else f"a tuple of {count} integers, one for each range"
            raise ModelError(f"The {noun} must be {form}. {name} gives {kind}.{remedy}")

    def _compiled(self, function: Any, name: str, *arguments: Any) -> tuple[Any, Any]:
        """The compiled function, and the type that it returns. That is None if Numba is turned off."""
        if not isinstance(function, FunctionType):
            raise ModelError(f"{name} must be a plain function, not a {type(function).__name__}.")
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError:
            raise ModelError(f"The function must be {name}, but it takes {inspect.signature(function)}.") from None
        compiled = with_helpers(function, {}, self.arrays)
        if is_jit_disabled():
            return compiled, None
        try:
            signature = compiled.get_call_template(arguments, {})[0].cases[0]
        except Exception as error:  # Numba raises many kinds, some of which are not its own.
            raise ModelError(f"{name} does not compile{_explained(str(error), function)} {_ADVICE}") from error
        return compiled, types.unliteral(signature.return_type)


def _is_tuple(kind: Any, length: int) -> bool:
    return isinstance(kind, types.BaseTuple) and len(kind) == length


def _item(listed: Any) -> Any:
    """The type of the things that something of the type `listed` lists."""
    return listed.iterator_type.yield_type if isinstance(listed, types.IterableType) else listed


def with_helpers(function: Any, done: dict[FunctionType, Any], arrays: list[NDArray[Any]]) -> Any:
    """A compiled copy, which calls compiled copies of the functions that it uses, and has its own `arrays`."""

    def frozen(value: Any) -> Any:
        if isinstance(value, FunctionType) and str(value.__module__).partition(".")[0] not in _LIBRARIES:
            return done.get(value) or with_helpers(value, done, arrays)
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(frozen, value))
        if isinstance(value, np.ndarray):
            arrays.append(value := value.copy())
        return value

    names = {key: value for key, value in function.__globals__.items() if key in ("__name__", "__builtins__")}
    cells = tuple(CellType() for _ in function.__closure__ or ())
    copy = FunctionType(function.__code__, names, function.__name__, function.__defaults__, cells)
    done[function] = numba.njit(boundscheck=True, **inlining_generators(), **INNER)(copy)
    names |= {key: frozen(function.__globals__[key]) for key in {*_names(copy.__code__)} & function.__globals__.keys()}
    for cell, given in zip(cells, function.__closure__ or (), strict=True):
        cell.cell_contents = frozen(given.cell_contents)
    return done[function]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _explained(report: str, function: FunctionType) -> str:
    """The place and the cause, out of Numba's many lines about its own workings."""
    report = re.sub(r"\x1b\[[\d;]*m", "", report)
    lines = [line.strip() for line in report.splitlines() if line.strip() and "Failed in nopython" not in line]
    cause = " ".join(lines[: 2 if lines and lines[0].endswith(":") else 1]).rstrip(".")
    place = re.search(r'File "(.*)", line (\d+)', report)
    file, line = place.groups() if place else (function.__code__.co_filename, function.__code__.co_firstlineno)
    return f" ({file}, line {line}): {cause}."
