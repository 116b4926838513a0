"""Bounds that differ from state to state: for no discount, and where one width for all states is too coarse.

The error of a candidate v is the value of the same problem with v's advantages for rewards. Solving that roughly,
with a small margin added to each reward, gives a vector that the certificate can confirm as a ceiling on the error.
"""

from dataclasses import replace

import numpy as np

from mdpkit.arrays import NONE, Floats, Indices, gather
from mdpkit.planning.certificate import advantages, is_ceiling, widened
from mdpkit.planning.methods.pace import Pace
from mdpkit.planning.methods.search import Search
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.tolerance import Tolerance
from mdpkit.rounding import TINY, UNIT


def enclose(search: Search, tolerance: Tolerance, best: Answer | None = None) -> Answer:
    """Carry on with `search` until the bounds meet `tolerance`, or stop closing. Returns the closest."""
    share, least_excess = 1e-5, np.inf if best is None else tolerance.worst_excess(best.lower, best.upper)
    for attempt in range(6):
        converge(search, np.full(len(search.values), share * tolerance.atol), share * tolerance.rtol, tolerance)
        margin = share * tolerance.at(search.values)
        if attempt:  # Rounding may be in the way, and may also have hidden a slightly better action.
            margin += 1e-7 * search.rounding()
        answer = _bounds(search, margin, tolerance, precisely=attempt >= 1, reconsider=attempt >= 2)
        excess = tolerance.worst_excess(answer.lower, answer.upper)
        if best is None or excess < least_excess or (excess == np.inf and _width(answer) < _width(best)):
            best = answer
        if excess <= 1 or (attempt >= 2 and np.inf > excess > 0.9 * least_excess):
            break
        least_excess = min(excess, least_excess)
        share *= np.clip(0.1 / excess, 1e-4, 0.1)
    assert best is not None
    return best


def _width(answer: Answer) -> float:
    return float((answer.upper - answer.lower).max())


def converge(search: Search, allowed: Floats, share: float, tolerance: Tolerance) -> None:
    """Bring each residual within what is `allowed` plus the `share` of the value, or as near as rounding lets it."""
    search.pace = Pace()
    if search.settle(allowed, share):
        return
    while True:
        step = search.look(loyalty=share / 2 + 8 * UNIT)
        excess, scale = search.measure(step, allowed, share)
        wanted = tolerance.atol + tolerance.rtol * step.size
        tolerance.report(max(excess, 1) * wanted, wanted)
        if excess <= 1 or not search.advance(step, excess, scale):
            return


def _bounds(search: Search, margin: Floats, tolerance: Tolerance, *, precisely: bool, reconsider: bool) -> Answer:
    problem, values, policy = search.problem, search.values, search.policy.copy()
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
    return Answer(np.minimum(np.maximum(values, lower), upper), lower, upper, policy)


def _ceiling(
    parent: Search, problem: Problem, policy: Indices, margin: Floats, tolerance: Tolerance, guess: Floats | None = None
) -> tuple[Floats, Indices]:
    """A proven ceiling on the optimal values of `problem`, or infinity; and the policy that comes closest to it."""
    for _ in range(3):
        padded = problem.reward + gather(margin, problem.owner)
        search = parent.sibling(replace(problem, reward=padded, reward_error=None), policy)
        if guess is not None and np.isfinite(guess.sum()):
            for _ in range(3):
                search.values = guess = 2 * guess
                search.sweep_in_place()
                if is_ceiling(problem, guess):
                    return guess, policy
            search.values, guess = np.zeros(len(guess)), None
        converge(search, 0.7 * margin, 0.0, tolerance)
        if is_ceiling(problem, search.values):
            return search.values, search.policy
        if search.pace.has_stalled:
            break
        margin = margin + 4 * search.rounding()
    return np.where(policy == NONE, 0.0, np.inf), policy
