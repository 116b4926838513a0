"""The operator of a rule, and the quicker ones that call the rule without storing or checking its rows."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, cast

import numpy as np

from mdpkit.planning.methods import tuning
from mdpkit.planning.operators.interface import Operator, Residuals, Step
from mdpkit.planning.problem import Decisions
from mdpkit.scale.blocks import within
from mdpkit.scale.operator import BlockOperator
from mdpkit.scale.rules.loops import ALL_RIVALS, NEIGHBOURS, NO_RIVALS, QuickSweep
from mdpkit.scale.rules.rule import Rule
from mdpkit.support.arrays import Floats
from mdpkit.support.threads import on_threads, thread_count


class RuleOperator(BlockOperator):
    """Generates the rows afresh for each step."""

    def shortcuts(self) -> list[Operator]:
        if self.only is not None:
            return [QuickOperator(self, NO_RIVALS)]
        has_many_actions = self.partition.whole.pairs >= tuning.MANY_ACTIONS * self.n_states
        return [
            QuickOperator(self, rivals) for rivals in ([NEIGHBOURS, ALL_RIVALS] if has_many_actions else [ALL_RIVALS])
        ]

    def quick_sweep(self, rivals: int, values: Floats, policy: Decisions, out: Floats) -> list[Residuals]:
        """Much as `step`, but unchecked, and against only some `rivals`."""
        everyones, loop = self.all_values(values), cast("Rule", self.partition.source).sweep_loop

        def sweep_stretch(states: range) -> Residuals:
            part = within(states, self.own)
            given = QuickSweep(rivals, self.sign, self.discount, everyones, policy[part], out[part])
            return residuals_of(values[part], out[part], loop(0, len(states), states.start, given))

        # It stores no rows, and may try just one action in each state, so it takes several chunks at a time.
        chunks = self.partition.chunks
        starts = [chunk.start for chunk in chunks[:: min(32, len(chunks) // (16 * thread_count()) + 1)]]
        return on_threads(sweep_stretch, [range(*ends) for ends in pairwise([*starts, self.own.stop])])


class QuickOperator(BlockOperator):
    """Stands in for the `checked` operator in a search, trying only some `rivals` of each state's action."""

    def __init__(self, checked: RuleOperator, rivals: int) -> None:
        vars(self).update(vars(checked))
        self._checked, self._rivals = checked, rivals
        self.work = 3 * self.sweep_work if rivals == NEIGHBOURS else self.work

    def step(self, values: Floats, policy: Decisions, out: Floats, threshold: float = 0.0) -> Step:
        return self.joined(self._checked.quick_sweep(self._rivals, values, policy, out), out)

    def to_device(self, array: Any) -> Any:
        return self._checked.to_device(array)

    def to_host(self, array: Any) -> Any:
        return self._checked.to_host(array)

    def _policy_sweep(self, policy: Decisions) -> Callable[[Floats, Floats], Step]:
        return lambda values, out: self.joined(self._checked.quick_sweep(NO_RIVALS, values, policy, out), out)


def residuals_of(values: Floats, swept: Floats, switched: int) -> Residuals:
    """Those of a sweep from `values` to `swept`, on any device."""
    change = swept - values
    return float(change.min()), float(change.max()), int(switched), float(np.abs(values).max())
