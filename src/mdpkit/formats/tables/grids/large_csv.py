"""A large CSV file, read by Arrow on all cores. It must be regular: a row on each line, and all of one length."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from mdpkit.formats import arrow
from mdpkit.formats.columns import Column
from mdpkit.formats.source import Source
from mdpkit.formats.tables.grids.grid import Body, Request
from mdpkit.model.coding import Coded
from mdpkit.support.memory import require_memory
from mdpkit.support.threads import on_threads, side_by_side, thread_count

_DECIMAL_COMMA = re.compile("-?(0,[0-9]+|[0-9]+,([0-9]{1,2}|[0-9]{4,}))")  # Unlike 1,234, these leave no doubt.
_PADDED_QUOTE = re.compile('\n +"')  # Arrow keeps such quotes as part of the cell.


def read_regular(
    source: Source, skip: int, separator: str, request: Request, first_rows: Sequence[Sequence[str]]
) -> Body | None:
    """The columns that `request` asks for below the first `skip` lines of `source`, or None if it is not regular.

    The `first_rows` of data show whether its numbers have decimal commas.
    """
    numbers = (row[at] for row in first_rows for at in request.numbers if at < len(row))
    mark = "," if any(map(_DECIMAL_COMMA.fullmatch, numbers)) else "."
    reading = partial(_read, source, skip, separator, request)
    table, n_lines = side_by_side(partial(reading, mark), partial(_count_lines, source), np.inf)
    # Numbers such as 1/4 or 1,234 must be read as text, and so must a faulty one, to quote it.
    if table is None or any(pc.all(pc.is_finite(table[str(at)])).as_py() is False for at in request.numbers):
        table = reading(None)
    if table is None or skip + len(table) != n_lines:  # Arrow says nothing of the rows that an open quote swallows.
        return None
    unread = dict(zip(request.positions, table.columns, strict=True))
    del table  # The memory of each column then serves for converting the next.

    def convert(at: int) -> tuple[int, Column]:
        cells = unread.pop(at)
        return at, _labels(cells) if at in request.labels else arrow.from_arrow(cells)

    columns = dict(on_threads(convert, request.positions, 10 * n_lines))
    texts = ("\n".join(["", *column.values]) for column in columns.values() if isinstance(column, Coded))
    if any(map(_PADDED_QUOTE.search, texts)):
        return None
    return Body(columns, range(skip + 1, n_lines + 1))


def _read(source: Source, skip: int, separator: str, request: Request, mark: str | None) -> pa.Table | None:
    """Without a decimal `mark`, numbers are left as text."""
    types = {str(at): pa.float64() if mark and at in request.numbers else pa.string() for at in request.positions}
    layout = csv.ReadOptions(skip_rows=skip, column_names=list(map(str, range(request.width))))
    layout.encoding, layout.use_threads = source.encoding, thread_count() > 1
    parsing = csv.ParseOptions(delimiter=separator, ignore_empty_lines=False)
    wanted = csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[""])
    wanted.decimal_point = mark or "."
    require_memory((file := arrow.open_source(source)).size(), source.name)
    try:
        return csv.read_csv(file, layout, parsing, wanted)
    except (pa.ArrowInvalid, UnicodeError):
        return None


def _count_lines(source: Source) -> int:
    count, chunk = 0, b""
    with source.open() as file:
        for chunk in iter(partial(file.read, 1 << 18), b""):
            count += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
    return count + (not chunk.rstrip(b"\0").endswith(b"\n"))


def _labels(cells: pa.ChunkedArray) -> Column:
    """Integers if all are plainly so, which 007 and 0x7 are not."""
    with suppress(pa.ArrowInvalid):
        cells.slice(0, 1000).cast(pa.uint32())  # Arrow is slow to fail.
        padded = cells.filter(pc.starts_with(cells, "0"))
        if pc.max(pc.binary_length(padded)).as_py() in (None, 1):
            return arrow.to_numpy(cells.cast(pa.uint32()))
    return arrow.encode(cells)
