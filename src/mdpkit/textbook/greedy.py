"""Greedy choices. Ties decide whether an algorithm cycles, and whether its policy ever ends."""

import numpy as np

from mdpkit.model.policies.policy import Policy
from mdpkit.planning.graph.reachability import reaching
from mdpkit.support.arrays import NONE, Flags, Floats, Indices
from mdpkit.textbook.exercise import Exercise

ROUNDING = 1e-12
"""Values that differ by this share are tied."""

_WIDER_TIES = (ROUNDING, 1e-9, 2e-6)
"""Without a discount, an error in the last digits of v can make a loop look better than the way out of it."""


def greedy(exercise: Exercise, q: Floats, policy: Policy | None = None, *, may_have_settled: bool = True) -> Policy:
    """The policy that takes the first action with the greatest `q` in each state of `exercise`, as in the book.

    If `q` is that of a `policy`, that keeps its actions unless others are better by more than theta; and if none is,
    the result is `policy` itself. Without a discount, once q has settled, a tie goes to an action that ends. Before,
    ties only show what is not yet known, and the model must not break them. `may_have_settled=False` spares the check.
    """
    held = None if policy is None or policy.rule().mixture else policy.pairs(exercise.model.choices)
    pairs = first_of(exercise, _tied(exercise, q, ROUNDING if held is None else 0))
    if held is not None:
        pairs = np.where(_tied(exercise, q, ROUNDING, exercise.theta).take(held, mode="clip"), held, pairs)
    if exercise.discount == 1 and may_have_settled:
        values = exercise.v_of(q, policy)
        if exercise.residual(values, policy) <= exercise.theta + _WIDER_TIES[-1] * np.abs(values).max():
            _make_ending(exercise, q, pairs)
    if policy is not None and held is not None and np.array_equal(pairs, held):
        return policy
    return Policy.from_pairs(exercise.model.choices, pairs)


def _make_ending(exercise: Exercise, q: Floats, pairs: Indices) -> None:
    """Redirect by tied actions the states from which `pairs` can never end.

    Where no tied action leads to an end, the next best thing is a loop with no rewards that is rightly valued at 0.
    """
    problem = exercise.problem
    if (stuck := _redirect(exercise, q, pairs, problem.terminal)).any():
        worthless = stuck & (np.abs(exercise.v_of(q)) <= exercise.theta)
        idle = exercise.graph.end_components(worthless[problem.owner] & (problem.reward == 0)).inside
        resting = first_of(exercise, idle)
        np.copyto(pairs, resting, where=(resting != NONE) & ~idle.take(pairs, mode="clip"))
        _redirect(exercise, q, pairs, ~stuck | (resting != NONE))


def _redirect(exercise: Exercise, q: Floats, pairs: Indices, ends: Flags) -> Flags:
    """Change `pairs` where they cannot reach `ends` but tied ones can. Returns the states that still cannot."""
    arriving = reaching(exercise.problem.following(pairs).dynamics, ends)
    for share in _WIDER_TIES:
        if not arriving.all():
            arriving = exercise.graph.routes(arriving, _tied(exercise, q, share), pairs)
    return ~arriving


def first_of(exercise: Exercise, allowed: Flags) -> Indices:
    """The first `allowed` pair of each state of `exercise`, or NONE."""
    pairs, candidates = np.full(len(exercise.model.states), NONE, np.uint32), np.flatnonzero(allowed)[::-1]
    pairs[exercise.problem.owner[candidates]] = candidates
    return pairs


def _tied(exercise: Exercise, q: Floats, share: float, margin: float = 0) -> Flags:
    best = exercise.v_of(q)
    return np.greater_equal(q, (best - share * np.abs(best) - margin).take(exercise.problem.owner))
