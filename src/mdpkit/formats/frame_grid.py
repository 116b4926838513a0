"""Data frames as grids. Their column names are the header."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableSequence, ValuesView
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.formats.cells import Cells, Coder, Column, in_order
from mdpkit.formats.grid import HEAD, Body, Grid, Request
from mdpkit.support.errors import ModelError
from mdpkit.support.threads import in_blocks

if TYPE_CHECKING:
    import polars as pl

_FEW = 2000
"""Up to this many cells, a dictionary finds the distinct ones sooner than the frame's library does."""


class FrameGrid(Grid):
    typed = True

    def __init__(self, table: Any, name: str = "the table") -> None:
        """From a polars, pandas or Arrow table, a dictionary of columns, or a list of dictionaries."""
        if hasattr(table, "iloc"):
            table = table.reset_index() if any(table.index.names) else table
            self._columns, self._convert = [column for _, column in table.items()], _from_pandas
        else:
            table = _as_polars(table)
            self._columns, self._convert = table.get_columns(), from_polars
        self.name, self.head, self._height = name, [[str(column.name) for column in self._columns]], len(table)

    def read(self, request: Request) -> Body:
        def convert(first: int, last: int) -> dict[int, Column]:
            return {at: self._convert(self._columns[at]) for at in request.positions[first:last]}

        blocks = in_blocks(convert, len(request.positions), 10 * self._height)
        return Body({at: column for block in blocks for at, column in block.items()}, range(self._height))

    def sample(self, skip: int, position: int) -> list[str]:
        return list(map(str, self._columns[position].head(HEAD)))


def listed_if_rows(table: Any) -> Any:
    """A list in place of any other collection of rows. Paths and frames stay as they are."""
    is_frame = isinstance(table, Mapping) or hasattr(table, "__arrow_c_stream__") or hasattr(table, "iloc")
    return list(table) if isinstance(table, Iterable) and not is_frame and not isinstance(table, str) else table


def are_tuples(table: Any) -> bool:
    """Whether the cells of rows are known by their order, and not by name."""
    return isinstance(table, list) and not (table and isinstance(table[0], Mapping))


def _as_polars(table: Any) -> pl.DataFrame:
    import polars as pl

    def intact(cells: Any) -> Any:
        """Polars would force mixed cells into one type, which may turn 0.5 into 0, or (1, "a") into ("1", "a")."""
        if not isinstance(cells, MutableSequence | tuple | Iterator | ValuesView):
            return cells
        kinds = set(map(type, cells := list(cells))) - {type(None)}
        mixed = (len(kinds) > 1 and kinds != {int, float}) or any(issubclass(kind, list | tuple) for kind in kinds)
        return pl.Series(cells, dtype=pl.Object) if mixed else cells

    try:
        if isinstance(table, list):
            table = {name: [row.get(name) for row in table] for name in dict.fromkeys(chain.from_iterable(table))}
        if isinstance(table, Mapping):
            table = {name: intact(cells) for name, cells in table.items()}
        return table.collect() if isinstance(table, pl.LazyFrame) else pl.DataFrame(table, strict=False)
    except (AttributeError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise ModelError(f"The table cannot be read: {error}") from None


def from_polars(column: pl.Series) -> Column:
    import polars as pl

    if column.dtype.is_float() or (column.dtype.is_integer() and not column.has_nulls()):
        if column.dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
            return _from_numbers(column.to_numpy())
    elif column.dtype in (pl.String, pl.Categorical, pl.Enum) and len(column) > _FEW:
        coded = column.cast(pl.Categorical(pl.Categories.random())) if column.dtype == pl.String else column
        rows, codes = in_order((coded.to_physical().cast(pl.UInt32) + 1).fill_null(0).to_numpy())
        return Cells(column.gather(rows).to_list(), codes)
    return _from_objects(column.to_list())


def _from_pandas(column: Any) -> Column:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "if":
        return _from_numbers(column.to_numpy())
    with suppress(TypeError):  # Lists cannot be hashed.
        if len(column) > _FEW:
            codes, distinct = column.factorize(use_na_sentinel=False)
            return Cells(distinct.astype(object).to_numpy(copy=True, na_value=None).tolist(), codes.astype(np.uint32))
    return _from_objects(np.where(column.array.isna(), np.array(None), column.array.astype(object)).tolist())


def _from_numbers(array: Any) -> Column:
    """Read-only, so that a model will copy what it keeps."""
    view: Any = array.astype(float if array.dtype.kind == "f" else np.int64, copy=False).view()
    view.setflags(write=False)
    return view  # type: ignore[no-any-return]


def _from_objects(cells: list[Any]) -> Cells:
    """Labels such as tuples, which a polars frame holds as lists or structs."""

    def hashable(cell: Any) -> Any:
        parts = list(cell.values()) if isinstance(cell, dict) else cell
        return tuple(map(hashable, parts)) if isinstance(parts, list) else cell

    try:
        found = Coder().add(list(map(hashable, cells)) if {list, dict} & set(map(type, cells)) else cells).cells()
    except TypeError as error:
        raise ModelError(f"The table has a cell that cannot be a label ({error}). Use tuples.") from None
    return Cells(list(map(_native, found.distinct)), found.codes)


def _native(cell: Any) -> Any:
    """Python's own type for a NumPy scalar, and a blank for NaN."""
    if type(cell) is tuple:
        return tuple(map(_native, cell))
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return None if isinstance(cell, float) and cell != cell else cell
