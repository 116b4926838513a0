"""Inexact policy iteration that watches its own progress, counted in work, and changes method to suit."""

from __future__ import annotations

from copy import copy
from math import log

import numpy as np

from mdpkit.planning.bellman import Bellman, Step, myopic_policy
from mdpkit.planning.chain import Chain, sweep
from mdpkit.planning.components import components_of, direction, strong_components
from mdpkit.planning.graph import reaching
from mdpkit.planning.methods import howard
from mdpkit.planning.methods.evaluation import Evaluator
from mdpkit.planning.methods.ordering import Arrangement, arrange, renumber
from mdpkit.planning.methods.pace import Pace
from mdpkit.planning.methods.sweeps import Jacobi, gauss_seidel
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.steering import scout
from mdpkit.support.arrays import NONE, Floats, Indices, gather
from mdpkit.support.rounding import TINY, UNIT

ARRANGING = 30
"""Roughly what renumbering the states costs, in applications of the Bellman operator."""

SLOW_RATE = 0.08
"""Jacobi sweeps that shrink the residual by fewer factors of e than this lose to solving the equations."""

_NO_FLOATS, _NO_ORDER = np.empty(0), np.empty(0, np.uint32)


class Search:
    """Alternate `look` and `advance` to bring `values` and `policy` towards the optimum.

    It starts with Jacobi sweeps, and moves on when they prove slow: to a single sweep in the right order if there are
    no cycles, and else to solving each policy's equations. Where value has far to travel, it renumbers the states
    along its way (so `problem` changes). Once it has an order, a Gauss–Seidel sweep follows each evaluation.
    """

    def __init__(self, problem: Problem, values: Floats | None = None, *, ending: Indices | None = None) -> None:
        """Without a discount, where some policies never end, `ending` is one that does. The search keeps to such."""
        n = problem.dynamics.n_states
        self._is_warm, self._may_loop, is_tiny = values is not None, ending is not None, n <= howard.MOST_STATES
        self._arrangement: Arrangement | None = None
        self._order: Indices | None = None
        self._unarranged: Problem | None = problem
        self._is_acyclic: bool | None = None
        self._uses_jacobi = problem.discount < 1 and not is_tiny
        self.evaluator = Evaluator(problem)
        values = np.zeros(n) if values is None else values
        if problem.discount < 1 and is_tiny:
            policy = np.empty(n, np.uint32)
            howard.policy_iteration(problem.dynamics, problem.reward, problem.discount, values, policy)
        else:
            policy = myopic_policy(problem) if ending is None else ending
        self._start(problem, values, policy)
        if problem.discount == 1:
            self._order_by_depth()

    def _start(self, problem: Problem, values: Floats, policy: Indices) -> None:
        self.problem, self.values, self.policy, self.pace = problem, values, policy, Pace()
        self._bellman, self._spare, self._work = Bellman(problem), np.empty(len(values)), 0.0

    def sibling(self, problem: Problem, policy: Indices) -> Search:
        """A search from zero on a problem with the same states, using what this one has learned about them."""
        other = copy(self)
        other._start(problem, np.zeros(len(policy)), policy)
        other._unarranged = None
        other._may_loop &= problem.dynamics.n_pairs == self.problem.dynamics.n_pairs
        return other

    def restart(self, problem: Problem) -> None:
        """Start from zero with other rewards and another discount, keeping the numbering and the method."""
        self._is_warm, self._unarranged = True, self._unarranged and problem
        if self._arrangement:
            reward = gather(problem.reward, self._arrangement.source)
            problem = Problem(self.problem.dynamics, reward, problem.discount)
        self._start(problem, np.zeros(len(self.values)), myopic_policy(problem))

    def restored(self, answer: Answer) -> Answer:
        """`answer`, in the numbering of the problem as it was given."""
        return answer if self._arrangement is None else answer.lifted(self._arrangement.node, self._arrangement.source)

    def candidate(self) -> tuple[Floats, Indices]:
        """The values and the policy so far, which nothing has proven, numbered as the problem was given."""
        found = self.restored(Answer(self.values, self.values, self.values, self.policy))
        return found.values, found.policy

    def settle(self, allowed: Floats, share: float) -> bool:
        """Exact policy iteration, until no change gains more than what is `allowed` plus the `share` of the value.

        Returns False, leaving the rest to `advance`, if there is no order yet or elimination is too dear.
        """
        if self._order is None:
            return False
        share += self._bellman.precision
        has_choices = self.problem.has_choices
        if self._is_acyclic:
            self.sweep_in_place(allowed, share)
            return True
        # Sweeps from 0 may be drawn into losing loops, while those from the values of a policy that ends never are.
        if has_choices and not self._may_loop:
            self.sweep_in_place(allowed, share)
        for turn in range(300):
            found = self.evaluator.eliminate(self.problem, self.chain())
            if found is None:
                break
            self.values[:] = found.values
            if not (has_choices and self.sweep_in_place(allowed, share, both_ways=turn >= 8)):
                return True
        self._arrange()
        return False

    def look(self, loyalty: float = 0.0) -> Step:
        """Apply the Bellman operator, and improve the policy where that gains more than rounding and `loyalty`."""
        self._work += self._bellman.work
        before = self.policy.copy() if self._may_loop else None
        step = self._bellman.step(self.values, self.policy, 8 * UNIT + loyalty, self._spare)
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

    def chain(self) -> Chain:
        return self._bellman.chain(self.policy)

    def rounding(self) -> Floats:
        """For each state, a residual below which rounding hides progress."""
        chain, own, size = self.chain(), np.abs(self.values), np.empty(len(self.values))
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
        may_arrange = self._unarranged is not None and scale is None and excess > 100
        cost = ARRANGING * problem.dynamics.work if may_arrange else np.inf
        if may_arrange and self._uses_jacobi and log(excess) / (1 - problem.discount) * problem.sweep_work < 5 * cost:
            cost = np.inf  # The discount alone will soon have done it.
            if self.pace.rounds == 3:
                scout(problem, self.values, step, self.policy)
        if self._uses_jacobi and scale is None:
            self._sweep(step, reduction, excess)
            is_struggling = False
        else:
            self._evaluate(step, reduction, scale, 0.6 * cost / problem.sweep_work)
            is_struggling = self._work - before > 0.6 * cost
            if not step.switched and self.evaluator.eliminates:  # For one policy, that may be cheaper still.
                is_struggling = False
        # As with renting or buying, pay for the new numbering once going without has cost about as much.
        if is_struggling or (step.switched and self._work > self.pace.hope() * cost):
            self._arrange()
        return True

    def _sweep(self, step: Step, reduction: float, excess: float) -> None:
        problem, span, chain = self.problem, step.high - step.low, self.chain()
        jacobi = Jacobi(chain, problem.discount, problem.sweep_work, step.backed_up, self.values, span)
        is_slow = jacobi.shrink(reduction * span, min(SLOW_RATE, log(excess + 1) / 200))
        self.values, self._spare = jacobi.values, jacobi.spare
        self._work += len(jacobi.spans) * problem.sweep_work
        # While the policy still changes much, short bursts of sweeps do as well, unless improving it is dear.
        is_settled = self.pace.rounds > 1 and step.switched < 0.01 * len(self.values)
        self.pace.slow_rounds = self.pace.slow_rounds + 1 if is_slow and is_settled else 0
        seeks_order = is_slow or (self.pace.rounds == 2 and direction(chain.first, chain.last, chain.successor))
        if seeks_order and not self._solve_if_acyclic() and is_slow:
            self._uses_jacobi = self.pace.slow_rounds < 3 and problem.dynamics.work < 12 * problem.sweep_work

    def _evaluate(self, step: Step, reduction: float, scale: Floats | None, budget: float) -> None:
        chain = self.chain()
        self.pace.evaluated, sweeps = self.evaluator.correct(self.problem, chain, self.values, scale, reduction, budget)
        self._work += sweeps * self.problem.sweep_work
        is_worth_it = self._order is not None and step.switched and not self.problem.dynamics.shares_rows
        if is_worth_it or not self.pace.evaluated:
            self.sweep_in_place(both_ways=self.pace.rounds > 8)

    def sweep_in_place(self, allowed: Floats = _NO_FLOATS, share: float = 0.0, *, both_ways: bool = False) -> int:
        """A Gauss–Seidel sweep. Given what is `allowed`, it improves the policy too, and counts the changes."""
        problem, order = self.problem, _NO_ORDER if self._order is None else self._order
        given = problem.dynamics, problem.reward, problem.discount, self.values, self.policy, allowed, share
        switched = gauss_seidel(order, *given)
        if both_ways:  # Better actions may be spreading against the order.
            switched += gauss_seidel(np.arange(len(self.values), dtype=np.uint32)[::-1].copy(), *given)
        return switched

    def _solve_if_acyclic(self) -> bool:
        if self._is_acyclic is None:
            chain, n = self.chain(), len(self.values)
            self._is_acyclic = components_of(chain.first, chain.last, chain.successor, stop_at_cycle=True).number > 0
            if self._is_acyclic:  # So far, only the policy is known to be.
                components = strong_components(self.problem.dynamics)
                self._is_acyclic = components.number == n
            if self._is_acyclic:
                self._order, self._unarranged, self._uses_jacobi = components.order, None, False
                self.sweep_in_place()
        return self._is_acyclic

    def _order_by_depth(self) -> None:
        components = strong_components(self.problem.dynamics)
        self._order, self._is_acyclic = components.order, components.number == len(self.values)
        if self._may_loop and np.bincount(components.component).max() > 1000:  # Much like a shortest path.
            self._arrange()
        elif not self._is_acyclic:
            self._adopt(renumber(self.problem, components.order, self.values, self.policy))

    def _arrange(self) -> None:
        """Renumber the states from the most valuable down, unless that has been done; then sweep."""
        if self._unarranged:
            arranged, self._unarranged = arrange(self._unarranged), None
            if self._is_warm or self.pace.has_come_far():
                arranged.values[arranged.node] = self.values
            self._adopt(arranged)
        self.sweep_in_place()

    def _adopt(self, arranged: Arrangement) -> None:
        self._start(arranged.problem, arranged.values, arranged.policy)
        self._arrangement, self._order, self._uses_jacobi = arranged, _NO_ORDER, False
