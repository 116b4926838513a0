"""States that are all the combinations of some integer variables, and so need no list."""

from __future__ import annotations

from ast import literal_eval
from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.model.labels import Labels
from mdpkit.support.arrays import Integers


class Box(Labels):
    """The tuples of `itertools.product` over each variable's range in `named`, in its order."""

    def __init__(self, named: Mapping[str, range]) -> None:
        self.variables = dict.fromkeys(map(str, named))
        self.ranges = ranges = tuple(named.values())
        self.strides = tuple(prod(map(len, ranges[at + 1 :])) for at in range(len(ranges)))
        self._labels = range(prod(map(len, ranges)))

    def __getitem__(self, position: Any) -> Any:
        found: Any = self._labels[position]
        if isinstance(position, slice):
            return [self[at] for at in found]
        return tuple(values[found // stride % len(values)] for values, stride in self._variables())

    def __iter__(self) -> Iterator[Any]:
        return product(*self.ranges)

    def __eq__(self, other: object) -> bool:
        return self.ranges == other.ranges if isinstance(other, Box) else super().__eq__(other)

    def find(self, label: object) -> int | None:
        if not isinstance(label, tuple):
            return None
        try:
            parts = zip(label, self._variables(), strict=True)
            return sum(values.index(part) * stride for part, (values, stride) in parts)
        except ValueError:
            return None

    def find_printed(self, label: object) -> int | None:
        try:
            parts = literal_eval(label) if isinstance(label, str) else label
            return self.find(parts if isinstance(parts, tuple) else (parts,))
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return None

    def has_text(self) -> bool:
        return False

    def take(self, positions: Integers) -> NDArray[Any]:
        columns = [column.tolist() for column in self._parts_at(np.asarray(positions, np.int64))]
        return np.fromiter(zip(*columns, strict=True), object, len(positions))

    def parts(self) -> list[Any]:
        return self._parts_at(np.arange(len(self)))

    def printed(self) -> NDArray[Any]:
        """Without making millions of tuples."""
        texts, closing = ["("], ",)" if len(self.ranges) == 1 else ")"
        for at, values in enumerate(self.ranges, 1):
            parts = [f"{value}{', ' if at < len(self.ranges) else closing}" for value in values]
            texts = [start + part for start in texts for part in parts]
        return np.array(texts, object)

    def _parts_at(self, positions: Integers) -> list[Any]:
        return [values.start + positions // stride % len(values) for values, stride in self._variables()]

    def _variables(self) -> Iterator[tuple[range, int]]:
        return zip(self.ranges, self.strides, strict=True)
