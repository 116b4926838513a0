"""Policies that are handed to `evaluate`, including earlier solutions and policies that change by the step."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpkit.arrays import NONE, Flags
from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy, as_policy, carried_over
from mdpkit.planning.horizon import Always
from mdpkit.planning.objectives import Horizon
from mdpkit.planning.problem import Problem
from mdpkit.planning.solution import Solution


def following(problem: Problem, policy: Policy) -> Problem:
    """Evaluating a policy is solving a problem with one pair in each state."""
    return problem.following(policy.pair) if policy.weight is None else problem.mixed(policy.weight)


def chain_by_step(problem: Problem, policy_at: Callable[[int], Policy]) -> Callable[[int], Problem]:
    if isinstance(policy_at, Always):
        return Always(following(problem, policy_at(0)))
    return partial(_following_at, problem, policy_at)


def _following_at(problem: Problem, policy_at: Callable[[int], Policy], step: int) -> Problem:
    return following(problem, policy_at(step))


def stationary_policy(model: MDP, given: Any, acting: Flags) -> Policy:
    """`given` as one policy for all steps, which must choose in each `acting` state."""
    if (steps := _steps(given)) is not None:
        raise ModelError(f"The policy depends on the step. Evaluate it over its horizon of {steps:,} steps.")
    return _at(model, given, 0, acting)


def policy_by_step(model: MDP, given: Any, steps: int, acting: Flags) -> Callable[[int], Policy]:
    """`given` as a policy for each of `steps` steps."""
    if (count := _steps(given)) is None or not steps:
        policy = _at(model, given, 0, acting & (steps > 0))
        return Always(policy)
    if count != steps:
        raise ModelError(f"The policy has {count:,} steps, but the horizon is {steps:,}. They must be the same.")
    if isinstance(given, Solution) and given.model is model:
        return given._policy_at
    return [
        _at(model, given if isinstance(given, Solution) else given[step], step, acting) for step in range(steps)
    ].__getitem__


def _steps(given: Any) -> int | None:
    """The number of steps of a policy that depends on the step."""
    if isinstance(given, Solution):
        return given.objective.steps if isinstance(given.objective, Horizon) else None
    listed = isinstance(given, list | tuple | np.ndarray) and len(given) > 0
    return len(given) if listed and isinstance(given[0], Policy | Mapping | list | np.ndarray) else None


def _at(model: MDP, given: Any, step: int, acting: Flags) -> Policy:
    if isinstance(given, Solution):
        policy = carried_over(given._policy_at(step), given.model, model)
    else:
        policy = as_policy(model, given)
    policy.require_choices(model, acting)
    return replace(policy, pair=np.where(acting, policy.pair, np.uint32(NONE)))
