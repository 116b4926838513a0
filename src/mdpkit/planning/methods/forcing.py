"""Forcing terms: how far to evaluate each policy in inexact policy iteration, and when to give up."""

from dataclasses import dataclass, field

import numpy as np

from mdpkit.planning.methods import tuning


@dataclass
class Forcing:
    """Follows the rounds of one search over `n_states`, which may go without progress for `patience` of them."""

    n_states: int
    patience: int
    excesses: list[float] = field(default_factory=list)
    switches: list[int] = field(default_factory=list)
    _idle: int = 0
    _roughest: float = tuning.ROUGHEST_EVALUATION
    _least_excess: float = np.inf
    _totals: tuple[float, float] = np.inf, -np.inf

    def reduction(self, excess: float, switched: int, total: float, cheapness: float) -> float | None:
        """The factor by which to shrink the policy's residual in this round, or None if progress has stopped.

        Evaluating a policy that is about to change much is wasted, unless it is cheap.

        Args:
            excess: How many times too large the residual is.
            switched: The states in which the policy has just changed.
            total: The sum of the values.
            cheapness: The cost of a sweep beside that of an improvement.
        """
        self.excesses.append(excess)
        self.switches.append(switched)
        self._idle += 1
        if excess < tuning.PROGRESS * self._least_excess:
            self._least_excess, self._idle = excess, 0
        elif switched and len(self.excesses) < 50 + self.n_states and not self._totals[0] <= total <= self._totals[1]:
            # The residual may stay up for many rounds, but then the values move on to where they have not been.
            slack = 1e-13 * abs(total)
            self._totals, self._idle = (min(self._totals[0], total - slack), max(self._totals[1], total + slack)), 0
        if self._idle >= self.patience or not excess + abs(total) < np.inf:
            return None
        if self._idle >= 2:  # Rough evaluations can go round in circles; exact ones cannot.
            self._roughest /= 10
        if len(self.excesses) == 1:
            unsettled = 1.0
        else:
            unsettled = switched and max(switched / self.n_states, 0.1 * excess / self.excesses[-2])
        return max(min(self._roughest, unsettled, cheapness), 0.3 / excess, 1e-12)

    def is_idle(self) -> bool:
        """Whether the last round made no progress."""
        return self._idle > 0

    def leap(self) -> int:
        """Skip as many rounds as have gone by without progress, and return their number."""
        rounds, self._idle = self._idle + 1, 2 * self._idle + 1
        return rounds

    def break_even(self) -> float:
        """How long to go on like this, as a multiple of the cost of something stronger.

        Not long if better actions keep turning up at a steady rate, as when value spreads a few states each round.
        """
        if len(self.switches) < 30 and sum(self.switches[:5]) > tuning.BROAD_CHANGE * self.n_states:
            return 8
        if len(self.switches) < 5 or self.switches[-1] <= 0.7 * self.switches[-4]:
            return 4
        shrinkage = self.excesses[-1] / self.excesses[-4]
        return 0.6 if shrinkage > 0.8 else 1.5 if shrinkage > 0.5 else 4

    def has_come_far(self) -> bool:
        """Whether the values are by now better than a first guess would be."""
        return len(self.excesses) > 1 and self.excesses[-1] < 0.01 * self.excesses[0]
