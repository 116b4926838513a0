"""Evaluate a policy by elimination: for small chains, and for those on which iteration fails."""

from typing import TYPE_CHECKING

import numpy as np

from mdpkit.arrays import Floats, offsets, owners, ranges
from mdpkit.compiler import kernel
from mdpkit.planning.chain import Chain

if TYPE_CHECKING:
    from scipy import sparse

LARGEST_DENSE = 99
_MOST_MULTIPLICATIONS = 2e10


def dense_correction(chain: Chain, discount: float, residual: Floats) -> Floats | None:
    """x with (I - discount·P)x = residual, or None if that is singular."""
    matrix = np.zeros((len(residual), len(residual)))
    _fill(chain, discount, matrix)
    try:
        return np.linalg.solve(matrix, residual).astype(np.float64, copy=False)
    except np.linalg.LinAlgError:
        return None


@kernel
def _fill(chain: Chain, discount: float, matrix: Floats) -> None:
    for state in range(len(matrix)):
        # Adding up what leaves keeps the digits of a small leak, which 1 - p would lose.
        diagonal = 1 - discount if chain.first[state] < chain.last[state] else 1.0
        for k in range(chain.first[state], chain.last[state]):
            if chain.successor[k] != state:
                matrix[state, chain.successor[k]] -= discount * chain.probability[k]
                diagonal += discount * chain.probability[k]
        matrix[state, state] = diagonal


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
