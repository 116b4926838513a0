"""A model and an objective in the form that the sweeps work on, and the way there and back for values and policies."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from mdpkit.model.assemble import LARGEST_REWARD
from mdpkit.model.mdp import MDP, require_model
from mdpkit.model.policy import Policy
from mdpkit.model.policy_forms import policy_to_follow
from mdpkit.planning.graph.end_components import Graph
from mdpkit.planning.objectives.discounted import Discounted
from mdpkit.planning.objectives.objective import Objective
from mdpkit.planning.objectives.total import Total
from mdpkit.planning.problem import Problem
from mdpkit.planning.solution import Solution
from mdpkit.solving import evaluate, solve
from mdpkit.support.arrays import Floats, read_only
from mdpkit.support.checks import number
from mdpkit.support.errors import ModelError, NotCertified


class Task:
    """Inside, rewards are always maximised; `sign` turns numbers into the user's, and back."""

    def __init__(self, model: MDP, objective: Objective | float, theta: float | None = None) -> None:
        require_model(model)
        if not isinstance(objective, Objective):
            objective = Discounted(objective)
        if not (isinstance(objective, Discounted) or (isinstance(objective, Total) and objective.until is None)):
            raise ModelError(f"The textbook algorithms need a discount or the plain total, not the {objective}.")
        self.model, self.objective = model, objective
        self.theta = 0.0 if theta is None else number("theta", theta, (0, np.inf))
        self.sign = -1.0 if objective.minimize or model.costs else 1.0
        self.discount = float(getattr(objective, "discount", 1))
        self.problem = Problem(model.dynamics, self.signed(model.rewards), self.discount)
        self.evaluated: Policy | None = None

    @cached_property
    def certified(self) -> Solution:
        """What the sweeps should arrive at: the values of the `evaluated` policy, or else the optimal ones."""
        work = partial(solve, self.model) if self.evaluated is None else partial(evaluate, self.model, self.evaluated)
        try:
            return work(self.objective, rtol=1e-10)
        except NotCertified:
            return work(self.objective)

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.problem.dynamics)

    def signed(self, numbers: Floats) -> Floats:
        return read_only(numbers if self.sign > 0 else 0.0 - numbers)

    def policy(self, given: Any) -> Policy:
        return policy_to_follow(self.model.choices, given)

    def values(self, given: Any) -> Floats:
        """A value for each state: 0 where none is given, and always in terminal states."""
        if hasattr(given, "model"):  # A solution or a sweep, perhaps of a model whose states are in another order.
            states = given.model.states
            given = given.values if states == self.model.states else dict(zip(states, given.values, strict=True))
        if isinstance(given, Mapping):
            places = self.model.states.positions(given).tolist()
            values = _numbers(list(given.values()), places, len(self.model.states), "state")
        else:
            values = _numbers(given, slice(None), len(self.model.states), "state")
        return np.where(self.problem.terminal, 0.0, self.signed(values))

    def action_values(self, given: Any) -> Floats:
        """A value for each pair, from `{state: {action: value}}`, an array or a number."""
        places: list[int] | slice = slice(None)
        if isinstance(given, Mapping):
            if not all(isinstance(row, Mapping) for row in given.values()):
                raise ModelError("Write q as {state: {action: value}}.")
            places = [self.model.choices.pair(state, action) for state, row in given.items() for action in row]
            given = [value for row in given.values() for value in row.values()]
        return self.signed(_numbers(given, places, self.model.n_pairs, "state-action pair")).copy()


def _numbers(given: Any, places: list[int] | slice, count: int, noun: str) -> Floats:
    numbers = np.zeros(count)
    try:
        numbers[places] = 0 if given is None else given
    except (TypeError, ValueError):
        raise ModelError(
            f"The values must be numbers: one for each of the {count:,} {noun}s, or one for all."
        ) from None
    for wrong in numbers[~(np.abs(numbers) <= LARGEST_REWARD)][:1]:
        raise ModelError(f"One of the values is {wrong}. They must be finite, and at most {LARGEST_REWARD:g} in size.")
    return numbers
