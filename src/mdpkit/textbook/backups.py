"""One sweep of Bellman backups, on v or on q, in place or with two arrays."""

import numpy as np

from mdpkit.arrays import ONE, Floats, Indices, unsigned
from mdpkit.compiler import kernel
from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.bellman import row_expectation
from mdpkit.planning.problem import Problem
from mdpkit.threads import in_blocks


class Backups:
    """v(s) ← max over a of r + discount·Σ p·v, for one sweep after another. With one action a state, that evaluates.

    No q can rise by more than the discount times the largest rise of v. So a state whose best action has kept a lead
    over all that its `rival` may have gained needs only that action, and the sweep's result is the same.
    """

    def __init__(self, problem: Problem, values: Floats, *, in_place: bool) -> None:
        self._problem, self._values, self._in_place = problem, values, in_place
        self._leader, self._rival, self._rise = problem.first_pairs(), np.full(len(values), np.inf), 0.0

    def sweep(self) -> tuple[Floats, float]:
        """The new values, in an array of their own, and the largest change."""
        problem, new = self._problem, self._values.copy()
        old, work = (new, 0) if self._in_place else (self._values, problem.dynamics.work)
        given = problem.dynamics, problem.reward, problem.discount, self._rise, self._leader, self._rival, old, new
        rises, falls = zip(*in_blocks(_sweep_v, len(new), work, *given), strict=True)
        self._values, self._rise = new, float(max(rises))
        return new, float(max(*rises, *falls))


@kernel
def _sweep_v(
    start: int,
    stop: int,
    dynamics: Dynamics,
    reward: Floats,
    discount: float,
    last_rise: float,
    leader: Indices,
    rival: Floats,
    old: Floats,
    new: Floats,
) -> tuple[float, float]:
    rise = fall = 0.0
    for state in range(unsigned(start), unsigned(stop)):
        first, last = dynamics.first_pair[state], dynamics.first_pair[state + ONE]
        if first == last:
            continue
        chosen = led = unsigned(leader[state])
        best = reward[led] + discount * row_expectation(dynamics, dynamics.row[led], old)
        second = rival[state] + discount * max(last_rise, rise)
        if best < second:
            second = -np.inf
            for pair in range(first, last):
                if pair != led:
                    q = reward[pair] + discount * row_expectation(dynamics, dynamics.row[pair], old)
                    chosen = unsigned(pair) if q > best else chosen
                    best, second = max(best, q), max(second, min(best, q))
            leader[state] = chosen
        rise, fall = max(rise, best - old[state]), max(fall, old[state] - best)
        new[state], rival[state] = best, second
    return rise, fall


def state_values(problem: Problem, q: Floats, weight: Floats | None = None) -> Floats:
    """Each state's greatest q or, given a policy's `weight`, its mean q."""
    values, acting = np.zeros(problem.dynamics.n_states), ~problem.terminal
    starts = problem.dynamics.first_pair[:-1][acting]
    values[acting] = np.maximum.reduceat(q, starts) if weight is None else np.add.reduceat(weight * q, starts)
    return values


def sweep_q(
    problem: Problem, q: Floats, values: Floats, weight: Floats | None, *, in_place: bool
) -> tuple[Floats, Floats, float]:
    """q(s, a) ← r + discount·Σ p·v, where `values` are the `state_values` of q. Returns q, v and the largest change."""
    q, new = q.copy(), values.copy()
    old, work = (new, 0) if in_place else (values, problem.dynamics.work)
    given = problem.dynamics, problem.reward, problem.discount, np.empty(0) if weight is None else weight, q, old, new
    return q, new, float(max(in_blocks(_sweep_q, len(new), work, *given)))


@kernel
def _sweep_q(
    start: int,
    stop: int,
    dynamics: Dynamics,
    reward: Floats,
    discount: float,
    weight: Floats,
    q: Floats,
    old: Floats,
    new: Floats,
) -> float:
    change = 0.0
    for state in range(unsigned(start), unsigned(stop)):
        first, last = dynamics.first_pair[state], dynamics.first_pair[state + ONE]
        value = 0.0 if len(weight) or first == last else -np.inf
        for pair in range(first, last):
            backed_up = reward[pair] + discount * row_expectation(dynamics, dynamics.row[pair], old)
            change, q[pair] = max(change, abs(backed_up - q[pair])), backed_up
            value = value + weight[pair] * backed_up if len(weight) else max(value, backed_up)
        new[state] = value
    return change
