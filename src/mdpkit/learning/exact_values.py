"""Exact values of what was learned, from a model that the learner never sees."""

from functools import cached_property

import numpy as np

from mdpkit.model.mdp import MDP
from mdpkit.model.policies.forms import policy_to_follow
from mdpkit.model.policies.policy import Policy
from mdpkit.planning.objectives.objective import Objective
from mdpkit.planning.solution import Solution
from mdpkit.solving import evaluate, solve
from mdpkit.support.arrays import Floats
from mdpkit.support.errors import ModelError


class ExactValues:
    """Nothing is solved until it is asked for, and no policy twice.

    Args:
        model: The model behind the samples.
        objective: What the values mean.
        start: The distribution that they are averaged over.
    """

    def __init__(self, model: MDP, objective: Objective, start: Floats) -> None:
        self.model, self.objective = model, objective
        self._starts = np.flatnonzero(start)
        self._chances = start[self._starts]
        self._known: dict[bytes, float] = {}

    def at_start(self, values: Floats) -> float:
        """The mean of `values` over the start."""
        with np.errstate(invalid="ignore"):
            return float(self._chances @ values[self._starts])

    @cached_property
    def optimum(self) -> float:
        """The best value of the start."""
        return self.at_start(self._solution.values)

    @cached_property
    def _solution(self) -> Solution:
        return solve(self.model, self.objective)

    def value(self, policy: Policy) -> float:
        """The value of the start under `policy`. It is NaN if there is no total, as in a loop of +1 and -1."""
        key = b"".join(array.tobytes() for array in policy.rule().mixture or [policy.rule().action])
        if key not in self._known:
            policy = policy_to_follow(self.model.choices, policy)
            try:
                self._known[key] = self.at_start(evaluate(self.model, policy, self.objective).values)
            except ModelError:
                self._known[key] = np.nan
        return self._known[key]

    def gap(self, value: float) -> float:
        """How far `value` falls short of the optimum, or 0 where the bounds cannot tell them apart."""
        if value == self.optimum:
            return 0.0
        width = self.at_start(self._solution.upper) - self.at_start(self._solution.lower)
        return 0.0 if abs(self.optimum - value) <= 2 * width else abs(self.optimum - value)
