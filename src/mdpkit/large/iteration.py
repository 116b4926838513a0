"""Modified policy iteration: quick sweeps propose, and a checked sweep of every pair decides."""

import logging
from collections.abc import Callable
from math import isqrt
from typing import cast

import numpy as np

from mdpkit.large.sweeper import Sweeper
from mdpkit.planning.bellman import Step
from mdpkit.planning.certificate import span_offsets
from mdpkit.planning.discounted import span_answer, wanted_width
from mdpkit.planning.problem import Answer
from mdpkit.planning.tolerance import Tolerance
from mdpkit.support.arrays import NONE, Floats
from mdpkit.support.rounding import UNIT

PATIENCE = 10_000
"""Sweeps in which the residual must shrink by a tenth. Large models get more, as value may have far to travel."""

MANY_ACTIONS = 8
"""So many are mostly quantities, which improve by small moves. Only those are tried, until a check fails."""

DAMPING = 0.75
"""Without a discount, values move only this share of the way, or a periodic chain would never settle."""


class Iteration:
    """Brings the sweeper's values and choices towards the optimum. A discount of 1 stands for the average reward."""

    def __init__(self, sweeper: Sweeper, after_sweep: Callable[[], object]) -> None:
        self.has_stalled, self.patience = False, PATIENCE + 30 * isqrt(len(sweeper.values))
        self._sweeper, self._after_sweep, self._is_average = sweeper, after_sweep, sweeper.discount == 1
        self._has_terminals = any(sweeper.share.team.from_all(not sweeper.share.acting.all()))
        self._may_guess = True

    def certified(self, tolerance: Tolerance, *, improve: bool = True) -> Answer:
        """The closest bounds on the own states that can be had, stopping once they meet `tolerance`."""
        sweeper, team, n_states = self._sweeper, self._sweeper.share.team, len(self._sweeper.values)
        least_span, idle, leap, before = np.inf, 0, 0, cast("Floats", 0.0)
        checks, reach, may_climb = not improve, NONE, sweeper.share.whole.pairs >= MANY_ACTIONS * n_states
        # After a check has failed, the next comes only after a quick sweep of the same values. Their spans must agree.
        has_failed, guessed_span = False, np.inf
        while True:
            self._anchor()
            checks = checks or not self._may_guess
            step = sweeper.step(improve=improve) if checks else sweeper.guess(reach=reach)
            bounded, below, above = self._offsets(step)
            wanted = min(team.from_all(wanted_width(bounded, below, above, tolerance)))
            span = step.high - step.low
            if checks and may_climb:
                may_climb, least_span = False, np.inf
            if span < 0.9 * least_span:
                least_span, idle = span, 0
            is_done = above - below <= wanted or span <= 2 * step.error
            self.has_stalled = not is_done and not (idle < self.patience and span < np.inf)
            if (is_done or self.has_stalled) and not checks:
                checks, guessed_span = True, span if reach == NONE else np.inf
                continue
            tolerance.report(above - below, wanted)
            if is_done or self.has_stalled:
                bounded, below, above = self._offsets(step._replace(backed_up=sweeper.fetched().swept))
                return span_answer(sweeper.policy(), bounded, below, above)
            if span > 2 * guessed_span:  # Huge rewards may cancel, or a GPU may work the rule out otherwise.
                logging.getLogger("mdpkit").info("Quick sweeps are too rough for this model, so each is now checked.")
                self._may_guess, least_span = False, np.inf
            reach, has_failed, guessed_span = 1 if may_climb else NONE, has_failed or checks, np.inf
            if self._is_average:
                residual = sweeper.swept - sweeper.own
                is_steady = max(team.from_all(float(np.abs(residual - before).max()))) <= 1e-4 * span
                before, leap = residual, max(2 * leap, 2) if is_steady else 0
            if leap:  # Each further sweep would only add the same residual again, until some choice changes.
                sweeper.own += leap * before
                idle += leap
            else:
                enough = max(0.3 * span * wanted / (above - below), step.error)
                sweeps, reached = self._evaluate(step, enough, may_climb)
                seems_done = reached <= enough and step.switched < 1e-3 * n_states
                idle, checks = idle + sweeps, not improve or (seems_done and not has_failed)

    def _anchor(self) -> None:
        """Keep relative values near 0, where they are precise. Terminal states do so by staying at 0."""
        if self._is_average and not self._has_terminals:
            self._sweeper.own -= self._sweeper.share.team.from_all(float(self._sweeper.own[0]))[0]

    def _offsets(self, step: Step) -> tuple[Step, float, float]:
        """A step, and what to add to its `backed_up` for bounds. Those on the gain are Th - h itself (Odoni, 1969)."""
        if not self._is_average:
            return step, *span_offsets(step, self._sweeper.discount)
        slack = step.error + 2 * UNIT * max(-step.low, step.high)
        return step._replace(backed_up=np.zeros_like(step.backed_up)), step.low - slack, step.high + slack

    def _evaluate(self, step: Step, enough: float, is_climbing: bool) -> tuple[int, float]:
        """Sweep the policy: not for long if it is still changing much. Returns the sweeps, and the span reached."""
        sweeper, n_states = self._sweeper, len(self._sweeper.values)
        target = max(enough, min(0.1, step.switched / n_states) * (step.high - step.low))
        most = 2 if is_climbing else 10 + 3 * sweeper.share.whole.pairs / n_states
        sweeps, most = 1, most if step.switched else 5 * most
        while True:
            sweeper.own[:] = (
                sweeper.own + DAMPING * (sweeper.swept - sweeper.own) if self._is_average else sweeper.swept
            )
            self._after_sweep()
            if step.high - step.low <= target or sweeps >= most or not self._may_guess:
                return sweeps, step.high - step.low
            step, sweeps = sweeper.guess(reach=0), sweeps + 1
