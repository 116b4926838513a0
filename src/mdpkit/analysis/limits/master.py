"""The master problem: the best mixture of a few policies within the limits. It only proposes weights and prices."""

from typing import Any, NamedTuple

import numpy as np

from mdpkit.support.arrays import Floats


class Blend(NamedTuple):
    """A weight for each policy, and a price for each limit."""

    weights: Floats
    prices: Floats


def best_blend(gains: Floats, slacks: Floats, units: Floats) -> Blend | None:
    """Maximise the mean of `gains`, with no row of `slacks` below 0 on average. None if that cannot be done.

    `units` are the differences that matter, in the gain and then in each slack.
    """
    if (slacks[:, best := gains.argmax()] >= 0).all():
        return Blend(1.0 * (np.arange(len(gains)) == best), np.zeros(len(slacks)))
    if len(slacks) == 1:
        return _best_chord(gains, slacks[0])
    rows, units = _scaled(np.vstack([gains - gains.max(), slacks]), units)
    found = linear_program(-rows[0], -rows[1:], np.zeros(len(slacks)), A_eq=np.ones((1, len(gains))), b_eq=[1])
    return found and Blend(_weights(found.x), np.maximum(-found.ineqlin.marginals, 0) * units[0] / units[1:])


def nearest_blend(slacks: Floats, units: Floats) -> Blend | None:
    """Make the worst shortfall of a row of `slacks` least. The prices say which limits stand in the way."""
    if len(slacks) == 1:
        return Blend(1.0 * (np.arange(slacks.size) == slacks.argmax()), np.ones(1))
    rows, units = _scaled(slacks, units)
    is_weight = np.append(np.ones(slacks.shape[1]), 0)
    rows = np.column_stack([rows, np.ones(len(rows))])
    found = linear_program(1 - is_weight, -rows, np.zeros(len(rows)), A_eq=is_weight[None], b_eq=[1])
    return found and Blend(_weights(found.x[:-1]), np.maximum(-found.ineqlin.marginals, 0) / units)


def linear_program(costs: Floats, rows: Floats, ceilings: Floats, **equations: Any) -> Any:
    """A vertex of least cost among the x ≥ 0 with `rows @ x <= ceilings`, as SciPy gives it; or None."""
    from scipy.optimize import linprog

    options = {"presolve": False, "primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
    found = linprog(costs, rows, ceilings, method="highs-ds", options=options, **equations)  # type: ignore[call-overload]
    return found if found.status == 0 else None


def _best_chord(gains: Floats, slack: Floats) -> Blend | None:
    """One tight limit takes a policy from each side. Trying all pairs is quicker than loading HiGHS."""
    inside, outside = np.flatnonzero(slack >= 0)[:, None], np.flatnonzero(slack < 0)
    if not len(inside):
        return None
    slopes = (gains[outside] - gains[inside]) / (slack[inside] - slack[outside])
    # From any point, the steepest chord is best; and with no slack, that still sets the price.
    row = int((gains[inside] + slack[inside] * slopes).max(axis=1).argmax())
    one, other, weights = inside[row, 0], outside[slopes[row].argmax()], np.zeros(len(gains))
    weights[[one, other]] = -slack[other], slack[one]
    return Blend(_weights(weights), slopes[row].max(keepdims=True))


def _scaled(rows: Floats, units: Floats) -> tuple[Floats, Floats]:
    """HiGHS's tolerances are absolute. Make them a small part of each unit, as far as the range of a float allows."""
    units = np.maximum(1e5 * units, 1e-6 * np.abs(rows).max(axis=1))
    return rows / units[:, None], units


def _weights(found: Floats) -> Floats:
    weights = np.maximum(found, 0)
    return np.asarray(weights / weights.sum())
