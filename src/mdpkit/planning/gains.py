"""The best long-run reward per step within each end component.

For any h, it lies between the least and the greatest of Th - h there (Odoni, 1969). A good h comes from discounted
problems: each corrects the last h, with a discount nearer to 1, which also makes periodic chains harmless.
"""

from dataclasses import replace

import numpy as np

from mdpkit.planning.bellman import myopic_policy
from mdpkit.planning.certificate import advantages
from mdpkit.planning.loops import EndComponents
from mdpkit.planning.methods.search import Search
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.tolerance import Tolerance
from mdpkit.support.arrays import NONE, Floats, Integers, looked_up, offsets


def component_gains(problem: Problem, ends: EndComponents, tolerance: Tolerance) -> Answer:
    """Bounds on each state's gain within its component, and a policy that stays and earns it.

    The answer's `values` are the relative values h, which are 0 at each component's first state.
    """
    members = np.flatnonzero(ends.component != NONE)
    members = members[np.argsort(ends.component[members], kind="stable")]
    sizes = np.bincount(ends.component[members])
    node = np.zeros(len(ends.component), np.uint32)
    node[members] = np.arange(len(members))
    inner, source = problem.merged(node, len(members), ends.inside)

    best = _bounded(inner, sizes, tolerance)
    if tolerance.worst_excess(best.lower, best.upper) > 1:
        # Advantages have the same gain as rewards. In them, the rounding at a huge penalty counts only if it is met.
        below, above = (
            _bounded(replace(inner, reward=reward, reward_error=None), sizes, tolerance.tightened(0.3))
            for reward in advantages(inner, best.values, precisely=True)
        )
        is_better = below.lower > best.lower
        policy = np.where(is_better.repeat(sizes), below.policy, best.policy)
        best = Answer(
            best.values + below.values, np.maximum(below.lower, best.lower), np.minimum(above.upper, best.upper), policy
        )

    answer = Answer(np.zeros(len(node)), np.zeros(len(node)), np.zeros(len(node)), np.full(len(node), NONE, np.uint32))
    answer.values[members], answer.policy[members] = best.values, looked_up(source, best.policy)
    answer.lower[members], answer.upper[members] = best.lower.repeat(sizes), best.upper.repeat(sizes)
    return answer


def _bounded(problem: Problem, sizes: Integers, tolerance: Tolerance) -> Answer:
    """For components of these `sizes`, laid end to end: h and a policy by state, and bounds by component."""
    firsts, relative = offsets(sizes)[:-1], np.zeros(problem.dynamics.n_states)
    best = Answer(relative.copy(), np.full(len(sizes), -np.inf), np.full(len(sizes), np.inf), problem.first_pairs())
    shortfall, idle, search = 1e-4, 0, None
    while True:
        least, most = advantages(problem, relative, precisely=idle > 0)
        policy = myopic_policy(replace(problem, reward=least))
        lower = np.minimum.reduceat(least[policy], firsts)
        upper = np.maximum.reduceat(most, problem.dynamics.first_pair[firsts])
        has_halved = (upper - lower < (best.upper - best.lower) / 2) & (tolerance.excess(best.lower, best.upper) > 1)
        closer = upper - lower < best.upper - best.lower
        by_state = closer.repeat(sizes)
        best.lower[closer], best.upper[closer] = lower[closer], upper[closer]
        best.values[by_state], best.policy[by_state] = relative[by_state], policy[by_state]
        is_open, idle = tolerance.excess(best.lower, best.upper) > 1, 0 if has_halved.any() else idle + 1
        if not is_open.any() or idle > 4:
            return best

        gain, span = (lower + upper) / 2, (upper - lower)[is_open].max()
        wanted = tolerance.at(gain)[is_open].min()
        tolerance.report(span, wanted)
        centred = Problem(problem.dynamics, least - gain.repeat(sizes)[problem.owner], 1 - shortfall)
        if search is None:
            search = Search(centred)
        else:
            search.restart(centred)
        correction = _roughly(search, min(0.1 * span, max(0.3 * wanted, shortfall * span)), tolerance)
        relative = relative + (correction - correction[firsts].repeat(sizes))
        shortfall = max(shortfall / 1000, 1e-13)


def _roughly(search: Search, span: float, tolerance: Tolerance) -> Floats:
    """Values whose Bellman residual varies by at most `span`, if that can be had."""
    while True:
        step = search.look()
        tolerance.report(step.high - step.low, span)
        excess = (step.high - step.low) / max(span, 2 * step.error, 5e-324)
        if excess <= 1 or not search.advance(step, excess):
            return search.candidate()[0]
