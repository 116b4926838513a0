"""Howard's policy iteration with dense elimination, for small discounted problems."""

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.graph.reachability import stays_put
from mdpkit.planning.operators.rows import row_expectation
from mdpkit.support.arrays import NONE, ONE, Floats, Indices, unsigned
from mdpkit.support.compiler import allocating, kernel


def work(dynamics: Dynamics) -> float:
    """Roughly, the multiplications in a round."""
    return dynamics.work + dynamics.n_states**3 / 3


@allocating
def policy_iteration(
    first_pair: Indices,
    row_of: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    ascending: bool,
    reward: Floats,
    discount: float,
    values: Floats,
    policy: Indices,
) -> tuple[int, bool]:
    """Improve `values`, and fill in `policy`, until nothing changes. The first arguments are those of `Dynamics`.

    Returns the number of rounds, and whether an action that leads elsewhere is nearly as good as the policy's.
    """
    dynamics = Dynamics(first_pair, row_of, first_outcome, successor, probability, ascending)
    n, policy[:] = len(values), NONE
    for rounds in range(n + 10):
        switched, has_ties = _improve(dynamics, reward, discount, values, policy)
        if not switched:
            return rounds, has_ties
        _evaluate(dynamics, reward, discount, values, policy, np.zeros((n, n)))
    return n + 10, True


@kernel
def _improve(dynamics: Dynamics, reward: Floats, discount: float, values: Floats, policy: Indices) -> tuple[int, bool]:
    switched, has_ties, size = 0, False, 0.0
    for value in values:
        size = max(size, abs(value))
    for state in range(len(values)):
        best = -np.inf if policy[state] == NONE else values[state] + 1e-14 * abs(values[state])
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + 1]):
            q = reward[pair] + discount * row_expectation(dynamics, dynamics.row[pair], values)
            if q > best:
                best, switched, policy[state] = q, switched + int(policy[state] != pair), pair
            elif pair != policy[state] and (best - q) * (1 - discount) <= 1e-13 * size:
                has_ties |= not stays_put(dynamics, state, pair)
    return switched, has_ties


@kernel
def _evaluate(
    dynamics: Dynamics, reward: Floats, discount: float, values: Floats, policy: Indices, system: Floats
) -> None:
    """By Gaussian elimination, in a `system` of zeros."""
    for state in range(len(values)):
        system[state, state], values[state] = 1.0, 0.0
        if policy[state] != NONE:
            row, values[state] = dynamics.row[policy[state]], reward[policy[state]]
            for k in range(dynamics.first_outcome[row], dynamics.first_outcome[row + 1]):
                system[state, dynamics.successor[k]] -= discount * dynamics.probability[k]
    solve_densely(system, values)


@kernel
def solve_densely(system: Floats, values: Floats) -> None:
    """Turn `values` from the right-hand side into the solution. The diagonal dominates, so no rows need swapping."""
    n = unsigned(len(values))
    for i in range(n):
        for below in range(i + ONE, n):
            if system[below, i] != 0:
                factor = system[below, i] / system[i, i]
                values[below] -= factor * values[i]
                target, source = system[below, i + ONE :], system[i, i + ONE :]
                for j in range(len(target)):
                    target[j] -= factor * source[j]
    for done in range(len(values)):
        i = unsigned(len(values) - 1 - done)
        value = values[i]
        for j in range(i + ONE, n):
            if system[i, j] != 0:
                value -= system[i, j] * values[j]
        values[i] = value / system[i, i]
