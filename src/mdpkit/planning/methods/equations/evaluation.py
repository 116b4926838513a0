"""Evaluate a policy by solving its linear equations, with as complete an elimination as pays."""

import numpy as np

from mdpkit.planning.certify.elimination import Factor, factorise, solve
from mdpkit.planning.graph.strong_components import components_of
from mdpkit.planning.methods import tuning
from mdpkit.planning.methods.equations.krylov import System, bicgstab
from mdpkit.planning.methods.equations.preconditioner import Preconditioner
from mdpkit.planning.methods.iteration import Round
from mdpkit.planning.methods.ordering import minimum_degree_places
from mdpkit.planning.monitor import record
from mdpkit.planning.operators.chain import Chain, sweep
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import Floats, Indices


class Evaluator:
    """Exact elimination while little fills in, and else BiCGSTAB. Where that fails, elimination at nearly any price.

    Attributes:
        eliminates: Whether exact elimination is worth a try.
    """

    def __init__(self, problem: Problem) -> None:
        is_tiny = problem.dynamics.n_states <= tuning.MOST_DENSE_STATES
        # With a discount, BiCGSTAB seldom needs many iterations, unless the chain is nearly deterministic.
        self.eliminates = problem.discount == 1 or is_tiny or problem.dynamics.mean_row_length < 1.5
        self._preconditioner, self._roughest = Preconditioner(), tuning.ROUGHEST_AFTER_ELIMINATION
        self._allowance, self._failures, self._insists, self._last_work = tuning.ELIMINATION_ALLOWANCE, 0, False, 0
        self._places: Indices | None = None

    def take_order(self) -> None:
        """The states have been renumbered along the flow of value."""
        self._places, self._last_work, self._preconditioner.is_ordered = None, 0, True

    def insist(self) -> None:
        """From now on eliminate exactly if at all possible, since only that keeps every digit."""
        if not self._insists:
            self._insists = self.eliminates = True

    def eliminate(self, problem: Problem, chain: Chain, values: Floats) -> float | None:
        """Put the chain's exact values in `values`, and return the work; or None if that has proved too dear."""
        if not self.eliminates:
            return None
        factor, self.eliminates = self._exact_factor(problem, chain), False
        if factor is None or (exact := solve(factor, chain.reward)) is None:
            return None
        record("elimination", factor.work)
        values[:], self.eliminates = exact, True
        return factor.work

    def correct(self, problem: Problem, chain: Chain, values: Floats, turn: Round, budget: float) -> tuple[bool, float]:
        """Shrink the error of `values` as `turn` asks, at the cost of about `budget` multiplications at most.

        Returns whether that got anywhere, and what it cost.
        """
        if (work := self.eliminate(problem, chain, values)) is not None:
            return True, 12 * problem.sweep_work + work
        residual, scale = _residual(problem, chain, values), turn.scale
        system = self._preconditioner.system(problem, chain, residual if scale is None else residual / scale, scale)
        most = min(tuning.KRYLOV_LIMIT << min(self._failures, 4), self._preconditioner.patience)
        limit, reduction = int(min(most, budget / system.work)), turn.reduction
        if system.price:  # Make the most of it.
            reduction = min(reduction, max(self._roughest, 0.3 / turn.excess))
        correction, reached, iterations = bicgstab(system, reduction, limit)
        record("BiCGSTAB", work := (iterations + 2) * system.work, iterations)
        self._preconditioner.review(system, iterations, limit, work)

        has_failed = not reached < 0.5 and limit >= tuning.KRYLOV_LIMIT
        if is_usable := reached < 1 and correction.max() < 1e290 and correction.min() > -1e290:
            if system.ignores_constant:
                correction += _residual(problem, chain, values + correction).mean() / (1 - problem.discount)
            values += correction if scale is None else correction * scale
            if system.price and scale is None:
                has_failed |= self._review_roughness(correction)
        self._review_elimination(problem, system, iterations, has_failed)
        return bool(is_usable and reached < 0.5), system.price + work

    def _review_roughness(self, correction: Floats) -> bool:
        """After an exact evaluation, the next could only raise the values. So if they fall, the last was too rough.

        Returns whether it was, though it was as fine as BiCGSTAB can make it.
        """
        if not -correction.min() > tuning.OVERSHOOT * correction.max():
            return False
        was_finest = self._roughest <= tuning.FINEST_EVALUATION
        self._roughest = max(self._roughest / 10, tuning.FINEST_EVALUATION)
        return was_finest

    def _review_elimination(self, problem: Problem, system: System, iterations: int, has_failed: bool) -> None:
        """Give exact elimination another try, if BiCGSTAB has proved dear or keeps failing."""
        if has_failed or system.price:
            self._failures = self._failures + 1 if has_failed else 0
        is_small = problem.dynamics.n_states < tuning.FEW_TO_ELIMINATE and not system.price
        is_hard = problem.discount == 1 and iterations >= 0.8 * tuning.KRYLOV_LIMIT
        if is_hard or self._failures >= (1 if is_small else tuning.MOST_FAILURES):
            self.insist()
        elif iterations > 2 * self._allowance and not self._insists:
            self._allowance, self.eliminates = float(iterations), True

    def _exact_factor(self, problem: Problem, chain: Chain) -> Factor | None:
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


def _residual(problem: Problem, chain: Chain, values: Floats) -> Floats:
    residual = np.empty(len(values))
    sweep(chain, problem.discount, values, residual, problem.sweep_work)
    return np.subtract(residual, values, out=residual)
