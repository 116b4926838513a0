"""The trade-off between two objectives."""

import numpy as np
from matplotlib.axes import Axes

from mdpkit.analysis.limits.frontier import Frontier
from mdpkit.plots import style
from mdpkit.support.checks import require

MOST_MARKED = 60
"""With more corners than this, only the line is drawn."""


def frontier(result: Frontier, ax: Axes | None = None) -> Axes:
    """Draw the first objective of a frontier against the second, with a dot at each corner.

    Args:
        result: What `mdpkit.frontier` returned.
        ax: The Matplotlib axes to draw on. By default, those of a new figure.
    """
    require(isinstance(result, Frontier), result, "a frontier, from mdpkit.frontier")
    ax = ax or style.panels()[1][0]
    first, second = np.transpose([point.values for point in result.points])
    style.line(ax, second, first, marker="o" if len(first) <= MOST_MARKED else "", markersize=4)
    for axis, name, minimize in zip((ax.yaxis, ax.xaxis), result.names, result.minimize, strict=True):
        axis.set_label_text(f"{style.plain(name, 50)} ({'less' if minimize else 'more'} is better)", **style.PLAIN)
    return ax
