"""Evaluate a policy by BiCGSTAB (van der Vorst, 1992), for chains that mix slowly or are periodic.

The preconditioner is an incomplete LU factorisation that changes only the diagonal. Eisenstat's trick then applies
it and the matrix together for the price of the matrix alone.
"""

from typing import NamedTuple

import numpy as np

from mdpkit.arrays import Floats, Indices, unsigned
from mdpkit.compiler import inlined, kernel
from mdpkit.planning.methods.sweeps import Chain

_LUMPED = 0.7
"""The share of the dropped fill-in that moves onto the diagonal. It speeds up smooth errors; 1 is unstable."""


class _Triangle(NamedTuple):
    """Entries in the order of substitution. Listing them flat spares a branch at the end of each short row."""

    row: Indices
    column: Indices
    weight: Floats

    def head(self, size: int) -> "_Triangle":
        return _Triangle(self.row[:size], self.column[:size], self.weight[:size])


@inlined
def _chance(chain: Chain, state: int, successor: int) -> float:
    total = 0.0
    for k in range(chain.first[state], chain.last[state]):
        total += chain.probability[k] * (chain.successor[k] == successor)
    return total


@kernel
def _factorise(
    chain: Chain, discount: float, scale: Floats, lower: _Triangle, upper: _Triangle, diagonals: Floats
) -> tuple[int, int]:
    """Split the chain into triangles, with rows divided by their pivots. Returns the triangles' sizes."""
    inverse, excess, upward = diagonals[0], diagonals[1], diagonals[2]
    n_lower = n_upper = unsigned(0)
    for state in range(unsigned(len(inverse))):
        first_lower, first_upper = n_lower, n_upper
        away = up = fill = returning = 0.0
        for k in range(chain.first[state], chain.last[state]):
            successor, weight = chain.successor[k], discount * chain.probability[k]
            away += weight * (successor != state)
            up += weight * (successor > state)
            lower.row[n_lower], lower.column[n_lower], lower.weight[n_lower] = state, successor, weight
            upper.row[n_upper], upper.column[n_upper], upper.weight[n_upper] = state, successor, weight
            n_lower += unsigned(successor < state)
            n_upper += unsigned(successor > state)
        for k in range(first_lower, n_lower):
            other = lower.column[k]
            fill += lower.weight[k] * inverse[other] * upward[other]
            if chain.last[other] - chain.first[other] <= 5:  # In a longer row, the way back matters too little.
                returning += lower.weight[k] * inverse[other] * discount * _chance(chain, other, state)
        diagonal = (1 - discount) + away if chain.first[state] < chain.last[state] else 1.0
        reciprocal = 1 / max(diagonal - returning - _LUMPED * (fill - returning), 1e-14 * diagonal, 1e-300)
        inverse[state], excess[state], upward[state] = reciprocal, diagonal * reciprocal - 2, up
        for k in range(first_lower, n_lower):
            lower.weight[k] *= reciprocal * (scale[lower.column[k]] / scale[state] if len(scale) else 1.0)
        for k in range(first_upper, n_upper):
            upper.weight[k] *= reciprocal * (scale[upper.column[k]] / scale[state] if len(scale) else 1.0)
    return int(n_lower), int(n_upper)


@kernel
def _forward(lower: _Triangle, x: Floats) -> None:
    for k in range(unsigned(len(lower.row))):
        x[lower.row[k]] += lower.weight[k] * x[lower.column[k]]


@inlined
def _backward(upper: _Triangle, x: Floats) -> None:
    for index in range(len(upper.row) - 1, -1, -1):
        k = unsigned(index)
        x[upper.row[k]] += upper.weight[k] * x[upper.column[k]]


@inlined
def _multiply(lower: _Triangle, upper: _Triangle, excess: Floats, x: Floats, step: Floats, image: Floats) -> None:
    """`step` = U⁻¹x, and `image + step` = L⁻¹·A·U⁻¹x. `step` must hold a copy of x."""
    _backward(upper, step)
    for i in range(len(x)):
        image[i] = x[i] + excess[i] * step[i]
    _forward(lower, image)


@kernel
def _iterate(lower: _Triangle, upper: _Triangle, excess: Floats, vectors: Floats, rho: float) -> tuple[float, float]:
    """One iteration. Returns the next rho and the squared norm of the residual."""
    solution, residual, shadow, direction = vectors[0], vectors[1], vectors[2], vectors[3]
    step, image, second_image = vectors[4], vectors[5], vectors[6]
    n = len(excess)
    _multiply(lower, upper, excess, direction, step, image)
    along = 0.0
    for i in range(n):
        image[i] += step[i]
        along += shadow[i] * image[i]
    alpha = rho / along
    for i in range(n):
        solution[i] += alpha * step[i]
        residual[i] = step[i] = residual[i] - alpha * image[i]
    _multiply(lower, upper, excess, residual, step, second_image)
    overlap, length = 0.0, 1e-300
    for i in range(n):
        second_image[i] += step[i]
        overlap += second_image[i] * residual[i]
        length += second_image[i] * second_image[i]
    omega = overlap / length
    next_rho = norm = 0.0
    for i in range(n):
        solution[i] += omega * step[i]
        residual[i] -= omega * second_image[i]
        next_rho += shadow[i] * residual[i]
        norm += residual[i] * residual[i]
    beta = next_rho / rho * alpha / omega
    for i in range(n):
        direction[i] = step[i] = residual[i] + beta * (direction[i] - omega * image[i])
    return next_rho, norm


def _triangle(size: int) -> _Triangle:
    return _Triangle(np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size))


class Krylov:
    """Solves (I - discount·P)x = residual for one chain after another, reusing its memory."""

    def __init__(self, n_states: int) -> None:
        self._vectors, self._diagonals = np.empty((7, n_states)), np.empty((3, n_states))
        self._triangles = _triangle(0), _triangle(0)

    def correction(
        self, chain: Chain, discount: float, residual: Floats, scale: Floats | None, reduction: float, limit: int
    ) -> tuple[Floats, float, int]:
        """Iterate at most `limit` times to shrink `residual / scale` by the factor `reduction`.

        Returns x, the factor reached (not a number after a breakdown) and the number of iterations.
        """
        size = int((chain.last - chain.first).sum()) + 1
        if size > len(self._triangles[0].row):
            self._triangles = _triangle(size + size // 2), _triangle(size + size // 2)
        sizes = _factorise(chain, discount, np.empty(0) if scale is None else scale, *self._triangles, self._diagonals)
        lower, upper = map(_Triangle.head, self._triangles, sizes)

        inverse, excess, _ = self._diagonals
        solution, remaining = self._vectors[:2]
        np.multiply(residual if scale is None else residual / scale, inverse, out=remaining)
        _forward(lower, remaining)
        unit = max(remaining.max(), -remaining.min(), 1e-300)
        remaining /= unit
        solution[:], self._vectors[2:5] = 0, remaining
        rho = norm = start = np.einsum("i,i", remaining, remaining)
        iterations = 0
        while iterations < limit and norm > start * reduction**2:
            rho, norm = _iterate(lower, upper, excess, self._vectors, rho)
            iterations += 1
        solution *= unit if scale is None else unit * scale
        return solution, float(norm / start) ** 0.5, iterations
