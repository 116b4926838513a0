"""Gauss–Seidel sweeps, which use each new value at once, and so carry it along a good order in a single pass."""

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import ONE, Floats, Indices, unsigned
from mdpkit.support.compiler import kernel

AS_NUMBERED = np.empty(0, np.uint32)
"""The order of the states' own numbers."""


def gauss_seidel(
    problem: Problem, order: Indices, values: Floats, policy: Indices, allowed: Floats | None = None, share: float = 0.0
) -> int:
    """Back up each state in place, in `order`, with self-loops divided out.

    If `allowed` is given, `policy` is followed, and is changed where that gains more than what is allowed plus the
    `share` of the value. Returns the number of changes.
    """
    allowed = np.empty(0) if allowed is None else allowed
    return _sweep(order, problem.dynamics, problem.reward, problem.discount, values, policy, allowed, share)


@kernel
def _sweep(
    order: Indices,
    dynamics: Dynamics,
    reward: Floats,
    discount: float,
    values: Floats,
    policy: Indices,
    allowed: Floats,
    share: float,
) -> int:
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
