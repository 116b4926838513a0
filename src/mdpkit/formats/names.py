"""Labels in cells: how they are read, and how they are written so that they read back the same.

A cell that a spreadsheet would take for a formula gets a leading apostrophe. A label that reading would change or
question (padding, say) is written in the exact form: an apostrophe and then a JSON string.
"""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from mdpkit.model.labels import outline

ORDINARY = re.compile("[0-9A-Za-z(]([ -~]*[!-~])?")
"""Matches most labels, and only ones that are read and written as they stand."""

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,4000}")
_FORMULA = re.compile(r"'*[-=+@＝＋－＠]")
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?")
_MAYBE_WHOLE = re.compile(r"-?[0-9]+[.,]0+|-?[0-9](\.[0-9]+)?[eE][-+][0-9]{1,2}")
_STARTS_AS_FLOAT = re.compile(r"\n-?[0-9]+[.,eE]")
_INVISIBLE = "\ufeff\u200b\0"
_UNSAFE = re.compile("""^'"|[\r\0]""")
_UNSAFE_IN_XML = re.compile("""^'"|^<r>|[\0-\x08\x0b-\x1f\ufffe\uffff]""")  # XlsxWriter takes <r> for markup.


def typed_labels(texts: Sequence[str]) -> list[Any]:
    """Integers if all are plain integers (7, not 007), and otherwise the texts."""
    return list(map(int, texts)) if all(map(_INTEGER.fullmatch, texts)) else list(texts)


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip().strip(_INVISIBLE).strip())


def from_cell(cell: str) -> tuple[str | None, bool]:
    """The label in a cell, or None if it is blank; and whether it is in the exact form."""
    text = _clean(cell)
    if text.startswith("'"):
        if _FORMULA.match(text, 1):
            return text[1:], False
        if text.startswith("'\""):
            with suppress(ValueError):
                return json.loads(text[1:]).encode().decode(), True  # Half of a surrogate pair is not text.
    return text or None, False


def from_cells(cells: list[str | None]) -> tuple[list[str | None], frozenset[str]]:
    """The label in each of some cells that have no padding, and those labels that are in the exact form."""
    text = "".join(filter(None, cells))
    if text.isascii() and "'" not in text and "\0" not in text:
        return cells, frozenset()
    read = [from_cell(cell or "") for cell in cells]
    return [label for label, _ in read], frozenset(label for label, sure in read if sure and label is not None)


def to_cell(text: str, *, exact: Collection[str] = (), workbook: bool = False) -> str:
    """The cell for a label. A workbook marks text as text, so nothing in it passes for a formula."""
    if not text or text != _clean(text) or text in exact or (_UNSAFE_IN_XML if workbook else _UNSAFE).search(text):
        return "'" + json.dumps(text)
    if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) and (not workbook or text[0] == "'"):
        return "'" + text
    return text


def slips(labels: Iterable[Any]) -> Iterator[tuple[int, str]]:
    """The position of each label that differs from an earlier one only by case or spacing, and words that say so.

    Short labels, such as a and A, may mean it.
    """
    first: dict[str, str] = {}
    for at, label in enumerate(labels):
        if isinstance(label, str) and len(shape := outline(label)) > 2 and first.setdefault(shape, label) != label:
            yield at, f"{label!r} and {first[shape]!r} would be two labels"


def whole_number_twins(texts: Collection[str]) -> list[tuple[str, str]]:
    """The labels such as 1.0 that have a twin such as 1, each with that twin."""
    if not _STARTS_AS_FLOAT.search("\n" + "\n".join(texts)):
        return []
    suspects, twins = list(filter(_MAYBE_WHOLE.fullmatch, texts)), []
    seen = set(texts if suspects else ())
    for text in suspects:
        number = float(text.replace(",", "."))
        if number.is_integer() and str(int(number)) in seen:
            twins.append((text, str(int(number))))
    return twins
