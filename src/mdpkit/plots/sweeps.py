"""Algorithms at work: how fast they converge, and a film of value spreading through a maze."""

import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from PIL import Image

from mdpkit.plots import style
from mdpkit.plots.grids import axes_or_new
from mdpkit.plots.mazes import View
from mdpkit.support.checks import require, whole
from mdpkit.support.errors import ModelError
from mdpkit.textbook.sweep import USED_UP, Sweep

_MARKERS = "os^Dv"
_SWEEPS = "the sweeps of a textbook algorithm"


def convergence(runs: Mapping[Any, Iterable[Sweep]] | Iterable[Sweep], ax: Axes | None = None) -> Axes:
    """For each named run of a textbook algorithm, the true error after each sweep and, dotted, the largest change.

    Args:
        runs: `{name: sweeps}`, or the sweeps of one run.
        ax: The Matplotlib axes to draw on. By default, those of a new figure.
    """
    runs = runs if isinstance(runs, Mapping) else {"error": runs}
    if not runs:
        raise ModelError("There are no runs to draw. Give {name: sweeps}.")
    ax, lines = axes_or_new(ax, (7.5, 4.2)), []
    for series, sweeps in enumerate(runs.values()):
        errors, changes = np.array([(sweep.error, sweep.change) for sweep in _checked(sweeps)]).T
        numbers = np.arange(1.0, len(errors) + 1)
        gap = 1 + len(errors) // 8  # Staggered marks show a line that lies beneath another.
        marker, every = _MARKERS[series % len(_MARKERS)], (gap * series // len(runs), gap)
        lines.append(style.line(ax, numbers, errors, series=series, marker=marker, markersize=4, markevery=every))
        style.line(ax, numbers, changes, series=series, linestyle=":", linewidth=1)
    if any(np.any(np.greater(line.get_ydata(), 0)) for line in ax.lines):
        ax.set_yscale("log")
    ax.set(xlabel="Sweep", ylabel="Distance from the certified values")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    key = ax.legend([*lines, Line2D([], [], color="0.3", linestyle=":")], [""] * (len(lines) + 1), loc="upper right")
    for entry, name in zip(key.get_texts(), [*runs, "largest change"], strict=True):
        entry.set(text=style.plain(name, 40), **style.PLAIN)
    return ax


def spreading(sweeps: Iterable[Sweep], *, frames: int = 60) -> style.Film:
    """The values of a maze sweep by sweep, as a film. Cells still at 0 are grey.

    Args:
        sweeps: Of a textbook algorithm on a maze or a gridworld.
        frames: The most pictures, which are evenly spaced.
    """
    kept = _thinned(_checked(sweeps), whole("frames", frames, 2, 10_000))
    view = View(kept[-1])
    view.draw_key()
    figure, pictures = view.ax.figure.figure, []
    figure.set_dpi(80)
    canvas = FigureCanvasAgg(figure)
    for sweep in kept:
        view.image.set_data(view.grid(np.where(sweep.values == 0, np.nan, sweep.values)))
        view.ax.set_title(f"Sweep {sweep.number:,}", loc="right", fontsize=10, y=1)
        pixels, size = canvas.print_to_buffer()  # type: ignore[no-untyped-call]
        pictures.append(Image.frombytes("RGBA", size, pixels).convert("RGB"))
        figure.set_layout_engine("none")
    delays = [max(60, min(500, 5000 // len(kept)))] * (len(kept) - 1) + [2000]
    pictures[0].save(gif := io.BytesIO(), "GIF", save_all=True, append_images=pictures[1:], duration=delays, loop=0)
    return style.Film(gif.getvalue())


def _checked(sweeps: Iterable[Any]) -> Iterator[Any]:
    require(isinstance(sweeps, Iterable), sweeps, _SWEEPS)
    sweep = None
    for sweep in sweeps:
        require(hasattr(sweep, "change"), sweep, _SWEEPS)
        yield sweep
    if sweep is None:
        raise ModelError(USED_UP)


def _thinned(sweeps: Iterable[Sweep], most: int) -> list[Sweep]:
    """The first sweep, the last, and evenly spaced ones between, without holding more than `most` at a time."""
    kept, stride = list[Sweep](), 1
    for place, sweep in enumerate(sweeps):
        if place % stride == 0:
            kept.append(sweep)
        if len(kept) >= most:
            kept, stride = kept[::2], 2 * stride
    return kept if kept[-1] is sweep else [*kept, sweep]
