"""Backward induction, a block at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdpkit.large.checkpoint import Keeper
from mdpkit.large.sweeper import Sweeper
from mdpkit.planning.horizon import Schedule, Stage
from mdpkit.planning.tolerance import Tolerance
from mdpkit.support.arrays import NONE, Floats, Indices


class BlockwiseSchedule(Schedule):
    """Each step has one error for all states."""

    def __init__(self, sweeper: Sweeper, steps: int, final: Floats, tolerance: Tolerance, keeper: Keeper) -> None:
        self._sweeper, share = sweeper, sweeper.share
        first_pairs = np.where(share.acting, np.uint32(0) if share.first_pair is None else share.first_pair, NONE)
        self._make_room(steps, first_pairs, len(share.whole.actions))
        self._begin(final, by_state=False)
        if saved := keeper.load():
            self._restore(saved)
        start = min(self._kept)
        for step, stage, policy in self._backwards(start, 0):
            self._record(step, stage, policy, tolerance)
            if keeper.is_due(last=step == 0):
                keeper.save(self._snapshot(step, stage))

    def _backwards(self, start: int, stop: int) -> Iterator[tuple[int, Stage, Indices]]:
        sweeper, stage = self._sweeper, self._kept[start]
        for step in range(start - 1, stop - 1, -1):
            sweeper.own[:] = stage.values
            stage = stage.before(sweeper.step()._replace(backed_up=sweeper.fetched().swept), sweeper.discount)
            yield step, stage, sweeper.policy()

    def _snapshot(self, step: int, stage: Stage) -> dict[str, Any]:
        stages = self._kept | {step: stage}
        return {
            "steps": list(stages),
            "errors": [stage.error for stage in stages.values()],
            "places": self._places[step:],
            "needs": [self.atol_needed, self.largest],
        } | {f"values_{at}": stage.values for at, stage in stages.items()}

    def _restore(self, saved: dict[str, Any]) -> None:
        for step, error in zip(saved["steps"].tolist(), saved["errors"].tolist(), strict=True):
            self._kept[step] = Stage(saved[f"values_{step}"], error)
        self._places[min(self._kept) :] = saved["places"]
        self.atol_needed, self.largest = saved["needs"].tolist()
