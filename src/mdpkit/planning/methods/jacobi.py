"""Evaluate a policy by Jacobi sweeps, which any operator can do: on all threads, on a GPU or on several machines."""

import numpy as np

from mdpkit.planning.methods import tuning
from mdpkit.planning.methods.iteration import Iterate, Round
from mdpkit.support.arrays import Floats


class Jacobi:
    """Sweeps the iterate's policy, from the values of `turn`'s step, and keeps the `spans` of the changes."""

    def __init__(self, iterate: Iterate, turn: Round) -> None:
        self._iterate, self._operator = iterate, iterate.operator
        self._sweep, self._spans = self._operator.policy_sweeps(iterate.policy), [turn.step.high - turn.step.low]
        self._goal = turn.reduction * self._spans[0]
        self._advance()

    def shrink(self, slow_rate: float, least_sweeps: float = 0) -> bool:
        """Sweep until the round's goal is met, or the span shrinks too slowly. Returns whether it did so throughout."""
        self._run(tuning.FIRST_SWEEPS, self._goal)
        is_slow = False
        while self._spans[-1] > self._goal and not is_slow and len(self._spans) < tuning.MOST_SWEEPS:
            if self._rate() > tuning.FAST_RATE or not self._extrapolate():
                is_slow = not self._rate() >= slow_rate and len(self._spans) > least_sweeps
            self._run(tuning.FURTHER_SWEEPS, self._goal)
        sweeps = len(self._spans) - 1
        self._iterate.spend("Jacobi sweeps", sweeps * self._operator.sweep_work, sweeps)
        return is_slow and self._rate(sweeps) < slow_rate

    def _advance(self) -> None:
        """Take the swept values. With no discount, they are damped, and kept near 0, where they are precise."""
        iterate = self._iterate
        iterate.values, iterate.spare = iterate.spare, iterate.values
        if self._operator.discount == 1:
            iterate.values *= tuning.DAMPING
            iterate.values += (1 - tuning.DAMPING) * iterate.spare
            firsts = self._operator.communicator.allgather((float(iterate.values[0]), self._operator.acting.all()))
            if all(all_act for _, all_act in firsts):  # Otherwise the terminal states hold them there.
                iterate.values -= firsts[0][0]

    def _run(self, sweeps: int, span: float) -> None:
        """Sweep until the span is at most `span`, but at most `sweeps` times."""
        iterate, end = self._iterate, len(self._spans) + sweeps
        while len(self._spans) < end and not self._spans[-1] <= span:
            times = end - len(self._spans) if self._operator.discount < 1 else 1
            self._spans += (spans := self._sweep(iterate.values, iterate.spare, times, span))
            if len(spans) % 2:
                self._advance()

    def _rate(self, sweeps: int = 4) -> float:
        """By how many factors of e each of the last `sweeps` has shrunk the span."""
        return float(np.log(self._spans[-1 - sweeps] / self._spans[-1])) / sweeps if self._spans[-1] else np.inf

    def _extrapolate(self) -> bool:
        """Sweep four times, and if the changes are a geometric series, add the rest of it (Aitken's method).

        That removes one slow mode, such as a leak into a terminal state. Taking sweeps in twos covers period 2 too.
        """
        spans = self._spans
        if not abs(spans[-1] * spans[-5] - spans[-3] ** 2) < 0.01 * spans[-3] ** 2:
            return False
        older, newer = self._change_in_two_sweeps(), self._change_in_two_sweeps()
        size = self._span_of(newer)
        ratio = min(size / max(self._span_of(older), 5e-324), 1.0)
        older *= ratio
        older -= newer
        misfit = self._span_of(older)
        is_geometric, ahead = misfit < 0.2 * (1 - ratio) * size, ratio / max(1 - ratio, 1e-16)
        if not is_geometric:
            if not (self._operator.discount == 1 and misfit < 1e-4 * size):
                return False
            # With no discount, the same changes may recur until some choice gives way. Go twice as far each time.
            ahead = self._iterate.forcing.leap() * tuning.ROUND_OF_SWEEPS / 2
        newer *= ahead
        self._iterate.values += newer
        self._iterate.spend("extrapolation", 2 * self._operator.n_states)
        return bool(is_geometric)

    def _change_in_two_sweeps(self) -> Floats:
        before = self._iterate.values.copy()
        self._run(2, -1.0)
        return np.subtract(self._iterate.values, before, out=before)

    def _span_of(self, array: Floats) -> float:
        return self._operator.communicator.max(array.max()) + self._operator.communicator.max(-array.min())
