"""A model and an objective in the form that the sweeps work on, and the way there and back for values and policies."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any, NoReturn, cast

import numpy as np

from mdpkit.model.draft import LARGEST_REWARD
from mdpkit.model.mdp import MDP, require_model
from mdpkit.model.policies.policy import Policy
from mdpkit.planning.graph.end_components import Graph
from mdpkit.planning.objectives.discounted import Discounted
from mdpkit.planning.objectives.objective import Objective
from mdpkit.planning.operators.table import q_values
from mdpkit.planning.problem import Problem
from mdpkit.planning.solution import Solution
from mdpkit.solving import evaluate, solve
from mdpkit.support.arrays import Floats, read_only
from mdpkit.support.checks import number, whole
from mdpkit.support.errors import ModelError, NotCertified
from mdpkit.support.options import option
from mdpkit.support.wording import counted


class Exercise:
    """What an algorithm is set to do. Inside, rewards are always maximised.

    Args:
        model: The model.
        objective: A discount, `Discounted` or `Total()`.
        theta: Differences below this do not count. Without it, all do.
    """

    def __init__(self, model: MDP, objective: Objective | float, theta: float | None = None) -> None:
        require_model(model)
        objective = objective if isinstance(objective, Objective) else Discounted(objective)
        if not objective.is_plain_sum:
            raise ModelError(f"The textbook algorithms need a discount or the plain total, not the {objective}.")
        if model.time != "steps":
            raise ModelError(f"The textbook algorithms go by whole steps, and the model has {model.time}.")
        self.model, self.objective, self.discount = model, objective, float(objective.discount)
        self.theta = 0.0 if theta is None else number("theta", theta, (1e-300, np.inf))
        self.sign = -1.0 if objective.minimize or objective.sums_costs(model) else 1.0
        self.problem = Problem(model.dynamics, self.signed(objective.measured(model).rewards), self.discount)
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
        """The model's loops and routes."""
        return Graph(self.problem.dynamics)

    def signed(self, numbers: Floats) -> Floats:
        """`numbers` in the user's sign if they are in that of maximising, and the other way round."""
        return read_only(numbers if self.sign > 0 else 0.0 - numbers)

    def q_of(self, values: Floats) -> Floats:
        """r + discount·Σ p·`values`, for every pair."""
        return q_values(self.problem, values)

    def v_of(self, q: Floats, policy: Policy | None = None) -> Floats:
        """Each state's greatest `q` or, given a `policy`, its mean."""
        values, acting = np.zeros(len(self.model.states)), self.model.acting
        starts = self.model.choices.first_pair[:-1][acting]
        if policy is None:
            values[acting] = np.maximum.reduceat(q, starts)
        else:
            values[acting] = np.add.reduceat(policy.weights(self.model.choices) * q, starts)
        return values

    def residual(self, values: Floats, policy: Policy | None) -> float:
        """The most that one backup would change `values`: with the best actions, or with those of `policy`."""
        return float(np.abs(self.v_of(self.q_of(values), policy) - values).max())

    def values(self, given: Any) -> Floats:
        """A value for each state: 0 where none is `given`, and always in terminal states."""
        states, places = self.model.states, cast("Any", slice(None))
        if hasattr(given, "model"):  # A solution or a sweep, perhaps of a model whose states are in another order.
            own = given.model.states
            given = given.values if own == states else dict(zip(own, given.values, strict=True))
        if isinstance(given, Mapping):
            places, given = states.positions(given), list(given.values())
        return np.where(self.model.acting, self.signed(_numbers(given, places, len(states), "state")), 0.0)

    def action_values(self, given: Any) -> Floats:
        """A value for each pair, `given` as `{state: {action: value}}`, an array or a number."""
        places: Any = slice(None)
        if isinstance(given, Mapping):
            require_q(given)
            places = [self.model.choices.pair(state, action) for state, row in given.items() for action in row]
            given = [value for row in given.values() for value in row.values()]
        return self.signed(_numbers(given, places, self.model.n_pairs, "state-action pair")).copy()

    def sweep_numbers(self, max_sweeps: int) -> Iterator[int]:
        """1, 2, 3 and so on, where asking for more than `max_sweeps` is an error."""
        yield from range(1, (max_sweeps := whole("max_sweeps", max_sweeps)) + 1)
        remedy = f"Allow more with {option('max_sweeps')}, use a larger theta, or solve the model."
        self.give_up(f"The values have not settled to theta={self.theta:g} in {counted(max_sweeps, 'sweep')}. {remedy}")

    def give_up(self, message: str) -> NoReturn:
        """Raise `NotCertified` with `message`, and with no bounds."""
        unknown = np.full(len(self.model.states), np.inf)
        raise NotCertified(message, -unknown, unknown)


def require_q(q: Any) -> None:
    """Raise `ModelError` unless `q` has a dictionary for each state."""
    if not (isinstance(q, Mapping) and all(isinstance(row, Mapping) for row in q.values())):
        raise ModelError("Write q as {state: {action: value}}.")


def _numbers(given: Any, places: Any, count: int, noun: str) -> Floats:
    numbers = np.zeros(count)
    try:
        numbers[places] = 0 if given is None else given
    except (TypeError, ValueError):
        raise ModelError(f"The values must be numbers: one for each of the {count:,} {noun}s, or just one.") from None
    if len(wrong := numbers[~(np.abs(numbers) <= LARGEST_REWARD)]):
        raise ModelError(f"One of the values is {wrong[0]}. It must be finite, and at most {LARGEST_REWARD:g} in size.")
    return numbers
