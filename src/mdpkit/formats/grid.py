"""What every tabular format is reduced to before its columns have a meaning."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

import numpy as np
import polars as pl

from mdpkit.errors import ModelError

HEAD = 100
"""The header is among this many first rows."""

LINE = "line"


@dataclass(frozen=True)
class Request:
    """The columns wanted, by position, from the rows after the first `skip`, which may have `width` cells."""

    skip: int
    width: int
    labels: Sequence[int]
    numbers: Sequence[int]

    @property
    def positions(self) -> list[int]:
        return [*self.labels, *self.numbers]


class Grid(Protocol):
    """Rows of cells. A file offers several grids if it has several sheets, or might have several separators."""

    name: str
    """The file, and the sheet if it has one."""

    unit: str
    """What its rows are called in messages."""

    typed: bool
    """Whether the cells have types, so that text in them is exactly what was meant."""

    head: list[list[str]]

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        """At least one frame of the requested columns, named by position, with the rows' numbers in `LINE`."""
        ...


def batches_of_rows(rows: Iterable[tuple[int, Sequence[str]]], request: Request, place: str) -> Iterator[pl.DataFrame]:
    """Frames from numbered rows of text. `place` is what goes before a row's number in a message."""
    rows = iter(rows)
    while True:
        batch = list(islice(rows, 50_000))
        for line, row in batch:
            if len(row) > request.width and _has_shifted(row, request):
                raise ModelError(
                    f"{place} {line}: {len(row)} cells, but {request.width} columns have names: {list(row)[:12]}. "
                    "If a label or a number holds the separator, as in 0,5, put it in double quotes."
                )
        columns = {str(at): [row[at] if at < len(row) else "" for _, row in batch] for at in request.positions}
        yield pl.DataFrame(columns, dict.fromkeys(columns, pl.String)).with_columns(
            pl.Series(LINE, [line for line, _ in batch], pl.UInt32)
        )
        if len(batch) < 50_000:
            return


def _has_shifted(row: Sequence[str], request: Request) -> bool:
    """Blank surplus cells are harmless, unless 2,5 has been split and has pushed an empty remark over the edge."""
    spare = [at + 1 for at in request.numbers if at + 1 not in request.positions]
    return any(cell.strip() for cell in row[request.width :]) or any(row[at].isdigit() for at in spare)


def sample_of(grid: Grid, skip: int, position: int) -> list[str]:
    """The first few cells of a column."""
    if isinstance(grid, FrameGrid):
        return list(map(str, grid.frame.to_series(position).head(HEAD)))
    return [row[position] for row in grid.head[skip:] if position < len(row)]


def numbered(frame: pl.DataFrame, first: int) -> pl.DataFrame:
    return frame.hstack([pl.Series(LINE, np.arange(first, first + frame.height, dtype=np.uint32))])


class FrameGrid:
    """A polars frame, whose column names are the header."""

    unit, typed = "row", True

    def __init__(self, frame: pl.DataFrame, name: str) -> None:
        self.frame, self.name, self.head = frame, name, [frame.columns]

    @classmethod
    def of(cls, table: Any) -> "FrameGrid":
        """From a polars, pandas or Arrow table, or a dictionary of columns."""
        try:
            if hasattr(table, "iloc"):  # Polars would need pyarrow for pandas' text, and refuse mixed columns.
                table = table.reset_index(drop=not any(table.index.names))
                table = {str(name): _from_pandas(column) for name, column in table.items()}
            frame = table.collect() if isinstance(table, pl.LazyFrame) else pl.DataFrame(table, strict=False)
        except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
            raise ModelError(f"The table cannot be read: {error}") from None
        return cls(frame, "the table")

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        yield numbered(self.frame.select(pl.nth(at).alias(str(at)) for at in request.positions), 0)


def _from_pandas(column: Any) -> Any:
    if getattr(column.dtype, "storage", None) == "pyarrow":
        return pl.from_pandas(column)
    array = column.to_numpy()
    if array.dtype != object:
        return array
    cells = column.astype(object).where(column.notna(), None).tolist()
    has_tuples = any(issubclass(kind, tuple) for kind in set(map(type, cells)))
    return pl.Series(cells, dtype=pl.Object) if has_tuples else cells
