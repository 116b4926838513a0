"""Discounted reward, which needs no reduction."""

from dataclasses import dataclass, field

import numpy as np

from mdpkit.planning.certify.span import certify_small
from mdpkit.planning.driver.span import certified, steered
from mdpkit.planning.methods import howard, tuning
from mdpkit.planning.monitor import record
from mdpkit.planning.objectives.objective import Objective
from mdpkit.planning.objectives.total import Total
from mdpkit.planning.problem import Answer
from mdpkit.planning.solution import Solution
from mdpkit.planning.task import Task


@dataclass(frozen=True, repr=False)
class Discounted(Objective):
    """The expected sum of rewards, each multiplied by `discount` once for every step before it.

    Args:
        discount: From 0 to 1. A discount of 1 means `Total()`.
        minimize: Whether to seek the least value.
    """

    discount: float = field()

    def solve(self, task: Task) -> Solution:
        if self.discount == 1:
            return Total(minimize=self.minimize).solve(task)
        answer = _solve_small(task)
        if answer and not task.checkpoint:
            return Solution(task, answer)
        operator = task.operator()
        start = task.start(operator)
        if not answer:
            answer, _ = certified(operator, task.tolerance, start, task.observer(operator))
            answer = steered(operator, task.tolerance, answer)
        task.finish_observing(operator, answer.values)
        return Solution(task, task.gathered(operator, answer))

    def __str__(self) -> str:
        return f"discounted reward (discount {self.discount})"


def _solve_small(task: Task) -> Answer | None:
    """Where calls cost more than the work, make one for the method and one for the certificate; or give None."""
    n = len(task.model.states)
    if n > tuning.MOST_DENSE_STATES or not task.model.stored:
        return None
    problem = task.problem()
    if problem.reward_error is not None:
        return None
    answer = Answer(np.zeros(n), np.empty(n), np.empty(n), np.empty(n, np.uint32))
    given = *problem.dynamics, problem.reward, problem.discount
    rounds, has_ties = howard.policy_iteration(*given, answer.values, answer.policy)
    record("dense policy iteration", rounds * howard.work(problem.dynamics), rounds)
    needed = certify_small(*given, task.rtol, *answer)
    record("certificate", problem.dynamics.work)
    if not task.allows(needed):
        return None
    return steered(task.operator(), task.tolerance, answer) if has_ties else answer
