"""Evaluate a policy by solving its linear equations, with whichever solver suits them."""

from copy import copy
from typing import NamedTuple

import numpy as np

from mdpkit.arrays import Floats
from mdpkit.planning.chain import Chain, sweep
from mdpkit.planning.components import Components, strong_components
from mdpkit.planning.methods import direct
from mdpkit.planning.methods.elimination import eliminate
from mdpkit.planning.methods.krylov import Krylov
from mdpkit.planning.problem import Problem

KRYLOV_ITERATION = 6
"""Roughly what an iteration of BiCGSTAB costs, in Jacobi sweeps."""

LOG = False


class Evaluation(NamedTuple):
    worked: bool
    is_exact: bool
    sweeps: float
    """What it cost, in Jacobi sweeps."""


class Evaluator:
    """Dense elimination for tiny chains; sparse elimination while little fills in; BiCGSTAB; and last, SuperLU."""

    def __init__(self, n_states: int) -> None:
        self._krylov = Krylov(n_states) if n_states > direct.LARGEST_DENSE else None
        self.components: Components | None = None
        """Those of the whole problem, which save finding each policy's own for as long as little fills in."""
        self._allowance, self._eliminates = 8.0, True
        self._failures, self._needs_superlu = 0, False

    def sibling(self) -> "Evaluator":
        """One that knows what this has learned, with memory of its own."""
        other = copy(self)
        other._krylov = self._krylov and self._krylov.sibling()
        return other

    def eliminate(self, problem: Problem, chain: Chain, values: Floats) -> bool:
        """Make `values` exact, unless that has proved or now proves too dear."""
        if not self._eliminates or self._krylov is None:
            return False
        exact, budget = None, self._allowance * problem.sweep_work + 1e5
        if self.components is not None:
            exact = eliminate(chain, problem.discount, self.components, problem.sweep_work)
        if exact is None:
            self.components = None
            exact = eliminate(chain, problem.discount, strong_components(problem.dynamics, policy=chain.pair), budget)
        self._eliminates = exact is not None and _is_tame(exact)
        if exact is not None and self._eliminates:
            values[:] = exact
        return self._eliminates

    def correct(
        self, problem: Problem, chain: Chain, values: Floats, scale: Floats | None, reduction: float, budget: float
    ) -> Evaluation:
        """Shrink the residual of `values`, relative to `scale`, at the cost of about `budget` sweeps at most."""
        if self.eliminate(problem, chain, values):
            return Evaluation(True, True, 2 * KRYLOV_ITERATION)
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
            correction, reached, iterations = self._krylov.correction(chain, discount, residual, scale, reduction, limit)
            if LOG: print("   krylov", iterations, reached)
            if not reached < 0.5 and limit >= 100:
                self._failures += 1
                self._needs_superlu = self._failures == 2
            if iterations > 2 * self._allowance:  # Now even a dearer elimination would pay.
                self._allowance, self._eliminates = float(iterations), True
        if correction is None or not (reached < 1 and _is_tame(correction)):
            return Evaluation(False, False, (iterations + 2) * KRYLOV_ITERATION)
        values += correction
        return Evaluation(reached < 0.5, False, (iterations + 2) * KRYLOV_ITERATION)


def _is_tame(values: Floats) -> bool:
    return bool(values.max() < 1e290 and values.min() > -1e290)
