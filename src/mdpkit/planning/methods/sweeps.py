"""Sweeps over the states: Jacobi's for one policy, on all threads, and Gauss–Seidel's for the best."""

from math import log

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.chain import Chain, sweep
from mdpkit.support.arrays import ONE, Floats, Indices, unsigned
from mdpkit.support.compiler import kernel


class Jacobi:
    """Sweeps a chain, and keeps the `spans` of the changes, which bound the error."""

    def __init__(self, chain: Chain, discount: float, work: float, values: Floats, spare: Floats, span: float) -> None:
        self.values, self.spans = values, [span]
        self._chain, self._discount, self._work, self.spare = chain, discount, work, spare

    def shrink(self, span: float, slow_rate: float) -> bool:
        """Sweep until the span is at most `span`, or shrinks too slowly. Returns whether it was slow throughout."""
        self._run(8, span)
        is_slow = False
        while self.spans[-1] > span and not is_slow:
            if self._rate() > 0.4 or not self._extrapolate():
                is_slow = self._rate() < slow_rate
            self._run(6, span)
        return is_slow and self._rate(len(self.spans) - 1) < slow_rate

    def _run(self, sweeps: int, span: float) -> None:
        """Sweep until the span is at most `span`, but at most `sweeps` times."""
        for _ in range(sweeps):
            if self.spans[-1] <= span:
                break
            low, high = sweep(self._chain, self._discount, self.values, self.spare, self._work)
            self.values, self.spare = self.spare, self.values
            self.spans.append(high - low)

    def _rate(self, sweeps: int = 4) -> float:
        """By how many factors of e each of the last `sweeps` has shrunk the span."""
        return log(self.spans[-1 - sweeps] / self.spans[-1]) / sweeps if self.spans[-1] > 0 else np.inf

    def _extrapolate(self) -> bool:
        """Sweep four times, and if the changes are a geometric series, add the rest of it (Aitken's method).

        That removes one slow mode, such as a leak into a terminal state. Taking sweeps in twos covers period 2 too.
        """
        if not abs(self.spans[-1] * self.spans[-5] - self.spans[-3] ** 2) < 0.01 * self.spans[-3] ** 2:
            return False
        changes = []
        for _ in range(2):
            before = self.values.copy()
            self._run(2, -1)
            changes.append(np.subtract(self.values, before, out=before))
        older, newer = changes
        ratio = np.ptp(newer) / np.ptp(older)
        older *= ratio
        older -= newer
        if not np.ptp(older) < 0.2 * (1 - ratio) * np.ptp(newer):
            return False
        newer *= ratio / (1 - ratio)
        self.values += newer
        return True


@kernel
def gauss_seidel(
    order: Indices,
    dynamics: Dynamics,
    reward: Floats,
    discount: float,
    values: Floats,
    policy: Indices,
    allowed: Floats,
    share: float,
) -> int:
    """Back up each state in place, in `order` if that is given, with self-loops divided out.

    If `allowed` is given, `policy` is followed, and is changed where that gains more than what is allowed plus the
    `share` of the value. Returns the number of changes.
    """
    switched = 0
    for index in range(unsigned(len(values))):
        state = unsigned(order[index]) if len(order) else index
        best, held, chosen, own = -np.inf, -np.inf, unsigned(0), policy[state]
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + ONE]):
            row = dynamics.row[pair]
            ahead = away = 0.0
            for k in range(dynamics.first_outcome[row], dynamics.first_outcome[row + ONE]):
                p = dynamics.probability[k] if dynamics.successor[k] != state else 0.0
                ahead, away = ahead + p * values[dynamics.successor[k]], away + p
            leaving = (1 - discount) + discount * away
            q = (reward[pair] + discount * ahead) * (1 / leaving) if leaving > 0 else -np.inf
            held = q if pair == own else held
            if q > best:
                best, chosen = q, unsigned(pair)
        if best == -np.inf:
            continue
        if len(allowed):
            if best - held > allowed[state] + share * abs(best):
                policy[state], switched = chosen, switched + 1
            else:
                best = held
        values[state] = best
    return switched
