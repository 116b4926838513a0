"""Solve or evaluate a stored table: hand each objective to its reduction, and hold the result to the promise."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.policy_forms import policy_to_follow
from mdpkit.planning.average import solve_average
from mdpkit.planning.discounted import solve_discounted
from mdpkit.planning.horizon import Always, Schedule
from mdpkit.planning.objectives import Average, Horizon, Objective, Reach
from mdpkit.planning.posing import check_types, final_values, goal_and_stops, problem_of, start_values
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.promise import Promise
from mdpkit.planning.reach import solve_reach
from mdpkit.planning.solution import Solution
from mdpkit.planning.tiny import solve_tiny
from mdpkit.planning.tolerance import Progress
from mdpkit.planning.total import NoTotal, solve_total, solve_until
from mdpkit.support.arrays import Floats, gather, looked_up
from mdpkit.support.errors import ModelError


@np.errstate(all="ignore")
def solve_table(model: MDP, objective: Objective, promise: Promise, warm_start: Solution | None) -> Solution:
    problem = problem_of(model, objective)
    if isinstance(objective, Horizon):
        schedule = Schedule(Always(problem), objective.steps, final_values(model, objective), promise.tolerance)
        return promise.kept(schedule, schedule.policy(model, model.choices.codes))
    answer, relative = _stationary(model, objective, problem, promise, warm_start)
    return promise.kept([answer], Policy.from_pairs(model.choices, answer.policy), relative)


def evaluate(
    model: MDP,
    policy: Any,
    objective: Objective,
    *,
    rtol: float = 1e-6,
    atol: float | None = None,
    progress: Progress | None = None,
) -> Solution:
    """The values of a given policy, with the same promise as `solve`.

    `policy` is `{state: action}`, `{state: {action: probability}}`, a solution, or the actions in the order of
    `model.states`. For `Horizon` it may also be a list of these, one for each step.

    >>> import mdpkit as mk
    >>> model = mk.MDP.from_table([("well", "work", "well", 1, 2), ("well", "retire", "retired", 1, 15)])
    >>> round(mk.evaluate(model, {"well": {"work": 0.5, "retire": 0.5}}, mk.Total()).value("well"), 6)
    17.0
    """
    check_types(model, objective)
    if model.costs and not isinstance(objective, Reach):
        objective = replace(objective, minimize=True)
    promise, problem = Promise(model, objective, rtol, atol, progress), problem_of(model, objective)
    acting = ~problem.terminal & ~goal_and_stops(model, objective)[1]
    with np.errstate(all="ignore"):
        if isinstance(objective, Horizon):
            given = policy_to_follow(model.choices, policy, acting, objective.steps)
            chain = partial(problem.under, given, model.choices)
            final = final_values(model, objective)
            schedule = Schedule(
                Always(chain()) if given.steps is None else chain, objective.steps, final, promise.tolerance
            )
            return promise.kept(schedule, given)
        given = policy_to_follow(model.choices, policy, acting)
        answer, relative = _stationary(model, objective, problem.under(given, model.choices), promise, None)
        return promise.kept([answer], given, relative)


def _stationary(
    model: MDP, objective: Objective, problem: Problem, promise: Promise, warm_start: Solution | None
) -> tuple[Answer, Floats | None]:
    if problem.discount < 1:
        start = start_values(model, objective, warm_start)
        return solve_tiny(problem, promise) or solve_discounted(problem, promise.tolerance, start), None
    tolerance = promise.tolerance
    if isinstance(objective, Average):
        return solve_average(problem, tolerance)
    goal, stops = goal_and_stops(model, objective)
    try:
        if goal is None:
            return solve_total(problem, tolerance), None
        going, source = problem.restricted(~gather(stops, problem.owner))
        if isinstance(objective, Reach):
            answer = solve_reach(going, goal, -1.0 if objective.minimize else 1.0, tolerance)
        else:
            answer = solve_until(going, goal, tolerance)
    except NoTotal as error:
        raise ModelError(error.cause.format(repr(model.states[error.state]))) from None
    return answer._replace(policy=looked_up(source, answer.policy)), None
