"""Compile a user's plain functions with Numba, and explain in the user's terms when that fails."""

import re
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from mdpkit.support.compiler import is_jit_disabled
from mdpkit.support.errors import ModelError
from mdpkit.support.numba_internals import inlining_generators

_LIBRARIES = {*sys.stdlib_module_names, "numba", "numpy", "scipy"}
_ADVICE = (
    "A rule may use numbers, tuples, ranges (range(0) for no actions), NumPy arrays, and functions that do the same. "
    "For any other Python, use MDP.from_function."
)


INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
"""Options that save compiling time, for a function that Python must never call."""


class Translation(NamedTuple):
    actions: Any
    outcomes: Any
    arrays: list[NDArray[Any]]
    """Their own copies of the arrays that they use."""


def translated(actions: Callable[..., Any], outcomes: Callable[..., Any], variables: int | None) -> Translation:
    """Both functions, compiled for states that are tuples of so many integers, or (for None) single integers."""
    state = types.int64 if variables is None else types.UniTuple(types.int64, variables)
    arrays: list[NDArray[Any]] = []
    if is_jit_disabled():  # There are then no types to check.
        return Translation(with_helpers(actions, {}, arrays), with_helpers(outcomes, {}, arrays), arrays)
    actions, action = _compiled(actions, "actions(state)", arrays, state)
    if not isinstance(action, types.Integer):
        raise ModelError(f"actions(state) must return a range of integers, or yield them. It gives {action}.")
    outcomes, outcome = _compiled(outcomes, "outcomes(state, action)", arrays, state, types.int64)
    numbers = types.Integer, types.Float, types.Boolean
    if not (_is_tuple(outcome, 3) and isinstance(outcome[0], numbers) and isinstance(outcome[2], numbers)):
        raise ModelError(f"outcomes(state, action) must yield (probability, next_state, reward). It gives {outcome}.")
    parts = [outcome[1]] if variables is None else outcome[1] if _is_tuple(outcome[1], variables) else [None]
    if not all(isinstance(part, types.Integer | types.Boolean) for part in parts):
        form = "an integer" if variables is None else f"a tuple of {variables} integers, one for each range"
        raise ModelError(f"The next state must be {form}. outcomes(state, action) gives {outcome[1]}.")
    return Translation(actions, outcomes, arrays)


def _is_tuple(kind: Any, length: int) -> bool:
    return isinstance(kind, types.BaseTuple) and len(kind) == length


def _compiled(function: Any, name: str, arrays: list[NDArray[Any]], *arguments: Any) -> tuple[Any, Any]:
    """The compiled function, and the type of the things that it lists."""
    if not isinstance(function, FunctionType):
        raise ModelError(f"{name} must be a plain function, not a {type(function).__name__}.")
    compiled = with_helpers(function, {}, arrays)
    try:
        signature = compiled.get_call_template(arguments, {})[0].cases[0]
    except Exception as error:  # Numba raises many kinds, some of which are not its own.
        raise ModelError(f"{name} does not compile{_explained(str(error), function)} {_ADVICE}") from error
    listed = types.unliteral(signature.return_type)
    return compiled, listed.iterator_type.yield_type if isinstance(listed, types.IterableType) else listed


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
