"""Howard's policy iteration with dense elimination, for small discounted problems."""

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.bellman import row_expectation
from mdpkit.support.arrays import NONE, Floats, Indices
from mdpkit.support.compiler import kernel

MOST_STATES = 99


@kernel
def policy_iteration(dynamics: Dynamics, reward: Floats, discount: float, values: Floats, policy: Indices) -> None:
    """Improve `values`, and fill in `policy`, until nothing changes."""
    n, policy[:] = len(values), NONE
    for _ in range(n + 10):
        switched = 0
        for state in range(n):
            best = -np.inf if policy[state] == NONE else values[state] + 1e-14 * abs(values[state])
            for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + 1]):
                q = reward[pair] + discount * row_expectation(dynamics, dynamics.row[pair], values)
                if q > best:
                    best, switched, policy[state] = q, switched + int(policy[state] != pair), pair
        if not switched:
            return
        system = np.zeros((n, n + 1))
        for state in range(n):
            system[state, state] = 1.0
            if policy[state] != NONE:
                row, system[state, n] = dynamics.row[policy[state]], reward[policy[state]]
                for k in range(dynamics.first_outcome[row], dynamics.first_outcome[row + 1]):
                    system[state, dynamics.successor[k]] -= discount * dynamics.probability[k]
        for i in range(n):  # The diagonal dominates, so no rows need swapping.
            for below in range(i + 1, n):
                factor = system[below, i] / system[i, i]
                if factor != 0:
                    target, source = system[below, i + 1 :], system[i, i + 1 :]
                    for j in range(len(target)):
                        target[j] -= factor * source[j]
        for i in range(n - 1, -1, -1):
            value = system[i, n]
            for j in range(i + 1, n):
                value -= system[i, j] * values[j]
            values[i] = value / system[i, i]
