"""Sweeps on a GPU, where the arrays stay until they are `fetched`."""

import logging
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from mdpkit.large.blocks import Sweep
from mdpkit.large.model import Share
from mdpkit.large.sweeper import Sweeper
from mdpkit.planning.bellman import Step
from mdpkit.support.arrays import NONE


class GpuSweeper(Sweeper):
    """A step on the GPU counts only if its rows hash like those that the CPU checked. Otherwise the CPU takes it."""

    def __init__(self, share: Share, discount: float, minimize: bool) -> None:
        super().__init__(share, discount, minimize)
        assert share.gpu is not None
        self._gpu = share.gpu

    def __reduce__(self) -> Any:
        return Sweeper, (self.share, self.discount, self._sign < 0)

    def fetched(self) -> Self:
        self._move(self._gpu.cupy.asnumpy)
        return self

    def guess(self, *, reach: int) -> Step:
        return self._tallied(self._gpu.sweep(0, self._sent(reach)))

    def step(self, *, improve: bool = True) -> Step:
        given = self._sent(NONE * improve)
        place, action = self.place.copy(), self.action.copy()
        if self._gpu.step(self.earned, given) == self._gpu.rows_hash:
            return self._tallied(int(np.count_nonzero(self.place != place)))
        logging.getLogger("mdpkit").info("The GPU does not give the very same rows, so the CPU proves the bounds.")
        self.place, self.action = place, action
        step = Sweeper.step(self.fetched(), improve=improve)
        return step._replace(backed_up=self._sent(0).out)

    def _sent(self, reach: int) -> Sweep:
        self._move(self._gpu.cupy.asarray)
        return Sweep(reach, self._sign, self.discount, self.values, self.place, self.action, self.swept)

    def _move(self, convert: Callable[[Any], Any]) -> None:
        arrays = map(convert, (self.values, self.swept, self.place, self.action, self.earned))
        self.values, self.swept, self.place, self.action, self.earned = arrays
        self.own = self.values

    def _tallied(self, switched: int) -> Step:
        change = self.swept - self.values
        return self._joined([(float(change.min()), float(change.max()), switched, float(np.abs(self.values).max()))])
