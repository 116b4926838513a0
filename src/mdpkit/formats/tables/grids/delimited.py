"""CSV and its relatives, split by the `csv` module unless a file is large and regular."""

import csv
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from mdpkit.formats.source import Source
from mdpkit.formats.tables.grids.grid import HEAD, Body, Grid, Request
from mdpkit.support.errors import ModelError
from mdpkit.support.options import option

SEPARATORS = "\t;|, "

LARGE = 1 << 18
"""From this many bytes on, Arrow's speed is worth the time that it takes to load."""

_END = "\ud800"
"""A line added after the last, which a quote that is left open swallows. No text decodes to it."""


def delimited_grids(source: Source) -> list["DelimitedGrid"]:
    """A grid for each separator that the text of `source` might have."""
    head = list(islice(_lines(source), HEAD))
    start = "".join(head)
    if not start.strip():
        raise ModelError(f"{source.name} is empty in its first {HEAD} lines. It needs a header, and rows below that.")
    if 4 * start.count("\0") > len(start):
        raise ModelError(f"{source.name} is not plain text. If it is UTF-16, use {option('encoding', 'utf-16-le')}.")
    return [DelimitedGrid(source, separator, head) for separator in SEPARATORS if separator in start + ","]


class DelimitedGrid(Grid):
    """The text of `source`, which starts with `first_lines`, split at `separator`."""

    unit = "line"

    def __init__(self, source: Source, separator: str, first_lines: list[str]) -> None:
        self.source, self.name, self.separator = source, source.name, separator
        self.head, self._lines_in_head = [], [0]
        reader = self._split(first_lines)
        with suppress(csv.Error):
            for row in reader:
                self.head.append(row)
                self._lines_in_head.append(reader.line_num)

    def read(self, request: Request) -> Body:
        skip = self._lines_in_head[request.skip]
        with self.source.open() as file:
            is_large = file.seek(0, os.SEEK_END) >= LARGE
        if is_large and self.separator != " ":
            from mdpkit.formats.tables.grids.large_csv import read_regular

            if body := read_regular(self.source, skip, self.separator, request, self.head[request.skip :]):
                return body
        return self.body_of(self._rows(skip), request)

    def _split(self, lines: Iterable[str]) -> Any:
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True)

    def _rows(self, skip: int) -> Iterator[tuple[int, list[str]]]:
        reader, line = self._split(chain(islice(_lines(self.source), skip, None), [_END])), skip + 1
        with suppress(csv.Error):
            for row in reader:
                if row == [_END]:
                    return
                if row:
                    if row[-1].endswith(_END):
                        break
                    yield line, row
                line = skip + 1 + reader.line_num
        raise ModelError(
            f'{self.name}, line {line}: a cell opens with " and does not close, or has more than '
            f'{csv.field_size_limit():,} characters. Add or remove a ", or shorten it.'
        )


def _lines(source: Source) -> Iterator[str]:
    started: list[str] = []
    for piece in source.text():
        whole, line_end, rest = piece.rpartition("\n")
        if line_end:
            yield from io.StringIO("".join([*started, whole, line_end]))
            started.clear()
        started.append(rest)
    if last := "".join(started):
        yield last + "\n"
