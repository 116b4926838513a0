"""Evaluate a policy by solving its linear equations, with whichever solver suits them."""

import numpy as np

from mdpkit.arrays import Floats
from mdpkit.planning.chain import Chain, sweep
from mdpkit.planning.components import strong_components
from mdpkit.planning.methods import direct
from mdpkit.planning.methods.elimination import eliminate
from mdpkit.planning.methods.krylov import Krylov
from mdpkit.planning.problem import Problem

KRYLOV_ITERATION = 6
"""Roughly what an iteration of BiCGSTAB costs, in Jacobi sweeps."""


class Evaluator:
    """Dense elimination for tiny chains; sparse elimination while little fills in; BiCGSTAB; and last, SuperLU."""

    def __init__(self, problem: Problem) -> None:
        n_states = problem.dynamics.n_states
        self._krylov = Krylov(n_states) if n_states > direct.LARGEST_DENSE else None
        # With a discount, BiCGSTAB seldom needs many iterations, unless the chain is nearly deterministic.
        self._allowance, self._eliminates = 8.0, problem.discount == 1 or problem.dynamics.mean_row_length < 1.5
        self._failures, self._needs_superlu = 0, False

    def eliminate(self, problem: Problem, chain: Chain, values: Floats) -> bool:
        """Make `values` exact, unless that has proved or now proves too dear."""
        if not self._eliminates or self._krylov is None:
            return False
        components = strong_components(problem.dynamics, policy=chain.pair)
        exact = eliminate(chain, problem.discount, components, self._allowance * problem.sweep_work + 1e5)
        self._eliminates = exact is not None and _is_tame(exact)
        if exact is not None and self._eliminates:
            values[:] = exact
        return self._eliminates

    def correct(
        self, problem: Problem, chain: Chain, values: Floats, scale: Floats | None, reduction: float, budget: float
    ) -> tuple[bool, int]:
        """Shrink the residual of `values`, relative to `scale`, at the cost of about `budget` sweeps at most.

        Returns whether that got anywhere, and what it cost in sweeps.
        """
        if self.eliminate(problem, chain, values):
            return True, 2 * KRYLOV_ITERATION
        residual, discount = np.empty(len(values)), problem.discount
        sweep(chain, discount, values, residual, problem.sweep_work)
        residual -= values
        reached, iterations = 0.0, 0
        if self._krylov is None:
            correction = direct.dense_correction(chain, discount, residual)
        elif self._needs_superlu:
            correction = direct.sparse_correction(chain, discount, residual)
            self._needs_superlu = correction is not None
        else:
            limit = int(min(100 << min(self._failures, 4), budget / KRYLOV_ITERATION))
            correction, reached, iterations = self._krylov.correction(
                chain, discount, residual, scale, reduction, limit
            )
            if not reached < 0.5 and limit >= 100:
                self._failures += 1
                self._needs_superlu = self._failures == (2 if len(values) < 10_000 else 4)
            if iterations > 2 * self._allowance:  # Now even a dearer elimination would pay.
                self._allowance, self._eliminates = float(iterations), True
        if correction is None or not (reached < 1 and _is_tame(correction)):
            return False, (iterations + 2) * KRYLOV_ITERATION
        values += correction
        return reached < 0.5, (iterations + 2) * KRYLOV_ITERATION


def _is_tame(values: Floats) -> bool:
    return bool(values.max() < 1e290 and values.min() > -1e290)
