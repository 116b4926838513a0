"""The two forms of a column, whatever it was read from. All work on text is done once for each distinct cell."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpkit.support.arrays import NONE, Flags, Indices, Integers, gather


class Cells(NamedTuple):
    """Row r holds `distinct[codes[r]]`, and None is a blank. `distinct` is in order of first appearance."""

    distinct: Any
    codes: Indices


Column = Cells | NDArray[Any]
"""An array is of float64 with NaN for a blank, of uint32 with NONE for a blank, or of int64 with no blanks."""


class Coder:
    """Gathers a column, in one piece or several."""

    def __init__(self) -> None:
        self._code: dict[Any, int] = defaultdict(count().__next__)
        self._pieces = [np.empty(0, np.uint32)]

    def add(self, cells: Sequence[Any]) -> "Coder":
        self._pieces.append(np.fromiter(map(self._code.__getitem__, cells), np.uint32, len(cells)))
        return self

    def cells(self) -> Cells:
        return Cells(list(self._code), np.concatenate(self._pieces))


def in_order(codes: Integers) -> tuple[Indices, Indices]:
    """The row where each code first appears, in order; and the codes, renumbered in that order."""
    first = np.full(int(codes.max(initial=0)) + 1, NONE, np.uint32)
    np.minimum.at(first, codes, np.arange(len(codes), dtype=np.uint32))
    rows = np.sort(first[first != NONE])
    first[codes[rows]] = np.arange(len(rows))
    return rows, first[codes]


def recoded(table: NDArray[Any], codes: Indices) -> NDArray[Any]:
    """`table[codes]`, which costs nothing if it changes nothing."""
    if table.dtype == codes.dtype and (table == np.arange(len(table))).all():
        return codes
    return gather(table, codes) if "numba" in sys.modules and len(codes) > 100_000 else table[codes]


def has_blank(column: Column) -> bool:
    if isinstance(column, Cells):
        return None in column.distinct
    return bool(column.max(initial=0) == NONE if column.dtype == np.uint32 else np.isnan(column.max(initial=0)))


def blank(column: Column) -> Flags:
    if isinstance(column, Cells):
        return np.array([cell is None for cell in column.distinct], bool)[column.codes]
    return np.asarray(column == NONE if column.dtype == np.uint32 else column != column)


def take(column: Column, rows: Any) -> Column:
    return Cells(column.distinct, column.codes[rows]) if isinstance(column, Cells) else column[rows]


def listed(column: Column) -> list[Any]:
    if isinstance(column, Cells):
        return list(map(column.distinct.__getitem__, column.codes.tolist()))
    return np.where(blank(column), np.array(None), column).tolist()  # type: ignore[no-any-return]
