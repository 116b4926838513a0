"""Inexact policy iteration that watches its own progress, counted in work, and changes method to suit."""

from __future__ import annotations

from copy import copy
from math import log

import numpy as np

from mdpkit.arrays import NONE, Floats, Indices, gather
from mdpkit.planning.bellman import Bellman, Step, myopic_policy
from mdpkit.planning.chain import sweep
from mdpkit.planning.components import Components, strong_components
from mdpkit.planning.graph import reaching
from mdpkit.planning.methods import direct
from mdpkit.planning.methods.evaluation import Evaluator
from mdpkit.planning.methods.ordering import Arrangement, arrange, renumber
from mdpkit.planning.methods.pace import Pace
from mdpkit.planning.methods.sweeps import Jacobi, gauss_seidel
from mdpkit.planning.problem import Answer, Problem
from mdpkit.rounding import TINY, UNIT

ARRANGING = 30
"""Roughly what renumbering the states costs, in applications of the Bellman operator."""

SLOW_RATE = 0.08
"""Jacobi sweeps that shrink the residual by fewer factors of e than this lose to solving the equations."""

_NO_FLOATS, _NO_ORDER = np.empty(0), np.empty(0, np.uint32)
LOG = False


class Search:
    """Alternate `look` and `advance` to bring `values` and `policy` towards the optimum.

    It starts with Jacobi sweeps, and moves on when they prove slow: to a single sweep in the right order if there are
    no cycles, and else to solving each policy's equations. Where value has far to travel, it renumbers the states
    along its way (so `problem` changes). Once it has an order, a Gauss–Seidel sweep follows each evaluation.
    """

    def __init__(self, problem: Problem, values: Floats | None = None, *, ending: Indices | None = None) -> None:
        """Without a discount, where some policies never end, `ending` is one that does. The search keeps to such."""
        n = problem.dynamics.n_states
        self._is_warm, self._may_loop, self._is_tiny = values is not None, ending is not None, n <= direct.LARGEST_DENSE
        self._arrangement: Arrangement | None = None
        self._order: Indices | None = None
        self._given: Problem | None = problem
        self._may_be_acyclic, self._is_acyclic, self._may_arrange = True, False, True
        self._uses_jacobi = problem.discount < 1 and not self._is_tiny
        self._evaluator = Evaluator(n)
        policy = ending if ending is not None else myopic_policy(problem)
        self._start(problem, np.zeros(n) if values is None else values, policy)
        if problem.discount == 1 and not self._is_tiny:
            self._order_by_depth()

    def _start(self, problem: Problem, values: Floats, policy: Indices) -> None:
        self.problem, self.values, self.policy, self.pace = problem, values, policy, Pace()
        self._bellman, self._spare, self._work, self._is_exact = Bellman(problem), np.empty(len(values)), 0.0, False

    def _order_by_depth(self) -> None:
        components = strong_components(self.problem.dynamics)
        self._order, self._is_acyclic = components.order, components.number == len(self.values)
        if not self._is_acyclic:
            self._adopt(renumber(self.problem, components.order, self.values, self.policy))
            order = np.arange(len(self.values), dtype=np.uint32)
            self._evaluator.components = Components(gather(components.component, components.order), order, components.number)

    def sibling(self, problem: Problem, policy: Indices) -> Search:
        """A search from zero on a problem with the same states, using what this one has learned about them."""
        other = copy(self)
        other._start(problem, np.zeros(len(policy)), policy)
        other._may_arrange, other._given, other._evaluator = False, None, self._evaluator.sibling()
        other._may_loop &= problem.dynamics.n_pairs == self.problem.dynamics.n_pairs
        return other

    def restored(self, answer: Answer) -> Answer:
        """`answer`, in the numbering of the problem as it was given."""
        return answer if self._arrangement is None else answer.lifted(self._arrangement.node, self._arrangement.source)

    def settle(self, allowed: Floats, share: float) -> bool:
        """Exact policy iteration, until no change gains more than what is `allowed` plus the `share` of the value.

        Returns False, leaving the rest to `advance`, if there is no order yet or elimination is too dear.
        """
        if self._order is None:
            return False
        share += self._bellman.precision
        has_choices = self.problem.dynamics.n_pairs > np.count_nonzero(self.policy != NONE)
        # Sweeps from 0 may be drawn into losing loops, while those from the values of a policy that ends never are.
        if self._is_acyclic or (has_choices and not self._may_loop):
            self._sweep_in_place(allowed, share)
        for _ in range(0 if self._is_acyclic else 200):
            if not self._evaluator.eliminate(self.problem, self._bellman.chain(self.policy), self.values):
                break
            if not (has_choices and self._sweep_in_place(allowed, share)):
                return True
        if self._given is not None and self.problem.discount == 1 and not self._is_acyclic:
            self._adopt(arrange(self._given))
        self._given = None
        if not self._is_acyclic:
            self._sweep_in_place()
        return self._is_acyclic

    def look(self) -> Step:
        """Apply the Bellman operator, and improve the policy."""
        self._work += self._bellman.work
        before = self.policy.copy() if self._may_loop and not self._is_exact else None
        loyalty = 16 * UNIT if self.problem.discount == 1 else 0.0
        step = self._bellman.step(self.values, self.policy, loyalty, self._spare)
        if before is not None and step.switched:
            endless = ~reaching(self.problem.following(self.policy).dynamics, self.policy == NONE)
            self.policy[endless] = before[endless]
        return step

    def measure(self, step: Step, allowed: Floats, share: float) -> tuple[float, Floats]:
        """How many times the worst residual exceeds its scale; and those scales.

        A state's scale is what is `allowed`, plus the `share` of its value, plus what rounding may cause.
        """
        scale = allowed + share * np.abs(self.values) + self.rounding() + TINY
        return float((np.abs(step.backed_up - self.values) / scale).max()), scale

    def rounding(self) -> Floats:
        """For each state, a residual below which rounding hides progress."""
        chain, own, size = self._bellman.chain(self.policy), np.abs(self.values), np.empty(len(self.values))
        sweep(chain._replace(reward=np.abs(chain.reward)), 1.0, own, size, self.problem.sweep_work)
        return (size + own) * self._bellman.precision

    def advance(self, step: Step, excess: float, scale: Floats | None = None) -> bool:
        """Work on a residual that must shrink `excess` times: its span, or else its size relative to `scale`.

        Returns False if progress has stopped.
        """
        problem, before = self.problem, self._work
        reduction = self.pace.reduction(step, excess, self.values, problem.sweep_work / max(self._bellman.work, 1))
        if reduction is None:
            return False
        if LOG: print(f"round {self.pace.rounds} excess {excess:.3g} switched {step.switched} red {reduction:.2g} jac {self._uses_jacobi} n {len(self.values)} pairs {self.problem.dynamics.n_pairs}")
        cost = ARRANGING * problem.dynamics.work if self._may_arrange and scale is None else np.inf
        if self._uses_jacobi and scale is None:
            self._sweep(step, reduction, excess)
        else:
            self._evaluate(step, reduction, scale, 0.6 * cost / problem.sweep_work)
        is_struggling = self._work - before > 0.6 * cost or (self._work > 0.6 * cost and self.pace.is_creeping())
        is_overdue = self.pace.rounds >= 10 if self._is_tiny else self._work > 4 * cost
        if self._may_arrange and cost < np.inf and (is_overdue or (is_struggling and excess > 1e3)):
            self._arrange()
        return True

    def _sweep(self, step: Step, reduction: float, excess: float) -> None:
        problem, span, chain = self.problem, step.high - step.low, self._bellman.chain(self.policy)
        jacobi = Jacobi(chain, problem.discount, problem.sweep_work, step.backed_up, self.values, span)
        is_slow = jacobi.shrink(reduction * span, min(SLOW_RATE, log(excess + 1) / 200))
        self.values, self._spare = jacobi.values, jacobi.spare
        self._work += len(jacobi.spans) * problem.sweep_work
        if LOG: print("   sweeps", len(jacobi.spans) - 1, jacobi.spans[-1] / span, is_slow)
        if is_slow and not self._solve_if_acyclic():
            # While the policy still changes much, short bursts of sweeps do as well, unless improving it is dear.
            is_settled = self.pace.rounds > 1 and step.switched < 0.01 * len(self.values)
            self._uses_jacobi = not is_settled and problem.dynamics.work < 12 * problem.sweep_work

    def _evaluate(self, step: Step, reduction: float, scale: Floats | None, budget: float) -> None:
        chain = self._bellman.chain(self.policy)
        done = self._evaluator.correct(self.problem, chain, self.values, scale, reduction, budget)
        self.pace.evaluated, self._is_exact = done.worked, done.is_exact
        self._work += done.sweeps * self.problem.sweep_work
        if not done.worked or (self._order is not None and step.switched and not self.problem.dynamics.shares_rows):
            self._sweep_in_place()

    def _sweep_in_place(self, allowed: Floats = _NO_FLOATS, share: float = 0.0) -> int:
        problem, order = self.problem, _NO_ORDER if self._order is None else self._order
        given = problem.dynamics, problem.reward, problem.discount
        return gauss_seidel(order, *given, self.values, self.policy, allowed, share)

    def _solve_if_acyclic(self) -> bool:
        components = self._may_be_acyclic and strong_components(self.problem.dynamics, stop_at_cycle=True)
        self._may_be_acyclic = False
        if components and components.number:
            self._order, self._is_acyclic, self._may_arrange, self._uses_jacobi = components.order, True, False, False
            self._sweep_in_place()
        return not self._uses_jacobi

    def _arrange(self) -> None:
        arranged = arrange(self.problem)
        if self._is_warm or self.pace.has_come_far():
            arranged.values[arranged.node] = self.values
        self._adopt(arranged)
        self._sweep_in_place()

    def _adopt(self, arranged: Arrangement) -> None:
        self._start(arranged.problem, arranged.values, arranged.policy)
        self._arrangement, self._order = arranged, _NO_ORDER
        self._may_arrange = self._uses_jacobi = False
        self._evaluator.components = None
