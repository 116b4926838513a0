"""What a model and an objective ask for, in the terms that the methods know."""

from collections.abc import Mapping

import numpy as np

from mdpkit.model.assemble import LARGEST_REWARD
from mdpkit.model.mdp import MDP
from mdpkit.planning.objectives import Average, Discounted, Horizon, Objective, Reach, Total
from mdpkit.planning.problem import Problem
from mdpkit.planning.solution import Solution
from mdpkit.support.arrays import Flags, Floats, gather
from mdpkit.support.errors import ModelError


def check_types(model: MDP, objective: Objective) -> None:
    if not isinstance(model, MDP):
        remedy = "Call its to_mdp()." if hasattr(model, "to_mdp") else "Build one with mdpkit.read or MDP.from_table."
        raise TypeError(f"The model must be an MDP, not a {type(model).__name__}. {remedy}")
    if not isinstance(objective, Discounted | Total | Reach | Horizon | Average):
        choices = "Discounted(0.95), Total(), Reach(goal), Horizon(10) or Average()"
        raise TypeError(f"The objective is {objective!r}. It must be one such as {choices}.")


def problem_of(model: MDP, objective: Objective) -> Problem:
    """Minimising is maximising the negated rewards."""
    if isinstance(objective, Reach):
        return Problem(model.dynamics, np.zeros(model.n_pairs), 1.0)
    reward = 0.0 - model.rewards if objective.minimize else model.rewards
    return Problem(model.dynamics, reward, float(getattr(objective, "discount", 1)))


def goal_and_stops(model: MDP, objective: Objective) -> tuple[Flags | None, Flags]:
    """The goal, if there is one, and the states where the objective stops the process."""
    if isinstance(objective, Reach):
        goal = model.members(objective.goal)
        return goal, goal if objective.avoid is None else goal | model.members(objective.avoid)
    if isinstance(objective, Total) and objective.until is not None:
        goal = model.members(objective.until)
        return goal, goal
    return None, np.zeros(len(model.states), bool)


def start_values(model: MDP, objective: Objective, earlier: Solution | None) -> Floats | None:
    if earlier is None:
        return None
    if not isinstance(earlier, Solution):
        raise TypeError(f"warm_start must be a solution, not a {type(earlier).__name__}.")
    values, labels = earlier.values, earlier.model.states
    if labels != model.states:
        values = gather(np.append(values, 0.0), labels.find_all(model.states))
    usable = np.isfinite(values) & model.acting
    return np.where(usable, -values if objective.minimize else values, 0.0)


def final_values(model: MDP, objective: Horizon) -> Floats:
    """The terminal values, to be maximised."""
    given, acting = objective.terminal_values, model.acting
    values = np.zeros(len(acting))
    places = model.states.positions(given) if isinstance(given, Mapping) else slice(None)
    try:
        values[places] = list(given.values()) if isinstance(given, Mapping) else 0 if given is None else given
    except (TypeError, ValueError):
        raise ModelError(f"terminal_values must be {{state: number}}, or {len(values):,} numbers.") from None
    for state in np.flatnonzero(~(np.abs(values) <= LARGEST_REWARD))[:1]:
        raise ModelError(f"The terminal value of state {model.states[state]!r} is {values[state]}. It must be finite.")
    for state in np.flatnonzero(~acting & (values != 0))[: isinstance(given, Mapping)]:
        remedy = "Add the value to the reward for entering it"
        raise ModelError(f"State {model.states[state]!r} is terminal, and so is always worth 0. {remedy}.")
    return np.where(acting, 0.0 - values if objective.minimize else values, 0.0)
