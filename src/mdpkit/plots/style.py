"""What all plots share. Nothing here touches pyplot or Matplotlib's global settings."""

import base64
import io
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mdpkit.support.arrays import Floats
from mdpkit.support.checks import require
from mdpkit.support.errors import ModelError
from mdpkit.support.files import PathLike, replacing

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's colours, which colour-blind readers can tell apart, without the yellow that is faint on white."""

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which $ and \\ are only characters: `axes.set_title(plain(name), **PLAIN)`."""

_DASHES = ("-", "--", ":", "-.")


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure without pyplot."""
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


class Film(NamedTuple):
    """A GIF, which notebooks play."""

    gif: bytes

    def save(self, path: PathLike) -> None:
        if Path(path).suffix.lower() != ".gif":
            raise ModelError(f"A film is a GIF, so the name {str(path)!r} must end in .gif.")
        with replacing(path) as file:
            file.write(self.gif)

    def _repr_html_(self) -> str:
        return f'<img src="data:image/gif;base64,{base64.b64encode(self.gif).decode()}">'

    def __repr__(self) -> str:
        return f"<Film: a GIF of {len(self.gif):,} bytes>"


def panels(count: int = 1, *, size: tuple[float, float] = (6.4, 4.0)) -> tuple[Figure, list[Axes]]:
    """A figure of `size` inches, with `count` panels side by side."""
    figure = _Figure(figsize=size, dpi=110, layout="constrained")
    row = [figure.add_subplot(1, count, place + 1) for place in range(count)]
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.92")
        axes.set_axisbelow(True)
    return figure, row


def plain(label: object, longest: int = 120) -> str:
    """A user's label on one line, with unprintable characters spelled out. Draw it with `PLAIN`."""
    text = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(label))
    return text if len(text) <= longest else text[: longest - 1] + "…"


def line(axes: Axes, x: Floats, y: Floats, margin: Floats | None = None, *, series: int = 0, **style: Any) -> Line2D:
    """Draw the `series`-th line, in a band of ± `margin`. Dashes tell lines apart once the colours run out."""
    turn, place = divmod(series, len(PALETTE))
    if margin is not None:
        axes.fill_between(x, y - margin, y + margin, color=PALETTE[place], alpha=0.2, linewidth=0)
    defaults: dict[str, Any] = {"color": PALETTE[place], "linestyle": _DASHES[turn % len(_DASHES)], "linewidth": 1.4}
    return axes.plot(x, y, **defaults | style)[0]


def legend(figure: Figure, lines: Sequence[Line2D], labels: Sequence[object]) -> None:
    """Name the lines below the panels, where the names hide nothing. The figure grows to make room."""
    texts = [textwrap.fill(plain(label), 64) for label in labels]
    columns = max(1, min(len(texts), int(figure.get_figwidth() / (0.8 + 0.08 * min(64, max(map(len, texts)))))))
    key = figure.legend(lines, [""] * len(texts), loc="outside lower center", ncols=columns, frameon=False)
    for entry, text in zip(key.get_texts(), texts, strict=True):  # Set afterwards, so that none is parsed or dropped.
        entry.set(text=text, **PLAIN)
    figure.set_figheight(figure.get_figheight() + 0.25 * np.ceil(len(texts) / columns))


def picture_format(path: PathLike) -> str:
    """The format that the name of `path` asks for. Call it before long work, so that a wrong name fails early."""
    kind = Path(path).suffix[1:].lower()
    if kind not in FigureCanvasBase.get_supported_filetypes() or kind == "pgf":  # pgf would hand labels to TeX.
        raise ModelError(f"The name {str(path)!r} does not say what kind of picture it is. Use .png, .svg or .pdf.")
    return kind


def save(figure: Figure | Axes | Film, path: PathLike) -> None:
    """Write a figure, or that of some axes, whole or not at all, in the format of the file's extension."""
    require(isinstance(figure, Figure | Axes | Film), figure, "what a plot returned, and then the name of a file")
    if isinstance(figure, Film):
        return figure.save(path)
    kind, whole = picture_format(path), cast("Figure", figure.figure)
    if ahead := isinstance(whole, _Figure) and whole.get_layout_engine():
        ahead.execute(whole)  # Left to `savefig`, this would draw everything twice.
        whole.set_layout_engine(None)
    try:
        with replacing(path) as file:
            whole.savefig(file, format=kind)
    finally:
        if ahead:
            whole.set_layout_engine(ahead)
