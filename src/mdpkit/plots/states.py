"""Values and policy by state, for any model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mdpkit.mazes.cells import Cells, is_maze
from mdpkit.model.labels import Labels
from mdpkit.plots import grids, mazes, style
from mdpkit.plots.grids import Result
from mdpkit.support.arrays import NONE, Floats

_MOST_TICKS = 25


def solution(result: Result) -> Figure:
    """The picture that suits the model: its maze, or else its values beside its policy.

    Args:
        result: A solution or a sweep.
    """
    if is_maze(grids.model_of(result)):
        return mazes.maze(result).figure.figure
    figure, (left, right) = style.panels(2, size=(10.5, 4.2))
    values(result, left)
    policy(result, right)
    return figure


def values(result: Result, ax: Axes | None = None) -> Axes:
    """The value of each state in a solution or a sweep. Infinite values are triangles on the edge.

    Args:
        result: A solution or a sweep.
        ax: The Matplotlib axes to draw on. By default, those of a new figure.
    """
    ax, states, numbers = grids.axes_or_new(ax), grids.model_of(result).states, result.values
    if isinstance(states, Cells):
        scale = grids.colour_scale(numbers, grids.resolution(result))
        grids.heat_map(ax, states.spread(numbers), scale, grids.value_title(result))
        return _name_sides(ax, result)
    x, finite = _places(ax.xaxis, states), np.isfinite(numbers)
    style.line(ax, x[finite], numbers[finite], **_dots(len(x)))
    for infinity, edge, marker in (np.inf, 1, "^"), (-np.inf, 0, "v"):
        if len(at := x[numbers == infinity]):
            where: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
            ax.plot(at, np.full(len(at), edge), marker, color=style.PALETTE[1], label=str(infinity), **where)
            ax.legend()
    ax.set(xlabel="State", ylabel=grids.value_title(result))
    return ax


def policy(result: Result, ax: Axes | None = None) -> Axes:
    """The action of each state in a solution or a sweep. Up to 5,000 states, tied actions are rings.

    Args:
        result: A solution or a sweep.
        ax: The Matplotlib axes to draw on. By default, those of a new figure.
    """
    ax, model, codes = grids.axes_or_new(ax), grids.model_of(result), result.to_policy().rule().action
    states, actions = model.states, model.action_labels
    if isinstance(states, Cells):
        return _policy_grid(ax, result, states, np.where(codes == NONE, np.nan, codes))
    x, y = _places(ax.xaxis, states), _places(ax.yaxis, actions)
    owner, (own, tied) = model.choices.owner, grids.shown_pairs(result, model.acting)
    dots = _dots(len(x))
    style.line(ax, x[owner[own]], y[model.choices.action[own]], label="Policy", zorder=3, **dots)
    if len(tied):
        style.line(ax, x[owner[tied]], y[model.choices.action[tied]], series=1, label="Tied", fillstyle="none", **dots)
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0.1)
    ax.set(xlabel="State", ylabel="Action")
    return ax


def _policy_grid(ax: Axes, result: Result, cells: Cells, codes: Floats) -> Axes:
    actions = result.model.action_labels
    colours = colormaps["cividis"].resampled(len(actions))
    image = grids.heat_map(ax, cells.spread(codes), Normalize(-0.5, len(actions) - 0.5), "Action", colours)
    if image.colorbar:
        _name_ticks(image.colorbar.ax.yaxis, actions)
    return _name_sides(ax, result)


def _name_sides(ax: Axes, result: Result) -> Axes:
    if not is_maze(result.model):
        ax.set(xlabel="Second part of the state", ylabel="First part of the state")
        ax.invert_yaxis()
    return ax


def _dots(count: int) -> dict[str, Any]:
    size = 6 if count <= 40 else 3.5 if count <= 400 else 1.5
    marker = "o" if count <= 100_000 else ","
    return {"linestyle": "", "marker": marker, "markersize": size, "rasterized": count > 5000}


def _places(axis: Axis, labels: Labels) -> Floats:
    """Where each label goes on `axis`: a number at its own value, and anything else in order, under its name."""
    if all(type(label) in (int, float) and abs(label) < 1e15 for label in labels):
        axis.set_major_locator(MaxNLocator("auto", integer=type(labels[0]) is int, min_n_ticks=1, steps=[1, 2, 5, 10]))
        return np.array(labels, float)
    _name_ticks(axis, labels)
    set_limits = axis.axes.set_xlim if axis is axis.axes.xaxis else axis.axes.set_ylim
    set_limits(-0.5, len(labels) - 0.5)
    return np.arange(len(labels), dtype=float)


def _name_ticks(axis: Axis, labels: Sequence[Any]) -> None:
    places = range(0, len(labels), 1 if len(labels) <= _MOST_TICKS else -(-len(labels) // 12))
    texts = [style.plain(labels[place], 24) for place in places]
    crowded = axis is axis.axes.xaxis and len(texts) * (max(map(len, texts)) + 1) > 50
    axis.set_ticks(places, texts, rotation=90 * crowded, **style.PLAIN)
