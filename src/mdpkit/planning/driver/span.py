"""Solve with bounds of one width for all states, wherever the rows are kept. With a discount, that mostly does."""

import numpy as np

from mdpkit.planning.certify.span import certify, span_offsets
from mdpkit.planning.driver.by_state import enclose
from mdpkit.planning.methods.iteration import Observer
from mdpkit.planning.methods.search import Search, search_without_table
from mdpkit.planning.methods.steering import steered_policy
from mdpkit.planning.methods.targets import Span
from mdpkit.planning.operators.interface import Operator
from mdpkit.planning.problem import Answer
from mdpkit.planning.tolerance import Tolerance
from mdpkit.support.arrays import Floats


def certified(
    operator: Operator, tolerance: Tolerance, start: Floats | None = None, observe: Observer | None = None
) -> tuple[Answer, Floats]:
    """The closest bounds that can be had, stopping once they meet `tolerance`; and the values that gave them.

    With a discount of 1, which is only for an operator with no table, the bounds are on the gain.
    """
    target = Span(tolerance)
    if problem := operator.table:
        search = Search(problem)
        values, policy, _ = search.run(problem, target, start, observe=observe)
        answer = certify(operator, values, policy)
        if _excess(operator, tolerance, answer.lower, answer.upper) > 1:
            answer = enclose(problem, search, tolerance, answer.values, answer.policy, answer)
        return answer, values

    found, policy = None if start is None else operator.to_device(start.copy()), operator.first_policy()
    for searched in *operator.shortcuts(), operator:
        found, policy, has_stalled = search_without_table(searched, target, found, policy, observe)
        answer = certify(operator, found, policy)
        if _excess(operator, tolerance, answer.lower, answer.upper) <= 1:
            break
        if has_stalled:  # More thorough sweeps can help only if the quick ones misjudge the residual.
            below, above = span_offsets(searched.step(found, policy, np.empty_like(found)), operator.discount)
            if operator.communicator.max((answer.upper - answer.lower).max()) <= 2 * (above - below):
                break
        policy = operator.to_device(answer.policy.copy())
    return answer, operator.to_host(found)


def steered(operator: Operator, tolerance: Tolerance, answer: Answer) -> Answer:
    """`answer`, with a policy that heads for the prize even from where its value is too faint to measure."""
    for factor in 1, 0.1, 0.001:
        if factor < 1:
            answer, _ = certified(operator, tolerance.tightened(factor), answer.values)
        allowed = _excess(operator, tolerance, answer.lower, answer.upper)
        if not (allowed < np.inf and (part := operator.idle_part(answer))):
            break
        table, in_table, from_table = part
        if (pairs := steered_policy(table, in_table)) is None:
            break
        policy = from_table(pairs)
        for share in 1, 0.25:  # The steered policy needs a lower bound of its own.
            own, _ = certified(operator.following(policy), tolerance.tightened(factor * share), answer.values)
            if _excess(operator, tolerance, own.lower, answer.upper) <= max(1, allowed):
                return answer.with_policy(policy, own.lower)
    return answer


def _excess(operator: Operator, tolerance: Tolerance, lower: Floats, upper: Floats) -> float:
    return operator.communicator.max(tolerance.worst_excess(lower, upper))
