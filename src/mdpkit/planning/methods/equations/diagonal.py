"""The cheapest preconditioner: an incomplete LU factorisation that changes only the diagonal.

Eisenstat's trick applies it and the matrix together for the price of the matrix alone.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from mdpkit.planning.methods.equations.krylov import System
from mdpkit.planning.operators.chain import Chain
from mdpkit.planning.operators.rows import expectation
from mdpkit.support.arrays import ONE, Floats, Indices, signed, unsigned
from mdpkit.support.compiler import kernel


def diagonal_system(chain: Chain, discount: float, residual: Floats, scale: Floats | None, lumped: float) -> System:
    """The equations for the correction that removes `residual`, both in units of `scale`."""
    n, size = len(residual), int((chain.last - chain.first).sum()) + 1
    first, weight = np.zeros((2, n + 1), np.uint32), np.empty((2, size))
    row, successor = np.empty((2, 2, size), np.uint32)
    lower, upper = (_Triangle(first[i], row[i], successor[i], weight[i], chain.ascending) for i in range(2))
    diagonals, scale = np.empty((4, n)), np.empty(0) if scale is None else scale
    _factorise(chain, discount, lumped, scale, lower, upper, diagonals, np.empty(n, np.uint32))
    residual *= diagonals[0]
    _substitute(lower, residual, False)
    return System(residual, partial(_multiply, lower, upper, diagonals[1]), 1.5 * size + 12 * n)


class _Triangle(NamedTuple):
    """The entries of row s are `first[s]:first[s + 1]`. Each also knows its `row`."""

    first: Indices
    row: Indices
    successor: Indices
    probability: Floats
    ascending: bool


@kernel
def _factorise(
    chain: Chain,
    discount: float,
    lumped: float,
    scale: Floats,
    lower: _Triangle,
    upper: _Triangle,
    diagonals: Floats,
    back: Indices,
) -> None:
    """Split the chain into triangles, and divide their rows by the pivots.

    The share `lumped` of the dropped fill-in moves onto the diagonal, which speeds up smooth errors.
    Only a state's likeliest move upwards, to `back`, counts as a way back. That is exact for a birth-death chain.
    """
    inverse, excess, passed_on, returned = diagonals[0], diagonals[1], diagonals[2], diagonals[3]
    passed_on[:], back[:] = 0.0, 0
    n_lower = n_upper = unsigned(0)
    for state in range(unsigned(len(inverse))):
        down = up = fill = returning = likeliest = 0.0
        target, is_short = unsigned(0), chain.last[state] - chain.first[state] <= 8
        for k in range(chain.first[state], chain.last[state]):
            other, weight = chain.successor[k], discount * chain.probability[k]
            lower.row[n_lower], lower.successor[n_lower], lower.probability[n_lower] = state, other, weight
            upper.row[n_upper], upper.successor[n_upper], upper.probability[n_upper] = state, other, weight
            n_lower, n_upper = n_lower + unsigned(other < state), n_upper + unsigned(other > state)
            down, up = down + (weight if other < state else 0.0), up + (weight if other > state else 0.0)
            fill += weight * passed_on[other]
            if is_short:
                returning += weight * returned[other] if back[other] == state and other < state else 0.0
                if other > state and weight > likeliest:
                    target, likeliest = unsigned(other), weight
        lower.first[state + ONE], upper.first[state + ONE] = n_lower, n_upper
        diagonal = (1 - discount) + down + up if chain.first[state] < chain.last[state] else 1.0
        reciprocal = 1 / max(diagonal - returning - lumped * (fill - returning), 1e-14 * diagonal, 1e-300)
        inverse[state], excess[state] = reciprocal, diagonal * reciprocal - 2
        passed_on[state], returned[state], back[state] = up * reciprocal, likeliest * reciprocal, target
    for triangle in lower, upper:
        for k in range(triangle.first[-1]):
            row = triangle.row[k]
            triangle.probability[k] *= inverse[row] * (scale[triangle.successor[k]] / scale[row] if len(scale) else 1.0)


@kernel
def _substitute(triangle: _Triangle, x: Floats, backwards: bool) -> None:
    """Short rows are taken entry by entry, which spares a mispredicted branch at the end of each."""
    n, size = len(x), signed(triangle.first[-1])
    if size > 6 * n:
        for index in range(n):
            row = unsigned(n - 1 - index if backwards else index)
            x[row] += expectation(triangle, triangle.first[row], triangle.first[row + ONE], x)
    else:
        for index in range(size):
            k = unsigned(size - 1 - index if backwards else index)
            x[triangle.row[k]] += triangle.probability[k] * x[triangle.successor[k]]


@kernel
def _multiply(lower: _Triangle, upper: _Triangle, excess: Floats, x: Floats, step: Floats, image: Floats) -> None:
    """`step` = U⁻¹x, and `image` = L⁻¹·A·U⁻¹x."""
    for i in range(unsigned(len(x))):
        step[i] = x[i]
    _substitute(upper, step, True)
    for i in range(unsigned(len(x))):
        image[i] = x[i] + excess[i] * step[i]
    _substitute(lower, image, False)
    for i in range(unsigned(len(x))):
        image[i] += step[i]
