"""CSV and its relatives, split by the `csv` module unless a file is large and regular."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from mdpkit.formats.grid import HEAD, Body, Grid, Request
from mdpkit.formats.plain import read_plain
from mdpkit.formats.rows import LONGEST_ROW, SplitError, split_rows
from mdpkit.formats.source import Source
from mdpkit.support.errors import ModelError

SEPARATORS = "\t;|, "

_END = "\ud800"
"""A line added after the last, which a quote that is left open swallows. No text decodes to it."""


def delimited_grids(source: Source) -> list["DelimitedGrid"]:
    """A grid for each separator that the text might have."""
    lines = _lines(source)
    head = list(islice(lines, HEAD))
    start = "".join(head)
    if not start.strip() and not any(map(str.strip, lines)):
        raise ModelError(f"{source.name} is empty. It needs a header, and a row of cells on each line below.")
    if 4 * start.count("\0") > len(start):
        raise ModelError(f"{source.name} is not plain text. If it is UTF-16, use --encoding utf-16-le or utf-16-be.")
    return [DelimitedGrid(source, separator, head) for separator in SEPARATORS if separator in start + ","]


class DelimitedGrid(Grid):
    unit = "line"

    def __init__(self, source: Source, separator: str, first_lines: list[str]) -> None:
        self.source, self.name, self.separator = source, source.name, separator
        self.head, self._lines_in_head = [], [0]
        reader = split_rows(first_lines, separator)
        with suppress(SplitError):
            for row in reader:
                self.head.append(row)
                self._lines_in_head.append(reader.line_num)

    def read(self, request: Request) -> Body:
        skip = self._lines_in_head[request.skip]
        quick = read_plain(self.source, skip, self.separator, request, self.head[request.skip :])
        return quick or self.body_of(self._rows(skip), request)

    def _rows(self, skip: int) -> Iterator[tuple[int, list[str]]]:
        lines, line = chain(islice(_lines(self.source), skip, None), [_END]), skip + 1
        reader, last = split_rows(lines, self.separator), [_END]
        with suppress(SplitError):
            for row in reader:
                if row == last:
                    return
                if row and row[-1].endswith(_END):
                    break
                yield line, row
                line = skip + 1 + reader.line_num
        raise ModelError(f'{self.name}, line {line}: a cell opens with " and does not close. Add or remove a ".')


def _lines(source: Source) -> Iterator[str]:
    return chain.from_iterable(map(io.StringIO, _whole_lines(source)))


def _whole_lines(source: Source) -> Iterator[str]:
    rest = ""
    for piece in source.text():
        end = piece.rfind("\n") + 1
        if end:
            yield rest + piece[:end]
        rest = piece[end:] if end else rest + piece
        if len(rest) > LONGEST_ROW:
            raise ModelError(f"{source.name} has a line of over {LONGEST_ROW:,} characters. Is it a table?")
    if rest:
        yield rest + "\n"
