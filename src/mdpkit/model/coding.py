"""The one coder of labels: columns of states or actions become a list of the distinct ones, and positions in it."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from mdpkit.model.labels import Labels
from mdpkit.support.arrays import NONE, Indices, Integers, offsets
from mdpkit.support.errors import ModelError


class Coded(NamedTuple):
    """A column whose row r holds `values[codes[r]]`, so that work on a value is done once, however often it occurs."""

    values: Sequence[Any]
    codes: Indices


class Encoder:
    """Gathers a column in one piece or several, and numbers its values in order of first appearance."""

    def __init__(self) -> None:
        self._code: dict[Any, int] = defaultdict(count().__next__)
        self._pieces = [np.empty(0, np.uint32)]

    def add(self, cells: Collection[Hashable]) -> None:
        """Append `cells` to the column."""
        self._pieces.append(np.fromiter(map(self._code.__getitem__, cells), np.uint32, len(cells)))

    def column(self) -> Coded:
        """All that has been added."""
        return Coded(list(self._code), np.concatenate(self._pieces))


def encode(cells: Collection[Hashable]) -> Coded:
    """`cells`, with their values numbered in order of first appearance."""
    encoder = Encoder()
    encoder.add(cells)
    return encoder.column()


def code_labels(*columns: Coded | Integers, blanks: bool = False) -> tuple[Labels, list[Indices]]:
    """The labels that `columns` share, and for each column the position of each row's label among them.

    Integers are sorted. Other labels are in order of first appearance, column by column. With `blanks`, None is not
    a label, and has the position NONE.
    """
    arrays = [column for column in columns if isinstance(column, np.ndarray)]
    if len(arrays) == len(columns):
        return _integer_labels(arrays)
    coded = [column if isinstance(column, Coded) else encode(column.tolist()) for column in columns]
    found, places = encode([value for column in coded for value in column.values])
    found = [value.item() if isinstance(value, np.generic) else value for value in found]
    if any(value != value for value in found):
        raise ModelError("A state or action is NaN, which is not equal to itself. Give it another label.")

    order = [at for at, value in enumerate(found) if not (blanks and value is None)]
    if all(type(found[at]) is int for at in order):
        order.sort(key=found.__getitem__)
    position = np.full(len(found), NONE, np.uint32)
    position[order] = np.arange(len(order))
    by_column = np.split(position[places], np.cumsum([len(column.values) for column in coded[:-1]], dtype=int))
    return Labels([found[at] for at in order]), [
        own.take(column.codes) for own, column in zip(by_column, coded, strict=True)
    ]


def _integer_labels(columns: list[Integers]) -> tuple[Labels, list[Indices]]:
    """Without a Python object for each label, where they have no gaps."""
    filled = [column for column in columns if len(column)]
    low = min((int(column.min()) for column in filled), default=0)
    high = max((int(column.max()) for column in filled), default=-1)
    if high - low > 4 * len(columns[0]) + 1000:
        found = np.unique(np.concatenate(columns))
        return Labels(found.tolist()), [np.searchsorted(found, column).astype(np.uint32) for column in columns]
    shifted = [(column - np.int64(low) if low else column).astype(np.uint32, copy=False) for column in columns]
    used = np.zeros(high - low + 1, bool)
    for cells in shifted:
        used[cells] = True
        if used.all():
            return Labels(range(low, high + 1)), shifted
    rank = offsets(used)
    return Labels((np.flatnonzero(used) + low).tolist()), [rank.take(cells) for cells in shifted]
