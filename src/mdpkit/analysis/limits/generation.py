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
        alone = 1.0 * (np.arange(len(criteria.signs)) == 0)
        self._unlimited = self._add(alone, 0.1 * criteria.atols[0], criteria.atols[0] / max(criteria.rtol, 1e-300))

    def optimum(self, floors: Floats) -> Optimum:
        """The best mixture that meets the `floors`. Raises `Unreachable` if there is none."""
        floors, blend = self._feasible(floors)
        upper, proof, stalls = self._unlimited, np.zeros(len(floors)), 0
        for _ in range(_MOST_ROUNDS):
            totals = self._totals() @ blend.weights
            gap, wanted = upper - totals[0], self._criteria.allowed(totals)[0]
            self._progress(float(max(gap, 0)), float(wanted))
            if gap <= 0.3 * wanted or stalls > _MOST_STALLS:
                break
            if len(floors) == 1:  # The prices only ever close in, so the other columns will not be needed again.
                self.columns, blend = self._used(blend), Blend(blend.weights[blend.weights > 0], blend.prices)
            weights, width = np.append(1.0, blend.prices), max(0.1 * wanted, 1e-3 * gap) * 0.1**stalls
            bound = _less(self._add(weights, width, weights @ np.abs(totals)), blend.prices, floors)
            if bound <= upper:
                upper, proof = bound, blend.prices
            is_new = weights @ (self.columns[-1].totals - totals) > 0.01 * wanted
            stalls = 0 if is_new else stalls + 1
            blend = self._best(floors) or Blend(np.append(blend.weights, 0.0), blend.prices)
        return Optimum(self._used(blend), blend.weights[blend.weights > 0], proof, upper)

    def _feasible(self, floors: Floats) -> tuple[Floats, Blend]:
        """Add columns until a mixture meets the `floors`, which come back lower if it takes their tolerance."""
        allowed, stalls = self._criteria.allowed(np.append(0.0, floors))[1:], 0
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
                scale = 8.0**turn * abs(totals[0]) / size
                self._add(np.append(1.0, scale * prices), scale * width, scale * size + abs(totals[0]))
                continue
            if _less(self._add(np.append(0.0, prices), width, size), prices, floors) < 0:
                raise Unreachable(totals, True)
            stalls = 0 if prices @ (self.columns[-1].totals - totals)[1:] > 0.01 * lack else stalls + 1
        raise AssertionError

    def _add(self, weights: Floats, width: float, size: float) -> float:
        """Add the best policy for these `weights` of the criteria, and return the bound on their sum."""
        policy, upper = self._criteria.best(weights, width, size)
        self.columns.append(self._occupancy.column(self._occupancy.rule(policy)))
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


def _less(upper: float, prices: Floats, floors: Floats) -> float:
    """`upper - prices @ floors`, rounded up."""
    return float(upper - prices @ floors + (len(prices) + 3) * UNIT * (abs(upper) + prices @ np.abs(floors)))
