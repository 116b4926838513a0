"""What the pictures of values share: their axes, a colour scale for a grid, and the actions to show."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize, SymLogNorm
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from mdpkit.arrays import NONE, Floats
from mdpkit.model.mdp import MDP
from mdpkit.planning.solution import Solution
from mdpkit.plots import style
from mdpkit.textbook.sweep import Sweep

Result = Solution | Sweep

SHADES = ListedColormap(colormaps["viridis"](np.linspace(0.33, 1, 256)))
"""Lightness rises with the value, whatever the reader's colour vision. The dark end is left to walls and arrows."""


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """The caller's axes, or else new ones that a notebook shows as their figure."""
    if ax is None:
        figure, (ax,) = style.panels(size=size)
        figure.set_layout_engine("compressed")
        ax._repr_png_ = figure._repr_png_  # type: ignore[attr-defined]
    return ax


def model_of(result: Result) -> MDP:
    if not hasattr(result, "model"):
        raise TypeError(f"This plot takes a solution or a sweep, not a {type(result).__name__}. Solve the model first.")
    return result.model


def resolution(result: Result) -> float:
    """The differences between values that mean nothing."""
    if isinstance(result, Sweep):
        return result._task.theta
    finite = np.isfinite(result.values)
    return float((result.upper[finite] - result.lower[finite]).max(initial=0))


def shown_actions(result: Result, positions: Any) -> list[tuple[list[Any], list[Any]]]:
    """For the states at `positions`: the actions that the policy takes, and those that tie with them."""
    model, policy, slack = result.model, result._policy_at(0), 2 * resolution(result)

    def at(position: int) -> tuple[list[Any], list[Any]]:
        state = model.states[position]
        if policy.pair[position] == NONE:
            return [], []
        if policy.weight is not None:
            weights = policy.weight[model._pairs(state)]
            return [action for action, weight in zip(model.actions(state), weights, strict=True) if weight], []
        own, q = result.action(state), result.q[state] if isinstance(result, Sweep) else result.q(state)
        # Under a policy that is not optimal, some of the best actions do not tie with it but beat it.
        close = {other for other in q if other != own and math.isclose(q[other], q[own], rel_tol=1e-5, abs_tol=slack)}
        return [own], [action for action in result.best_actions(state) if action in close] if close else []

    return [at(position) for position in positions]


def colour_scale(values: Floats, floor: float = 0) -> Normalize:
    """Linear, unless most values would look like 0, as under a discount in a large maze: then logarithmic."""
    values = values[np.isfinite(values)]
    if not len(values):
        return Normalize(0, 1)
    low, high, sizes = values.min(), values.max(), np.abs(values)
    if high - low <= floor:
        return Normalize(low - (abs(low) or 1), high + (abs(high) or 1))
    floor = max(floor, sizes[sizes > 0].min(), 1e-12 * sizes.max())
    if max(np.median(sizes), floor) < sizes.max() / 300:
        # A few values of the other sign, as beside pits, would take half of the colours.
        mostly_low, mostly_high = np.quantile(values, [0.05, 0.95])
        low, high = max(low, 0) if mostly_low >= 0 < high else low, min(high, 0) if mostly_high < 0 else high
        return SymLogNorm(floor, linscale=0.5, vmin=low, vmax=high)
    return Normalize(low, high)


def heat_map(ax: Axes, grid: Floats, scale: Normalize, title: str, colours: Any = SHADES) -> AxesImage:
    """A square for each cell, with row 0 at the top, and a colour bar."""
    image = ax.imshow(grid, cmap=colours, norm=scale, interpolation="nearest" if max(grid.shape) <= 600 else "auto")
    low, high = image.get_clim()
    beyond: Any = "min" if (grid < low).any() else "max" if (grid > high).any() else "neither"
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.03, 1)), label=title, extend=beyond)
    if isinstance(scale, SymLogNorm):
        powers = 10.0 ** np.arange(np.ceil(np.log10(scale.linthresh)) + 1, 251)
        powers = powers[powers <= max(-low, high)]
        powers = powers[:: -(1 + len(powers) // 5)]
        ticks = [tick for tick in (*-powers, 0, *powers) if low <= tick <= high]
        bar.set_ticks(ticks, labels=[f"{tick:g}" for tick in ticks])
        bar.minorticks_off()
    ax.grid(False)
    ax.set(xlabel="Column", ylabel="Row")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    return image


def value_title(result: Result) -> str:
    return "Cost" if result.model.costs else "Value"
