"""Turn columns of labels into a list of the distinct ones, and each row's position in it."""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mdpkit.formats import names
from mdpkit.formats.cells import Cells, Coder, Column, blank, has_blank, in_order, listed, recoded
from mdpkit.support.arrays import NONE, Indices, Integers, offsets

_MANY = 100_000
"""A dictionary of more labels leaves the cache, and sorting their hashes is quicker."""


class Coded(NamedTuple):
    """Distinct labels, and for each column the position of each row's label among them, or NONE for a blank.

    Integers are sorted, and other labels are in order of first appearance, column by column. The `exact` ones were
    written so as to leave no doubt.
    """

    labels: Sequence[Any]
    codes: list[Indices]
    exact: frozenset[str] = frozenset()


def code_labels(columns: list[Column], *, typed: bool) -> Coded:
    """Text in `typed` columns is exactly what was meant. In others it is tidied, and may stand for integers."""
    arrays = [column for column in columns if not isinstance(column, Cells) and column.dtype.kind != "f"]
    if len(arrays) == len(columns):
        return _integer_labels(arrays)
    coded = list(map(_as_cells, columns))
    cells, exact = list(chain.from_iterable(column.distinct for column in coded)), frozenset[str]()
    kinds = set(map(type, cells)) - {type(None)}
    from_text = not typed or (str in kinds and len(kinds) > 1 and all(issubclass(k, Real) for k in kinds - {str}))
    if kinds - {str} and (from_text or all(not isinstance(cell, float) or _is_whole(cell) for cell in cells)):
        cells = [int(cell) if _is_whole(cell) else cell for cell in cells]
        cells = [None if cell is None else str(cell) for cell in cells] if from_text else cells
    if not typed:
        cells, exact = names.from_cells(cells)
    labels, places = _merged(cells)
    if from_text and not exact:
        labels = names.typed_labels(labels)
    if labels and all(type(label) is int for label in labels):
        order = sorted(range(len(labels)), key=labels.__getitem__)
        labels, ranks = sorted(labels), np.argsort(order).astype(np.uint32)
        labels = range(len(labels)) if (labels[0], labels[-1]) == (0, len(labels) - 1) else labels
        places = np.append(ranks, np.uint32(NONE))[np.minimum(places, len(ranks))]
    spans = pairwise(accumulate((len(column.distinct) for column in coded), initial=0))
    return Coded(labels, [recoded(places[a:b], c.codes) for (a, b), c in zip(spans, coded, strict=True)], exact)


def _merged(cells: list[Any]) -> tuple[Sequence[Any], Indices]:
    """The distinct cells, and each cell's position among them, or NONE for a blank."""
    if len(cells) > _MANY:
        objects, hashes = np.fromiter([None, *cells], object), np.fromiter(map(hash, [None, *cells]), np.int64)
        first, places = in_order(np.unique(hashes, return_inverse=True)[1])
        if (objects[first][places] == objects).all():
            return objects[first[1:]].tolist(), places[1:] - np.uint32(1)
    distinct, places = Coder().add([None, *cells]).cells()
    return distinct[1:], places[1:] - np.uint32(1)  # A blank wraps around to NONE.


def _is_whole(cell: object) -> bool:
    """Workbooks have only floats, and data frames turn integers into floats wherever a cell is missing."""
    return isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16


def _as_cells(column: Column) -> Cells:
    if isinstance(column, Cells):
        return column
    codes = np.unique(column, return_inverse=True)[1] if column.dtype.kind == "f" else _integer_labels([column])[1][0]
    rows, codes = in_order(np.where(codes == NONE, len(codes), codes))
    return Cells(listed(column[rows]), codes)


def _integer_labels(columns: list[Integers]) -> Coded:
    """Without a Python object for each label."""
    highs = [int(column.max(initial=0)) for column in columns]
    if NONE in highs and any(map(has_blank, columns)):
        filled = [~blank(column) for column in columns]
        labels, some, _ = _integer_labels([column[rows] for column, rows in zip(columns, filled, strict=True)])
        codes = [np.full(len(column), NONE, np.uint32) for column in columns]
        for whole, rows, part in zip(codes, filled, some, strict=True):
            whole[rows] = part
        return Coded(labels, codes)
    high = max(highs)
    starts_at_0 = all(column.dtype.kind == "u" for column in columns) and 0 in columns[0][:1]
    low = 0 if starts_at_0 else min(int(column.min(initial=high)) for column in columns)
    if low < 0 or high > 4 * len(columns[0]) + 1000:
        found, inverse = np.unique(np.concatenate(columns), return_inverse=True)
        return Coded(found.tolist(), np.split(inverse.astype(np.uint32), np.cumsum(list(map(len, columns)))[:-1]))
    used = np.zeros(high + 1, bool)
    for cells in columns[0][:1000], columns[0][::13], *columns:  # A sample usually meets every label.
        if not used[low:].all():
            used[cells] = True
    if used[low:].all():
        shifted = [cells - low if low else cells for cells in columns]
        return Coded(range(low, high + 1), [cells.astype(np.uint32, copy=False) for cells in shifted])
    rank = offsets(used)
    return Coded(np.flatnonzero(used).tolist(), [rank[cells] for cells in columns])
