"""The quick way through a large, regular CSV file: on all cores, and straight into the final arrays.

It gives up at the first irregular row or number, and leaves the file to the general reader.
"""

import codecs
import io
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from mdpkit.arrays import Floats, Indices, Integers
from mdpkit.formats.digits import NEWLINE, powers_of_ten
from mdpkit.formats.grid import Request
from mdpkit.formats.plain_scan import IGNORED, INTEGER, NUMBER, TEXT, Vocabulary, read_rows
from mdpkit.formats.source import Source
from mdpkit.memory import require_memory
from mdpkit.threads import in_blocks

SMALLEST_FILE = 1 << 22
"""Below this, the general reader is done before the kernel has loaded."""

WINDOW = 1 << 19

Opener = Callable[[], io.BufferedIOBase]

_DECIMAL_COMMA = re.compile("-?(0,[0-9]+|[0-9]+,[0-9]{1,2})")  # Unlike 1,234, these leave no doubt.


@dataclass(frozen=True)
class _Windows:
    """A file cut at line ends: window w has the bytes `edges[w]:edges[w + 1]` and the rows `rows[w]:rows[w + 1]`."""

    open: Opener
    edges: Integers
    rows: Integers


def read_plain(
    source: Source, skip: int, separator: str, request: Request, first_rows: Sequence[Sequence[str]]
) -> pl.DataFrame | None:
    """The requested columns below the first `skip` lines, or None. Labels that are not integers come as categories."""
    if separator == " " or not (opener := _large_utf8(source)) or not (windows := _cut(opener, skip)):
        return None
    require_memory(12 * len(request.positions) * int(windows.rows[-1]), source.name)
    kinds = np.full(request.width, IGNORED)
    kinds[list(request.numbers)] = NUMBER
    for at in request.labels:
        kinds[at] = INTEGER if all(at < len(row) and row[at].isdigit() for row in first_rows) else TEXT
    numbers = (row[at] for row in first_rows for at in request.numbers if at < len(row))
    marks = separator, "," if separator != "," and any(map(_DECIMAL_COMMA.fullmatch, numbers)) else "."
    frame = _read(windows, marks, request, kinds)
    if frame is None and INTEGER in kinds:
        return _read(windows, marks, request, np.where(kinds == INTEGER, TEXT, kinds))
    return frame


def _large_utf8(source: Source) -> Opener | None:
    """A way for each thread to open the text: the file itself or, if it must be unpacked or decoded, a copy."""
    with source.open() as file:
        file.seek(SMALLEST_FILE)
        if not file.read(1):
            return None
        if isinstance(file, io.BufferedReader) and source.codec.name == "utf-8":
            return lambda: open(source.path, "rb")
    copy = io.BytesIO()
    for piece in source.text():
        copy.write(piece.encode())
        require_memory(2 * copy.tell(), source.name)
    return partial(io.BytesIO, copy.getvalue())


def _cut(opener: Opener, skip: int) -> _Windows | None:
    with opener() as file:
        file.seek(3 * (file.read(3) == codecs.BOM_UTF8))
        above = b"".join(file.readline(WINDOW) for _ in range(skip))
        begin = file.tell()
        end = file.seek(max(file.seek(0, os.SEEK_END) - 100, 0)) + len(file.read().rstrip(b"\r\n"))
    if above.count(b"\n") != skip or b"\r" in above.replace(b"\r\n", b"") or end <= begin:
        return None
    starts = range(begin, end, WINDOW)
    edges, rows = np.full(len(starts) + 1, begin), np.zeros(len(starts) + 1, np.int64)

    def count_rows(first: int, last: int) -> None:
        with opener() as file:
            file.seek(starts[first])
            for window in range(first, last):
                data, final = file.read(min(WINDOW, end - starts[window])), window == len(starts) - 1
                rows[window + 1] = np.count_nonzero(np.frombuffer(data, np.uint8) == NEWLINE) + final
                edges[window + 1] = end if final else starts[window] + data.rfind(b"\n") + 1

    in_blocks(count_rows, len(starts), end)
    return _Windows(opener, edges, rows.cumsum()) if rows[1:].all() else None


def _read(windows: _Windows, marks: tuple[str, str], request: Request, kinds: Integers) -> pl.DataFrame | None:
    edges, rows, slots = windows.edges, windows.rows, np.zeros(request.width, np.int64)
    for positions in request.labels, request.numbers:
        slots[list(positions)] = range(len(positions))
    labels: Indices = np.empty((len(request.labels), rows[-1]), np.uint32)
    numbers: Floats = np.empty((len(request.numbers), rows[-1]))
    layout = *map(ord, marks), kinds, slots, powers_of_ten()

    def read_windows(first: int, last: int) -> tuple[slice, pl.Series] | None:
        buffer, vocabulary = np.empty(2 * WINDOW + 1, np.uint8), Vocabulary.empty()
        with windows.open() as file:
            file.seek(edges[first])
            for window in range(first, last):
                size = file.readinto(buffer[: edges[window + 1] - edges[window]].data)
                buffer[size], (start, stop) = NEWLINE, rows[window : window + 2]
                vocabulary = vocabulary.with_room((stop - start) * np.count_nonzero(kinds == TEXT), size)
                if not read_rows(buffer[: size + 1], start, stop, *layout, vocabulary, labels, numbers):
                    return None
        words = vocabulary.words()
        return None if words is None else (slice(rows[first], rows[last]), words)

    results = in_blocks(read_windows, len(edges) - 1, edges[-1])
    blocks = [block for block in results if block]
    if len(blocks) < len(results):
        return None
    columns = {str(at): pl.Series(cells) for at, cells in zip(request.positions, [*labels, *numbers], strict=True)}
    known = pl.Categorical(pl.Categories.random())
    blocks = [(part, words.cast(known)) for part, words in blocks]
    for at in np.flatnonzero(kinds == TEXT):
        columns[str(at)] = pl.concat(words.gather(pl.Series(labels[slots[at], part])) for part, words in blocks)
    return pl.DataFrame(columns)
