"""Bounds of one width for all states, from a single step of the Bellman operator."""

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.monitor import record
from mdpkit.planning.operators.interface import Operator, Step
from mdpkit.planning.operators.table import whole_step
from mdpkit.planning.problem import Answer, Decisions
from mdpkit.planning.tolerance import atol_needed
from mdpkit.support.arrays import Floats, Indices
from mdpkit.support.compiler import allocating, inlined
from mdpkit.support.rounding import UNIT

TIE = 8 * UNIT
"""An action gives way only to one that is better by this share. The slack in `span_offsets` covers it."""


def certify(operator: Operator, values: Floats, policy: Decisions) -> Answer:
    """Bounds on the optimal values, and on those of the returned policy: `policy`, improved by one step.

    With a discount of 1, the bounds are on the long-run reward per step, and `values` are relative values.

    Args:
        operator: That of the problem as it was given. No method may have had it.
        values: Any guess at the optimal values.
        policy: Any guess at the best policy.
    """
    values = np.where(operator.to_device(operator.acting), values, 0.0)
    policy = policy.copy()
    step = operator.step(values, policy, np.empty_like(values), TIE)
    record("certificate", operator.work)
    below, above = span_offsets(step, operator.discount)
    base = np.zeros(len(values))
    if not np.isfinite(above - below):  # One of them alone may have overflowed.
        below, above = -np.inf, np.inf
    elif operator.discount < 1:
        base = operator.to_host(step.backed_up)
    shifted = [base + offset for offset in (_middle(below, above), below, above)]
    for array in shifted:
        array[~operator.acting] = 0
    return Answer(shifted[0], shifted[1], shifted[2], operator.to_host(policy))


@inlined
def span_offsets(step: Step, discount: float) -> tuple[float, float]:
    """What to add to Tv for a lower and an upper bound (MacQueen, 1966); or the bounds on the gain (Odoni, 1969)."""
    low, high = step.low - step.error, step.high + step.error
    if not -np.inf < low <= high < np.inf:
        return -np.inf, np.inf
    future = discount / (1 - discount) if discount < 1 else 1.0
    slack = 2 * step.error + 8 * UNIT * future * max(-low, high)
    return future * low - slack, future * high + slack


@inlined
def _middle(below: float, above: float) -> float:
    return 0.0 if below <= 0 <= above else (below + above) / 2


@allocating
def certify_small(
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
) -> float:
    """`certify` in one call and in place, for a discounted table so small that calls cost more than the work.

    Returns the `atol` that the bounds need. The arrays come singly, as Numba takes longer over a named tuple.
    """
    for state in range(len(values)):
        values[state] *= first_pair[state] < first_pair[state + 1]
    dynamics = Dynamics(first_pair, row, first_outcome, successor, probability, ascending)
    step = whole_step(dynamics, reward, discount, values, policy, TIE)
    below, above = span_offsets(step, discount)
    for state in range(len(values)):
        values[state] = lower[state] = upper[state] = base = step.backed_up[state]
        if first_pair[state] < first_pair[state + 1]:
            values[state], lower[state], upper[state] = base + _middle(below, above), base + below, base + above
    return atol_needed(lower, upper, rtol)
