"""How far to evaluate each policy, and when to give up."""

from dataclasses import dataclass, field

import numpy as np

from mdpkit.planning.bellman import Step
from mdpkit.support.arrays import Floats

PATIENCE = 12
"""Rounds without progress before giving up."""


@dataclass
class Pace:
    evaluated: bool = True
    """Whether the last evaluation got anywhere."""
    slow_rounds: int = 0
    """How many times running Jacobi sweeps were slow on a policy that hardly changed."""
    _idle: int = 0
    _roughest: float = 0.1
    _least_excess: float = np.inf
    _excesses: list[float] = field(default_factory=list)
    _switches: list[int] = field(default_factory=list)
    _totals: tuple[float, float] = np.inf, -np.inf

    @property
    def rounds(self) -> int:
        return len(self._excesses)

    @property
    def has_stalled(self) -> bool:
        return self._idle >= PATIENCE

    def hope(self) -> float:
        """How long to go on like this, as a multiple of the cost of something stronger.

        Not long if better actions keep turning up at a steady rate, as when value spreads a few states each round.
        """
        if self.rounds < 5 or self._switches[-1] <= 0.7 * self._switches[-4]:
            return 4
        shrinkage = self._excesses[-1] / self._excesses[-4]
        return 0.6 if shrinkage > 0.8 else 1.5 if shrinkage > 0.5 else 4

    def has_come_far(self) -> bool:
        return self.rounds > 1 and self._excesses[-1] < 0.01 * self._excesses[0]

    def reduction(self, step: Step, excess: float, values: Floats, cheapness: float) -> float | None:
        """The factor by which to shrink the policy's residual in this round, or None if progress has stopped.

        Evaluating a policy that is about to change much is wasted, unless it is cheap: `cheapness` is the cost of a
        sweep beside that of an improvement.
        """
        self._excesses.append(excess)
        self._switches.append(step.switched)
        self._idle += 1
        may_rise = step.switched and self.evaluated and self.rounds < 50 + len(values)
        if excess < 0.9 * self._least_excess:
            self._least_excess, self._idle = excess, 0
        elif may_rise and not self._totals[0] <= (total := float(values.sum())) <= self._totals[1]:
            # The residual may stay up for many rounds, but then the values move on to where they have not been.
            slack = 1e-13 * abs(total)
            self._totals, self._idle = (min(self._totals[0], total - slack), max(self._totals[1], total + slack)), 0
        if self.has_stalled:
            return None
        if self._idle >= 2:  # Rough evaluations can go round in circles; exact ones cannot.
            self._roughest /= 10
        if self.rounds == 1:
            unsettled = 1.0
        else:
            unsettled = step.switched and max(step.switched / len(values), 0.1 * excess / self._excesses[-2])
        return max(min(self._roughest, unsettled, cheapness), 0.3 / excess, 1e-12)
