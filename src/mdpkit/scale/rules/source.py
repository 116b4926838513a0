"""The rows of a rule that has no table: under any of its metrics, and stored for just the pairs of a policy."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mdpkit.model.choices import Choices
from mdpkit.model.draft import LARGEST_REWARD
from mdpkit.model.metrics import Metric, added, in_words
from mdpkit.model.policies.policy import Policy
from mdpkit.model.table import Table
from mdpkit.scale.blocks import NO_ACTION, Block
from mdpkit.scale.rules.after import TwoStages
from mdpkit.scale.rules.loops import Wanted
from mdpkit.scale.rules.rule import Rule
from mdpkit.scale.rules.storing import as_table, even_chunks, require_room, wanted_rows
from mdpkit.scale.source import BlockRows
from mdpkit.support.arrays import NONE, Flags, Floats, Indices, Integers, offsets, owners
from mdpkit.support.errors import ModelError
from mdpkit.support.rounding import UNIT
from mdpkit.support.threads import on_threads

Terms = tuple[tuple[int, float], ...]
"""The place of each metric in a sum, with its weight."""


class Measured(NamedTuple):
    """A `BlockSource` whose reward is a sum of the `rule`'s metrics. Rounding moves it by at most `error`."""

    rule: Rule | TwoStages
    terms: Terms = ((0, 1.0),)
    error: float = 0.0

    def blocks(self, states: range, wanted: Wanted | None = None) -> Iterator[Block]:
        """Checked and normalised rows that cover `states`: all, or those of the `wanted` pairs."""
        return (block._replace(reward=self.summed(block.reward)) for block in self.rule.blocks(states, wanted))

    def block(self, one_state: range) -> Block:
        """The rows of one state."""
        return next(self.blocks(one_state))

    def summed(self, amounts: Any) -> Floats:
        """The reward, given an array of `amounts` for each metric."""
        if _is_one_metric(self.terms):
            return np.asarray(amounts[self.terms[0][0]])
        return added([(weight, amounts[place]) for place, weight in self.terms])[0]

    def weights(self, sign: float) -> Any:
        """What a compiled loop is to multiply the amounts by, to get the reward times `sign`."""
        weights = tuple(sign * dict(self.terms).get(place, 0.0) for place in range(len(self.rule.headings)))
        return weights if len(weights) > 1 else weights[0]


@dataclass(frozen=True, eq=False, kw_only=True)
class RuleRows(BlockRows):
    """A `RowSource` that a `rule` generates.

    Attributes:
        of: The one metric or sum that is left of the rule's, if they have been chosen among.
        can_weigh: Whether the operator can sum the metrics with weights.
    """

    rule: Rule | TwoStages
    can_weigh: bool
    of: str | Mapping[str, float] | None = None

    @property
    def choices(self) -> Choices:
        return _UnlistedChoices(self)

    def measured(self, of: str | Mapping[str, float]) -> BlockRows:
        if not self.can_weigh:
            return super().measured(of)
        terms = self._terms(of)
        if not (largest := self._largest(terms)) <= LARGEST_REWARD:
            raise ModelError(f"{in_words(of)} is over {LARGEST_REWARD:g} in size somewhere. Use smaller weights.")
        # A sum that is within its error of 0 is taken as 0, which doubles the error.
        error = 0.0 if _is_one_metric(terms) else 2 * (len(terms) + 3) * UNIT * largest
        partition = replace(self.partition, source=Measured(self.rule, terms, error))
        return replace(self, partition=partition, metric_names=(of if isinstance(of, str) else "reward",), of=of)

    def counting_steps(self) -> RuleRows:
        """The same rows with one metric, "steps", which is 1 for every pair."""
        given = {name: value for name, value in vars(self).items() if name != "acting"}
        return replace(_CountedSteps(**given), metric_names=("steps",), can_weigh=False)

    def reward_samples(self) -> list[Floats]:
        terms, sizes = self._terms(self.of or self.rule.headings[0]), self.partition.whole.sizes
        typical = min(filter(None, (abs(weight) * sizes[place].typical() for place, weight in terms)), default=0.0)
        return [np.array([typical, self._largest(terms)])]

    def table_of(self, policy: Policy) -> Table:
        n_actions, keys = len(self.action_labels), np.empty(0, np.int64)
        for step in range(policy.steps or 1):
            states, codes, _ = policy.rule(step).entries()
            keys = np.union1d(keys, (states.astype(np.int64) * n_actions + codes)[codes != NONE])
        actions = self.partition.whole.actions[keys % n_actions]
        idle = np.flatnonzero(
            np.bincount(keys // n_actions, minlength=len(self.states)) == 0
        )  # They must not seem terminal.
        wanted = _wanted(
            len(self.states), np.append(keys // n_actions, idle), np.append(actions, np.full(len(idle), NO_ACTION))
        )
        what, labelled = "The table of the policy's rows", (self.action_labels, self.partition.whole.actions)
        rows = wanted_rows(self.deciding, wanted, what)
        if isinstance(self.rule, TwoStages):
            table = self.rule.as_table(rows, *labelled, what)
        else:
            table = as_table(self.rule, rows, *labelled)
        return table if self.of is None else table.measured(self.of)

    @property
    def deciding(self) -> Rule:
        """The part of the rule that lists the actions."""
        return self.rule.decision if isinstance(self.rule, TwoStages) else self.rule

    def _terms(self, of: str | Mapping[str, float]) -> Terms:
        weights = {of: 1.0} if isinstance(of, str) else of
        return tuple((self.rule.headings.index(name), float(weight)) for name, weight in weights.items())

    def _largest(self, terms: Terms) -> float:
        return sum(abs(weight) * self.partition.whole.sizes[place].largest for place, weight in terms)


class _CountedSteps(RuleRows):
    def operator(self, discount: float, sign: float) -> Any:
        raise ModelError("Without a table, steps are counted only for a given policy. Build the model with store=True.")

    def rewards(self, state: int) -> tuple[Floats, None]:
        return np.ones(len(self.rows(state).action)), None

    def table_of(self, policy: Policy) -> Table:
        table = super().table_of(policy)
        return replace(table, metrics={"steps": Metric(np.ones(table.dynamics.n_pairs))})


class _UnlistedChoices(Choices):
    """Asks the rule about the pairs that a policy names. It lists them all only for a policy that takes them all."""

    _rows: RuleRows

    def __init__(self, rows: RuleRows) -> None:
        vars(self).update(states=rows.states, action_labels=rows.action_labels, _rows=rows)

    @property
    def first_pair(self) -> Indices:
        return self._listed[0]

    @property
    def action(self) -> Integers:
        return self._listed[1]

    @property
    def acting(self) -> Flags:
        return self._rows.acting

    def actions(self, state: Hashable) -> list[Hashable]:
        return [self.action_labels[code] for code in self._rows.rows(self.states.position(state)).action.tolist()]

    def has(self, states: Integers, codes: Integers) -> Flags:
        actions, states, is_known = self._rows.partition.whole.actions, states.astype(np.int64), codes != NONE
        counts, found = self._pairs(_wanted(len(self.states), states[is_known], actions[codes[is_known]]))
        keys = owners(offsets(counts)).astype(np.int64) * len(actions) + found
        return np.asarray(is_known & np.isin(states * len(actions) + codes, keys))

    @cached_property
    def _listed(self) -> tuple[Indices, Integers]:
        pairs, transitions = self._rows.sizes
        what = "The uniform policy takes every action, and so needs the whole table. That table"
        require_room(24 * transitions + 100 * pairs, transitions, what)
        counts, codes = self._pairs(None)
        return offsets(counts), codes

    def _pairs(self, wanted: Wanted | None) -> tuple[Indices, Integers]:
        """How many of the `wanted` pairs each state has, and the codes of their actions."""
        rule, actions = self._rows.deciding, self._rows.partition.whole.actions

        def of_chunk(chunk: range) -> list[tuple[Indices, Integers]]:
            return [
                (b.dynamics.action_counts(), np.searchsorted(actions, b.action)) for b in rule.drafts(chunk, wanted)
            ]

        pieces = [piece for pieces in on_threads(of_chunk, even_chunks(len(self.states))) for piece in pieces]
        counts, codes = map(np.concatenate, zip(*pieces, strict=True))
        return counts, codes


def _wanted(n_states: int, states: Integers, actions: Integers) -> Wanted:
    return Wanted(offsets(np.bincount(states, minlength=n_states)), actions[np.lexsort((actions, states))])


def _is_one_metric(terms: Terms) -> bool:
    return len(terms) == 1 and terms[0][1] == 1
