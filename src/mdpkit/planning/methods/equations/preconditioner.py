"""Which preconditioner BiCGSTAB gets for each policy."""

import numpy as np

from mdpkit.planning.certify.elimination import Dropping
from mdpkit.planning.methods import tuning
from mdpkit.planning.methods.equations.diagonal import diagonal_system
from mdpkit.planning.methods.equations.incomplete import incomplete_system
from mdpkit.planning.methods.equations.krylov import System
from mdpkit.planning.operators.chain import Chain
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import Floats


class Preconditioner:
    """The diagonal one at first. Once the states are `is_ordered`, an elimination that grows finer as needed."""

    def __init__(self) -> None:
        self.is_ordered, self._lumped, self._level, self._many = False, 0.6, 0, tuning.MANY_ITERATIONS
        self._budget = self._offer_for_finer = 0.0

    @property
    def patience(self) -> float:
        """The iterations after which it is better to stop, and make a finer one."""
        return 2 * self._many if self.is_ordered and self._level < len(tuning.DROPPING) else np.inf

    def system(self, problem: Problem, chain: Chain, residual: Floats, scale: Floats | None) -> System:
        """With a finer one if that is worth its price, and else with one like the last."""

        def at(level: int, budget: float) -> System | None:
            return incomplete_system(problem, chain, residual, scale, Dropping(*tuning.DROPPING[level]), budget)

        found, offer, self._offer_for_finer = None, self._offer_for_finer, 0.0
        if offer and (found := at(self._level, offer)):
            self._level, self._budget = self._level + 1, max(self._budget, 2 * offer)
        elif offer:
            self._many *= 2
        while not found and self._level:
            if not (found := at(self._level - 1, self._budget)):
                self._level -= 1
        return found or diagonal_system(chain, problem.discount, residual, scale, self._lumped)

    def review(self, used: System, iterations: int, limit: int, work: float) -> None:
        """Keep the price of the preconditioner in balance with the `work` of the `iterations` that it guides."""
        if iterations > 25:  # The errors are smooth, as in diffusion, or else lumping has overshot.
            self._lumped = 0.95 if self._lumped < 0.9 or iterations < limit else 0.0
        if 2 * iterations >= self.patience:
            self._offer_for_finer = work
        if used.price > tuning.DEAR_ELIMINATION * work and self._level:
            self._level, self._many = self._level - 1, self._many * 3 // 2
