"""The two forms of a column, whatever it is read from or written to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.model.coding import Coded, encode
from mdpkit.support.arrays import Flags

Column = Coded | NDArray[Any]
"""Values with None for a blank; or an array, of floats with NaN for a blank or of integers with no blanks."""


def has_blank(column: Column) -> bool:
    """Whether `column` may have a blank cell. Quicker than `blank`."""
    if isinstance(column, Coded):
        return None in column.values
    return column.dtype.kind == "f" and bool(np.isnan(column.max(initial=0)))


def blank(column: Column) -> Flags:
    """Which cells of `column` are blank."""
    if isinstance(column, Coded):
        return np.array([value is None for value in column.values], bool)[column.codes]
    return np.isnan(column)


def height(column: Column) -> int:
    """The number of cells in `column`."""
    return len(column.codes if isinstance(column, Coded) else column)


def take(column: Column, rows: Any) -> Column:
    """The cells of `column` in `rows`, which is any index of an array."""
    return Coded(column.values, column.codes[rows]) if isinstance(column, Coded) else column[rows]


def listed(column: Column) -> list[Any]:
    """The cells of `column`, with None for a blank."""
    if isinstance(column, Coded):
        return list(map(column.values.__getitem__, column.codes.tolist()))
    cells: list[Any] = np.where(blank(column), np.array(None), column).tolist()
    return cells


def number_texts(numbers: NDArray[Any]) -> list[str]:
    """The shortest text that reads back as each of `numbers`. msgspec finds it ten times as fast as `repr` does."""
    from msgspec import json

    texts = json.encode(numbers.tolist()).decode().strip("[]").split(",") if len(numbers) else []
    for at in np.flatnonzero(~np.isfinite(numbers)):
        texts[at] = "" if np.isnan(numbers[at]) else str(numbers[at])
    return texts


def from_objects(cells: Sequence[Any]) -> Column:
    """A column of any Python `cells`. Lists and dictionaries, which is how frames hold tuples, become tuples."""
    kinds = set(map(type, cells))
    if kinds == {float} or (kinds in ({int}, {int, float}) and max(map(abs, cells)) < 2**53):
        return np.array(cells, np.int64 if kinds == {int} else float)
    values, codes = encode(list(map(_native, cells)) if kinds & {list, dict, np.ndarray} else cells)
    return Coded(values if kinds == {str} else list(map(_native, values)), codes)


def _native(cell: Any) -> Any:
    """Python's own type for a NumPy scalar, a tuple for a collection, and a blank for NaN."""
    if type(cell) in (tuple, list, dict, np.ndarray):
        return tuple(map(_native, cell.values() if isinstance(cell, dict) else cell))
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return None if isinstance(cell, float) and cell != cell else cell
