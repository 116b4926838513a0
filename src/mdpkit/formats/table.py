"""The one reader of tables: models, rewards, policies and logs, from CSV, workbooks, Parquet and data frames.

fields = {"arm": Field(["item_id", "action"]), "reward": Field(["click"], number=True)}
table = read_table("log.csv", fields)
arms, reward = table.labels("arm"), table.numbers("reward")
arms.labels[arms.codes[0][row]], table.where(row)
"""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice, repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.formats import cells, excel, names, numerals
from mdpkit.formats.cells import Cells, Column
from mdpkit.formats.coding import Coded, code_labels
from mdpkit.formats.delimited import delimited_grids
from mdpkit.formats.frame_grid import FrameGrid
from mdpkit.formats.grid import Grid, Request
from mdpkit.formats.header import Columns, Field, Header, find_headers
from mdpkit.formats.source import Source
from mdpkit.support.arrays import NONE, Flags, Floats
from mdpkit.support.errors import ModelError, Problems
from mdpkit.support.memory import require_memory

if TYPE_CHECKING:
    import polars as pl

__all__ = ["Coded", "Columns", "Field", "Table", "grids_of", "read_table"]

_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "x", "1", "1.0"], True)
_TRUTH |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False)


def read_table(
    source: Any,
    fields: Mapping[str, Field],
    *,
    columns: Columns = None,
    sheet: str | None = None,
    encoding: str | None = None,
    warn: bool = True,
) -> "Table":
    """Read `fields` from a path, "-" for standard input, or a data frame. Other columns and blank rows are ignored.

    It will `warn` of labels that differ only by case or spacing.
    """
    header, *others = find_headers(grids_of(source, sheet, encoding), fields, columns)
    for name, field in fields.items():
        if field.required and name not in header.matches:
            raise header.missing(name)
    require_one_sheet([header, *(other for other in others if other.matches.keys() >= header.matches.keys())])
    return Table(header, fields, warn=warn)


def grids_of(source: Any, sheet: str | None = None, encoding: str | None = None) -> Sequence[Grid]:
    if isinstance(source, str | os.PathLike):
        source = Source(source, encoding)
    if not isinstance(source, Source):
        return choose_sheet([FrameGrid(source)], sheet)
    if source.suffix == ".parquet":
        return choose_sheet([FrameGrid(read_parquet(source), source.name)], sheet)
    return choose_sheet(
        excel.sheet_grids(source) if source.suffix in excel.SUFFIXES else delimited_grids(source), sheet
    )


def choose_sheet(grids: Sequence[Grid], sheet: str | None) -> Sequence[Grid]:
    sheets = {grid.sheet: grid for grid in grids if grid.sheet is not None}
    if sheet is not None and sheet not in sheets:
        remedy = f"The sheets are {list(sheets)}." if sheets else f"{grids[0].name} is not a workbook."
        raise ModelError(f"There is no sheet {sheet!r}. {remedy}")
    return grids if sheet is None else [sheets[sheet]]


@contextmanager
def parquet_errors(source: Source) -> Iterator[None]:
    import polars as pl

    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        cause = str(error).partition("\n")[0]
        raise ModelError(f"{source.name} is not a sound Parquet file ({cause}). Make it again.") from None


def read_parquet(source: Source) -> "pl.DataFrame":
    import polars as pl

    data = source.read()
    with parquet_errors(source):
        rows = pl.scan_parquet(data).select(pl.len()).collect().item()
        require_memory(64 * rows, f"{source.name}, with {rows:,} rows,")
        return pl.read_parquet(data)


def require_one_sheet(fitting: Sequence[Header]) -> None:
    sheets = [header.grid.sheet for header in fitting if header.grid.sheet is not None]
    if len(sheets) > 1:
        raise ModelError(f"{fitting[0].grid.name}: each of the sheets {sheets} could be meant. Choose with --sheet.")


class Table:
    """The rows below a header. Faulty cells raise a `ModelError`, unless there are `problems` to add them to."""

    def __init__(
        self, header: Header, fields: Mapping[str, Field], problems: Problems | None = None, *, warn: bool = False
    ) -> None:
        self.header, self.name, self._problems, self._warn = header, header.grid.name, problems, warn
        self._positions = {name: header.position(name) for name in fields if name in header.matches}
        numbers = [at for name, at in self._positions.items() if fields[name].number]
        labels = [at for name, at in self._positions.items() if not fields[name].number]
        if len({*labels, *numbers}) < len(self._positions):
            raise ModelError(f"{self.name}: one column is named for two purposes. Check --columns.")
        unheaded = [at + 1 for at in numbers if header.headings[at + 1 : at + 2] == [""]]
        spills = unheaded if header.grid.separator == "," else []
        self._columns, self._lines = header.grid.read(
            Request(header.skip, len(header.headings), labels + spills, numbers)
        )
        if not header.grid.typed:
            self._columns = {at: _stripped(column) for at, column in self._columns.items()}
        if all(cells.has_blank(self._columns[at]) for at in labels + numbers):
            filled = np.flatnonzero(~np.all([cells.blank(self._columns[at]) for at in labels + numbers], axis=0))
            self._columns = {at: cells.take(column, filled) for at, column in self._columns.items()}
            self._lines = filled + self._lines.start if isinstance(self._lines, range) else self._lines[filled]
        if not len(self):
            raise ModelError(f"{self.name} has a header and no rows. Add the data below it.")
        self._numbers = [self._columns[at] for at in numbers]
        for at in spills:
            texts, (codes,), _ = code_labels([self._columns[at]], typed=False)
            digits = np.isin(codes, [code for code, text in enumerate(texts) if str(text).isdecimal()])
            self.report(digits, "there are digits in a column with no heading. Write 2,5 as 2.5, or head the column.")

    def __len__(self) -> int:
        return len(self._lines)

    def __contains__(self, field: str) -> bool:
        return field in self._positions

    def where(self, row: int) -> str:
        """The place of a row, such as "log.csv, line 7"."""
        return f"{self.name}, {self.header.grid.unit} {self._lines[row]}"

    def cell(self, field: str, row: int) -> Any:
        return cells.listed(cells.take(self._column(field), [row]))[0]

    def blank(self, field: str) -> Flags:
        column = self._column(field)
        return cells.blank(column) if cells.has_blank(column) else np.zeros(len(self), bool)

    def report(self, rows: Flags, cause: Any) -> None:
        """Complain of `rows`. `cause` is a sentence, or makes one from a row's number."""
        if not rows.any():
            return
        problems = self._problems or Problems()
        problems.add(np.flatnonzero(rows), lambda row: f"{self.where(row)}: {cause(row) if callable(cause) else cause}")
        if self._problems is None:
            problems.check()

    def numbers(self, field: str, *, optional: Flags | bool = False, quietly: bool = False) -> Floats:
        """A column of finite numbers. A blank cell is a fault, except in the `optional` rows, where it is NaN.

        Read `quietly`, no cell is a fault, and those that hold no number are NaN.
        """
        column = self._column(field)
        if isinstance(column, Cells):
            values = cells.recoded(numerals.parse_numbers(column.distinct, self._decimal_marks), column.codes)
        else:
            values = column.astype(float, copy=False)

        def cause(row: int) -> str:
            cell = self.cell(field, row)
            if cell is None:
                return f"the {field} is missing. Fill in the cell."
            if isinstance(cell, str) and numerals.is_ambiguous(cell, self._decimal_marks):
                return f"the {field} {cell!r} may have decimals or thousands. Add a final 0, or remove the mark."
            return f"the {field} is {cell!r}. It must be a finite number, such as 0.25, 1/4 or 25%."

        if not quietly and not (finite := np.isfinite(values)).all():
            self.report(~finite & ~(self.blank(field) & optional), cause)
        return values

    def labels(self, *fields: str, optional: Flags | bool = False) -> Coded:
        """Columns that share one set of labels. A blank cell is a fault, except in the `optional` rows."""
        columns, typed = list(map(self._column, fields)), self.header.grid.typed
        coded = code_labels(columns, typed=typed)
        if not typed or not all(isinstance(column, Cells) for column in columns):
            self._report_twins(coded)
        for code, cause in islice(names.slips(coded.labels), 1 if self._warn else 0):
            row = int(np.argmax(np.any([codes == code for codes in coded.codes], axis=0)))
            warnings.warn(f"{self.where(row)}: {cause}. If they are one, write them alike.", stacklevel=3)
        for field, codes in zip(fields, coded.codes, strict=True):
            if codes.max() == NONE:
                self.report((codes == NONE) & ~np.asarray(optional), f"the {field} is missing. Fill in the cell.")
        return coded

    def flags(self, field: str) -> Flags:
        """A column of yes and no, where a blank is no."""
        labels, (codes,), _ = self.labels(field, optional=True)
        meanings = np.array([_TRUTH.get(str(label).lower(), -1) for label in labels] + [0], np.int8)
        meaning = meanings[np.minimum(codes, len(labels))]
        self.report(meaning < 0, lambda row: f"{field} is {labels[int(codes[row])]!r}. Write true or false, or 1 or 0.")
        return np.asarray(meaning > 0)

    def _report_twins(self, coded: Coded) -> None:
        texts = coded.labels if all(map(isinstance, coded.labels, repeat(str))) else ()
        for text, twin in names.whole_number_twins(texts)[: Problems.MOST_OF_A_KIND]:
            if text not in coded.exact:
                rows = np.any([codes == coded.labels.index(text) for codes in coded.codes], axis=0)
                self.report(rows, f"{text!r} and {twin!r} would be two labels. Write them alike, or rename one.")

    def _column(self, field: str) -> Column:
        return self._columns[self._positions[field]]

    @cached_property
    def _decimal_marks(self) -> str:
        written = (column.distinct for column in self._numbers if isinstance(column, Cells))
        return numerals.decimal_marks([cell for distinct in written for cell in distinct if isinstance(cell, str)])


def _stripped(column: Column) -> Column:
    if not isinstance(column, Cells):
        return column
    return Cells([cell.strip() or None if type(cell) is str else cell for cell in column.distinct], column.codes)
