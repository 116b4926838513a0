"""Modified policy iteration: quick sweeps of one policy propose, and a checked sweep of every pair decides."""

from collections.abc import Callable

import numpy as np

from mdpkit.arrays import Floats
from mdpkit.large.sweeper import Sweeper
from mdpkit.planning.bellman import Step
from mdpkit.planning.certificate import span_offsets
from mdpkit.planning.discounted import span_answer, wanted_width
from mdpkit.planning.problem import Answer
from mdpkit.planning.tolerance import Tolerance
from mdpkit.rounding import UNIT

PATIENCE = 10_000
"""Sweeps in which the residual must shrink by a tenth."""

DAMPING = 0.75
"""Without a discount, values move only this share of the way, or a periodic chain would never settle."""


class Iteration:
    """Brings the sweeper's values and choices towards the optimum. A discount of 1 stands for the average reward."""

    def __init__(self, sweeper: Sweeper, after_sweep: Callable[[], object]) -> None:
        self.has_stalled = False
        self._sweeper, self._after_sweep, self._is_average = sweeper, after_sweep, sweeper.discount == 1
        self._has_terminals = any(sweeper.share.team.from_all(not sweeper.share.acting.all()))

    def certified(self, tolerance: Tolerance, *, improve: bool = True) -> Answer:
        """The closest bounds on the own states that can be had, stopping once they meet `tolerance`."""
        sweeper, team = self._sweeper, self._sweeper.share.team
        least_span, idle, leap, before = np.inf, 0, 0, np.zeros(len(sweeper.own) * self._is_average)
        while True:
            self._anchor()
            step = sweeper.step(improve=improve)
            bounded, below, above = self._offsets(step)
            wanted = min(team.from_all(wanted_width(bounded, below, above, tolerance)))
            tolerance.report(above - below, wanted)
            span = step.high - step.low
            if span < 0.9 * least_span:
                least_span, idle = span, 0
            is_done = above - below <= wanted or span <= 2 * step.error
            self.has_stalled = not is_done and not (idle < PATIENCE and span < np.inf)
            if is_done or self.has_stalled:
                return span_answer(sweeper.share.policy(sweeper.choices), bounded, below, above)
            if self._is_average:
                residual = sweeper.swept - sweeper.own
                is_steady = sweeper.extremes(np.abs(residual - before))[1] <= 1e-4 * span and not step.switched
                before, leap = residual, max(2 * leap, 2) if is_steady else 0
            if leap:  # Each further sweep would only add the same residual again, until some choice changes.
                sweeper.own += leap * before
                idle += leap
            else:
                idle += self._evaluate(step, max(0.3 * span * wanted / (above - below), step.error))

    def _anchor(self) -> None:
        """Keep relative values near 0, where they are precise. Terminal states do so by staying at 0."""
        if self._is_average and not self._has_terminals:
            self._sweeper.own -= self._sweeper.share.team.from_all(float(self._sweeper.own[0]))[0]

    def _offsets(self, step: Step) -> tuple[Step, float, float]:
        """A step, and what to add to its `backed_up` for bounds. Those on the gain are Th - h itself (Odoni, 1969)."""
        if not self._is_average:
            return step, *span_offsets(step, self._sweeper.discount)
        slack = step.error + 2 * UNIT * max(-step.low, step.high)
        return step._replace(backed_up=np.zeros(len(step.backed_up))), step.low - slack, step.high + slack

    def _evaluate(self, step: Step, enough: float) -> int:
        """Sweep the policy, and count the sweeps. One that is still changing much is not worth many."""
        sweeper, n_states = self._sweeper, len(self._sweeper.values)
        target = max(enough, min(0.03, 0.1 * step.switched / n_states) * (step.high - step.low))
        most = int((10 + 3 * sweeper.share.whole.pairs / n_states) * (1 if step.switched else 5))
        self._adopt(sweeper.swept - sweeper.own)
        for sweeps in range(1, most):
            sweeper.follow()
            residual = sweeper.swept - sweeper.own
            low, high = sweeper.extremes(residual)
            self._adopt(residual)
            if high - low <= target:
                return sweeps + 1
        return most

    def _adopt(self, residual: Floats) -> None:
        if self._is_average:
            self._sweeper.own += DAMPING * residual
        else:
            self._sweeper.own[:] = self._sweeper.swept
        self._after_sweep()
