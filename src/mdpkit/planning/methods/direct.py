"""Evaluate a policy by elimination: for small chains, and for those on which iteration fails."""

from typing import TYPE_CHECKING

import numpy as np

from mdpkit.arrays import NONE, Floats, Indices, offsets, owners, ranges, signed
from mdpkit.compiler import inlined, kernel
from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.bellman import row_expectation
from mdpkit.planning.chain import Chain

if TYPE_CHECKING:
    from scipy import sparse

LARGEST_DENSE = 99
_MOST_MULTIPLICATIONS = 2e10


def dense_correction(chain: Chain, discount: float, residual: Floats) -> Floats | None:
    """x with (I - discount·P)x = residual, or None if that is singular."""
    try:
        return np.linalg.solve(_matrix(chain, discount), residual).astype(np.float64, copy=False)
    except np.linalg.LinAlgError:
        return None


@inlined
def _fill_row(row: Floats, state: int, first: int, last: int, moves: Chain | Dynamics, discount: float) -> None:
    # Adding up what leaves keeps the digits of a small leak, which 1 - p would lose.
    diagonal = 1 - discount if first < last else 1.0
    for k in range(first, last):
        if moves.successor[k] != state:
            row[moves.successor[k]] -= discount * moves.probability[k]
            diagonal += discount * moves.probability[k]
    row[state] = diagonal


@kernel
def _matrix(chain: Chain, discount: float) -> Floats:
    matrix = np.zeros((len(chain.pair), len(chain.pair)))
    for state in range(len(matrix)):
        _fill_row(matrix[state], state, chain.first[state], chain.last[state], chain, discount)
    return matrix


@kernel
def policy_iteration(dynamics: Dynamics, reward: Floats, discount: float, values: Floats, policy: Indices) -> None:
    """Howard's method for a tiny discounted problem, in one call, since there the calls cost more than the work."""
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
            first = last = 0
            if policy[state] != NONE:
                row, system[state, n] = dynamics.row[policy[state]], reward[policy[state]]
                first, last = signed(dynamics.first_outcome[row]), signed(dynamics.first_outcome[row + 1])
            _fill_row(system[state], state, first, last, dynamics, discount)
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


def sparse_correction(chain: Chain, discount: float, residual: Floats) -> Floats | None:
    from scipy import sparse

    n, lengths = len(residual), chain.last - chain.first
    places, rows = ranges(chain.first, lengths), owners(offsets(lengths))
    columns = chain.successor[places]
    moves = sparse.csr_array((discount * chain.probability[places] * (rows != columns), (rows, columns)), shape=(n, n))
    diagonal = np.where(lengths > 0, 1 - discount + moves.sum(axis=1), 1.0)
    return eliminated(sparse.diags_array(diagonal) - moves, residual)


def eliminated(matrix: "sparse.csr_array", target: Floats) -> Floats | None:
    """x with matrix·x = target; None if that is singular, or its factors might fill the memory or take minutes."""
    from scipy.sparse.linalg import splu

    if not _is_affordable(matrix.tocsr()):
        return None
    try:
        return np.asarray(splu(matrix.tocsc()).solve(target), np.float64)
    except RuntimeError:
        return None


def _is_affordable(moves: "sparse.csr_array") -> bool:
    """Whether elimination within the envelope of a Cuthill–McKee order, which SuperLU beats, is affordable."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    order = reverse_cuthill_mckee(moves, symmetric_mode=False)
    place = np.argsort(order)
    rows, columns = (place[ends] for ends in moves.nonzero())
    reach = np.zeros(len(order))
    np.maximum.at(reach, np.maximum(rows, columns), np.abs(rows - columns))
    return bool(reach @ reach <= _MOST_MULTIPLICATIONS)
