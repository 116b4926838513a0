"""One sweep of Bellman backups, on v or on q. Two arrays let it use every thread; in place, it must go in order."""

import numpy as np

from mdpkit.arrays import ONE, Floats, unsigned
from mdpkit.compiler import kernel
from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.bellman import row_expectation
from mdpkit.planning.chain import expectation
from mdpkit.planning.problem import Problem
from mdpkit.threads import in_blocks

_TWO, _THREE = unsigned(2), unsigned(3)


def sweep_v(problem: Problem, values: Floats, *, in_place: bool) -> tuple[Floats, float]:
    """v(s) ← max over a of r + discount·Σ p·v. Returns the new v, in an array of its own, and the largest change."""
    new = values.copy() if in_place else np.empty_like(values)
    old, work = (new, 0) if in_place else (values, problem.dynamics.work)
    changes = in_blocks(_sweep_v, len(new), work, problem.dynamics, problem.reward, problem.discount, old, new)
    return new, float(max(changes))


@kernel
def _sweep_v(
    start: int, stop: int, dynamics: Dynamics, reward: Floats, discount: float, old: Floats, new: Floats
) -> float:
    first_pair, row, first_outcome, successor, probability = dynamics
    change = 0.0
    for state in range(unsigned(start), unsigned(stop)):
        pair, last = unsigned(first_pair[state]), unsigned(first_pair[state + ONE])
        best = -np.inf if pair < last else 0.0
        while pair < last:
            k, end = unsigned(first_outcome[row[pair]]), unsigned(first_outcome[row[pair] + ONE])
            if k + _THREE < end:
                ahead = expectation(k, end, successor, probability, old)
            else:  # A loop would cost as much as the arithmetic.
                ahead = probability[k] * old[successor[k]]
                if k + ONE < end:
                    ahead += probability[k + ONE] * old[successor[k + ONE]]
                    if k + _TWO < end:
                        ahead += probability[k + _TWO] * old[successor[k + _TWO]]
            q = reward[pair] + discount * ahead
            best = q if q > best else best
            pair += ONE
        change = max(change, abs(best - old[state]))
        new[state] = best
    return change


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
