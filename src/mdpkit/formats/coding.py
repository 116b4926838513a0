"""Turn columns of labels into a list of the distinct ones, and each row's position in it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from mdpkit.arrays import NONE, Indices, offsets
from mdpkit.formats import names


class Coded(NamedTuple):
    """Distinct labels, and for each column the position of each row's label among them, or NONE for a blank.

    Integers are sorted, and other labels are in order of first appearance, column by column. The `exact` ones were
    written so as to leave no doubt.
    """

    labels: Sequence[Any]
    codes: list[Indices]
    exact: frozenset[str] = frozenset()


def code_labels(columns: list[pl.Series], *, typed: bool) -> Coded:
    """Text in `typed` columns is exactly what was meant. In others it is tidied, and may stand for integers."""
    columns = list(map(_whole, columns))
    if any(column.dtype.is_nested() or column.dtype == pl.Object for column in columns):
        return _object_labels(columns)
    meant_as_text = typed and not any(column.dtype.is_numeric() for column in columns)
    return (not meant_as_text and _integer_labels(columns)) or _text_labels(columns, typed, meant_as_text)


def _text_labels(columns: list[pl.Series], typed: bool, meant_as_text: bool) -> Coded:
    if not (
        isinstance(columns[0].dtype, pl.Enum | pl.Categorical) and all(c.dtype == columns[0].dtype for c in columns)
    ):
        kind = pl.Categorical(pl.Categories.random())
        columns = [column.cast(pl.String).cast(kind) for column in columns]
    cells = pl.concat(columns)
    distinct = cells.gather(_first_rows(cells.to_physical()))
    texts, exact = (distinct.cast(pl.String), frozenset[str]()) if typed else _tidied(distinct.cast(pl.String))
    merged = texts if typed else texts.drop_nulls().unique(maintain_order=True)
    labels = merged.to_list() if meant_as_text or exact else names.typed_labels(merged.to_list())
    if labels and isinstance(labels[0], int):
        labels.sort()
        merged = pl.Series(list(map(str, labels)))
    physical = distinct.to_physical().to_numpy()
    positions = np.zeros(int(physical.max(initial=0)) + 1, np.uint32)
    places = None if merged.equals(texts) else texts.cast(pl.Enum(merged)).to_physical().cast(pl.UInt32)
    positions[physical] = np.arange(len(texts)) if places is None else places.fill_null(NONE)
    codes = pl.Series(positions).gather(cells.to_physical()).fill_null(NONE).to_numpy()
    return Coded(labels, np.split(codes, len(columns)), exact)


def _first_rows(codes: pl.Series) -> Indices:
    """Where each code first appears, in order. A table by code is several times as quick as hashing."""
    blank = cast("int", codes.max() or 0) + 1
    first = np.full(blank + 1, NONE, np.uint32)
    np.minimum.at(first, codes.cast(pl.UInt32).fill_null(blank).to_numpy(), np.arange(len(codes), dtype=np.uint32))
    return np.sort(first[:-1][first[:-1] != NONE])


def _tidied(cells: pl.Series) -> tuple[pl.Series, frozenset[str]]:
    """The label in each cell, or null; and those that are in the exact form."""
    odd = (~cells.str.contains(names.ORDINARY)).arg_true()
    read = list(map(names.from_cell, cells.gather(odd).to_list()))
    exact = frozenset(text for text, sure in read if sure and text is not None)
    return cells.scatter(odd, pl.Series([text for text, _ in read], dtype=pl.String)) if read else cells, exact


def _whole(column: pl.Series) -> pl.Series:
    """Data frames turn integers into floats wherever a cell is missing."""
    if not column.dtype.is_float():
        return column
    column = column.fill_nan(None)
    return column.cast(pl.Int64) if ((column == column.round()) & (column.abs() < 2**53)).all() else column


def _object_labels(columns: list[pl.Series]) -> Coded:
    """Labels such as tuples, which a polars frame holds as lists or structs."""

    def hashable(cell: Any) -> Any:
        parts = list(cell.values()) if isinstance(cell, dict) else cell
        return tuple(map(hashable, parts)) if isinstance(parts, list) else cell

    seen: dict[Any, int] = {}
    cells = [map(hashable, column.to_list()) for column in columns]
    codes = [[NONE if cell is None else seen.setdefault(cell, len(seen)) for cell in column] for column in cells]
    return Coded(list(seen), list(np.array(codes, np.uint32)))


def _integer_labels(columns: list[pl.Series]) -> Coded | None:
    """Without a Python object for each label, if all the cells are plain integers."""
    numbers = []
    for column in columns:
        if column.dtype == pl.String:
            if any(cells.str.contains("^(0.|[^0-9-]|-0)").any() for cells in (column.head(100), column)):
                return None
            column = column.cast(pl.Int64, strict=False)
        if not column.dtype.is_integer() or column.has_nulls() or column.dtype in (pl.UInt64, pl.Int128):
            return None
        numbers.append(column.to_numpy())
    low, high = min(int(cells.min()) for cells in numbers), max(int(cells.max()) for cells in numbers)
    if low < 0 or high > 4 * len(numbers[0]) + 1000:
        labels, codes = np.unique(np.concatenate(numbers), return_inverse=True)
        return Coded(labels.tolist(), np.split(codes.astype(np.uint32), len(columns)))
    used = np.zeros(high + 1, bool)
    for cells in numbers[0][::13], *numbers:  # A sample usually meets every label.
        if not used[low:].all():
            used[cells] = True
    if used[low:].all():
        shifted = [cells - low if low else cells for cells in numbers]
        return Coded(range(low, high + 1), [cells.astype(np.uint32, copy=False) for cells in shifted])
    rank = offsets(used)
    return Coded(np.flatnonzero(used).tolist(), [rank[cells] for cells in numbers])
