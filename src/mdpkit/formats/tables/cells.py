"""Labels in cells: how they are read, and how they are written so that they read back the same.

A cell that a spreadsheet would take for a formula gets a leading apostrophe. A label that reading would change or
question (padding, say) is written in the exact form: an apostrophe and then a JSON string.
"""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mdpkit.formats.columns import Column, listed
from mdpkit.model.coding import Coded, code_labels, encode
from mdpkit.model.labels import Labels, outline
from mdpkit.support.arrays import Indices
from mdpkit.support.wording import shortened

ORDINARY = re.compile("[0-9A-Za-z(]([ -~]*[!-~])?")
"""Matches most labels, and only ones that are read and written as they stand."""

PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)([.,][0-9]+)?([eE][-+]?[0-9]+)?")
"""Matches 7 and 0.5, but not 007, which is a name."""

UNSAVED = "#UNSAVED!"
_ERROR = re.compile(r"#(N/[ADB]|NV|GETTING_DATA|[A-Z/0_]+[!?])( in cell [A-Z]+[0-9]+)?")

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,4000}")
_FORMULA = re.compile(r"'*[-=+@＝＋－＠]")
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?")
_MAYBE_WHOLE = re.compile(r"-?[0-9]+[.,]0+|-?[0-9](\.[0-9]+)?[eE][-+][0-9]{1,2}")
_STARTS_AS_FLOAT = re.compile(r"\n-?[0-9]+[.,eE]")
_INVISIBLE = "\ufeff\u200b\0"
_UNSAFE = re.compile("""^'"|[\r\0]""")
_UNSAFE_IN_XML = re.compile("""^'"|^<r>|[\0-\x08\x0b-\x1f\ufffe\uffff]""")  # XlsxWriter takes <r> for markup.


class LabelColumns(NamedTuple):
    """Distinct labels, and for each column the position of each row's label among them, or NONE for a blank."""

    labels: Labels
    codes: list[Indices]
    exact: Collection[str] = ()
    """The labels that were written so as to leave no doubt."""


def typed_labels(texts: Sequence[Any]) -> list[Any]:
    """Integers if all `texts` are plain integers (7, not 007), and otherwise the texts. None stays None."""
    if all(text is None or _INTEGER.fullmatch(text) for text in texts):
        return [None if text is None else int(text) for text in texts]
    return list(texts)


def spreadsheet_error(text: Any) -> str | None:
    """If `text` is what a spreadsheet shows for a failed formula, words that say so."""
    if not (isinstance(text, str) and _ERROR.fullmatch(text)):
        return None
    if text.startswith(UNSAVED):
        cause = f"a formula{text.removeprefix(UNSAVED)} with no saved value"
        return f"{cause}. Open the workbook in a spreadsheet, let it calculate, and save it."
    return f"the spreadsheet's error {text}. Correct the formula."


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip().strip(_INVISIBLE).strip())


def from_cell(cell: str) -> tuple[str | None, bool]:
    """The label in `cell`, or None if it is blank; and whether it is in the exact form."""
    text = _clean(cell)
    if text.startswith("'"):
        if _FORMULA.match(text, 1):
            return text[1:], False
        if text.startswith("'\""):
            with suppress(ValueError):
                return json.loads(text[1:]).encode().decode(), True  # Half of a surrogate pair is not text.
    return text or None, False


def read_labels(columns: Sequence[Column], *, typed: bool) -> LabelColumns:
    """The labels that `columns` share. Text in `typed` columns is just what was meant. In others it is tidied."""
    exact: set[str] = set()
    if not all(isinstance(column, np.ndarray) and column.dtype.kind != "f" for column in columns):
        coded = list(map(_coded, columns))
        values, from_text = _of_one_kind([value for column in coded for value in column.values], typed)
        if not typed:
            values, exact = _tidied(values)
        remaining = iter(typed_labels(values) if from_text and not exact else values)
        columns = [Coded(list(islice(remaining, len(column.values))), column.codes) for column in coded]
    return LabelColumns(*code_labels(*columns, blanks=True), exact)


def _coded(column: Column) -> Coded:
    if isinstance(column, Coded):
        return column
    if len(column) < 100_000:
        return encode(listed(column))
    from mdpkit.formats import arrow

    return arrow.encode(arrow.to_arrow(column, present=~np.isnan(column)))


def _of_one_kind(values: list[Any], typed: bool) -> tuple[list[Any], bool]:
    """Numbers among text become text, and floats that are all whole become integers. And whether all is text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return values, not typed
    as_text = not typed or (str in kinds and all(issubclass(kind, Real) for kind in kinds - {str}))
    if as_text or all(_is_whole(value) for value in values if isinstance(value, float)):
        values = [int(value) if _is_whole(value) else value for value in values]
    return [None if value is None else str(value) for value in values] if as_text else values, as_text


def _is_whole(value: object) -> bool:
    """Workbooks have only floats, and data frames turn integers into floats wherever a cell is missing."""
    return isinstance(value, float) and value.is_integer() and abs(value) < 1e16


def _tidied(texts: list[Any]) -> tuple[list[Any], set[str]]:
    """The label in each of some cells that have no padding, and those labels that are in the exact form."""
    joined = "".join(filter(None, texts))
    if joined.isascii() and "'" not in joined and "\0" not in joined:
        return texts, set()
    read = [from_cell(text or "") for text in texts]
    return [label for label, _ in read], {label for label, is_exact in read if is_exact and label is not None}


def to_cell(text: str, *, exact: Collection[str] = (), workbook: bool = False) -> str:
    """The cell for the label `text`, in the exact form if it needs that or is among the `exact` ones.

    A `workbook` marks text as text, so nothing in it passes for a formula.
    """
    unsafe = (_UNSAFE_IN_XML if workbook else _UNSAFE).search(text) or _ERROR.fullmatch(text)
    if not text or text != _clean(text) or text in exact or unsafe:
        return "'" + json.dumps(text)
    if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) and (not workbook or text[0] == "'"):
        return "'" + text
    return text


def slips(labels: Iterable[Any]) -> Iterator[tuple[int, str]]:
    """The position of each of `labels` that differs from an earlier one only by case or spacing, and words that say so.

    Short labels, such as a and A, may mean it.
    """
    first: dict[str, str] = {}
    for at, label in enumerate(labels):
        if isinstance(label, str) and len(shape := outline(label)) > 2 and first.setdefault(shape, label) != label:
            yield at, shortened(f"{label!r} and {first[shape]!r} would be two labels")


def whole_number_twins(texts: Collection[str]) -> list[tuple[str, str]]:
    """The `texts` such as 1.0 that have a twin such as 1, each with that twin."""
    if not _STARTS_AS_FLOAT.search("\n" + "\n".join(texts)):
        return []
    seen, twins = set(texts), []
    for text in filter(_MAYBE_WHOLE.fullmatch, texts):
        number = float(text.replace(",", "."))
        if number.is_integer() and str(int(number)) in seen:
            twins.append((text, str(int(number))))
    return twins
