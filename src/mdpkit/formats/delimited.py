"""CSV and its relatives. Polars splits the blocks that are regular, and the more patient `csv` module the rest."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import polars as pl

from mdpkit.errors import ModelError
from mdpkit.formats.grid import HEAD, Request, batches_of_rows, numbered
from mdpkit.formats.plain import read_plain
from mdpkit.formats.source import Source

SEPARATORS = "\t;|, "
LONGEST_ROW = 1 << 26


def delimited_grids(source: Source) -> list["DelimitedGrid"]:
    """A grid for each separator that the text might have."""
    start = next(_blocks(source), "")
    if not start.strip():
        raise ModelError(f"{source.name} is empty. It needs a header, and a row of cells on each line below.")
    if 4 * start.count("\0") > len(start):
        raise ModelError(f"{source.name} is not plain text. If it is UTF-16, use --encoding utf-16-le or utf-16-be.")
    start = "".join(islice(io.StringIO(start), HEAD))
    return [DelimitedGrid(source, separator, start) for separator in SEPARATORS if separator in start + ","]


class DelimitedGrid:
    unit, typed = "line", False

    def __init__(self, source: Source, separator: str, start: str) -> None:
        self.source, self.name, self.separator = source, source.name, separator
        self.head: list[list[str]] = []
        self._lines_in_head = [0]
        reader = csv.reader(io.StringIO(start), delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            for row in reader:
                self.head.append(row)
                self._lines_in_head.append(reader.line_num)

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        skip = self._lines_in_head[request.skip]
        line = skip + 1
        if (frame := read_plain(self.source, skip, self.separator, request, self.head[request.skip :])) is not None:
            yield numbered(frame, line)
            return
        for block in _blocks(self.source):
            if skip:
                block, skip = "".join(block.split("\n", skip)[skip:]), 0
            lines = block.count("\n")
            frame = self._split_regular(block, request)
            if frame is not None and frame.height == lines:
                yield numbered(frame, line)
            else:
                yield from batches_of_rows(self._rows(block, line), request, f"{self.name}, line")
            line += lines

    def _split_regular(self, block: str, request: Request) -> pl.DataFrame | None:
        if self.separator == " " or ('"' in block and f'{self.separator} "' in block):
            return None
        try:
            # Polars notices surplus cells only when it reads every column.
            schema = {str(at): pl.String for at in range(request.width)}
            frame = pl.read_csv(block.encode(), has_header=False, separator=self.separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        return frame.select(map(str, request.positions))

    def _rows(self, block: str, first: int) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(block + "end"), delimiter=self.separator, skipinitialspace=True)
        line, beyond = first, first + block.count("\n")
        with suppress(csv.Error):
            for row in reader:
                if first + reader.line_num > beyond:
                    break
                yield line, row
                line = first + reader.line_num
        if line < beyond:
            raise ModelError(f'{self.name}, line {line}: a cell opens with " and does not close. Add or remove a ".')


def _blocks(source: Source) -> Iterator[str]:
    """Whole lines, never cut inside quotes."""
    rest = ""
    for piece in source.text():
        rest += piece
        end = rest.rfind("\n") + 1
        if end and ('"' not in rest or rest.count('"', 0, end) % 2 == 0 or end > LONGEST_ROW):
            yield rest[:end]
            rest = rest[end:]
        elif not end and len(rest) > LONGEST_ROW:
            raise ModelError(f"{source.name} has a line of over {LONGEST_ROW:,} characters. Is it a table?")
    if rest:
        yield rest + "\n"
