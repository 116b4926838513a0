"""Greedy choices. Ties decide whether an algorithm cycles, and whether its policy ever ends."""

import numpy as np

from mdpkit.model.policy import Policy
from mdpkit.planning.graph.reachability import reaching
from mdpkit.planning.operators.table import q_values
from mdpkit.support.arrays import NONE, Flags, Floats, Indices
from mdpkit.textbook.backups import state_values
from mdpkit.textbook.task import Task

ROUNDING = 1e-12
"""Values that differ by this share are tied."""

_WIDER_TIES = (ROUNDING, 1e-9, 2e-6)
"""Without a discount, an error in the last digits of v can make a loop look better than the way out of it."""


def greedy(task: Task, q: Floats, weights: Floats | None = None) -> Policy:
    """The first action with the greatest q in each state, as in the book.

    Without a discount, once q has settled (under the policy with these `weights`, if any), a tie goes to an action
    that ends. Until then ties only show what is not yet known, and the model must not be used to break them.
    """
    pairs = first_of(task, _tied(task, q, ROUNDING))
    if task.discount == 1 and has_settled(task, q, weights):
        pairs = ending(task, q, pairs)
    return Policy.from_pairs(task.model.choices, pairs)


def has_settled(task: Task, q: Floats, weights: Floats | None) -> bool:
    """Whether one more backup would leave the values within theta, or the tolerance of a solution."""
    values = state_values(task.problem, q, weights)
    change = np.abs(state_values(task.problem, q_values(task.problem, values), weights) - values).max()
    return bool(change <= task.theta + _WIDER_TIES[-1] * np.abs(values).max())


def improved(task: Task, q: Floats, policy: Policy) -> Policy:
    """`policy`, changed only where that gains more than theta. If that is nowhere, the result is `policy` itself.

    Once its values have `settled`, it also gives up a loop for an ending that is as good.
    """
    if policy.rule().mixture:
        return greedy(task, q, policy.weights(task.model.choices))
    held = policy.pairs(task.model.choices)
    kept = _tied(task, q, ROUNDING, task.theta).take(held, mode="clip")
    pairs = np.where(kept, held, first_of(task, _tied(task, q, 0)))
    if task.discount == 1 and has_settled(task, q, policy.weights(task.model.choices)):
        pairs = ending(task, q, pairs)
    return policy if np.array_equal(pairs, held) else Policy.from_pairs(task.model.choices, pairs)


def ending(task: Task, q: Floats, pairs: Indices) -> Indices:
    """Without a discount, redirect by tied actions the states from which `pairs` can never end.

    Where no tied action leads to an end, the next best thing is a loop with no rewards that is rightly valued at 0.
    """
    problem = task.problem
    if (stuck := _redirect(task, q, pairs, problem.terminal)).any():
        worthless = stuck & (np.abs(state_values(problem, q)) <= task.theta)
        idle = task.graph.end_components(worthless[problem.owner] & (problem.reward == 0)).inside
        resting = first_of(task, idle)
        np.copyto(pairs, resting, where=(resting != NONE) & ~idle.take(pairs, mode="clip"))
        _redirect(task, q, pairs, ~stuck | (resting != NONE))
    return pairs


def _redirect(task: Task, q: Floats, pairs: Indices, ends: Flags) -> Flags:
    """Change `pairs` where they cannot reach `ends` but tied ones can. Returns the states that still cannot."""
    arriving = reaching(task.problem.following(pairs).dynamics, ends)
    for share in _WIDER_TIES:
        if not arriving.all():
            arriving = task.graph.routes(arriving, _tied(task, q, share), pairs)
    return ~arriving


def first_of(task: Task, allowed: Flags) -> Indices:
    """Each state's first allowed pair, or NONE."""
    pairs, candidates = np.full(len(task.model.states), NONE, np.uint32), np.flatnonzero(allowed)[::-1]
    pairs[task.problem.owner[candidates]] = candidates
    return pairs


def _tied(task: Task, q: Floats, share: float, margin: float = 0) -> Flags:
    best = state_values(task.problem, q)
    return np.greater_equal(q, (best - share * np.abs(best) - margin).take(task.problem.owner))
