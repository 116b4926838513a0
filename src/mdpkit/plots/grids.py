"""What the pictures of values share: their axes, a colour scale for a grid, and the actions to show."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize, SymLogNorm
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from mdpkit.model.mdp import MDP
from mdpkit.planning.objectives.average import Average
from mdpkit.planning.objectives.horizon import Horizon
from mdpkit.planning.objectives.reach import Reach
from mdpkit.planning.operators.rows import row_expectations
from mdpkit.planning.solution import Solution
from mdpkit.plots import style
from mdpkit.support.arrays import NONE, Flags, Floats, Integers
from mdpkit.support.checks import require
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
    require(isinstance(ax, Axes), ax, "Matplotlib axes to draw on (for a file, use plots.save)")
    return ax


def model_of(result: Result) -> MDP:
    source = "evaluate(model, learned, objective)" if hasattr(result, "learner") else "solve(model, objective)"
    wanted = (
        "one sweep, such as textbook.last(sweeps)" if isinstance(result, Iterator) else f"a solution, from {source}"
    )
    require(isinstance(result, Result), result, wanted)
    return result.model


def resolution(result: Result) -> float:
    """The differences between values that mean nothing."""
    if isinstance(result, Sweep):
        return result._task.theta
    finite = np.isfinite(result.values)
    return float((result.upper[finite] - result.lower[finite]).max(initial=0))


def shown_pairs(result: Result, shown: Flags) -> tuple[Integers, Integers]:
    """In the `shown` states: the pairs that the policy takes, and those that tie with them."""
    model, policy, owner = result.model, result.to_policy(), result.model.choices.owner
    chosen = policy.pairs(model.choices)
    shown = shown & (chosen != NONE)
    pairs = np.flatnonzero(shown[owner])
    if policy.rule().mixture:
        return pairs[policy.weights(model.choices)[pairs] > 0], pairs[:0]
    own = chosen[owner[pairs]]
    with np.errstate(invalid="ignore"):
        q = _q(result, shown, pairs)
        close = pairs[np.isclose(q[pairs], q[own], rtol=1e-5, atol=2 * resolution(result)) & (pairs != own)]
    best = {state: result.best_actions(model.states[state]) for state in set(owner[close].tolist())}
    tied = [model.action_labels[model.choices.action[pair]] in best[owner[pair]] for pair in close]
    return chosen[shown], close[np.array(tied, bool)]


def _q(result: Result, shown: Flags, pairs: Integers) -> Floats:
    """By pair, and all at once where the objective allows. `pairs` are those of the `shown` states."""
    model, objective = result.model, result.objective
    if isinstance(result, Sweep):
        return result.q.array
    if isinstance(objective, Horizon | Average):
        q = np.zeros(model.n_pairs)
        q[pairs] = [each for state in np.flatnonzero(shown) for each in result.q(model.states[state]).values()]
        return q
    ahead = row_expectations(model.dynamics, result.values.copy())[model.dynamics.row]
    return ahead if isinstance(objective, Reach) else model.rewards + getattr(objective, "discount", 1) * ahead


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
        if mostly_low >= 0 and high > 0:
            low = np.maximum(low, 0)
        if mostly_high < 0:
            high = np.minimum(high, 0)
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
