"""Evaluate a policy by solving its linear equations, with whichever solver suits them."""

from functools import cached_property

import numpy as np

from mdpkit.planning.certify.elimination import Factor, factorise, solve
from mdpkit.planning.graph.strong_components import components_of
from mdpkit.planning.methods import tuning
from mdpkit.planning.methods.krylov import Krylov
from mdpkit.planning.methods.ordering import minimum_degree_places
from mdpkit.planning.monitor import record
from mdpkit.planning.operators.chain import Chain, sweep
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import Floats, Indices


class Evaluator:
    """Elimination while little fills in; else BiCGSTAB; and where that fails, elimination at nearly any price.

    Attributes:
        eliminates: Whether elimination is worth a try.
    """

    def __init__(self, problem: Problem) -> None:
        self._n_states = problem.dynamics.n_states
        self._allowance, self._failures, self._insists = tuning.ELIMINATION_ALLOWANCE, 0, False
        is_tiny = self._n_states <= tuning.MOST_DENSE_STATES
        # With a discount, BiCGSTAB seldom needs many iterations, unless the chain is nearly deterministic.
        self.eliminates = problem.discount == 1 or is_tiny or problem.dynamics.mean_row_length < 1.5
        self.forget_order()

    def forget_order(self) -> None:
        """The states have been renumbered."""
        self._places: Indices | None = None
        self._last_work = 0

    def insist(self) -> None:
        """From now on eliminate if at all possible, since only that keeps every digit."""
        if not self._insists:
            self._insists = self.eliminates = True

    def eliminate(self, problem: Problem, chain: Chain, values: Floats) -> float | None:
        """Put the chain's exact values in `values`, and return the work; or None if that has proved too dear."""
        if not self.eliminates:
            return None
        factor, found = self._factor(problem, chain), None
        if factor is not None:
            exact, error = solve(factor, chain.reward)
            record("elimination", factor.work)
            if not np.isnan(error):
                values[:], found = exact, factor.work
        self.eliminates = found is not None
        return found

    def correct(
        self, problem: Problem, chain: Chain, values: Floats, scale: Floats | None, reduction: float, budget: float
    ) -> tuple[bool, float]:
        """Shrink the residual of `values`, relative to `scale`, at the cost of about `budget` multiplications at most.

        Returns whether that got anywhere, and what it cost.
        """
        iteration = tuning.KRYLOV_ITERATION * problem.sweep_work
        if (work := self.eliminate(problem, chain, values)) is not None:
            return True, 2 * iteration + work
        residual, discount = np.empty(len(values)), problem.discount
        sweep(chain, discount, values, values, residual, problem.sweep_work)
        residual -= values
        limit = int(min(tuning.KRYLOV_LIMIT << min(self._failures, 4), budget / iteration))
        correction, reached, iterations = self._krylov.correction(chain, discount, residual, scale, reduction, limit)
        record("BiCGSTAB", (iterations + 2) * iteration, iterations)
        self._failures += not reached < 0.5 and limit >= tuning.KRYLOV_LIMIT
        if self._failures >= (1 if len(values) < 10_000 else 3) or (discount == 1 and iterations >= 80):
            self.insist()
        elif iterations > 2 * self._allowance and not self._insists:  # Now even a dearer elimination would pay.
            self._allowance, self.eliminates = float(iterations), True
        is_usable = reached < 1 and correction.max() < 1e290 and correction.min() > -1e290
        if is_usable:
            values += correction
        return bool(is_usable and reached < 0.5), (iterations + 2) * iteration

    @cached_property
    def _krylov(self) -> Krylov:
        return Krylov(self._n_states)

    def _factor(self, problem: Problem, chain: Chain) -> Factor | None:
        """Depth first, little fills in if the chain is mostly acyclic, restarts at a few states, or is a line."""
        components = components_of(chain.first, chain.last, chain.successor)
        budget = self._allowance * problem.sweep_work + tuning.CHEAP_ELIMINATION

        def in_sparse_order(places: Indices, budget: float) -> Factor | None:
            order = np.lexsort((places, components.component)).astype(np.uint32)
            return factorise(chain, problem.discount, order, min(budget, tuning.DEAREST_ELIMINATION))

        if self._places is None:
            factor = factorise(chain, problem.discount, components.order, budget)
        else:
            factor = in_sparse_order(self._places, budget + 3 * self._last_work)
        if factor is None and self._insists:
            self._places = minimum_degree_places(chain)
            factor = in_sparse_order(self._places, np.inf)
            self._last_work = factor.work if factor else 0
        return factor
