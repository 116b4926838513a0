"""States that are the cells of a grid, and the moves between them."""

import re
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.support.arrays import NONE, Flags, Floats, Indices

Cell = tuple[int, int]

STRAIGHT = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
MOVES = STRAIGHT | {"up-left": (-1, -1), "up-right": (-1, 1), "down-left": (1, -1), "down-right": (1, 1)}
"""The change of row and column that each action aims for."""


def parse_cell(text: str) -> Cell | None:
    """The cell that `text` has as 3,4 or as (3, 4), if any."""
    found = re.fullmatch(r"\s*\(?\s*([0-9]{1,9})\s*,\s*([0-9]{1,9})\s*\)?\s*", text)
    return (int(found[1]), int(found[2])) if found else None


def is_maze(model: MDP) -> bool:
    """Whether `model` is that of a maze or a gridworld."""
    return isinstance(model.states, Cells) and all(action in MOVES for action in model.action_labels)


class Cells(Labels):
    """The `(row, column)` of each cell that `is_open`, in reading order. They cost no tuples until listed."""

    def __init__(self, is_open: Flags, variables: tuple[str, str] = ("row", "column")) -> None:
        self.is_open, self.variables = is_open, dict.fromkeys(variables)
        self.rows, self.columns = np.nonzero(is_open)
        self.number = np.full(is_open.shape, NONE, np.uint32)
        self.number[is_open] = np.arange(len(self.rows), dtype=np.uint32)

    @cached_property
    def _labels(self) -> tuple[Cell, ...]:  # type: ignore[override]
        return tuple(zip(self.rows.tolist(), self.columns.tolist(), strict=True))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: Any) -> Any:
        row, column = self.rows[position].tolist(), self.columns[position].tolist()
        return list(zip(row, column, strict=True)) if isinstance(row, list) else (row, column)

    def find(self, label: object) -> int | None:
        """The position of the cell `label`, or None."""
        if not (isinstance(label, tuple) and len(label) == 2):
            return None
        row, column, height, width = label[0], label[1], *self.is_open.shape
        whole = isinstance(row, int | np.integer) and isinstance(column, int | np.integer)
        if whole and 0 <= row < height and 0 <= column < width and self.is_open[int(row), int(column)]:
            return int(self.number[int(row), int(column)])
        return None

    def find_printed(self, label: object) -> int | None:
        """The same, where `label` may also be typed as 3,4."""
        return self.find(parse_cell(label) if isinstance(label, str) else label)

    def has_text(self) -> bool:
        """No label is a string."""
        return False

    def parts(self) -> list[Any]:
        """The row and the column of every cell."""
        return [self.rows, self.columns]

    def after(self, move: Cell) -> Indices:
        """Where `move` takes each cell. A move into a wall, off the grid or across a corner stays put."""
        (height, width), (down, right) = self.is_open.shape, move
        padded = np.pad(self.number, 1, constant_values=NONE)

        def shifted(rows: int, columns: int) -> Indices:
            return padded[1 + rows : 1 + rows + height, 1 + columns : 1 + columns + width]

        free = (shifted(down, right) != NONE) & (shifted(down, 0) != NONE) & (shifted(0, right) != NONE)
        return np.where(free, shifted(down, right), self.number)[self.is_open]

    def spread(self, values: Floats) -> Floats:
        """The `values` of the states, laid out as the grid, with NaN in the walls."""
        grid = np.full(self.is_open.shape, np.nan)
        grid[self.is_open] = values
        return grid
