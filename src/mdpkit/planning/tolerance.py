"""How close the bounds must be."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdpkit.arrays import Floats
from mdpkit.compiler import kernel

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
        return self._judge(lower, upper)[0]

    def worst_excess(self, lower: Floats, upper: Floats) -> float:
        return float(self.excess(lower, upper).max())

    def atol_needed(self, lower: Floats, upper: Floats) -> float:
        """The least `atol` under which these bounds would do."""
        return self._judge(lower, upper)[1]

    def _judge(self, lower: Floats, upper: Floats) -> tuple[Floats, float]:
        excess = np.empty(len(lower))
        return excess, _judge(lower, upper, self.rtol, self.atol, excess)

    def tightened(self, factor: float) -> "Tolerance":
        return Tolerance(self.rtol * factor, self.atol * factor, self.progress)

    def report(self, width: float, wanted: float) -> None:
        if self.progress is not None:
            self.progress(float(width), float(wanted))


@kernel
def _judge(lower: Floats, upper: Floats, rtol: float, atol: float, excess: Floats) -> float:
    needed = 0.0
    for state in range(len(lower)):
        low, high = lower[state], upper[state]
        width = 0.0 if low == high else high - low if low < high else np.inf
        relative = rtol * max(low, -high, 0.0) if 0 < width < np.inf else 0.0
        excess[state] = width / (atol + relative) if width else 0.0
        needed = max(needed, width - relative)
    return needed
