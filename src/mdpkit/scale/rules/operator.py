"""The operator of a rule, and the quicker ones that call the rule without storing or checking its rows."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, cast

import numpy as np

from mdpkit.planning.methods import tuning
from mdpkit.planning.operators.interface import Operator, Residuals, Step, joined
from mdpkit.planning.operators.rows import row_expectations
from mdpkit.planning.problem import Decisions
from mdpkit.scale.blocks import Block, within
from mdpkit.scale.operator import BlockOperator
from mdpkit.scale.partition import Partition
from mdpkit.scale.rules.after import TwoStages
from mdpkit.scale.rules.loops import ALL_RIVALS, NEIGHBOURS, NO_RIVALS, QuickSweep, Wanted
from mdpkit.scale.rules.source import Measured
from mdpkit.support.arrays import Floats, Integers
from mdpkit.support.rounding import UNIT
from mdpkit.support.threads import on_threads, thread_count

_CLIMBS = 3
_VOID = -np.inf, np.inf, 0, np.inf


class RuleOperator(BlockOperator):
    """Generates the rows afresh for each step."""

    def __init__(self, partition: Partition, discount: float, sign: float) -> None:
        super().__init__(partition, discount, sign)
        self.source = cast("Measured", partition.source)
        self.reward_error = self.source.error

    def shortcuts(self) -> list[Operator]:
        if self.only is not None:
            return [QuickOperator(self, NO_RIVALS)]
        has_many_actions = self.partition.whole.pairs >= tuning.MANY_ACTIONS * self.n_states
        return [
            QuickOperator(self, rivals) for rivals in ([NEIGHBOURS, ALL_RIVALS] if has_many_actions else [ALL_RIVALS])
        ]

    def quick_sweep(self, rivals: int, values: Floats, policy: Decisions, out: Floats) -> list[Residuals]:
        """Much as `step`, but unchecked, and against only some `rivals`."""
        given = QuickSweep(rivals, self.source.weights(self.sign), self.discount, self.all_values(values), policy, out)
        return self._swept(given, values)

    def quick_policy_sweep(self, policy: Decisions) -> Callable[[Floats, Floats], Step]:
        """A function that applies T_π, unchecked, from one array to another."""
        return lambda values, out: self.joined(self.quick_sweep(NO_RIVALS, values, policy, out), out)

    def _swept(self, given: QuickSweep, values: Floats) -> list[Residuals]:
        """Run the rule's loop on all threads. The residuals are those against `values`."""
        loop = self.source.rule.sweep_loop

        def sweep_stretch(states: range) -> Residuals:
            part = within(states, self.own)
            own = given._replace(action=given.action[part], out=given.out[part])
            return residuals_of(values[part], own.out, loop(0, len(states), states.start, own))

        # It stores no rows, and may try just one action in each state, so it takes several chunks at a time.
        chunks = self.partition.chunks
        starts = [chunk.start for chunk in chunks[:: min(32, len(chunks) // (16 * thread_count()) + 1)]]
        return on_threads(sweep_stretch, [range(*ends) for ends in pairwise([*starts, self.own.stop])])


class AfterStateOperator(RuleOperator):
    """Finds what each after-state is worth, and then each state's best reward plus that.

    The second part has no sums or probabilities to check, so the loop that tries all actions gives a proven step.
    """

    def __init__(self, partition: Partition, discount: float, sign: float) -> None:
        super().__init__(partition, discount, sign)
        self._rule = rule = cast("TwoStages", self.source.rule)
        self._count = len(rule.decision.target.labels)
        self._earned = sign * self.source.summed([metric.by_pair for metric in rule.metrics])
        self.reward_error += 8 * UNIT * float(np.abs(self._earned).max())  # It may cancel a decision's reward.
        self.sweep_work = len(rule.chance.successor) + 4.0 * self.n_states
        self.work = self.sweep_work + 4.0 * partition.whole.pairs

    def blocks(self, states: range, policy: Integers | None) -> Iterator[Block]:
        if policy is None:
            return self.source.blocks(states)
        first = np.arange(self.n_states + 1, dtype=np.uint32)
        return self.source.blocks(states, Wanted(first, policy))

    def step(self, values: Floats, policy: Decisions, out: Floats, threshold: float = 0.0) -> Step:
        if self.only is not None:
            return super().step(values, policy, out, threshold)
        residuals = joined(self.quick_sweep(ALL_RIVALS, values, policy, out)) if np.isfinite(values).all() else _VOID
        return self.joined([residuals], out)

    def shortcuts(self) -> list[Operator]:
        """The certificate tries all actions, and so lifts a climb out of a false summit. It is then worth another."""
        if self.only is not None:
            return super().shortcuts()
        return [QuickOperator(self, NEIGHBOURS)] * _CLIMBS if self._rule.decision.lists_ranges else []

    def quick_sweep(self, rivals: int, values: Floats, policy: Decisions, out: Floats) -> list[Residuals]:
        worth = np.zeros(self._count)
        worth[self._rule.used] = self._worth(values)
        return self._swept(QuickSweep(rivals, self.source.weights(self.sign), 1.0, worth, policy, out), values)

    def quick_policy_sweep(self, policy: Decisions) -> Callable[[Floats, Floats], Step]:
        """The rule is asked only once. With nothing ahead its loop gives the rewards, and with no rewards the rows."""
        reward, rows, numbers = np.empty(self.n_states), np.empty(self.n_states), np.zeros(self._count)
        self._swept(QuickSweep(NO_RIVALS, self.source.weights(self.sign), 1.0, numbers, policy, reward), reward)
        numbers[self._rule.used] = np.arange(len(self._rule.used))
        self._swept(QuickSweep(NO_RIVALS, self.source.weights(0.0), 1.0, numbers, policy, rows), rows)
        row, terminal = rows.astype(np.intp), np.flatnonzero(~self.acting)

        def sweep(values: Floats, out: Floats) -> Step:
            np.add(reward, self._worth(values).take(row), out=out)
            out[terminal] = 0
            return self.joined([residuals_of(values, out, 0)], out)

        return sweep

    def _policy_sweep(self, policy: Decisions) -> Callable[[Floats, Floats], Step]:
        return self.quick_policy_sweep(policy)

    def _worth(self, values: Floats) -> Floats:
        """That of each after-state that is used."""
        return self._earned + self.discount * row_expectations(self._rule.chance, values)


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
        return self._checked.quick_policy_sweep(policy)


def residuals_of(values: Floats, swept: Floats, switched: int) -> Residuals:
    """Those of a sweep from `values` to `swept`, on any device."""
    change = swept - values
    return float(change.min()), float(change.max()), int(switched), float(np.abs(values).max())
