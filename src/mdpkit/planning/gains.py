"""The best long-run reward per step within each end component.

For any h, it lies between the least and the greatest of Th - h there (Odoni, 1969). A good h comes from discounted
problems: each corrects the last h, with a discount nearer to 1, which also makes periodic chains harmless.
"""

from dataclasses import replace

import numpy as np

from mdpkit.arrays import NONE, Floats, looked_up, offsets
from mdpkit.planning.bellman import myopic_policy
from mdpkit.planning.certificate import advantages
from mdpkit.planning.loops import EndComponents
from mdpkit.planning.methods.search import Search
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.tolerance import Tolerance


def component_gains(problem: Problem, ends: EndComponents, tolerance: Tolerance) -> Answer:
    """Bounds on each state's gain within its component, and a policy that stays and earns it.

    The answer's `values` are the relative values h, which are 0 at each component's first state.
    """
    members = np.flatnonzero(ends.component != NONE)
    members = members[np.argsort(ends.component[members], kind="stable")]
    sizes = np.bincount(ends.component[members])
    firsts = offsets(sizes)[:-1]
    node = np.zeros(len(ends.component), np.uint32)
    node[members] = np.arange(len(members))
    inner, source = problem.merged(node, len(members), ends.inside)

    relative, shortfall, least_excess, idle = np.zeros(len(members)), 1e-4, np.inf, 0
    best = Answer(relative.copy(), np.full(ends.number, -np.inf), np.full(ends.number, np.inf), inner.first_pairs())
    while True:
        least, most = advantages(inner, relative, precisely=idle > 0)
        policy = myopic_policy(replace(inner, reward=least))
        lower = np.minimum.reduceat(least[policy], firsts)
        upper = np.maximum.reduceat(most, inner.dynamics.first_pair[firsts])
        closer = upper - lower < best.upper - best.lower
        by_state = closer.repeat(sizes)
        best.lower[closer], best.upper[closer] = lower[closer], upper[closer]
        best.values[by_state], best.policy[by_state] = relative[by_state], policy[by_state]
        excesses = tolerance.excess(best.lower, best.upper)
        total = np.log(np.clip(excesses, 1, 1e300)).sum() + np.log(
            (best.upper - best.lower)[excesses > 1].max(initial=1e-300)
        )
        least_excess, idle = (total, 0) if total < least_excess - 0.5 else (least_excess, idle + 1)
        if excesses.max() <= 1 or idle > 6:
            break

        gain, span = (lower + upper) / 2, (upper - lower)[excesses > 1].max()
        wanted = tolerance.at(gain)[excesses > 1].min()
        tolerance.report(span, wanted)
        centred = replace(
            inner, reward=least - gain.repeat(sizes)[inner.owner], discount=1 - shortfall, reward_error=None
        )
        correction = _roughly(centred, min(0.1 * span, max(0.3 * wanted, shortfall * span)), tolerance)
        relative = relative + (correction - correction[firsts].repeat(sizes))
        shortfall = max(shortfall / 1000, 1e-13)

    answer = Answer(np.zeros(len(node)), np.zeros(len(node)), np.zeros(len(node)), np.full(len(node), NONE, np.uint32))
    answer.values[members], answer.policy[members] = best.values, looked_up(source, best.policy)
    answer.lower[members], answer.upper[members] = best.lower.repeat(sizes), best.upper.repeat(sizes)
    return answer


def _roughly(problem: Problem, span: float, tolerance: Tolerance) -> Floats:
    """Values whose Bellman residual varies by at most `span`, if that can be had."""
    search = Search(problem)
    while True:
        step = search.look()
        tolerance.report(step.high - step.low, span)
        excess = (step.high - step.low) / max(span, 2 * step.error, 5e-324)
        if excess <= 1 or not search.advance(step, excess):
            return search.restored(Answer(search.values, search.values, search.values, search.policy)).values
