"""The probability of reaching a set is the sum of the chances of entering it, if that can happen only once."""

from collections.abc import Sequence

import numpy as np

from mdpkit.model.mdp import MDP
from mdpkit.model.metrics import Metric
from mdpkit.model.table import Table
from mdpkit.planning.graph.reachability import reaching
from mdpkit.planning.objectives.objective import Objective
from mdpkit.planning.operators.interface import step_precision
from mdpkit.planning.operators.rows import row_expectations
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import Flags, Floats
from mdpkit.support.errors import ModelError


def entering_metrics(model: MDP, tables: Sequence[Table], reach: Objective, summing: Objective) -> list[Metric]:
    """For each of the model's `tables`, the metric whose sum is the probability that `reach` asks about."""
    goal, settled, going = reach.goal_states(model), reach.stopping_states(model), ~summing.stopping_states(model)
    metrics: list[Metric] = []
    may_enter = np.zeros(len(goal), bool)
    for table in reversed(tables):
        owner = table.choices.owner
        chance = _chance(table, goal) * (going & ~settled)[owner]
        metrics.append(Metric(chance, error=step_precision(table.dynamics.longest_row(), 1) * chance))
        entering = (chance > 0) | (_chance(table, may_enter) > 0)
        may_enter = np.bincount(owner[entering], minlength=len(goal)) > 0
        if not model.steps:
            may_enter = reaching(Problem(table.dynamics, chance, 1.0).restricted(going[owner])[0].dynamics, may_enter)
        if (again := may_enter & settled).any():
            raise ModelError(
                f"The {reach} is settled in state {model.states[again.argmax()]!r}, but the process can go on from "
                "there and enter the set later, so the best policy may need to remember. Make such states terminal, "
                "add to each state whether one has been visited, or use a metric that counts the visits."
            )
    return metrics[::-1]


def _chance(table: Table, states: Flags) -> Floats:
    """Of each pair's leading to `states`."""
    return row_expectations(table.dynamics, states.astype(float))[table.dynamics.row]
