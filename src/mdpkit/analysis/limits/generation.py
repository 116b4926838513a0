"""Column generation (Dantzig and Wolfe, 1960): prices from the master problem, and a new policy from a solve.

The first criterion is maximised, and each other one has a floor. For any prices λ ≥ 0, no policy above the floors
earns more than the best value of first + λ·(others - floors), which is an ordinary solve's upper bound.
"""

from itertools import count
from typing import NamedTuple

import numpy as np

from mdpkit.analysis.limits.criteria import Criteria
from mdpkit.analysis.limits.master import Blend, best_blend, nearest_blend
from mdpkit.analysis.limits.occupancy import Column, Occupancy
from mdpkit.planning.monitor import Progress
from mdpkit.support.arrays import Floats
from mdpkit.support.rounding import UNIT

_MOST_ROUNDS = 2000
_NOISE = 1e-13
"""The share of a column's totals that rounding may account for."""
_MOST_STALLS = 3
"""The solves in a row that may bring nothing new. Each is ten times as precise as the last."""
_GENTLE_ROUNDS = 4
"""The solves that look for a feasible policy while still minding the objective. Without it, one may take for ever."""


class Optimum(NamedTuple):
    """The `columns` to mix and their `weights`; and the `prices` that prove the `upper` bound."""

    columns: list[Column]
    weights: Floats
    prices: Floats
    upper: float

    @property
    def totals(self) -> Floats:
        """The criteria of the mixture."""
        return np.asarray(self.weights @ [column.totals for column in self.columns])


class Unreachable(Exception):
    """No mixture was found that meets the floors, and perhaps it `is_proven` that none does. `nearest` has totals."""

    def __init__(self, nearest: Floats, is_proven: bool) -> None:
        self.nearest, self.is_proven = nearest, is_proven


class Generation:
    """The search, which keeps its `columns` from one set of floors to the next."""

    def __init__(self, criteria: Criteria, occupancy: Occupancy, progress: Progress | None) -> None:
        self._criteria, self._occupancy, self._progress = criteria, occupancy, progress or (lambda *_: None)
        self.columns: list[Column] = []
        self._roughness = 3e-3 if criteria.summing.discount < 1 else 0.0  # Only there is a rough solve cheaper.
        alone = 1.0 * (np.arange(len(criteria.signs)) == 0)
        self._unlimited = self._add(alone, 0.1 * criteria.atols[0], criteria.atols[0] / max(criteria.rtol, 1e-300))

    def optimum(self, floors: Floats) -> Optimum:
        """The best mixture that meets the `floors`. Raises `Unreachable` if there is none."""
        floors, blend = self._feasible(floors)
        upper, proof, stalls, recent = self._unlimited, np.zeros(len(floors)), 0, list[tuple[float, float]]()
        for _ in range(_MOST_ROUNDS):
            totals = self._totals() @ blend.weights
            gap, wanted = upper - totals[0], self._criteria.allowed(totals)[0]
            self._progress(float(max(gap, 0)), float(wanted))
            if gap <= 0.3 * wanted or stalls > _MOST_STALLS:
                break
            if len(floors) == 1:  # The prices only ever close in, so the other columns will not be needed again.
                self.columns, blend = self._used(blend), Blend(blend.weights[blend.weights > 0], blend.prices)
            prices = _interpolated(self.columns, blend, recent) if len(floors) == 1 and recent else blend.prices
            weights, width = np.append(1.0, prices), max(0.1 * wanted, self._roughness * gap) * 0.1**stalls
            bound = _less(self._add(weights, width, weights @ np.abs(totals)), prices, floors)
            if bound <= upper:
                upper, proof = bound, prices
            gain = np.append(1.0, blend.prices) @ (self.columns[-1].totals - totals)
            is_new = gain > max(0.01 * wanted, _NOISE * weights @ np.abs(totals))
            stalls = 0 if is_new else stalls + (prices is blend.prices)
            recent = [*recent[-1:], (prices[0], self.columns[-1].totals[1] - floors[0])] if is_new else []
            blend = self._best(floors) or Blend(np.append(blend.weights, 0.0), blend.prices)
        return Optimum(self._used(blend), blend.weights[blend.weights > 0], proof, upper)

    def _feasible(self, floors: Floats) -> tuple[Floats, Blend]:
        """Add columns until a mixture meets the `floors`, which come back lower if it takes their tolerance."""
        allowed, stalls, boldness = self._criteria.allowed(np.append(0.0, floors))[1:], 0, 1.0
        for turn in count():
            if blend := self._best(floors):
                return floors, blend
            totals = self._totals()
            if not (nearest := nearest_blend(totals[1:] - floors[:, None], allowed)):
                raise Unreachable(totals[:, -1], False)
            totals, prices = totals @ nearest.weights, nearest.prices
            short, is_stuck = floors - totals[1:], stalls > _MOST_STALLS or turn > _MOST_ROUNDS
            if (short <= (0.5 if is_stuck else 1e-3) * allowed).all():
                floors = np.minimum(floors, totals[1:] - 1e-3 * allowed * (short > 0))
                return floors, self._best(floors) or Blend(nearest.weights, np.zeros(len(floors)))
            if is_stuck or not prices.any():
                raise Unreachable(totals, False)
            self._progress(np.inf, float(self._criteria.allowed(totals)[0]))
            prices = prices / prices.max()
            size, lack = prices @ (np.abs(totals[1:]) + np.abs(floors)), prices @ short
            width = max(1e-3 * lack, 1e-4 * prices @ allowed) * 0.1**stalls
            if turn < _GENTLE_ROUNDS and totals[0]:
                scale = boldness * abs(totals[0]) / size
                self._add(np.append(1.0, scale * prices), scale * width, scale * size + abs(totals[0]))
                boldness *= 4 if prices @ (self.columns[-1].totals - totals)[1:] > 0.1 * lack else 30
                continue
            if _less(self._add(np.append(0.0, prices), width, size), prices, floors) < 0:
                raise Unreachable(totals, True)
            stalls = (
                0 if prices @ (self.columns[-1].totals - totals)[1:] > max(0.01 * lack, _NOISE * size) else stalls + 1
            )
        raise AssertionError

    def _add(self, weights: Floats, width: float, size: float) -> float:
        """Add the best policy for these `weights` of the criteria, and return the bound on their sum."""
        policy, upper = self._criteria.best(weights, width, size)
        column = self._occupancy.column(self._occupancy.rule(policy))
        self.columns.append(column._replace(price=weights[1] / weights[0]))
        return upper

    def _totals(self) -> Floats:
        return np.column_stack([column.totals for column in self.columns])

    def _best(self, floors: Floats) -> Blend | None:
        totals = self._totals()
        slacks = totals[1:] - floors[:, None]
        if (slacks.max(axis=1) < 0).any():
            return None
        return best_blend(totals[0], slacks, self._criteria.allowed(np.append(np.abs(totals[0]).min(), floors)))

    def _used(self, blend: Blend) -> list[Column]:
        return [column for column, weight in zip(self.columns, blend.weights, strict=True) if weight > 0]


def _interpolated(columns: list[Column], blend: Blend, recent: list[tuple[float, float]]) -> Floats:
    """A better price than the chord's between two `columns`, where the frontier is as smooth as a large model's.

    If the two `recent` prices and their slacks fell on one side, go a little beyond where their secant meets the limit.
    Otherwise take the slope of the cubic that touches the frontier at both columns.
    """
    if len(columns) != 2:
        return blend.prices
    (one, other), share, chord = (column.price for column in columns), blend.weights[1], blend.prices[0]
    price = (1 - share) * (1 - 3 * share) * one + share * (3 * share - 2) * other + 6 * share * (1 - share) * chord
    if len(recent) == 2 and recent[0][1] * recent[1][1] > 0:
        (earlier, before), (latest, slack) = recent
        price = latest + 1.2 * (latest - earlier) * slack / (before - slack)
    return np.array([price]) if min(one, other) < price < max(one, other) else blend.prices


def _less(upper: float, prices: Floats, floors: Floats) -> float:
    """`upper - prices @ floors`, rounded up."""
    return float(upper - prices @ floors + (len(prices) + 3) * UNIT * (abs(upper) + prices @ np.abs(floors)))
