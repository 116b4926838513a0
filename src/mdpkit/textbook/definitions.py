"""The single steps that the algorithms are made of. Policies come back as `{state: action}`."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.planning.objectives.discounted import Discounted
from mdpkit.planning.objectives.objective import Objective
from mdpkit.planning.operators.table import q_values
from mdpkit.support.checks import flag
from mdpkit.support.errors import ModelError
from mdpkit.textbook.backups import state_values
from mdpkit.textbook.choices import greedy, improved
from mdpkit.textbook.sweep import ActionValues
from mdpkit.textbook.task import Task


def discounted_return(rewards: Iterable[float], discount: float) -> float:
    """r₁ + discount·r₂ + discount²·r₃ + ...

    >>> discounted_return([0, 0, 12], 0.5)
    3.0
    """
    discount = float(Discounted(discount).discount)
    return math.fsum(discount**delay * reward for delay, reward in enumerate(rewards))


def q_from_v(model: MDP, values: Any, objective: Objective | float) -> ActionValues:
    """q(s, a) = Σ p·(r + discount·v(s'))."""
    task = Task(model, objective)
    return ActionValues(task, q_values(task.problem, task.values(values)))


def greedy_from_v(model: MDP, values: Any, objective: Objective | float) -> dict[Any, Any]:
    """The best action by one step of looking ahead. Ties go to the first, unless it would never end."""
    return greedy_from_q(q_from_v(model, values, objective))


def greedy_from_q(q: Mapping[Any, Mapping[Any, float]], *, minimize: bool = False) -> dict[Any, Any]:
    """The best action by q alone: in a plain `{state: {action: value}}`, the first with the greatest value.

    A q that came from this module knows its objective and its model, and breaks ties as `greedy_from_v` does.

    >>> greedy_from_q({"low": {"wait": 1, "recharge": 3}, "flat": {}})
    {'low': 'recharge', 'flat': None}
    """
    minimize = flag("minimize", minimize)
    if isinstance(q, ActionValues):
        return _by_state(q._task, greedy(q._task, 0.0 - q.array if minimize else q._q))
    if not (isinstance(q, Mapping) and all(isinstance(row, Mapping) for row in q.values())):
        raise ModelError("Write q as {state: {action: value}}.")
    for state, row in q.items():
        if any(map(math.isnan, row.values())):
            raise ModelError(f"q of state {state!r} is {row}, so no action is best. Give each action a number.")
    return {state: (min if minimize else max)(row, key=row.__getitem__, default=None) for state, row in q.items()}


def policy_improvement(model: MDP, policy: Any, values: Any, objective: Objective | float) -> dict[Any, Any]:
    """The greedy policy for the `values` of `policy`, which keeps its action where that ties with the best."""
    task = Task(model, objective)
    return _by_state(task, improved(task, q_values(task.problem, task.values(values)), task.policy(policy)))


def bellman_residual(model: MDP, values: Any, objective: Objective | float, policy: Any = None) -> float:
    """The most that one backup would change a value: with the best action, or with those of `policy`.

    With a discount below 1, no value is further than residual / (1 - discount) from the truth.
    """
    task = Task(model, objective)
    v, weight = task.values(values), None if policy is None else task.policy(policy).weights(model.choices)
    return float(np.abs(state_values(task.problem, q_values(task.problem, v), weight) - v).max())


def _by_state(task: Task, policy: Policy) -> dict[Any, Any]:
    return dict(zip(task.model.states, policy.to_array().tolist(), strict=True))
