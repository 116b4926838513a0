"""The algorithms. Each is a generator of `Sweep`s, and raises `NotCertified` if `max_sweeps` are not enough."""

from collections.abc import Iterator
from itertools import count, islice
from typing import Any

import numpy as np

from mdpkit.model.mdp import MDP
from mdpkit.planning.objectives.objective import Objective
from mdpkit.planning.operators.table import q_values
from mdpkit.support.checks import whole
from mdpkit.textbook.backups import state_values, sweep_q, sweeper
from mdpkit.textbook.choices import improved
from mdpkit.textbook.endless import Loops, idle_states
from mdpkit.textbook.sweep import Sweep, numbered
from mdpkit.textbook.task import Task

THETA = 1e-6
MAX_SWEEPS = 100_000


def policy_evaluation(
    model: MDP,
    policy: Any,
    objective: Objective | float,
    *,
    theta: float = THETA,
    values: Any = None,
    in_place: bool = False,
    max_sweeps: int = MAX_SWEEPS,
) -> Iterator[Sweep]:
    """Repeat v(s) ← Σ π(a|s) Σ p·(r + discount·v(s')) until no value changes by `theta`.

    A sweep `in_place` uses each new value at once; otherwise it reads only the values of the sweep before.

    >>> from mdpkit import gallery
    >>> from mdpkit.textbook import last, uniform_policy
    >>> grid = gallery.gridworld_4x4()
    >>> last(policy_evaluation(grid, uniform_policy(grid), 1)).values[:4].round(2).tolist()
    [0.0, -14.0, -20.0, -22.0]
    """
    task = Task(model, objective, theta)
    task.evaluated = policy = task.policy(policy)
    chain = task.problem.under(policy, model.choices)
    sweep, v = sweeper(chain, in_place), np.where(idle_states(task, chain), 0.0, task.values(values))
    for number in numbered(task, max_sweeps):
        v, change = sweep(v)
        yield Sweep(task, number, v, change, policy)
        if change < theta:
            return


def value_iteration(
    model: MDP,
    objective: Objective | float,
    *,
    theta: float = THETA,
    values: Any = None,
    in_place: bool = False,
    max_sweeps: int = MAX_SWEEPS,
) -> Iterator[Sweep]:
    """Repeat v(s) ← max over a of Σ p·(r + discount·v(s')) until no value changes by `theta`.

    >>> from mdpkit import gallery
    >>> [sweep.value("s5") for sweep in value_iteration(gallery.chain(), 0.75)]
    [2.0, 2.0, 2.0, 5.0625, 5.0625]
    """
    task = Task(model, objective, theta)
    loops, sweep, v = Loops(task), sweeper(task.problem, in_place), task.values(values)
    for number in numbered(task, max_sweeps):
        v, change = sweep(v)
        yield Sweep(task, number, v, change)
        if change < theta:
            return loops.check_settled(v)


def policy_iteration(
    model: MDP,
    objective: Objective | float,
    *,
    theta: float = THETA,
    values: Any = None,
    policy: Any = None,
    in_place: bool = False,
    max_sweeps: int = MAX_SWEEPS,
) -> Iterator[Sweep]:
    """Evaluate the policy to `theta`, improve it, and repeat until it is stable. Yields each evaluation sweep.

    An action is replaced only by one that is better by more than `theta`, so that ties cannot make it cycle.
    """
    return generalised_policy_iteration(
        model, objective, None, theta=theta, values=values, policy=policy, in_place=in_place, max_sweeps=max_sweeps
    )


def generalised_policy_iteration(
    model: MDP,
    objective: Objective | float,
    k: int | None = 5,
    *,
    theta: float = THETA,
    values: Any = None,
    policy: Any = None,
    in_place: bool = False,
    max_sweeps: int = MAX_SWEEPS,
) -> Iterator[Sweep]:
    """Improve the policy after at most `k` evaluation sweeps, until both it and its values are stable.

    With `k=None` evaluation runs to its end, which is policy iteration.
    """
    k = None if k is None else whole("k", k)
    task = Task(model, objective, theta)
    loops, v, numbers = Loops(task), task.values(values), numbered(task, max_sweeps)
    policy, improvements = loops.starting_policy(v) if policy is None else task.policy(policy), 0
    for turn in count():
        # Policy evaluation.
        chain = task.problem.under(policy, model.choices)
        sweep = sweeper(chain, in_place)
        if k is None:
            name = f"The policy after improvement {turn}, from values only as good as theta," if turn else "The policy"
            v = np.where(idle_states(task, chain, name), 0.0, v)
        for number in islice(numbers, k):
            v, change = sweep(v)
            yield Sweep(task, number, v, change, policy, improvements=improvements)
            if change < theta:
                break

        # Policy improvement.
        better = improved(task, q_values(task.problem, v), policy)
        if better is policy and change < theta:
            return loops.check_settled(v)
        policy, improvements = better, improvements + (better is not policy)


def q_policy_evaluation(
    model: MDP,
    policy: Any,
    objective: Objective | float,
    *,
    theta: float = THETA,
    q: Any = None,
    in_place: bool = False,
    max_sweeps: int = MAX_SWEEPS,
) -> Iterator[Sweep]:
    """Repeat q(s, a) ← Σ p·(r + discount·Σ π(a'|s') q(s', a')) until no q changes by `theta`.

    The starting `q` is `{state: {action: value}}`, an array or a number.
    """
    task = Task(model, objective, theta)
    task.evaluated = policy = task.policy(policy)
    weight, idle = policy.weights(model.choices), idle_states(task, task.problem.under(policy, model.choices))
    q = np.where(idle[task.problem.owner], 0.0, task.action_values(q))
    v = state_values(task.problem, q, weight)
    for number in numbered(task, max_sweeps):
        q, v, change = sweep_q(task.problem, q, v, weight, in_place=in_place)
        yield Sweep(task, number, v, change, policy, q)
        if change < theta:
            return


def q_value_iteration(
    model: MDP,
    objective: Objective | float,
    *,
    theta: float = THETA,
    q: Any = None,
    in_place: bool = False,
    max_sweeps: int = MAX_SWEEPS,
) -> Iterator[Sweep]:
    """Repeat q(s, a) ← Σ p·(r + discount·max over a' of q(s', a')) until no q changes by `theta`."""
    task = Task(model, objective, theta)
    loops, q = Loops(task), task.action_values(q)
    v = state_values(task.problem, q)
    for number in numbered(task, max_sweeps):
        q, v, change = sweep_q(task.problem, q, v, None, in_place=in_place)
        yield Sweep(task, number, v, change, q=q)
        if change < theta:
            return loops.check_settled(v)
