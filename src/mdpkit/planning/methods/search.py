"""Inexact policy iteration that watches its own progress, counted in work, and changes method to suit."""

from __future__ import annotations

from copy import copy
from math import log

import numpy as np

from mdpkit.arrays import NONE, Floats, Indices
from mdpkit.planning.bellman import Bellman, Step, myopic_policy
from mdpkit.planning.graph import reaching
from mdpkit.planning.methods import direct
from mdpkit.planning.methods.krylov import Krylov
from mdpkit.planning.methods.ordering import Arrangement, arrange
from mdpkit.planning.methods.sweeps import empty_chain, follow, gauss_seidel, jacobi
from mdpkit.planning.problem import Answer, Problem
from mdpkit.rounding import UNIT

PATIENCE = 12
"""Rounds without progress before giving up."""

# Rough costs, in Jacobi sweeps over as many outcomes.
KRYLOV_ITERATION = 6
KRYLOV_SOLVE = 200
ARRANGING = 25

LOG = False


class Search:
    """Alternate `look` and `advance` to bring `values` and `policy` towards the optimum.

    A policy is evaluated by elimination if the problem is tiny; else by Jacobi sweeps while they converge fast, and
    then by BiCGSTAB, with sparse elimination as the last resort. Where value has far to travel, the states are
    renumbered along its way (so `problem` changes), and a Gauss–Seidel sweep comes between evaluations.
    """

    def __init__(self, problem: Problem, values: Floats | None = None, *, may_loop: bool = False) -> None:
        """`may_loop` says that, without a discount, some policies never end. The search then avoids them."""
        self._warm = values is not None
        self._may_loop = may_loop
        self._arrangement: Arrangement | None = None
        self._in_order = self._mixes_slowly = self._needs_elimination = False
        self._krylov = Krylov(problem.dynamics.n_states)
        self._start(problem, np.zeros(problem.dynamics.n_states) if values is None else values, myopic_policy(problem))
        if problem.discount == 1 and (may_loop or len(self.values) > direct.LARGEST_DENSE):
            self._arrange()

    def _start(self, problem: Problem, values: Floats, policy: Indices) -> None:
        self.problem, self.values, self.policy = problem, values, policy
        self._bellman, self._chain = Bellman(problem), empty_chain(problem.dynamics)
        self._work, self._rounds, self._limit = 0.0, 0, 50
        self.renew_patience()

    def renew_patience(self) -> None:
        self._least_excess, self._best_total, self._idle, self._evaluated = np.inf, -np.inf, 0, True

    def sibling(self, problem: Problem, policy: Indices) -> Search:
        """A search from zero on a problem with the same states, using what this one has learned about them."""
        other = copy(self)
        other._start(problem, np.zeros(len(policy)), policy)
        other._in_order = True
        other._may_loop &= problem.dynamics.n_pairs == self.problem.dynamics.n_pairs
        return other

    def restored(self, answer: Answer) -> Answer:
        """`answer`, in the numbering of the problem as it was given."""
        return answer if self._arrangement is None else answer.lifted(self._arrangement.node, self._arrangement.source)

    def look(self) -> Step:
        """Apply the Bellman operator, and improve the policy."""
        self._work += self._bellman.work
        before = self.policy.copy() if self._may_loop else None
        step = self._bellman.step(self.values, self.policy, loyalty=8 * UNIT if self.problem.discount == 1 else 0.0)
        if before is not None and step.switched:
            endless = ~reaching(self.problem.following(self.policy).dynamics, self.policy == NONE)
            self.policy[endless] = before[endless]
        return step

    def rounding(self) -> Floats:
        """For each state, a residual below which rounding hides progress."""
        follow(self._chain, self.problem, self.policy)
        chain, size = self._chain._replace(reward=np.abs(self._chain.reward)), np.empty(len(self.values))
        jacobi(chain, 1.0, np.abs(self.values), size, self._sweep_work)
        return (size + np.abs(self.values)) * (self._bellman.precision / 2)

    def advance(self, step: Step, excess: float, scale: Floats | None = None) -> bool:
        """Work on a residual that must shrink `excess` times: its span, or else its size relative to `scale`.

        Returns False if progress has stopped.
        """
        if not self._is_progressing(step, excess):
            return False
        self._rounds += 1
        follow(self._chain, self.problem, self.policy)
        # Evaluating a policy that is about to change is wasted; but so is a look after too little evaluation.
        unsettled = min(0.1, step.switched / len(self.values), 4 * self._sweep_work / self._bellman.work)
        reduction = max(unsettled, 0.3 / excess, 1e-12)
        if LOG:
            print(
                f"round {self._rounds} excess {excess:.3g} switched {step.switched} red {reduction:.2g} slow {self._mixes_slowly} order {self._in_order} n {len(self.values)} pairs {self.problem.dynamics.n_pairs}"
            )

        if len(self.values) <= direct.LARGEST_DENSE:
            self._correct(direct.dense_correction(self._chain, self.problem.discount, self._residual()))
        elif self._mixes_slowly or scale is not None:
            self._solve_iteratively(reduction, scale)
        else:
            self._sweep(step, reduction, excess)

        if not self._in_order and scale is None and self._is_worth_arranging():
            self._arrange()
        elif self._in_order and step.switched and self.problem.dynamics.work < 2 * self._bellman.work:
            self.sweep_in_place()
        return True

    def sweep_in_place(self) -> None:
        problem = self.problem
        gauss_seidel(0, len(self.values), 1, problem.dynamics, problem.reward, problem.discount, self.values)

    @property
    def _sweep_work(self) -> float:
        return len(self.values) * (self.problem.dynamics.mean_row_length + 2)

    def _is_progressing(self, step: Step, excess: float) -> bool:
        """Policy iteration may raise the residual for many rounds, but then it raises the values too."""
        self._idle += 1
        if excess < 0.7 * self._least_excess:
            self._least_excess, self._idle = excess, 0
        elif step.switched and self._evaluated and (total := self.values.sum()) > self._best_total:
            self._best_total, self._idle = total + 1e-13 * abs(total), 0
        return self._idle < PATIENCE and not np.isnan(excess)

    def _is_worth_arranging(self) -> bool:
        cost = ARRANGING * self.problem.dynamics.work
        if len(self.values) <= direct.LARGEST_DENSE:
            return self._rounds >= 10
        return (
            self._work + self._mixes_slowly * KRYLOV_SOLVE * self._sweep_work > (1 if self._mixes_slowly else 3) * cost
        )

    def _arrange(self) -> None:
        self._arrangement = arranged = arrange(self.problem)
        if self._warm:
            arranged.values[arranged.node] = self.values
        self._start(arranged.problem, arranged.values, arranged.policy)
        self._in_order = self._mixes_slowly = True
        self.sweep_in_place()

    def _sweep(self, step: Step, reduction: float, excess: float) -> None:
        """Jacobi sweeps, until the span has shrunk enough or finishing this way looks too slow."""
        values, swept = self.values, step.backed_up
        spans = [step.high - step.low]
        while spans[-1] > reduction * spans[0] and not self._mixes_slowly:
            values, swept = swept, values
            low, high = jacobi(self._chain, self.problem.discount, values, swept, self._sweep_work)
            spans.append(high - low)
            if len(spans) > 8 and spans[-1] > 0:
                rate = log(spans[-5] / spans[-1]) / 4
                self._mixes_slowly = rate * KRYLOV_SOLVE < max(1.0, log(excess * spans[-1] / spans[0]))
        if swept is not self.values:
            self.values[:] = swept
        self._work += len(spans) * self._sweep_work
        if LOG:
            print("   sweeps", len(spans) - 1, spans[-1] / spans[0])

    def _solve_iteratively(self, reduction: float, scale: Floats | None) -> None:
        chain, discount, residual = self._chain, self.problem.discount, self._residual()
        if self._needs_elimination:
            correction = direct.sparse_correction(chain, discount, residual)
            if correction is not None:
                return self._correct(correction)
            self._needs_elimination = False
        correction, reached, iterations = self._krylov.correction(
            chain, discount, residual, scale, reduction, self._limit
        )
        if LOG:
            print("   krylov", iterations, reached)
        self._work += (iterations + 1) * KRYLOV_ITERATION * self._sweep_work
        if not reached < 0.5:
            self._needs_elimination = self._limit == 200
            self._limit = min(2 * self._limit, 1600)
        self._correct(correction if reached < 1 else None)
        self._evaluated &= reached < 0.5
        return None

    def _residual(self) -> Floats:
        swept = np.empty(len(self.values))
        jacobi(self._chain, self.problem.discount, self.values, swept, self._sweep_work)
        swept -= self.values
        return swept

    def _correct(self, correction: Floats | None) -> None:
        self._evaluated = correction is not None and bool(np.abs(correction).max() < 1e290)
        if correction is not None and self._evaluated:
            self.values += correction
        else:
            self.sweep_in_place()
