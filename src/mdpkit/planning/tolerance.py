"""How close the bounds must be."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdpkit.support.arrays import Floats
from mdpkit.support.compiler import inlined, kernel

Progress = Callable[[float, float], object]
"""Called now and then with the current width of the bounds, and the width that is wanted."""


@dataclass(frozen=True)
class Tolerance:
    """The bounds on a value v may be `atol + rtol·|v|` apart."""

    rtol: float
    atol: float
    progress: Progress | None = None
    keep: Callable[[Callable[[], Floats]], object] | None = None
    """Now and then, a discounted search offers this a way to get its values, for a checkpoint."""

    def at(self, values: Floats) -> Floats:
        return self.atol + self.rtol * np.abs(values)

    def excess(self, lower: Floats, upper: Floats) -> Floats:
        """How many times too far apart the bounds are in each state, wherever between them the value lies."""
        excess = np.empty(len(lower))
        _excess(lower, upper, self.rtol, self.atol, excess)
        return excess

    def worst_excess(self, lower: Floats, upper: Floats) -> float:
        return float(self.excess(lower, upper).max())

    def tightened(self, factor: float) -> "Tolerance":
        return Tolerance(self.rtol * factor, self.atol * factor, self.progress)

    def report(self, width: float, wanted: float) -> None:
        if self.progress is not None:
            self.progress(float(width), float(wanted))


@inlined
def _width_and_allowance(low: float, high: float, rtol: float) -> tuple[float, float]:
    width = 0.0 if low == high else high - low if low < high else np.inf
    return width, rtol * max(low, -high, 0.0) if 0 < width < np.inf else 0.0


@kernel
def _excess(lower: Floats, upper: Floats, rtol: float, atol: float, excess: Floats) -> None:
    for state in range(len(lower)):
        width, allowance = _width_and_allowance(lower[state], upper[state], rtol)
        excess[state] = width / (atol + allowance) if width else 0.0


@kernel
def atol_needed(lower: Floats, upper: Floats, rtol: float) -> float:
    """The least `atol` under which these bounds would do."""
    needed = 0.0
    for state in range(len(lower)):
        width, allowance = _width_and_allowance(lower[state], upper[state], rtol)
        needed = max(needed, width - allowance)
    return needed
