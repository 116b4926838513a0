"""Estimate a model from a log of what happened: `state, action, reward, next_state`, and perhaps `done`."""

from __future__ import annotations

import warnings
from ast import literal_eval
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import isfinite
from typing import Any

import numpy as np
import pyarrow as pa

from mdpkit.formats.arrow import to_arrow, to_numpy
from mdpkit.formats.tables import cells
from mdpkit.formats.tables.cells import LabelColumns
from mdpkit.formats.tables.fields import FIELDS, payoff_of
from mdpkit.formats.tables.grids.frames import are_tuples, listed_if_rows
from mdpkit.formats.tables.header import Columns, Field, fold
from mdpkit.formats.tables.loose_ends import without_loose_ends
from mdpkit.formats.tables.records import read_table
from mdpkit.formats.tables.unused import DURATION, STEPS, TIMES, UNSUPPORTED, ignored_columns
from mdpkit.model.assemble import assemble
from mdpkit.model.builders.terminals import listed_states
from mdpkit.model.builders.transitions import TERMINATED, Transitions, end_episodes, from_rows
from mdpkit.model.coding import Coded, code_labels
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.model.table import Table
from mdpkit.support.arrays import Flags, Indices, Integers
from mdpkit.support.checks import NOT_NEGATIVE, number
from mdpkit.support.errors import ModelError
from mdpkit.support.wording import shortened

_FIELDS = {
    "state": Field([*FIELDS["state"].spellings, "observation", "obs"]),
    "action": FIELDS["action"],
    "next_state": Field([*FIELDS["next_state"].spellings, "next_observation", "next_obs"]),
    **{name: replace(FIELDS[name], required=False) for name in ("reward", "cost", "done")},
    "truncated": Field(["timeout", "is_truncated"], required=False),
}
_UNSUPPORTED = UNSUPPORTED | {
    STEPS: "stages?|periods?",  # In a log, a step or a time only says when a row was noted.
    TIMES: DURATION,
    "how often a row occurred": "counts?|freq|frequency|frequencies|occurrences|sampleweights?",
}


class EstimatedMDP(MDP):
    """A model whose probabilities are frequencies in a log. Bounds on its values say nothing of sampling error.

    Args:
        table: Its transitions.
        samples: How many rows of the log each pair has.
        few: A pair with fewer samples than this is scarce.
        ignored_columns: The headings of the log's columns that were not used.
    """

    def __init__(self, table: Table, samples: Integers, few: int, ignored_columns: Sequence[str] = ()) -> None:
        super().__init__(table, ignored_columns=ignored_columns)
        self._samples, self._few = samples, few

    def samples(self, state: Hashable, action: Hashable) -> int:
        """How many rows of the log took `action` in `state`."""
        return int(self._samples[self.choices.pair(state, action)])

    def scarce(self, few: int | None = None) -> list[tuple[Any, Any, int]]:
        """The `(state, action, samples)` of each pair with fewer than `few` samples, the scarcest first."""
        pairs = np.flatnonzero(self._samples < (self._few if few is None else few))
        pairs = pairs[np.argsort(self._samples[pairs], kind="stable")]
        states = self.states.take(self.choices.owner[pairs]).tolist()
        actions = self.action_labels.take(self.choices.action[pairs]).tolist()
        return list(zip(states, actions, self._samples[pairs].tolist(), strict=True))


def estimate(
    log: Any, terminal: Any, loose_ends: str, few: int, columns: Columns, **reading: str | None
) -> EstimatedMDP:
    """The work of `MDP.from_experience`, whose arguments these are."""
    if loose_ends not in ("refuse", "drop", "drop_all"):
        raise ModelError(f"loose_ends is {loose_ends!r}. It must be 'refuse', 'drop' or 'drop_all'.")
    number("few", few, NOT_NEGATIVE)
    log = listed_if_rows(log)
    steps, done, costs, ignored = (
        (*_from_tuples(log), False, []) if are_tuples(log) else _from_table(log, columns, reading)
    )

    _refuse_slips(steps, steps.actions, steps.action)
    _refuse_slips(steps, steps.states, steps.state, steps.successor)
    declared = listed_states(steps.states, [] if terminal is None else terminal, "log")
    done = done | declared[steps.successor]
    ends, steps = steps.among(steps.successor[done]), end_episodes(steps, done)
    if declared[steps.state].any():
        row = declared[steps.state].argmax()
        state = steps.states[steps.state[row]]
        raise ModelError(f"{steps.place(row)}{state!r} is listed as terminal, but the log goes on from there.")
    ends = np.append(ends | declared, True)[: len(steps.states)]  # There may be a new last state, "terminated".
    steps = without_loose_ends(steps, ends, loose_ends)

    counted = _counted(steps).draft(counts=True)
    samples = np.add.reduceat(counted.probability, counted.first_outcome[:-1]).astype(np.int64)
    model = EstimatedMDP(assemble(counted, costs=costs), samples, few, ignored)
    if scarce := model.scarce():
        state, action, count = scarce[0]
        share = f"{len(scarce):,} of {model.n_pairs:,} state-action pairs have fewer than {few:,} samples"
        example = f"such as state {state!r}, action {action!r}, with {count:,}"
        warnings.warn(shortened(f"{share}, {example}. model.scarce() lists them."), stacklevel=3)
    return model


def _refuse_slips(steps: Transitions, labels: Labels, *columns: Integers) -> None:
    """A slip would invent an action or a state."""
    for code, cause in cells.slips(labels if labels.has_text() else ()):
        row = np.argmax((np.array(columns) == code).any(axis=0))
        raise ModelError(f"{steps.place(row)}{cause}. Write them alike, or rename one.")


def _from_tuples(rows: list[Any]) -> tuple[Transitions, Flags]:
    for at, row in enumerate(rows):
        try:
            state, action, reward, after, *done = row
            sound = hash((state, action, after)) is not None and isfinite(reward) and done in ([], [False], [True])
        except (TypeError, ValueError):
            sound = False
        if not sound:
            form = "(state, action, reward, next_state), with hashable labels, and perhaps True if the episode ended"
            raise ModelError(f"Row {at} is {row!r}. Each is {form}.")
    if not rows:
        raise ModelError("The log is empty.")
    steps = from_rows((row[0], row[1], row[3], 1.0, row[2]) for row in rows)
    return steps, np.array([len(row) == 5 and row[4] for row in rows], bool)


def _from_table(log: Any, columns: Columns, reading: Mapping[str, Any]) -> tuple[Transitions, Flags, bool, list[str]]:
    table = read_table(log, _FIELDS, columns=columns, warn=False, **reading)
    if not (payoff := payoff_of(table.header)):
        raise table.header.missing("reward")
    ignored = ignored_columns(table.header, _FIELDS, _UNSUPPORTED, by_pair=True)
    states, (state, successor) = _as_in_the_model(table.labels("state", "next_state"))
    actions, (action,) = _as_in_the_model(table.labels("action"))
    done = table.flags("done") if "done" in table else np.zeros(len(table), bool)
    if "truncated" in table and done.any() and "done" in fold(table.header.headings[table.header.position("done")]):
        done &= ~table.flags("truncated")  # By custom "done" includes a time limit, and "terminated" does not.
    numbers = np.ones(len(table)), table.numbers(payoff)
    steps = Transitions(states, actions, state, action, successor, *numbers, table.where)
    return steps, done, payoff == "cost", ignored


def _as_in_the_model(found: LabelColumns) -> tuple[Labels, list[Indices]]:
    """Undo what a table of simulated steps does to labels: it prints tuples, and integers beside "terminated"."""
    if not found.labels.has_text():
        return found.labels, found.codes
    labels = [label if label in found.exact else _tuple_in(label) for label in found.labels]
    if TERMINATED in labels and not found.exact and all(isinstance(label, str) for label in labels):
        at = labels.index(TERMINATED)
        labels = cells.typed_labels([*labels[:at], None, *labels[at + 1 :]])
        labels[at] = TERMINATED
    return code_labels(*(Coded(labels, codes) for codes in found.codes))


def _tuple_in(label: Any) -> Any:
    """The tuple that prints exactly as `label`, or else `label`."""
    if isinstance(label, str) and label.startswith("(") and len(label) < 10_000:
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            if type(found := literal_eval(label)) is tuple and str(found) == label:
                hash(found)
                return found
    return label


def _counted(steps: Transitions) -> Transitions:
    """Equal rows become one outcome, with their count as its weight. Rewards that differ are kept apart."""
    keys = "state", "action", "successor", "reward"
    rows = {name: to_arrow(getattr(steps, name)) for name in keys} | {"row": to_arrow(np.arange(len(steps.state)))}
    groups = pa.table(rows).group_by(list(keys)).aggregate([("row", "min"), ("row", "count")]).sort_by("row_min")
    return replace(steps.take(to_numpy(groups["row_min"])), probability=to_numpy(groups["row_count"]).astype(float))
