"""The quick way through a large CSV file: on all cores, and straight into the final arrays.

It leaves a file to the general reader if a row is too long, or a cell spans lines.
"""

import codecs
import io
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.formats.cells import Cells, Column
from mdpkit.formats.digits import NEWLINE, Bytes, powers_of_ten
from mdpkit.formats.grid import Body, Request
from mdpkit.formats.plain_scan import MARGIN, fill_rows, find_cells, read_integers, read_numbers
from mdpkit.formats.source import Source
from mdpkit.formats.vocabulary import Vocabulary
from mdpkit.support.arrays import Indices, Integers, gather
from mdpkit.support.memory import require_memory
from mdpkit.support.threads import in_blocks, side_by_side

SMALLEST_FILE, SMALLEST_COLD_FILE = 1 << 17, 1 << 22
"""Below these sizes, the general reader is the quicker, with and without Numba having been imported."""

WINDOW = 1 << 21
"""The bytes that are counted or parsed at a time. With fewer, the threads spend their time waiting for the GIL."""

Opener = Callable[[], io.BufferedIOBase]

_DECIMAL_COMMA = re.compile("-?(0,[0-9]+|[0-9]+,([0-9]{1,2}|[0-9]{4,}))")  # Unlike 1,234, these leave no doubt.


def read_plain(
    source: Source, skip: int, separator: str, request: Request, first_rows: Sequence[Sequence[str]]
) -> Body | None:
    """The requested columns below the first `skip` lines, or None."""
    cold = "numba" not in sys.modules
    if separator == " " or not (opener := _large_utf8(source, SMALLEST_COLD_FILE if cold else SMALLEST_FILE)):
        return None
    numbers = (row[at] for row in first_rows for at in request.numbers if at < len(row))
    mark = "," if any(map(_DECIMAL_COMMA.fullmatch, numbers)) else "."

    if not (stretches := side_by_side(_load_kernels, partial(_cut, opener, skip), np.inf if cold else 0)[1]):
        return None
    require_memory(12 * len(request.positions) * (height := int(stretches[1][-1])), source.name)
    arrays = {at: np.empty(height, np.uint32 if at in request.labels else float) for at in request.positions}
    columns = _Reader(opener, *stretches, separator, mark, request, arrays).columns()
    return Body(columns, range(skip + 1, skip + 1 + height)) if columns else None


def _load_kernels() -> None:
    """Pass over a few blank rows. With importing Numba, that takes about as long as counting the real ones."""
    data, flags, ends = np.full(1024, NEWLINE, np.uint8), np.empty(2048, np.uint8), np.empty(2048, np.uint32)
    find_cells(data, NEWLINE, flags, flags.view(np.int64), ends)
    read_integers(data, ends, 0, 1, np.empty(1, np.uint32))
    read_numbers(data, ends, 0, 1, np.empty(1), NEWLINE, powers_of_ten())


def _large_utf8(source: Source, smallest: int) -> Opener | None:
    """A way for each thread to open the text: the file itself or, if it must be unpacked or decoded, a copy."""
    with source.open() as file:
        file.seek(smallest)
        if not file.read(1):
            return None
        if isinstance(file, io.BufferedReader) and source.codec.name == "utf-8":
            return lambda: open(source.path, "rb")
    copy = io.BytesIO()
    for piece in source.text():
        copy.write(piece.encode())
        require_memory(2 * copy.tell(), source.name)
    return partial(io.BytesIO, copy.getvalue())


def _cut(opener: Opener, skip: int) -> tuple[Integers, Integers] | None:
    """Where each stretch starts, in bytes and in rows, and then where the last ends. They hold whole lines."""
    with opener() as file:
        file.seek(3 * (file.read(3) == codecs.BOM_UTF8))
        above = b"".join(file.readline(WINDOW) for _ in range(skip))
        begin = file.tell()
        end = file.seek(max(file.seek(0, os.SEEK_END) - 100, 0)) + len(file.read().rstrip(b"\r\n"))
    if above.count(b"\n") != skip or b"\r" in above.replace(b"\r\n", b"") or end <= begin:
        return None
    starts = range(begin, end, step := min(WINDOW, max(WINDOW // 8, (end - begin) // 64)))
    edges, rows = np.full(len(starts) + 1, begin), np.zeros(len(starts) + 1, np.int64)

    def count_rows(first: int, last: int) -> None:
        with opener() as file:
            file.seek(starts[first])
            for k in range(first, last):
                data, final = file.read(min(step, end - starts[k])), k == len(starts) - 1
                rows[k + 1] = np.count_nonzero(np.frombuffer(data, np.uint8) == NEWLINE) + final
                edges[k + 1] = end if final else starts[k] + data.rfind(b"\n") + 1

    in_blocks(count_rows, len(starts), (end - begin) / 8)
    return (edges, rows.cumsum()) if rows[1:].all() else None


@dataclass
class _Reader:
    """Labels are read as integers, and numbers as numbers, until a cell shows that they must be read as text."""

    open: Opener
    edges: Integers
    rows: Integers
    separator: str
    mark: str
    request: Request
    arrays: dict[int, NDArray[Any]]
    texts: set[int] = field(default_factory=set)
    misfits: set[int] = field(default_factory=set)
    irregular: bool = False

    def columns(self) -> dict[int, Column] | None:
        while True:
            blocks = in_blocks(self._read_windows, len(self.edges) - 1, self.edges[-1])
            if self.irregular or not self.misfits:
                break
            if not self.misfits.isdisjoint(self.request.numbers):  # What 1,234 means depends on all the numbers.
                self.misfits.update(self.request.numbers)
            self.arrays |= {at: self.arrays[at].view(np.uint32)[: self.rows[-1]] for at in self.misfits}
            self.texts, self.misfits = self.texts | self.misfits, set()
        if self.irregular:
            return None
        columns: dict[int, Column] = dict(self.arrays)
        for at in self.texts:
            vocabulary, codes = blocks[0][1][at], self.arrays[at]
            for part, others in blocks[1:]:
                if (numbers := vocabulary.absorb(others[at])) is None:
                    return None
                codes[part] = gather(numbers, codes[part])
            try:
                columns[at] = Cells(vocabulary.words(self.separator), codes)
            except UnicodeDecodeError:
                return None
        return columns

    def _read_windows(self, first: int, last: int) -> tuple[slice, dict[int, Vocabulary]]:
        vocabularies, width = {at: Vocabulary() for at in self.texts}, self.request.width
        for data, ends, rows in self._split(first, last):
            for at, array in self.arrays.items():
                column = data, ends, at, width, array[rows]
                if at in self.texts:
                    if not vocabularies[at].read(*column):
                        self.irregular = True
                elif not (
                    read_integers(*column)
                    if at in self.request.labels
                    else read_numbers(*column, ord(self.mark), powers_of_ten())
                ):
                    self.misfits.add(at)
        return slice(self.rows[first], self.rows[last]), vocabularies

    def _split(self, first: int, last: int) -> Iterator[tuple[Bytes, Indices, slice]]:
        """Each window's bytes, the ends of its cells, and its rows; until any thread meets trouble."""
        (at, end), width, row = self.edges[[first, last]].tolist(), self.request.width, int(self.rows[first])
        room = min(WINDOW, end - at) // 8 * 8 + 3 * MARGIN
        buffer, flags, found = (np.empty(room, kind) for kind in (np.uint8, np.uint8, np.uint32))
        buffer[:MARGIN], may_trim = NEWLINE, not self.request.spare
        with self.open() as file:
            while at < end:
                stop = MARGIN + file.readinto(buffer[MARGIN : MARGIN + min(WINDOW, end - file.seek(at))].data)
                buffer[stop] = NEWLINE  # The last line has none.
                data = buffer[: stop + (at + stop - MARGIN == self.edges[-1])]
                count = find_cells(data, ord(self.separator), flags, flags.view(np.int64), found)
                ends, height = found[: count + 1], count // width
                if count % width or (data[ends[::width]] != NEWLINE).any():
                    height = int(np.count_nonzero(data[ends[1:]] == NEWLINE))
                    ends = np.empty(height * width + 1, np.uint32)
                    height *= fill_rows(data, found[: count + 1], width, may_trim, ends)
                if not height or row + height > self.rows[last]:
                    self.irregular = True
                if self.irregular or self.misfits:
                    return
                yield data, ends, slice(row, row + height)
                at, row = at + int(ends[-1]) + 1 - MARGIN, row + height
        if row != self.rows[last]:  # Short rows have passed for one, or the file has changed.
            self.irregular = True
