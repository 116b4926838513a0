"""Workbooks: each sheet is a grid of text and numbers."""

import io
import re
import zipfile
import zlib
from contextlib import suppress
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from mdpkit.formats.source import Source
from mdpkit.formats.tables.grids.grid import HEAD, Body, Grid, Request
from mdpkit.support.errors import ModelError
from mdpkit.support.memory import require_memory


class SheetGrid(Grid):
    """The `rows` of one `sheet` of a `file`."""

    def __init__(self, file: str, sheet: str, rows: list[list[object]]) -> None:
        self.name, self.sheet, self.rows = f"{file}, sheet {sheet!r}", sheet, rows
        self.head = [list(map(_text, row)) for row in rows[:HEAD]]

    def read(self, request: Request) -> Body:
        """Numbers stay numbers, so that they say nothing of what the comma means in a cell of text."""
        rows = ([c if type(c) in (str, float) else _text(c) for c in row] for row in self.rows[request.skip :])
        return self.body_of(enumerate(rows, request.skip + 1), request)


def sheet_grids(source: Source) -> list[SheetGrid]:
    """A grid for each sheet of the workbook in `source`."""
    data = source.read()
    _require_room(data, source.name)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if not book.sheet_names:
            raise ModelError(f"{source.name} has no sheets. Save it again.")
        return [SheetGrid(source.name, name, _rows(book, name, source.suffix != ".ods")) for name in book.sheet_names]
    except CalamineError as error:
        raise ModelError(f"{source.name} is not a workbook that can be opened ({error}). Save it again.") from None


def _rows(book: Any, name: str, merges: bool) -> list[list[object]]:
    """A cell that is merged down a column, as a state often is, counts for each of its rows."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows: list[list[object]] = sheet.to_python(False, preserve_errors=True)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if merges else ():
        if left == right:
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _require_room(data: bytes, name: str) -> None:
    """A sheet is loaded as a full rectangle, which one stray cell in a far corner makes enormous."""
    with suppress(zipfile.BadZipFile, zlib.error, RuntimeError, EOFError), zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            require_memory(4 * member.file_size, name)
            with archive.open(member) as file:
                if found := re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', file.read(2000)):
                    width = sum((letter - 64) * 26**power for power, letter in enumerate(found[1][::-1]))
                    corner = (found[1] + found[2]).decode()
                    require_memory(48 * width * int(found[2]), f"{name}, whose cells reach as far as {corner},")


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(getattr(cell, "value", cell))
