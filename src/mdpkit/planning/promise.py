"""The tolerance that a caller asks for, and the last check that a result meets it."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Real

import numpy as np

from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.planning.horizon import Schedule
from mdpkit.planning.objectives import Objective, Reach
from mdpkit.planning.problem import Answer
from mdpkit.planning.solution import Solution
from mdpkit.planning.tolerance import Progress, Tolerance, atol_needed
from mdpkit.support.arrays import Floats
from mdpkit.support.errors import ModelError, NotCertified

DEFAULT_SHARE = 1e-9
"""The default `atol` as a share of a typical reward; and, where rounding forces it, of the largest value or reward."""

_SPREAD = np.arange(4096) * 0.6180339887498949 % 1  # Evenly spread, and in step with no pattern in the model.


class Promise:
    """Every solution leaves through `kept`."""

    def __init__(
        self, model: MDP, objective: Objective, rtol: float, atol: float | None, progress: Progress | None
    ) -> None:
        self.rtol, self._atol = _checked("rtol", rtol), None if atol is None else _checked("atol", atol)
        self._model, self._objective, self._progress = model, objective, progress

    @cached_property
    def tolerance(self) -> Tolerance:
        atol = self._atol
        if atol is None:
            typical = min(filter(None, map(_typical_size, self._rewards())), default=0)
            atol = max(DEFAULT_SHARE * typical, 1e-300)
        return Tolerance(self.rtol, atol, self._progress)

    def allows(self, atol: float) -> bool:
        """Whether bounds that need this `atol` will do. Where `rtol` suffices, the default is never worked out."""
        return atol == 0 or atol <= self.tolerance.atol

    def _rewards(self) -> list[Floats]:
        """The rewards that `atol` follows, if it is not fixed."""
        return (
            [] if self._atol is not None or isinstance(self._objective, Reach) else self._model.source.reward_samples()
        )

    def kept(self, answers: Sequence[Answer], policy: Policy, relative_values: Floats | None = None) -> Solution:
        """The solution, if its bounds are close enough. Otherwise raise `NotCertified`."""
        solution = Solution(self._model, self._objective, answers, policy, relative_values)
        _, lower, upper, _ = solution._answer(0)
        needed, largest = atol_needed(lower, upper, self.rtol), 0.0
        if isinstance(answers, Schedule):
            needed, largest = max(needed, answers.atol_needed), answers.largest
        if self.allows(needed):
            return solution
        tolerance = self.tolerance
        if rewards := self._rewards():
            sizes = np.maximum(lower, -upper)
            largest = max(largest, sizes[sizes < np.inf].max(initial=0), *(np.abs(r).max() for r in rewards))
            if needed <= DEFAULT_SHARE * largest:
                return solution
        worst = int((excess := tolerance.excess(lower, upper)).argmax())
        state = self._model.states[worst]
        bounds = f"The value of state {state!r} is proven only to lie from {lower[worst]} to {upper[worst]}"
        if excess[worst] <= 1:
            bounds = "After the first step, rounding leaves some bounds wider than allowed"
        remedy = f"Allow atol={1.1 * needed:.2g} (--atol), or a larger rtol."
        if not needed < 0.01 * np.maximum(np.abs(lower), np.abs(upper)).max():
            remedy = "The process may take too many steps for floating point. Use a discount, or drop rare events."
        raise NotCertified(f"{bounds} (rtol={tolerance.rtol:g}, atol={tolerance.atol:g}). {remedy}", lower, upper)


def _checked(name: str, number: float) -> float:
    if not (isinstance(number, (float, Real)) and 0 <= number < np.inf):
        raise ModelError(f"{name} is {number!r}. It must be a finite number, 0 or more.")
    return float(number)


def _typical_size(rewards: Floats) -> float:
    """The median non-zero |reward|, or 0 if there is none. From many rewards, a sample gives a little less."""
    if len(rewards) > len(_SPREAD):
        sample = rewards[(_SPREAD * len(rewards)).astype(int)]
        if np.count_nonzero(sample) > len(sample) // 4:
            return float(np.quantile(np.abs(sample[sample != 0]), 0.4, method="lower"))
        rewards = rewards[rewards != 0]
    sizes = np.abs(rewards)
    middle = len(sizes) - 1 - np.count_nonzero(sizes) // 2
    if middle < 0:
        return 0.0
    sizes.partition(middle)
    return float(sizes[middle])
