"""The entrance: put the objective in the form that the methods know, and hold the result to the promise."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.arrays import Flags, Floats, gather, looked_up
from mdpkit.errors import ModelError
from mdpkit.model.assemble import LARGEST_REWARD
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.planning.average import solve_average
from mdpkit.planning.discounted import solve_discounted
from mdpkit.planning.given import chain_by_step, following, policy_by_step, stationary_policy
from mdpkit.planning.horizon import Always, Schedule
from mdpkit.planning.objectives import Average, Discounted, Horizon, Objective, Reach, Total
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.promise import Promise
from mdpkit.planning.reach import solve_reach
from mdpkit.planning.solution import Solution
from mdpkit.planning.tolerance import Progress, Tolerance
from mdpkit.planning.total import NoTotal, solve_total, solve_until

if TYPE_CHECKING:
    from mdpkit.files import PathLike
    from mdpkit.large.checkpoint import Checkpoint


def solve(
    model: MDP,
    objective: Objective,
    *,
    rtol: float = 1e-6,
    atol: float | None = None,
    warm_start: Solution | None = None,
    progress: Progress | None = None,
    checkpoint: "Checkpoint | PathLike | None" = None,
) -> Solution:
    """Find the best policy, with proof of how close the values are.

    In every state, the optimal value and the policy's own both lie in `[lower, upper]`, rounding included, and
    `upper - lower <= atol + rtol * |value|`. Where that cannot be proven, `NotCertified` is raised. By default,
    `atol` is 1e-9 of a typical reward, and widens only where rounding allows no better.

    `warm_start`, a solution of a similar model, speeds up a discounted solve; states are matched by label.
    `progress(width, wanted)` is called as the bounds close. `checkpoint` is a file to save progress to, and to
    resume from.

    >>> import mdpkit as mk
    >>> model = mk.MDP.from_table([("well", "work", "well", 1, 2), ("well", "retire", "retired", 1, 15)])
    >>> solution = mk.solve(model, mk.Discounted(0.9))
    >>> solution.action("well"), round(solution.value("well"), 6)
    ('work', 20.0)
    """
    _check_types(model, objective)
    if model.costs and not objective.minimize and not isinstance(objective, Reach):
        raise ModelError("The model holds costs, which must not be maximised. Add minimize=True (--minimize).")
    promise = Promise(model, objective, rtol, atol, progress)
    with np.errstate(all="ignore"):
        if checkpoint is not None or not model.stored:
            from mdpkit.large.solve import solve_large

            start = _start_values(model, objective, warm_start if isinstance(objective, Discounted) else None)
            given = _final(model, objective) if isinstance(objective, Horizon) else start
            return solve_large(model, objective, promise, given, checkpoint)
        problem = _problem(model, objective)
        if isinstance(objective, Horizon):
            schedule = Schedule(Always(problem), objective.steps, _final(model, objective), promise.tolerance)
            return promise.kept(schedule, schedule.policy)
        answer, relative = _stationary(model, objective, problem, promise.tolerance, warm_start)
        return promise.kept([answer], Always(Policy(answer.policy)), relative)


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
    _check_types(model, objective)
    if model.costs and not isinstance(objective, Reach):
        objective = replace(objective, minimize=True)
    promise, problem = Promise(model, objective, rtol, atol, progress), _problem(model, objective)
    acting = ~problem.terminal & ~_goal_and_stops(model, objective)[1]
    with np.errstate(all="ignore"):
        if isinstance(objective, Horizon):
            policy_at = policy_by_step(model, policy, objective.steps, acting)
            final = _final(model, objective)
            schedule = Schedule(chain_by_step(problem, policy_at), objective.steps, final, promise.tolerance)
            return promise.kept(schedule, policy_at)
        given = stationary_policy(model, policy, acting)
        answer, relative = _stationary(model, objective, following(problem, given), promise.tolerance, None)
        return promise.kept([answer], Always(given), relative)


def _check_types(model: MDP, objective: Objective) -> None:
    if not isinstance(model, MDP):
        remedy = "Call its to_mdp()." if hasattr(model, "to_mdp") else "Build one with mdpkit.read or MDP.from_table."
        raise TypeError(f"The model must be an MDP, not a {type(model).__name__}. {remedy}")
    if not isinstance(objective, Discounted | Total | Reach | Horizon | Average):
        choices = "Discounted(0.95), Total(), Reach(goal), Horizon(10) or Average()"
        raise TypeError(f"The objective is {objective!r}. It must be one such as {choices}.")


def _problem(model: MDP, objective: Objective) -> Problem:
    """Minimising is maximising the negated rewards."""
    if isinstance(objective, Reach):
        return Problem(model._dynamics, np.zeros(model.n_pairs), 1.0)
    reward = 0.0 - model._rewards if objective.minimize else model._rewards
    return Problem(model._dynamics, reward, float(getattr(objective, "discount", 1)))


def _goal_and_stops(model: MDP, objective: Objective) -> tuple[Flags | None, Flags]:
    """The goal, if there is one, and the states where the objective stops the process."""
    if isinstance(objective, Reach):
        goal = model._members(objective.goal)
        return goal, goal if objective.avoid is None else goal | model._members(objective.avoid)
    if isinstance(objective, Total) and objective.until is not None:
        goal = model._members(objective.until)
        return goal, goal
    return None, np.zeros(len(model.states), bool)


def _stationary(
    model: MDP, objective: Objective, problem: Problem, tolerance: Tolerance, warm_start: Solution | None
) -> tuple[Answer, Floats | None]:
    if problem.discount < 1:
        return solve_discounted(problem, tolerance, _start_values(model, objective, warm_start)), None
    if isinstance(objective, Average):
        return solve_average(problem, tolerance)
    goal, stops = _goal_and_stops(model, objective)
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


def _start_values(model: MDP, objective: Objective, earlier: Solution | None) -> Floats | None:
    if earlier is None:
        return None
    if not isinstance(earlier, Solution):
        raise TypeError(f"warm_start must be a solution, not a {type(earlier).__name__}.")
    values, labels = earlier.values, earlier.model.states
    if labels != model.states:
        values = np.array([0.0 if (at := labels.find(state)) is None else values[at] for state in model.states])
    usable = np.isfinite(values) & model._acting
    return np.where(usable, -values if objective.minimize else values, 0.0)


def _final(model: MDP, objective: Horizon) -> Floats:
    """The terminal values, to be maximised."""
    given, acting = objective.terminal_values, model._acting
    values = np.zeros(len(acting))
    places = [model._position(state) for state in given] if isinstance(given, Mapping) else slice(None)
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
