"""Bounds that differ from state to state: for no discount, and where one width for all states is too coarse.

The error of a candidate v is the value of the same problem with v's advantages for rewards. Solving that roughly,
with a small margin added to each reward, gives a vector that the certificate can confirm as a ceiling on the error.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mdpkit.arrays import NONE, Floats, Indices, offsets, owners
from mdpkit.planning.certificate import add_upwards, advantages, is_ceiling
from mdpkit.planning.methods.search import Search
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.tolerance import Tolerance
from mdpkit.rounding import TINY


def enclose(search: Search, tolerance: Tolerance, best: Answer | None = None) -> Answer:
    """Carry on with `search` until the bounds meet `tolerance`, or stop closing. Returns the closest."""
    share, least_excess = 1e-4, np.inf if best is None else tolerance.excess(best.lower, best.upper).max()
    for attempt in range(6):

        def allowed(values: Floats, share: float = share) -> Floats:
            return share * tolerance.at(values)

        converge(search, allowed, tolerance)
        # Late attempts are held up by rounding, which may also have hidden a slightly better action.
        answer = _bounds(search, allowed(search.values) + 1e-6 * search.rounding(), tolerance, attempt >= 2)
        excess = tolerance.excess(answer.lower, answer.upper).max()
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


def converge(search: Search, allowed: Callable[[Floats], Floats], tolerance: Tolerance) -> bool:
    """Bring every state's residual within what is `allowed` at its value, or down to rounding."""
    search.renew_patience()
    while True:
        step = search.look()
        scale = allowed(search.values) + search.rounding() + TINY
        excess = float((np.abs(step.backed_up - search.values) / scale).max())
        wanted = tolerance.atol + tolerance.rtol * step.size
        tolerance.report(max(excess, 1) * wanted, wanted)
        if excess <= 1:
            return True
        if not search.advance(step, excess, scale):
            return False


def _bounds(search: Search, margin: Floats, tolerance: Tolerance, reconsider: bool) -> Answer:
    problem, values, policy = search.problem, search.values.copy(), search.policy.copy()
    least, most = advantages(problem, values)
    above, keenest = _ceiling(search, replace(problem, reward=most), policy.copy(), margin, tolerance)
    policy = keenest if reconsider else policy
    only = np.where(policy == NONE, NONE, offsets(policy != NONE)[:-1]).astype(np.uint32)
    below, _ = _ceiling(search, replace(problem, reward=-least).following(policy), only, margin, tolerance)
    lower, upper = -add_upwards(-values, below), add_upwards(values, above)
    return Answer(np.clip(values, lower, upper), lower, upper, policy)


def _ceiling(
    parent: Search, problem: Problem, policy: Indices, margin: Floats, tolerance: Tolerance
) -> tuple[Floats, Indices]:
    """A proven ceiling on the optimal values of `problem`, or infinity; and the policy that comes closest to it."""
    margin = margin + 4 * TINY * (margin > 0)
    for _ in range(3):
        padded = problem.reward + margin[owners(problem.dynamics.first_pair)]
        search = parent.sibling(replace(problem, reward=padded, reward_error=None), policy)
        search.sweep_in_place()
        converged = converge(search, lambda _, margin=margin: 0.7 * margin, tolerance)  # type: ignore[misc]
        if is_ceiling(problem, search.values):
            return search.values, search.policy
        if not converged:
            break
        margin = margin + 8 * search.rounding()
    return np.where(policy == NONE, 0.0, np.inf), policy
