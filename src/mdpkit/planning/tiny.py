"""Discounted problems so small that calls cost more than the work: the method and the certificate in one kernel."""

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.bellman import plain_step, row_expectation
from mdpkit.planning.certificate import span_offsets
from mdpkit.planning.discounted import shift, steered
from mdpkit.planning.graph import stays_put
from mdpkit.planning.methods import howard
from mdpkit.planning.methods.howard import policy_iteration
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.promise import Promise
from mdpkit.planning.tolerance import atol_needed
from mdpkit.support.arrays import Floats, Indices
from mdpkit.support.compiler import kernel


def solve_tiny(problem: Problem, promise: Promise) -> Answer | None:
    """The answer; or None if the problem is larger, or needs closer bounds."""
    n = len(problem.dynamics.first_pair) - 1
    if n > howard.MOST_STATES or problem.reward_error is not None:
        return None
    answer = Answer(np.zeros(n), np.empty(n), np.empty(n), np.empty(n, np.uint32))
    needed, has_ties = _solve(*problem.dynamics, problem.reward, problem.discount, promise.rtol, *answer)
    if not promise.allows(needed):
        return None
    return steered(problem, promise.tolerance, answer) if has_ties else answer


@kernel
def _solve(
    first_pair: Indices,
    row: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    ascending: bool,
    reward: Floats,
    discount: float,
    rtol: float,
    values: Floats,
    lower: Floats,
    upper: Floats,
    policy: Indices,
) -> tuple[float, bool]:
    """Returns the `atol` that the bounds need, and whether they leave a choice of where to go.

    The arrays come singly, as Numba takes longer over a named tuple.
    """
    dynamics = Dynamics(first_pair, row, first_outcome, successor, probability, ascending)
    policy_iteration(dynamics, reward, discount, values, policy)
    step = plain_step(dynamics, reward, discount, values, policy)
    below, above = span_offsets(step, discount)
    shift(step.backed_up, policy, below, above, values, lower, upper)
    has_ties = False
    for state in range(len(policy)):
        for pair in range(first_pair[state], first_pair[state + 1]):
            if pair != policy[state] and not stays_put(dynamics, state, pair):
                hope = reward[pair] + discount * row_expectation(dynamics, row[pair], upper)
                has_ties |= not hope + step.error < lower[state]
    return atol_needed(lower, upper, rtol), has_ties
