"""How close the bounds must be."""

from dataclasses import dataclass

import numpy as np

from mdpkit.support.arrays import Floats
from mdpkit.support.compiler import inlined, kernel


@dataclass(frozen=True)
class Tolerance:
    """The bounds on a value v may be `atol + rtol·|v|` apart."""

    rtol: float
    atol: float

    def at(self, values: Floats) -> Floats:
        """The width that is allowed at each of `values`."""
        return self.atol + self.rtol * np.abs(values)

    def excess(self, lower: Floats, upper: Floats) -> Floats:
        """How many times too far apart the bounds are in each state, wherever between them the value lies."""
        excess = np.empty(len(lower))
        _excess(lower, upper, self.rtol, self.atol, excess)
        return excess

    def worst_excess(self, lower: Floats, upper: Floats) -> float:
        """The greatest `excess`. The bounds will do if it is at most 1."""
        return float(self.excess(lower, upper).max())

    def tightened(self, factor: float) -> "Tolerance":
        """The same, with every allowed width multiplied by `factor`."""
        return Tolerance(self.rtol * factor, self.atol * factor)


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
