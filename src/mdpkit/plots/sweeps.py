"""Algorithms at work: how fast they converge, and a film of value spreading through a maze."""

import base64
import io
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from PIL import Image

from mdpkit.files import PathLike, replacing
from mdpkit.plots import style
from mdpkit.plots.grids import axes_or_new
from mdpkit.plots.mazes import View
from mdpkit.textbook.sweep import Sweep

_MARKERS = "os^Dv"


class Measured(Protocol):
    """As much of a sweep as `convergence` needs."""

    @property
    def change(self) -> float: ...
    @property
    def error(self) -> float: ...


def convergence(runs: Mapping[Any, Iterable[Measured]], ax: Axes | None = None) -> Axes:
    """For each named run of a textbook algorithm, the true error after each sweep and, dotted, the largest change."""
    if not runs:
        raise ValueError("There are no runs to draw. Give {name: sweeps}.")
    ax, lines = axes_or_new(ax, (7.5, 4.2)), []
    for series, sweeps in enumerate(runs.values()):
        errors, changes = np.array([(sweep.error, sweep.change) for sweep in sweeps]).reshape(-1, 2).T
        numbers = np.arange(1.0, len(errors) + 1)
        gap = 1 + len(errors) // 8  # Staggered marks show a line that lies beneath another.
        marks: dict[str, Any] = {
            "marker": _MARKERS[series % len(_MARKERS)],
            "markersize": 4,
            "markevery": (gap * series // len(runs), gap),
        }
        lines.append(style.line(ax, numbers, errors, series=series, **marks))
        style.line(ax, numbers, changes, series=series, linestyle=":", linewidth=1)
    if any(np.any(np.greater(line.get_ydata(), 0)) for line in ax.lines):
        ax.set_yscale("log")
    ax.set(xlabel="Sweep", ylabel="Distance from the certified values")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    key = ax.legend([*lines, Line2D([], [], color="0.3", linestyle=":")], [""] * (len(lines) + 1), loc="upper right")
    for entry, name in zip(key.get_texts(), [*runs, "largest change"], strict=True):
        entry.set(text=style.plain(name, 40), **style.PLAIN)
    return ax


class Film(NamedTuple):
    """A GIF, which notebooks play."""

    gif: bytes

    def save(self, path: PathLike) -> None:
        with replacing(path) as file:
            file.write(self.gif)

    def _repr_html_(self) -> str:
        return f'<img src="data:image/gif;base64,{base64.b64encode(self.gif).decode()}">'

    def __repr__(self) -> str:
        return f"<Film: a GIF of {len(self.gif):,} bytes>"


def spreading(sweeps: Iterable[Sweep], *, frames: int = 60) -> Film:
    """The values of a maze sweep by sweep, in at most `frames` evenly spaced pictures. Cells still at 0 are grey."""
    kept = _thinned(sweeps, frames)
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
    return Film(gif.getvalue())


def _thinned(sweeps: Iterable[Sweep], most: int) -> list[Sweep]:
    """The first sweep, the last, and evenly spaced ones between, without holding more than `most` at a time."""
    if most < 2:
        raise ValueError(f"frames is {most}. A film needs at least 2.")
    kept, latest, stride = list[Sweep](), list[Sweep](), 1
    for place, sweep in enumerate(sweeps):
        if place % stride == 0:
            kept.append(sweep)
        if len(kept) >= most:
            kept, stride = kept[::2], 2 * stride
        latest = [sweep]
    if not kept:
        raise ValueError("There are no sweeps to draw. An algorithm's sweeps can be used only once: run it again.")
    return kept if kept[-1:] == latest else kept + latest
