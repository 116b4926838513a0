"""A rule in two stages: a decision leads to an after-state, and chance goes on from there (Sutton and Barto, 6.8).

The rows of the after-states are always stored. A pair is then only its after-state and its amounts, so all the pairs
that lead to one after-state share its row.
"""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mdpkit.model.choices import Choices
from mdpkit.model.draft import LARGEST_REWARD
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.labels import Labels
from mdpkit.model.metrics import Metric, added
from mdpkit.model.table import Table
from mdpkit.scale.blocks import Block
from mdpkit.scale.rules.loops import EVERY_PAIR, Wanted, decision_loop, with_no_action, with_one_outcome
from mdpkit.scale.rules.rule import Rule
from mdpkit.scale.rules.space import Space
from mdpkit.scale.rules.storing import Rows, require_room, wanted_rows
from mdpkit.scale.rules.translation import Translator
from mdpkit.scale.survey import Survey, distinct_actions, sizes_of
from mdpkit.support.arrays import Floats, Indices, Integers, offsets, ranges
from mdpkit.support.compiler import kernel
from mdpkit.support.memory import require_memory
from mdpkit.support.threads import thread_count


class Decision(Rule):
    """The first stage. `after(state, action)` stands for the outcomes, as the only one."""

    leaving = "the after-state {successor} leaves its ranges: {excess}. Cap it, or give wider after_ranges."

    def drafts(self, states: range, wanted: Wanted | None = None) -> Iterator[Block]:
        """With `wanted` of one type, the loop is compiled once."""
        return super().drafts(states, wanted or EVERY_PAIR)

    def inspect(self, states: range, wanted: Wanted | None = None) -> Iterator[tuple[Block, Survey]]:
        """There may be billions of pairs, and they have no probabilities to check or amounts to average."""
        for draft in self.drafts(states, wanted):
            pairs, sizes = len(draft.action), tuple(map(sizes_of, draft.reward))
            is_inside = draft.dynamics.successor.max(initial=0) < len(self.target.labels)
            if not (is_inside and all(each.largest <= LARGEST_REWARD for each in sizes)):
                self.refuse_block(draft)
            yield (
                draft,
                Survey(pairs, pairs, 1, np.zeros(len(sizes), bool), distinct_actions(draft, self.states), sizes),
            )

    def _compiled_outcomes(self, translator: Translator) -> Any:
        return with_one_outcome(translator.after(self._outcomes))

    def _listed(self, state: Any, action: int) -> Any:
        return [(1.0, *self._outcomes(state, action))]


class Chance(Rule):
    """The second stage, as a rule whose states are the after-states, each with one action."""

    place = "after-state {state!r}"

    def drafts(self, states: range, wanted: Wanted | None = None) -> Iterator[Block]:
        """With `wanted` of one type, the loop is compiled once."""
        return super().drafts(states, wanted or EVERY_PAIR)

    def _compiled_outcomes(self, translator: Translator) -> Any:
        return with_no_action(translator.outcomes(self._outcomes, takes_action=False))

    def _listed(self, state: Any, action: int) -> Any:
        return self._outcomes(state)


class Tally:
    """Inspects a `decision`, and counts the pairs that lead to each after-state. Each thread has its own counts."""

    def __init__(self, decision: Decision) -> None:
        self._decision, self._counts = decision, dict[int, Integers]()
        count = len(decision.target.labels)
        require_memory((8 * thread_count() + 24) * count, f"A model with {count:,} after-states")

    def inspect(self, states: range) -> Iterator[tuple[Block, Survey]]:
        """As the decision's."""
        if (thread := threading.get_ident()) not in self._counts:
            self._counts[thread] = np.zeros(len(self._decision.target.labels), np.int64)
        for block, survey in self._decision.inspect(states):
            _count(block.dynamics.successor, self._counts[thread])
            yield block, survey

    def total(self) -> Integers:
        """The counts of all threads."""
        return np.asarray(sum(self._counts.values()))


@kernel
def _count(after_states: Indices, counts: Integers) -> None:
    for after_state in after_states:
        counts[after_state] += 1


class TwoStages:
    """Hands out the rows of whole steps, as a `Rule` does.

    Args:
        decision: The first stage.
        outcomes: The user's function of an after-state. It is asked only about those that some pair leads to.
        uses: How many pairs lead to each after-state.

    Attributes:
        chance: A row for each after-state that is `used`.
        metrics: What those rows earn, for each heading.
        transitions: How many all pairs would have, if their rows were written out.
    """

    def __init__(self, decision: Decision, outcomes: Callable[..., Any], uses: Integers) -> None:
        self.decision, self.used = decision, np.flatnonzero(uses)
        self.states, self.headings = decision.states, decision.headings
        self.sweep_loop = decision_loop(decision.coded, len(self.headings), lists_ranges=decision.lists_ranges)
        rows = _chance_rows(decision.target, decision.space, outcomes, self.headings, uses)
        self.metrics = rows.metrics()
        rows.normalise(len(self.states))
        self.chance, self._row = rows.dynamics, rows.dynamics.first_pair[:-1]
        self.transitions = int(uses[self.used] @ self.chance.outcome_counts())

    def blocks(self, states: range, wanted: Wanted | None = None) -> Iterator[Block]:
        """Checked rows that cover `states`: all, or those of the `wanted` pairs."""
        for block, _ in self.decision.inspect(states, wanted):
            dynamics = self._joined(block.dynamics)
            means = [_sum(own, later, dynamics.row)[0] for own, later in zip(block.reward, self.metrics, strict=True)]
            yield block._replace(dynamics=dynamics, reward=np.array(means))

    def bytes_to_store(self, pairs: int, transitions: int) -> int:
        """Roughly, what a table of so many `pairs` and `transitions` takes to build."""
        varying = sum(metric.by_outcome is not None for metric in self.metrics)
        return (32 + 24 * len(self.metrics)) * pairs + (8 * varying + 12 * bool(varying)) * transitions

    def as_table(self, decided: Rows, labels: Labels, actions: Integers, what: str) -> Table:
        """The table of the `decided` pairs, which an error names as `what`. `labels` are those of the `actions`."""
        dynamics = self._joined(decided.dynamics)
        lengths, metrics = dynamics.outcome_counts(), {}
        transitions = int(lengths.sum(dtype=np.int64))
        require_room(self.bytes_to_store(dynamics.n_pairs, transitions), transitions, what)
        for heading, own, later in zip(self.headings, decided.amounts, self.metrics, strict=True):
            (by_pair, error), by_outcome = _sum(own, later, dynamics.row), None
            if later.by_outcome is not None:
                by_outcome = later.by_outcome[ranges(dynamics.first_outcome[dynamics.row], lengths)]
                by_outcome += own.repeat(lengths)
            metrics[heading] = Metric(by_pair, by_outcome, error=error)
        if not dynamics.shares_rows:  # A table's rows are then in the order of its pairs.
            dynamics = Dynamics(dynamics.first_pair, np.arange(dynamics.n_pairs, dtype=np.uint32), *dynamics.outcomes())
        codes = np.searchsorted(actions, decided.action).astype(np.min_scalar_type(len(labels)))
        return Table(Choices(self.states, labels, dynamics.first_pair, codes), dynamics, metrics)

    def _joined(self, decided: Dynamics) -> Dynamics:
        return self.chance._replace(first_pair=decided.first_pair, row=self._row[decided.successor])


def _chance_rows(
    after_states: Space, states: Space, outcomes: Callable[..., Any], headings: tuple[str, ...], uses: Integers
) -> Rows:
    chance = Chance(lambda _: range(1), outcomes, after_states, headings, target=states)
    wanted = Wanted(offsets(uses > 0), np.zeros(np.count_nonzero(uses), np.int64))
    rows = wanted_rows(chance, wanted, "The table of the after-states' outcomes, which is always stored,")
    chance.require_as_written(np.flatnonzero(uses))
    return rows


def _sum(own: Floats, later: Metric, row: Indices) -> tuple[Floats, Floats | None]:
    """What some pairs earn in both stages, and any error beyond a rounding."""
    means = later.by_pair[row]
    if not (means.any() and own.any()):
        return own + means, None
    return added([(1.0, own), (1.0, means)])
