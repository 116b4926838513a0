"""How close the bounds must be."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdpkit.arrays import Floats

Progress = Callable[[float, float], object]
"""Called now and then with the current width of the bounds, and the width that is wanted."""


@dataclass(frozen=True)
class Tolerance:
    """The bounds on a value v may be `atol + rtol·|v|` apart."""

    rtol: float
    atol: float
    progress: Progress | None = None

    def at(self, values: Floats) -> Floats:
        return self.atol + self.rtol * np.abs(values)

    def excess(self, lower: Floats, upper: Floats) -> Floats:
        """How many times too far apart the bounds are in each state, wherever between them the value lies."""
        return _widths(lower, upper) / np.maximum(self.at(_nearest_zero(lower, upper)), 5e-324)

    def atol_needed(self, lower: Floats, upper: Floats) -> float:
        """The least `atol` under which these bounds would do."""
        return float((_widths(lower, upper) - self.rtol * _nearest_zero(lower, upper)).max(initial=0))

    def tightened(self, factor: float) -> "Tolerance":
        return Tolerance(self.rtol * factor, self.atol * factor, self.progress)

    def report(self, width: float, wanted: float) -> None:
        if self.progress is not None:
            self.progress(float(width), float(wanted))


def _widths(lower: Floats, upper: Floats) -> Floats:
    widths: Floats = np.fmin(upper - lower, np.inf)  # Not a number counts as infinite,
    widths[lower == upper] = 0  # except between equal infinities.
    return widths


def _nearest_zero(lower: Floats, upper: Floats) -> Floats:
    nearest: Floats = np.fmax(np.minimum(np.maximum(lower, -upper), 1e300), 0)
    return nearest
