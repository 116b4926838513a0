"""Workbooks: each sheet is a grid of text and numbers."""

import io
import re
import zipfile
import zlib
from contextlib import suppress
from typing import IO, Any

from mdpkit.formats.grid import HEAD, Body, Grid, Request
from mdpkit.formats.source import Source
from mdpkit.support.errors import ModelError
from mdpkit.support.memory import require_memory

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MOST_ROWS, LONGEST_CELL = 1_048_576, 32_767


class SheetGrid(Grid):
    def __init__(self, file: str, sheet: str, rows: list[list[object]]) -> None:
        self.name, self.sheet, self.rows = f"{file}, sheet {sheet!r}", sheet, rows
        self.head = [list(map(_text, row)) for row in rows[:HEAD]]

    def read(self, request: Request) -> Body:
        """Numbers stay numbers, so that they say nothing of what the comma means in a cell of text."""
        rows = ([c if type(c) in (str, float) else _text(c) for c in row] for row in self.rows[request.skip :])
        return self.body_of(enumerate(rows, request.skip + 1), request)


def sheet_grids(source: Source) -> list[SheetGrid]:
    from python_calamine import CalamineError, CalamineWorkbook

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
        for row in rows[top + 1 : bottom + 1] if left == right else ():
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


class _AllDigits(float):
    """XlsxWriter formats numbers with 16 digits, and it takes 17 to read the same number back."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


def write_sheet(columns: dict[str, list[Any]], file: IO[bytes]) -> None:
    """Write text as text, whatever it starts with, and finite numbers as numbers."""
    import xlsxwriter

    if (height := max(map(len, columns.values()))) >= MOST_ROWS:
        raise ModelError(f"A sheet holds {MOST_ROWS:,} rows, and this takes {height + 1:,}. Use CSV or Parquet.")
    packed = io.BytesIO()
    with xlsxwriter.Workbook(packed, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, list(columns), book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(columns) - 1, 14)
        for row, cells in enumerate(zip(*columns.values(), strict=True), 1):
            for column, cell in enumerate(cells):
                if isinstance(cell, int | float) and abs(cell) < (1e15 if isinstance(cell, int) else float("inf")):
                    sheet.write_number(row, column, _AllDigits(cell))
                elif cell is not None and sheet.write_string(row, column, str(cell)):
                    raise ModelError(f"A cell holds {LONGEST_CELL:,} characters; a label has more. Use CSV or Parquet.")
    file.write(packed.getvalue())
