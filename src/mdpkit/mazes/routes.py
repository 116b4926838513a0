"""Where a policy leads in a maze: whether it arrives, by which route, and how surely."""

from typing import cast

import numpy as np

from mdpkit.mazes.cells import Cell, Cells
from mdpkit.model.mdp import MDP
from mdpkit.model.policies.policy import Policy
from mdpkit.planning.graph.reachability import reaching
from mdpkit.planning.objectives.reach import Reach
from mdpkit.planning.problem import Problem
from mdpkit.planning.solution import Solution
from mdpkit.solving import evaluate
from mdpkit.support.arrays import NONE, Flags, owners
from mdpkit.support.errors import ModelError

_AIMED_STEP, _LEAST_SLIP = 1e-9, 0.01
"""The length of a step that goes as aimed, enough to prefer the shorter route; and a length that only slips add."""


def start_of(model: MDP) -> Cell | None:
    """The start of `model`, if there is just one."""
    return None if model.start is None or model.start.max() < 1 else model.states[int(model.start.argmax())]


def route(model: MDP, policy: Policy, start: Cell | None = None, goal: Flags | None = None) -> list[Cell] | None:
    """The cells of `model` from `start` to a gate or the `goal` under `policy`, with as few slips as can be.

    A random policy is taken at its likeliest actions. There is no route if it takes fewer slips to get lost for good.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    if (start := start or start_of(model)) is None:
        raise ModelError("The maze has no start. Draw an S, or give start=(row, column).")
    origin, goal = model.states.position(start), model.members("gate") if goal is None else goal
    chain = Problem(model.dynamics, np.zeros(model.n_pairs), 1.0).following(policy.pairs(model.choices)).dynamics
    first_outcome, successor, probability = chain.outcomes()
    likeliest = np.maximum.reduceat(probability, first_outcome[:-1])[owners(first_outcome)]
    length = np.log(likeliest) - np.log(probability) + _AIMED_STEP
    steps = csr_array((length, successor, first_outcome[chain.first_pair]), shape=(chain.n_states, chain.n_states))
    (distance,), (previous,) = dijkstra(steps, indices=[origin], return_predecessors=True)
    path, lost = [int(np.where(goal, distance, np.inf).argmin())], ~reaching(chain, goal)
    if lost[origin] or (distance[lost] < distance[path[0]] - _LEAST_SLIP).any():
        return None
    while path[-1] != origin:
        path.append(int(previous[path[-1]]))
    return [model.states[position] for position in reversed(path)]


class Arrival:
    """What a solved maze's policy comes to. The goal is the objective's, or else the gates. Flags are by state.

    Args:
        solution: Of a maze's model.

    Attributes:
        has_route: Some policy may get from here to the goal.
        cut_off: None can, though the cell is not a pit.
        stays_away: Some policy may, but this one never does.
        route: From the start, if there is one.
    """

    def __init__(self, solution: Solution) -> None:
        model, objective, policy = solution.model, solution.objective, solution.to_policy()
        self._model, self._policy, self.depends_on_step = model, policy, objective.horizon is not None
        self.cells, self.start, gates = cast("Cells", model.states), start_of(model), model.members("gate")
        self._goal = objective.goal_states(model) if objective.has_goal else gates
        self.goal_name = "gate" if np.array_equal(self._goal, gates) else "goal"

        self._chain = Problem(model.dynamics, np.zeros(model.n_pairs), 1.0).under(policy, model.choices).dynamics
        arrives = reaching(self._chain, self._goal)
        self.has_route: Flags = arrives if arrives[model.acting].all() else reaching(model.dynamics, self._goal)
        self.cut_off = model.acting & ~self.has_route
        self.stays_away = self.has_route & ~arrives & (not self.depends_on_step)
        self.route = route(model, policy, self.start, self._goal) if self.start and not self.depends_on_step else None

    def may_enter(self, states: Flags) -> bool:
        """Whether the policy may get from the start to any of the `states`."""
        return bool(reaching(self._chain, states)[self.cells.index(self.start)])

    def chances(self) -> dict[str, float]:
        """With slip, the probabilities of arriving, of stopping elsewhere and of never ending, from the start."""
        if self._chain.longest_row() == 1:
            return {}
        goal, stopped = self._goal, self._policy.rule().action == NONE
        other = "pit" if self.goal_name == "gate" else "stopping elsewhere"
        ends = {self.goal_name: goal, other: stopped & ~goal, "never ending": ~reaching(self._chain, stopped)}
        chances = {name: 1.0 for name, end in ends.items() if self.may_enter(end)}
        if len(chances) > 1:  # Each is then known to lie strictly between 0 and 1.
            for name in chances:
                aim = Reach(self.cells[ends[name]], avoid=self.cells[stopped & ~ends[name]])
                chances[name] = min(
                    max(evaluate(self._model, self._policy, aim, atol=1e-7).start_value, 1e-9), 1 - 1e-9
                )
        return chances
