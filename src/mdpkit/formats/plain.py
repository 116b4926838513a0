"""The quick way through a large CSV file of plain numbers, straight into the final arrays.

It gives up at the first cell that is anything else, and leaves the file to the general reader.
"""

import os
from collections.abc import Sequence

import numpy as np
import polars as pl

from mdpkit.arrays import NONE, Floats, Indices, Integers
from mdpkit.compiler import kernel
from mdpkit.formats.digits import NEWLINE, QUOTE, RETURN, ZERO, Bytes, powers_of_ten, read_float, read_index
from mdpkit.formats.grid import Request
from mdpkit.formats.source import Source
from mdpkit.memory import require_memory
from mdpkit.threads import in_blocks

SMALLEST_FILE = 1 << 22
"""Below this, the general reader is done before the kernel has loaded."""

WINDOW = 1 << 19
_IGNORED, _LABEL, _NUMBER = range(3)


def read_plain(
    source: Source, skip: int, separator: str, request: Request, first_rows: Sequence[Sequence[str]]
) -> pl.DataFrame | None:
    """The requested columns below the first `skip` lines, if all labels are plain integers and all numbers plain."""
    if source.path == "-" or not os.path.isfile(source.path) or os.path.getsize(source.path) < SMALLEST_FILE:
        return None
    if not all(at < len(row) and row[at].isdigit() for row in first_rows for at in request.labels):
        return None
    with open(source.path, "rb") as file:
        above = b"".join(file.readline(WINDOW) for _ in range(skip))
        tail = file.seek(max(file.seek(0, os.SEEK_END) - 100, 0))
        end = tail + len(file.read().rstrip(b"\r\n"))
    if above.count(b"\n") != skip or b"\r" in above.replace(b"\r\n", b"") or separator == " ":
        return None

    starts = np.arange(len(above), end, WINDOW)
    edges, rows = np.full(len(starts) + 1, len(above)), np.zeros(len(starts) + 1, np.int64)
    in_blocks(_count_rows, len(starts), end, source.path, starts, end, edges[1:], rows[1:])
    if not len(starts) or not rows[1:].all():
        return None
    rows = rows.cumsum()
    require_memory(12 * len(request.positions) * int(rows[-1]), source.name)
    kinds, slots = np.full(request.width, _IGNORED), np.zeros(request.width, np.int64)
    for kind, positions in (_LABEL, request.labels), (_NUMBER, request.numbers):
        kinds[list(positions)], slots[list(positions)] = kind, range(len(positions))
    labels = np.empty((len(request.labels), rows[-1]), np.uint32)
    numbers = np.empty((len(request.numbers), rows[-1]))

    def read_windows(first: int, last: int) -> bool:
        buffer = np.empty(2 * WINDOW + 1, np.uint8)
        with open(source.path, "rb") as file:
            for window in range(first, last):
                file.seek(edges[window])
                size = file.readinto(buffer[: edges[window + 1] - edges[window]].data)
                buffer[size] = NEWLINE
                layout = ord(separator), kinds, slots, powers_of_ten()
                if not _read_rows(buffer[: size + 1], rows[window], rows[window + 1], *layout, labels, numbers):
                    return False
        return True

    if not all(in_blocks(read_windows, len(starts), end)):
        return None
    return pl.DataFrame({str(at): column for at, column in zip(request.positions, [*labels, *numbers], strict=True)})


def _count_rows(first: int, last: int, path: str, starts: Integers, end: int, edges: Integers, rows: Integers) -> None:
    """For each window, how many rows end in it, and where the last of them does."""
    with open(path, "rb") as file:
        for window in range(first, last):
            file.seek(starts[window])
            data = file.read(min(WINDOW, end - starts[window]))
            final = window == len(starts) - 1
            rows[window] = np.count_nonzero(np.frombuffer(data, np.uint8) == NEWLINE) + final
            edges[window] = end if final else starts[window] + data.rfind(b"\n") + 1


@kernel
def _read_rows(
    data: Bytes,
    first: int,
    last: int,
    separator: int,
    kinds: Integers,
    slots: Integers,
    powers: Floats,
    labels: Indices,
    numbers: Floats,
) -> bool:
    at = 0
    for row in range(first, last):
        if at >= len(data):
            return False
        for column in range(len(kinds)):
            start = at
            if kinds[column] == _LABEL:
                label, at = read_index(data, at)
                if label == NONE or (data[start] == ZERO and at > start + 1):
                    return False
                labels[slots[column], row] = label
            elif kinds[column] == _NUMBER:
                number, at = read_float(data, at, powers)
                if number != number:
                    return False
                numbers[slots[column], row] = number
            else:
                while data[at] != separator and data[at] > RETURN and data[at] != QUOTE:
                    at += 1
            if column == len(kinds) - 1:
                at += int(data[at] == RETURN)
            if data[at] != (separator if column < len(kinds) - 1 else NEWLINE):
                return False
            at += 1
    return at >= len(data) - 1
