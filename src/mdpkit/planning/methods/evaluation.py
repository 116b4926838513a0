"""Evaluate a policy by solving its linear equations, with whichever solver suits them."""

from functools import cached_property

import numpy as np

from mdpkit.planning.chain import Chain, sweep
from mdpkit.planning.components import components_of
from mdpkit.planning.methods import howard
from mdpkit.planning.methods.elimination import Eliminated, eliminate, sparse_places
from mdpkit.planning.methods.krylov import Krylov
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import Floats, Indices

KRYLOV_ITERATION = 6
"""Roughly what an iteration of BiCGSTAB costs, in Jacobi sweeps."""

CHEAP, DEAREST = 1e6, 1e9
"""The multiplications that elimination may always take, and that it may never exceed."""


class Evaluator:
    """Elimination while little fills in; else BiCGSTAB; and where that fails, elimination at nearly any price."""

    def __init__(self, problem: Problem) -> None:
        self._n_states = problem.dynamics.n_states
        self._allowance, self._failures, self._insists = 8.0, 0, False
        is_tiny = self._n_states <= howard.MOST_STATES
        # With a discount, BiCGSTAB seldom needs many iterations, unless the chain is nearly deterministic.
        self.eliminates = problem.discount == 1 or is_tiny or problem.dynamics.mean_row_length < 1.5
        self._places: Indices | None = None
        self._last_work = 0

    @cached_property
    def _krylov(self) -> Krylov:
        return Krylov(self._n_states)

    def insist(self) -> None:
        """From now on eliminate if at all possible, since only that keeps every digit."""
        if not self._insists:
            self._insists = self.eliminates = True

    def eliminate(self, problem: Problem, chain: Chain) -> Eliminated | None:
        """The chain's exact values, unless that has proved or now proves too dear."""
        if not self.eliminates:
            return None
        components, found = components_of(chain.first, chain.last, chain.successor), None
        budget = self._allowance * problem.sweep_work + CHEAP

        def in_sparse_order(budget: float) -> Eliminated | None:
            assert self._places is not None
            order = np.lexsort((self._places, components.component)).astype(np.uint32)
            return eliminate(chain, problem.discount, components._replace(order=order), min(budget, DEAREST))

        if self._places is None:
            found = eliminate(chain, problem.discount, components, budget)
        else:
            found = in_sparse_order(budget + 3 * self._last_work)
        if found is None and self._insists:
            self._places = sparse_places(chain)
            found = in_sparse_order(DEAREST)
            self._last_work = found.work if found else 0
        self.eliminates = found is not None
        return found

    def correct(
        self, problem: Problem, chain: Chain, values: Floats, scale: Floats | None, reduction: float, budget: float
    ) -> tuple[bool, float]:
        """Shrink the residual of `values`, relative to `scale`, at the cost of about `budget` sweeps at most.

        Returns whether that got anywhere, and what it cost in sweeps.
        """
        if found := self.eliminate(problem, chain):
            values[:] = found.values
            return True, 2 * KRYLOV_ITERATION + found.work / problem.sweep_work
        residual, discount = np.empty(len(values)), problem.discount
        sweep(chain, discount, values, residual, problem.sweep_work)
        residual -= values
        limit = int(min(100 << min(self._failures, 4), budget / KRYLOV_ITERATION))
        correction, reached, iterations = self._krylov.correction(chain, discount, residual, scale, reduction, limit)
        self._failures += not reached < 0.5 and limit >= 100
        if self._failures >= (1 if len(values) < 10_000 else 3) or (discount == 1 and iterations >= 80):
            self.insist()
        elif iterations > 2 * self._allowance and not self._insists:  # Now even a dearer elimination would pay.
            self._allowance, self.eliminates = float(iterations), True
        is_usable = reached < 1 and correction.max() < 1e290 and correction.min() > -1e290
        if is_usable:
            values += correction
        return bool(is_usable and reached < 0.5), (iterations + 2) * KRYLOV_ITERATION
