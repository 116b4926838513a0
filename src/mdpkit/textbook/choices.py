"""Greedy choices. Ties decide whether an algorithm cycles, and whether its policy ever ends."""

import numpy as np

from mdpkit.arrays import NONE, Flags, Floats, Indices
from mdpkit.model.policy import Policy
from mdpkit.planning.graph import reaching
from mdpkit.textbook.backups import state_values
from mdpkit.textbook.task import Task

ROUNDING = 1e-12
"""Values that differ by this share are tied."""

_WIDER_TIES = (ROUNDING, 1e-9, 2e-6)
"""Without a discount, an error in the last digits of v can make a loop look better than the way out of it."""


def greedy(task: Task, q: Floats) -> Policy:
    """An action with the greatest q in each state. Among tied ones, the likeliest to bring the end nearer."""
    tied = _tied(task, q, ROUNDING)
    pairs = first_of(task, tied)
    if task.problem.terminal.any():
        task.graph.routes(task.problem.terminal, tied, pairs)
    return Policy(ending(task, q, pairs))


def improved(task: Task, q: Floats, policy: Policy, *, settled: bool = True) -> Policy:
    """`policy`, changed only where that gains more than theta. If that is nowhere, the result is `policy` itself.

    Once its values have `settled`, it also gives up a loop for an ending that is as good.
    """
    if policy.weight is not None:
        return greedy(task, q)
    kept = _tied(task, q, ROUNDING, task.theta).take(policy.pair, mode="clip")
    pairs = np.where(kept, policy.pair, first_of(task, _tied(task, q, 0)))
    if settled:
        pairs = ending(task, q, pairs)
    return policy if np.array_equal(pairs, policy.pair) else Policy(pairs)


def ending(task: Task, q: Floats, pairs: Indices) -> Indices:
    """Without a discount, redirect by tied actions the states from which `pairs` can never end."""
    for share in _WIDER_TIES if task.discount == 1 else ():
        can_end = reaching(task.problem.following(pairs).dynamics, task.problem.terminal)
        if can_end.all():
            break
        task.graph.routes(can_end, _tied(task, q, share), pairs)
    return pairs


def first_of(task: Task, allowed: Flags) -> Indices:
    """Each state's first allowed pair, or NONE."""
    pairs, candidates = np.full(len(task.model.states), NONE, np.uint32), np.flatnonzero(allowed)[::-1]
    pairs[task.problem.owner[candidates]] = candidates
    return pairs


def _tied(task: Task, q: Floats, share: float, margin: float = 0) -> Flags:
    best = state_values(task.problem, q)
    return np.greater_equal(q, (best - share * np.abs(best) - margin).take(task.problem.owner))
