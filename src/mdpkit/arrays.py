"""The array types that kernels take, and small helpers for ragged arrays."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[np.integer[Any]]
# Unsigned, so that compiled code need not check for negative indices.
Indices = NDArray[np.uint32]

NONE = 2**32 - 1
"""The index that points nowhere, such as the chosen pair of a terminal state."""

# Within a kernel, `int` keeps the width and sign of its argument, and mixing signs at 64 bits gives a float.
signed = cast("Callable[[Any], int]", np.int64)
unsigned = cast("Callable[[Any], int]", np.uint64)
ONE = unsigned(1)

Array = TypeVar("Array", bound=NDArray[Any])


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def looked_up(table: Integers, places: Indices) -> Indices:
    """`table[places]`, where NONE stays NONE."""
    if not len(table):
        return places.copy()
    return np.where(places == NONE, places, table.take(places, mode="clip")).astype(np.uint32, copy=False)


def offsets(lengths: Integers | Flags) -> Indices:
    """Where each of several runs starts when they are laid end to end, and then where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.uint32)
    np.cumsum(lengths, dtype=np.uint32, out=starts[1:])
    return starts


def owners(starts: Indices) -> Indices:
    """The run that each element belongs to, given the runs' `offsets`."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.uint32), starts[1:] - starts[:-1])


def ranges(starts: Integers, lengths: Integers) -> Indices:
    """`range(start, start + length)` for each start and length, laid end to end."""
    packed = offsets(lengths)
    shifts = starts.astype(np.uint32) - packed[:-1]  # May wrap around, and then wraps back.
    return np.arange(packed[-1], dtype=np.uint32) + np.repeat(shifts, lengths)
