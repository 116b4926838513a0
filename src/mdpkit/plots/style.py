"""What all plots share. Nothing here touches pyplot or Matplotlib's global settings."""

import io
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mdpkit.arrays import Floats
from mdpkit.files import PathLike, replacing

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
        raise ValueError(f"The name {str(path)!r} does not say what kind of picture it is. Use .png, .svg or .pdf.")
    return kind


def save(figure: Figure | Axes, path: PathLike) -> None:
    """Write a figure, or that of some axes, whole or not at all, in the format of the file's extension."""
    kind = picture_format(path)
    with replacing(path) as file:
        cast("Figure", figure.figure).savefig(file, format=kind)
