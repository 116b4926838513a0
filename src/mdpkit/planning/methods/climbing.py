"""Where states have many actions, those are mostly quantities in order, and the best lies uphill from the last."""

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.operators.interface import Residuals, Step, as_step, joined
from mdpkit.planning.operators.rows import row_expectation
from mdpkit.planning.operators.table import TableOperator
from mdpkit.support.arrays import NONE, Floats, Indices, signed
from mdpkit.support.compiler import kernel
from mdpkit.support.threads import in_blocks


def climb(operator: TableOperator, values: Floats, policy: Indices, out: Floats, threshold: float) -> Step:
    """Much as the operator's step, but each state only moves to neighbouring actions, for as long as that pays."""
    problem = operator.table
    given = problem.dynamics, problem.reward, problem.discount, values, threshold, policy, out
    return as_step(joined(in_blocks(_climb, len(values), 3 * problem.sweep_work, *given)), out, operator.precision, 0.0)


@kernel
def _climb(
    start: int,
    stop: int,
    dynamics: Dynamics,
    reward: Floats,
    discount: float,
    values: Floats,
    threshold: float,
    policy: Indices,
    out: Floats,
) -> Residuals:
    low, high, switched, size = np.inf, -np.inf, 0, 0.0
    for state in range(start, stop):
        own = pair = signed(policy[state])
        best, way = 0.0 if own == NONE else -np.inf, 1
        while own != NONE:
            is_better = False
            if dynamics.first_pair[state] <= pair < dynamics.first_pair[state + 1]:
                q = reward[pair] + discount * row_expectation(dynamics, dynamics.row[pair], values)
                is_better = q - best > threshold * abs(q)
                if is_better:
                    best, policy[state] = q, pair
            if not is_better:
                if way < 0 or policy[state] != own:
                    break
                pair, way = own, -1
            pair += way
        out[state], switched, size = best, switched + (policy[state] != own), max(size, abs(values[state]))
        low, high = min(low, best - values[state]), max(high, best - values[state])
    return low, high, switched, size
