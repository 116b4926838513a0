"""Discounted reward: one width of bounds for all states where that suffices, as it nearly always does."""

import numpy as np

from mdpkit.planning.bellman import Step
from mdpkit.planning.certificate import span_offsets
from mdpkit.planning.enclosure import enclose
from mdpkit.planning.methods.search import Search
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.steering import steered_policy
from mdpkit.planning.tolerance import Tolerance
from mdpkit.support.arrays import NONE, Floats, Indices
from mdpkit.support.compiler import kernel


def solve_discounted(problem: Problem, tolerance: Tolerance, start: Floats | None = None) -> Answer:
    return steered(problem, tolerance, certified(problem, tolerance, start))


def steered(problem: Problem, tolerance: Tolerance, answer: Answer) -> Answer:
    """`answer`, with a policy that heads for the prize even from where its value is too faint to measure."""
    for factor in 1, 0.1, 0.001:
        if factor < 1:
            answer = certified(problem, tolerance.tightened(factor), answer.values.copy())
        policy = steered_policy(problem, answer)
        if policy is None:
            break
        # The steered policy needs a lower bound of its own.
        chain, allowed = problem.following(policy), max(1, tolerance.worst_excess(answer.lower, answer.upper))
        for share in 1, 0.25:
            lower = certified(chain, tolerance.tightened(factor * share), answer.values.copy()).lower
            if tolerance.worst_excess(lower, answer.upper) <= allowed:
                return answer.with_policy(policy, lower)
    return answer


def certified(problem: Problem, tolerance: Tolerance, start: Floats | None = None) -> Answer:
    """The closest bounds that can be had, stopping once they meet `tolerance`."""
    search = Search(problem, start)
    while True:
        step = search.look()
        below, above = span_offsets(step, problem.discount)
        wanted = wanted_width(step, below, above, tolerance)
        tolerance.report(above - below, wanted)
        if tolerance.keep is not None:
            tolerance.keep(lambda: search.candidate()[0])
        if above - below <= wanted:
            return search.restored(span_answer(search.policy, step, below, above))
        span = step.high - step.low
        if span <= 2 * step.error or not search.advance(step, min((above - below) / wanted, span / step.error)):
            break
    answer = span_answer(search.policy, step, below, above)
    search.values[:] = answer.values
    return enclose(search, tolerance, search.restored(answer))


def wanted_width(step: Step, below: float, above: float, tolerance: Tolerance) -> float:
    """The tolerance of the state whose value is nearest to 0. It leaves room for a steered policy."""
    needs_rtol = tolerance.rtol and above - below > 0.7 * tolerance.atol
    nearest = np.abs(step.backed_up + (below + above) / 2).min() if needs_rtol else 0.0
    return float(0.7 * (tolerance.atol + tolerance.rtol * max(0.0, nearest - (above - below) / 2))) or 5e-324


def span_answer(policy: Indices, step: Step, below: float, above: float) -> Answer:
    values, lower, upper = np.empty(len(policy)), np.empty(len(policy)), np.empty(len(policy))
    shift(step.backed_up, policy, below, above, values, lower, upper)
    return Answer(values, lower, upper, policy.copy())


@kernel
def shift(
    backed_up: Floats, policy: Indices, below: float, above: float, values: Floats, lower: Floats, upper: Floats
) -> None:
    middle = 0.0 if below <= 0 <= above else (below + above) / 2
    for state in range(len(policy)):
        if policy[state] == NONE:
            values[state] = lower[state] = upper[state] = 0.0
        else:
            values[state], lower[state], upper[state] = (
                backed_up[state] + middle,
                backed_up[state] + below,
                backed_up[state] + above,
            )
