"""Bounds that differ from state to state: for no discount, and where one width for all states is too coarse.

The error of a candidate v is the value of the same problem with v's advantages for rewards. Solving that roughly,
with a small margin added to each reward, gives a vector that the certificate can confirm as a ceiling on the error.
"""

from dataclasses import replace

import numpy as np

from mdpkit.planning.certificate import advantages, is_ceiling, widened
from mdpkit.planning.methods.pace import Pace
from mdpkit.planning.methods.search import Search
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.tolerance import Tolerance
from mdpkit.support.arrays import NONE, Floats, Indices, gather
from mdpkit.support.rounding import TINY, UNIT


def enclose(search: Search, tolerance: Tolerance, best: Answer | None = None) -> Answer:
    """Carry on with `search` until the bounds meet `tolerance`, or stop closing.

    Returns the closest. The search may renumber its states on the way, so `best` and the result are as first numbered.
    """
    share, least_excess = 1e-5, np.inf
    for attempt in range(6):
        converge(search, np.full(len(search.values), share * tolerance.atol), share * tolerance.rtol, tolerance)
        margin = share * tolerance.at(search.values)
        if attempt:  # Rounding may be in the way, and may also have hidden a slightly better action.
            margin += 1e-7 * search.rounding()
        passes_zero = bool(search.values.min() < 0 < search.values.max())  # There, `rtol` leaves no room.
        answer = _bounds(search, margin, tolerance, precisely=attempt >= 1 or passes_zero, reconsider=attempt >= 2)
        excess = tolerance.worst_excess(answer.lower, answer.upper)
        best = closer(best, search.restored(answer), tolerance)
        if excess > 1 and (attempt or not search.problem.has_choices) and (exact := _by_elimination(search)):
            best = closer(best, search.restored(exact), tolerance)
        if tolerance.worst_excess(best.lower, best.upper) <= 1 or (attempt >= 3 and excess >= 0.9 * least_excess):
            break
        least_excess = excess
        share *= np.clip(0.1 / excess, 1e-5, 0.1)
        modest = Tolerance(max(tolerance.rtol, 1e-7), tolerance.atol or 1e-12 * np.abs(best.values).max())
        if modest.worst_excess(best.lower, best.upper) > (1 if attempt else 1e6):
            search.evaluator.insist()
    assert best is not None
    return best


def closer(one: Answer | None, other: Answer, tolerance: Tolerance) -> Answer:
    """The lesser upper bounds, with the better of the lower bounds and the policy that goes with it."""
    if one is None:
        return other
    upper = np.minimum(one.upper, other.upper)
    values, lower, _, policy = min(other, one, key=lambda a: (tolerance.worst_excess(a.lower, upper), -a.lower.sum()))
    if np.array_equal(one.policy, other.policy):
        lower = np.maximum(one.lower, other.lower)
    return Answer(np.minimum(np.maximum(values, lower), upper), lower, upper, policy)


def _by_elimination(search: Search) -> Answer | None:
    """Bounds on the policy's own value that hold however long it runs. They bound the optimum if it has no rival."""
    problem, chain = search.problem, search.chain()
    acting = chain.pair != NONE
    values, slack = np.zeros(len(acting)), np.zeros(len(acting))
    parts = [(1, np.maximum(chain.reward, 0)), (-1, np.maximum(-chain.reward, 0))]
    if problem.reward_error is not None and acting.any():
        parts.append((0, gather(problem.reward_error, chain.pair) * acting))
    for sign, reward in parts:
        if not reward.any():
            continue
        part = search.evaluator.eliminate(problem, chain._replace(reward=reward))
        if part is None or not (error := part.relative_error + 4 * UNIT * problem.roundings * len(acting)) < 0.01:
            return None
        values, slack = values + sign * part.values, slack + (error + (sign == 0)) * part.values
    upper = np.where(acting & problem.has_choices, np.inf, values + slack)
    return Answer(values, values - slack, upper, search.policy.copy())


def converge(search: Search, allowed: Floats, share: float, tolerance: Tolerance) -> None:
    """Bring each residual within what is `allowed` plus the `share` of the value, or as near as rounding lets it."""
    search.pace = Pace()
    if search.settle(allowed, share):
        return
    while True:
        step = search.look(loyalty=share / 2)
        excess, scale = search.measure(step, allowed, share)
        wanted = tolerance.atol + tolerance.rtol * step.size
        tolerance.report(max(excess, 1) * wanted, wanted)
        if excess <= 1 or not search.advance(step, excess, scale):
            return


def _bounds(search: Search, margin: Floats, tolerance: Tolerance, *, precisely: bool, reconsider: bool) -> Answer:
    problem, values, policy = search.problem, search.values, search.policy.copy()
    values[policy == NONE] = 0  # The proof rests on this, so it is not left to the search.
    least, most = advantages(problem, values, precisely=precisely)
    np.add(margin, 4 * TINY, out=margin, where=margin > 0)
    if reconsider:
        above, policy = _ceiling(search, replace(problem, reward=most), policy, margin, tolerance)
    chain = replace(problem, reward=least).following(policy)
    below, _ = _ceiling(search, replace(chain, reward=-chain.reward), chain.first_pairs(), margin, tolerance)
    if not reconsider:
        # Other policies seldom gather much more margin than this one, so a multiple of its own is a good guess.
        above, _ = _ceiling(search, replace(problem, reward=most), policy.copy(), margin, tolerance, below)
    lower, upper = widened(values, below, above)
    if problem.reward_error is None and problem.reward.max(initial=0) <= 0:
        np.minimum(upper, 0, out=upper)
    return Answer(np.minimum(np.maximum(values, lower), upper), lower, upper, policy)


def _ceiling(
    parent: Search, problem: Problem, policy: Indices, margin: Floats, tolerance: Tolerance, guess: Floats | None = None
) -> tuple[Floats, Indices]:
    """A proven ceiling on the optimal values of `problem`, or infinity; and the policy that comes closest to it."""
    if problem.reward.max(initial=0) <= 0:
        return np.zeros(len(policy)), policy
    for _ in range(3):
        padded = problem.reward + gather(margin, problem.owner)
        search = parent.sibling(replace(problem, reward=padded, reward_error=None), policy)
        if guess is not None and np.isfinite(guess.sum()):
            for _ in range(2):
                search.values = guess = 3 * guess
                search.sweep_in_place()
                if is_ceiling(problem, guess):
                    return guess, policy
            guess = None
        converge(search, 0.7 * margin, 0.0, tolerance)
        if is_ceiling(problem, search.values):
            return search.values, search.policy
        rounding = search.rounding()
        if search.pace.has_stalled or rounding.max() > 1e3 * margin.max():  # A wider margin would only run away.
            break
        margin = margin + 4 * rounding
    return np.where(policy == NONE, 0.0, np.inf), policy
