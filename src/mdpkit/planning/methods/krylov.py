"""Evaluate a policy by BiCGSTAB (van der Vorst, 1992), for chains that mix slowly or are periodic.

The preconditioner is an incomplete LU factorisation that changes only the diagonal. Eisenstat's trick then applies
it and the matrix together for the price of the matrix alone.
"""

from typing import NamedTuple

import numpy as np

from mdpkit.planning.operators.chain import Chain
from mdpkit.planning.operators.rows import expectation
from mdpkit.support.arrays import ONE, Floats, Indices, signed, unsigned
from mdpkit.support.compiler import inlined, kernel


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


@inlined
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
def _begin(lower: _Triangle, inverse: Floats, residual: Floats, vectors: Floats) -> tuple[float, float]:
    """Set up the vectors for a residual scaled to a largest entry of 1. Returns that unit, and the squared norm."""
    remaining, unit, norm = vectors[1], 1e-300, 0.0
    for i in range(len(residual)):
        remaining[i] = residual[i] * inverse[i]
    _substitute(lower, remaining, False)
    for i in range(len(residual)):
        unit = max(unit, abs(remaining[i]))
    for i in range(len(residual)):
        entry = remaining[i] * (1 / unit)
        vectors[0, i], vectors[1, i], vectors[2, i], vectors[3, i], vectors[4, i] = 0.0, entry, entry, entry, entry
        norm += entry * entry
    return unit, norm


@inlined
def _multiply(lower: _Triangle, upper: _Triangle, excess: Floats, x: Floats, step: Floats, image: Floats) -> None:
    """`step` = U⁻¹x, and `image + step` = L⁻¹·A·U⁻¹x. `step` must hold a copy of x."""
    _substitute(upper, step, True)
    for i in range(len(x)):
        image[i] = x[i] + excess[i] * step[i]
    _substitute(lower, image, False)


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


class Krylov:
    """Solves (I - discount·P)x = residual for one chain after another, reusing its memory."""

    def __init__(self, n_states: int) -> None:
        self._vectors, self._diagonals = np.empty((7, n_states)), np.empty((4, n_states))
        self._lumped = 0.6
        self._back = np.empty(n_states, np.uint32)
        self._lower = self._upper = self._triangle(0, False)

    def _triangle(self, size: int, ascending: bool) -> _Triangle:
        first = np.zeros(len(self._back) + 1, np.uint32)
        return _Triangle(first, np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size), ascending)

    def correction(
        self, chain: Chain, discount: float, residual: Floats, scale: Floats | None, reduction: float, limit: int
    ) -> tuple[Floats, float, int]:
        """Iterate at most `limit` times to shrink `residual / scale` by the factor `reduction`.

        Returns x, the factor reached (not a number after a breakdown) and the number of iterations.
        """
        size = int((chain.last - chain.first).sum()) + 1
        if size > len(self._lower.row) or chain.ascending != self._lower.ascending:
            self._lower, self._upper = (self._triangle(size + size // 2, chain.ascending) for _ in range(2))
        lower, upper, (inverse, excess, *_) = self._lower, self._upper, self._diagonals
        _factorise(
            chain,
            discount,
            self._lumped,
            np.empty(0) if scale is None else scale,
            lower,
            upper,
            self._diagonals,
            self._back,
        )
        unit, start = _begin(lower, inverse, residual if scale is None else residual / scale, self._vectors)
        rho, norm, iterations = start, start, 0
        while iterations < limit and norm > start * reduction**2:
            rho, norm = _iterate(lower, upper, excess, self._vectors, rho)
            iterations += 1
        if iterations > 25:  # The errors are smooth, as in diffusion, or else lumping has overshot.
            self._lumped = 0.95 if self._lumped < 0.9 or iterations < limit else 0.0
        solution = self._vectors[0]
        solution *= unit if scale is None else unit * scale
        return solution, (norm / start) ** 0.5 if start else 0.0, iterations
