"""The values of a maze as colours, with its policy as arrows and the route from the start."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.image import AxesImage
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Affine2D

from mdpkit.mazes.cells import MOVES, Cell, Cells, is_maze
from mdpkit.mazes.routes import route, start_of
from mdpkit.plots import grids, style
from mdpkit.plots.grids import Result
from mdpkit.support.arrays import Flags, Floats, Integers
from mdpkit.support.errors import ModelError

MOST_NUMBERED, MOST_WITH_ARROWS = 12, 64
"""The longest sides, in cells, at which values are written out and at which arrows are drawn."""

_ABOVE, _BELOW, _SHRUNK = 0.3, 0.15, 0.68
"""In a numbered cell: how far above the centre the number stands, and how far below it and how small the arrows are."""

_WALL, _BLANK = "0.12", "0.88"
_ARROW: dict[str, Any] = {"headwidth": 4.5, "headlength": 4, "headaxislength": 4, "minshaft": 0.5, "zorder": 4}
_ARROW |= {"edgecolor": "black", "angles": "xy", "scale_units": "xy", "units": "xy", "scale": 1}


def maze(
    result: Result, ax: Axes | None = None, *, start: Cell | None = None, window: tuple[Cell, Cell] | None = None
) -> Axes:
    """Draw a solution or a sweep of a maze or gridworld. The policy's arrows are black, and tied actions' white.

    Cells of infinite value are grey. Arrows appear up to 64 cells a side.

    Args:
        result: A solution or a sweep.
        ax: The Matplotlib axes to draw on. By default, those of a new figure.
        start: Where the route begins, in place of the model's start.
        window: The top left and bottom right cells of the part to show.
    """
    view = View(result, ax, window)
    model, side = result.model, max(view.shape)
    if side <= MOST_WITH_ARROWS:
        view.draw_arrows()
    if side <= MOST_NUMBERED:
        view.draw_numbers()
    if (start := start or start_of(model)) is not None:
        if "gate" in model.set_positions and result.objective.horizon is None:
            view.draw_route(route(model, result.to_policy(), start) or [])
        view.mark([model.states.position(start)], "Start", "o", "white", corner=side <= MOST_WITH_ARROWS)
    view.draw_key()
    return view.ax


class View:
    """A maze's coloured cells, gates and pits, on which more can be drawn. Arguments are as for `maze`."""

    def __init__(self, result: Result, ax: Axes | None = None, window: tuple[Cell, Cell] | None = None) -> None:
        model = grids.model_of(result)
        if not (isinstance(cells := model.states, Cells) and is_maze(model)):
            raise ModelError("Only the model of a maze or a gridworld can be drawn as one. Plot its values by state.")
        if window is not None and np.shape(window) != (2, 2):
            raise ModelError(f"The window is {window}. Give two cells, as in ((0, 0), (30, 40)).")
        (top, left), (bottom, right) = np.clip(
            window or ((0, 0), cells.is_open.shape), 0, np.array(cells.is_open.shape) - 1
        )
        within = (top <= cells.rows) & (cells.rows <= bottom) & (left <= cells.columns) & (cells.columns <= right)
        if not within.any():
            raise ModelError(f"The window {window} has no open cell. Give its top left and bottom right cells.")
        self.result, self.cells, self.shape = result, cells, (bottom - top + 1, right - left + 1)
        self._acting: Flags = model.acting
        self._below: float = _BELOW if max(self.shape) <= MOST_NUMBERED else 0.0
        self._size: float = _SHRUNK if self._below else 1.0
        self._shown, self._key = within & self._acting, list[Any]()

        inches = min(0.8, 7.5 / max(self.shape))
        self.ax = grids.axes_or_new(ax, (max(4.6, inches * self.shape[1] + 2), max(2.2, inches * self.shape[0] + 1.1)))
        box = self.ax.get_window_extent()
        self._points = min(box.width / self.shape[1], box.height / self.shape[0]) * 72 / self.ax.figure.dpi
        self.ax.imshow(cells.is_open, cmap=ListedColormap([_WALL, _BLANK]), vmin=0, vmax=1, interpolation="nearest")
        scale = grids.colour_scale(result.values[self._shown], grids.resolution(result))
        self.image: AxesImage = grids.heat_map(self.ax, self.grid(result.values), scale, grids.value_title(result))
        self.ax.set(xlim=(left - 0.5, right + 0.5), ylim=(bottom + 0.5, top - 0.5))
        self.ax.spines[:].set_visible(True)
        self.mark(model.set_positions.get("pit", []), "Pit", "X", style.PALETTE[1])
        self.mark(model.set_positions.get("gate", []), "Gate", "*", "white")

    def grid(self, values: Floats) -> Floats:
        """The `values` laid out as the maze, with NaN where no colour is to show."""
        return self.cells.spread(np.where(self._acting & np.isfinite(values), values, np.nan))

    def mark(self, positions: Any, name: str, marker: str, colour: str, *, corner: bool = False) -> None:
        """Put a `marker` of some `colour` in the cells at `positions`, or in their `corner`, and `name` it in the key.

        Marks stay visible however small the cells are, and shrink where there are crowds of them.
        """
        if not len(positions):
            return
        least = 11 if len(positions) <= 5 else 4 if len(positions) <= 1000 else 1.5
        size, shift = (max(0.2 * self._points, 6.5), 0.3) if corner else (min(28, max(0.65 * self._points, least)), 0)
        x, y = self.cells.columns[positions] - shift, self.cells.rows[positions] + shift
        look: dict[str, Any] = {"marker": marker, "color": colour, "markeredgecolor": "black", "linestyle": ""}
        (marks,) = self.ax.plot(x, y, markersize=size, markeredgewidth=0.7 * (size > 6 or corner), zorder=5, **look)
        (left, right), (bottom, top) = self.ax.get_xlim(), self.ax.get_ylim()
        marks.set_clip_on(not ((left < x) & (x < right) & (top < y) & (y < bottom)).all())
        self._key += self.ax.plot([], [], markersize=8, markeredgewidth=0.7, label=name, **look)

    def draw_arrows(self) -> None:
        """Draw the policy's actions, and those that tie with them."""
        own, tied = grids.shown_pairs(self.result, self._shown)
        owner = self.result.model.choices.owner
        several, rivalled = np.bincount(owner[own])[owner[own]] > 1, np.isin(owner[own], owner[tied])
        self._arrows(own, np.select([several, rivalled], [0, -0.12], -0.35), 0.08, "black", "Policy")
        self._arrows(tied, 0.12, 0.065, "white", "Tied")

    def _arrows(self, pairs: Integers, tail: Any, width: float, colour: str, name: str) -> None:
        """Each begins `tail` beyond the middle of its cell."""
        if not len(pairs):
            return
        choices = self.result.model.choices
        cell, move = choices.owner[pairs], np.array([*map(MOVES.get, choices.action_labels)])[choices.action[pairs]].T
        down, right = self._size * move / np.hypot(*move) ** 0.5
        x, y = self.cells.columns[cell] + tail * right, self.cells.rows[cell] + self._below + tail * down
        look: dict[str, Any] = _ARROW | {
            "color": colour,
            "width": width * self._size**2,
            "linewidth": self._points / 110,
        }
        self.ax.quiver(x, y, (0.46 - tail) * right, (0.46 - tail) * down, **look)
        self._key += self.ax.plot([], [], ">", color=colour, markeredgecolor="black", label=name)

    def draw_numbers(self) -> None:
        """Write out each cell's value."""
        for position in np.flatnonzero(self._shown):
            (row, column), value = self.cells[position], self.result.values[position]
            text = f"{value:.3g}" if 0.1 <= abs(value) < 1000 else f"{value + 0:.2g}".replace("e-0", "e-")
            self.ax.text(
                column,
                row - _ABOVE,
                text.replace("-", "−"),
                ha="center",
                va="center",
                fontsize=min(10, 0.21 * self._points),
                zorder=6,
            )

    def draw_route(self, cells: list[Cell]) -> None:
        """Draw a line through `cells`."""
        if len(cells) > 1:
            rows, columns = np.array(cells).T
            width = max(1.3, 0.45 * self._size**2 * self._points)
            edge = [withStroke(linewidth=width + 1.2, foreground="white")]
            colour = "#F6B5D4" if width > 3 else "#D0006F"  # Pale beneath arrows, and strong where it is thin.
            beneath_arrows = Affine2D().translate(0, self._below) + self.ax.transData
            look: dict[str, Any] = {"solid_capstyle": "round", "path_effects": edge, "transform": beneath_arrows}
            self.ax.plot(columns, rows, color=colour, linewidth=width, **look)
            self._key += self.ax.plot([], [], color=colour, linewidth=4, label="Route")

    def draw_key(self) -> None:
        """Name all that has been drawn, above the maze."""
        if self._key:
            place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.1}
            spacing: dict[str, Any] = {"handlelength": 1, "handletextpad": 0.4, "columnspacing": 1, "fontsize": 9}
            self.ax.legend(handles=self._key, ncols=len(self._key), frameon=False, **place, **spacing)
