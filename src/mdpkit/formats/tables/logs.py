"""Estimate a model from a log of what happened: `state, action, reward, next_state`, and perhaps `done`."""

from __future__ import annotations

import warnings
from ast import literal_eval
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from math import isfinite
from typing import Any

import numpy as np
import pyarrow as pa

from mdpkit.formats.arrow import to_arrow, to_numpy
from mdpkit.formats.tables import cells
from mdpkit.formats.tables.cells import LabelColumns
from mdpkit.formats.tables.fields import FIELDS, Reading
from mdpkit.formats.tables.grids.frames import are_tuples, listed_if_rows
from mdpkit.formats.tables.header import Field, fold
from mdpkit.formats.tables.loose_ends import without_loose_ends
from mdpkit.formats.tables.records import read_table
from mdpkit.formats.tables.steps import steps_differ
from mdpkit.formats.tables.unused import DURATIONS, MEANINGS, STEPS, TIMES, ignored_columns
from mdpkit.formats.tables.variables import read_states
from mdpkit.model.assemble import assemble
from mdpkit.model.builders.terminals import listed_states
from mdpkit.model.builders.transitions import TERMINATED, Transitions, end_episodes, from_rows
from mdpkit.model.coding import Coded, code_labels
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.model.metrics import PAYOFFS
from mdpkit.model.table import Table
from mdpkit.model.timing import DURATION, time_of
from mdpkit.model.variables import checked_variables, named
from mdpkit.support.arrays import Flags, Indices, Integers
from mdpkit.support.checks import NOT_NEGATIVE, number
from mdpkit.support.errors import ModelError
from mdpkit.support.wording import shortened

_FIELDS = {
    "state": Field([*FIELDS["state"].spellings, "observation", "obs"]),
    "action": FIELDS["action"],
    "next_state": Field([*FIELDS["next_state"].spellings, "next_observation", "next_obs"]),
    "done": FIELDS["done"],
    "stage": Field(["stages", "period", "periods"]),
    "truncated": Field(["timeout", "is_truncated"]),
}
_MEANINGS = MEANINGS | {
    STEPS: "stages?|periods?",  # In a log, a step or a time only says when a row was noted.
    TIMES: DURATIONS,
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


def estimate(log: Any, reading: Reading, loose_ends: str, few: int) -> EstimatedMDP:
    """The work of `MDP.from_experience`, whose arguments these are."""
    if loose_ends not in ("refuse", "drop", "drop_all"):
        raise ModelError(f"loose_ends is {loose_ends!r}. It must be 'refuse', 'drop' or 'drop_all'.")
    number("few", few, NOT_NEGATIVE)
    log = listed_if_rows(log)
    steps, done, ignored = (*_from_tuples(log, reading), []) if are_tuples(log) else _from_table(log, reading)
    steps = replace(steps, time=time_of(steps.amounts, rates=False))

    _refuse_slips(steps, steps.actions, steps.action)
    _refuse_slips(steps, steps.states, steps.state, steps.successor)
    declared = listed_states(steps.states, [] if reading.terminal is None else reading.terminal, "log")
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
    model = EstimatedMDP(assemble(counted), samples, few, ignored)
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


def _from_tuples(rows: list[Any], reading: Reading) -> tuple[Transitions, Flags]:
    names = [*reading.metrics] if {*reading.metrics} & {*PAYOFFS} else ["reward", *reading.metrics]
    after = 2 + len(names)
    for at, row in enumerate(rows):
        try:
            sound = hash((row[0], row[1], row[after])) is not None and all(map(isfinite, row[2:after]))
            sound &= list(row[after + 1 :]) in ([], [False], [True])
        except (TypeError, ValueError, LookupError):
            sound = False
        if not sound:
            form = f"(state, action, {', '.join(names)}, next_state), with hashable labels"
            raise ModelError(f"Row {at} is {row!r}. Each is {form}, and perhaps True if the episode ended.")
    if not rows:
        raise ModelError("The log is empty.")
    steps = from_rows(((row[0], row[1], row[after], 1.0, *row[2:after]) for row in rows), names=names)
    steps = replace(steps, states=named(steps.states, checked_variables(reading.variables)))
    return steps, np.array([len(row) > after + 1 and row[after + 1] for row in rows], bool)


def _from_table(log: Any, reading: Reading) -> tuple[Transitions, Flags, list[str]]:
    required = {"action", *(reading.variable_fields or ("state", "next_state"))}
    fields = {name: replace(field, required=name in required) for name, field in reading.fields(_FIELDS).items()}
    table = read_table(log, fields, columns=reading.columns, sheet=reading.sheet, encoding=reading.encoding, warn=False)
    headings = reading.amounts_in(table.header)
    reading.require_metrics(table.header, headings)
    if not {*headings} - {DURATION}:
        raise table.header.missing("reward")
    ignored = ignored_columns(table.header, fields, _MEANINGS)
    states, (state, successor) = _as_in_the_model(read_states(table, reading))
    actions, (action,) = _as_in_the_model(table.labels("action"))
    done = table.flags("done") if "done" in table else np.zeros(len(table), bool)
    if "truncated" in table and done.any() and "done" in fold(table.header.headings[table.header.position("done")]):
        done &= ~table.flags("truncated")  # By custom "done" includes a time limit, and "terminated" does not.
    amounts = {heading: table.numbers(heading) for heading in headings}
    steps = Transitions(states, actions, state, action, successor, np.ones(len(table)), amounts, table.where)
    if "stage" in table:
        if steps_differ(table, "stage", steps, slice(None)):
            ignored_columns(table.header, fields.keys() - {"stage"}, _MEANINGS)
        ignored.append(table.header.headings[table.header.position("stage")])
    return steps, done, ignored


def _as_in_the_model(found: LabelColumns) -> tuple[Labels, list[Indices]]:
    """Undo what a table of simulated steps does to labels: it prints tuples, and integers beside "terminated"."""
    if found.labels.variables or not found.labels.has_text():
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
    columns: list[Any] = [steps.state, steps.action, steps.successor, *steps.amounts.values()]
    keys = {str(at): to_arrow(column) for at, column in enumerate(columns)}
    rows = keys | {"row": to_arrow(np.arange(len(steps.state)))}
    groups = pa.table(rows).group_by(list(keys)).aggregate([("row", "min"), ("row", "count")]).sort_by("row_min")
    return replace(steps.take(to_numpy(groups["row_min"])), probability=to_numpy(groups["row_count"]).astype(float))
