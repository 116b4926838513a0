"""Drafts from a list of transitions in any order, which is what tables, environments and functions give."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np

from mdpkit.arrays import Flags, Floats, Indices, offsets, ranges
from mdpkit.errors import ModelError
from mdpkit.model.assemble import Draft
from mdpkit.model.labels import Labels

TERMINATED = "terminated"
"""The extra state that outcomes go to if they end the episode in a state that could otherwise go on."""


@dataclass(frozen=True)
class Transitions:
    """Columns with an entry for each outcome. `locate` names an entry's place in its source."""

    states: Labels
    actions: Labels
    state: Indices
    action: Indices
    successor: Indices
    probability: Floats
    reward: Floats
    locate: Callable[[int], str] | None = None

    def take(self, rows: Indices | Flags) -> Transitions:
        locate, kept = self.locate, np.flatnonzero(rows) if rows.dtype == bool else rows
        columns = self.state[kept], self.action[kept], self.successor[kept], self.probability[kept], self.reward[kept]
        return Transitions(
            self.states, self.actions, *columns, (lambda row: locate(int(kept[row]))) if locate else None
        )

    def among(self, positions: Indices) -> Flags:
        """Which states occur in `positions`."""
        found = np.zeros(len(self.states), bool)
        found[positions] = True
        return found

    def draft(self, *, rescale: bool = False) -> Draft:
        """Group the outcomes by pair. Integer actions are sorted, and others keep their order within each state."""
        changes = (self.state[1:] != self.state[:-1]) | (self.action[1:] != self.action[:-1])
        starts = np.append(np.flatnonzero(np.append(len(self.state) > 0, changes)), len(self.state)).astype(np.uint32)
        state, action = self.state[starts[:-1]], self.action[starts[:-1]]
        key, grouped = state.astype(np.uint64) << np.uint64(32) | action, self
        if not (key[1:] > key[:-1]).all():
            if not all(type(label) is int for label in self.actions):
                _, first, pair = np.unique(key, return_index=True, return_inverse=True)
                key = state.astype(np.uint64) << np.uint64(32) | first[pair].astype(np.uint64)
            order = np.argsort(key, kind="stable")
            lengths = np.diff(starts)[order]
            grouped = self.take(ranges(starts[order], lengths))
            starts = offsets(lengths)[np.concatenate([[True], np.diff(key[order]) > 0, [True]])]
            state, action = grouped.state[starts[:-1]], grouped.action[starts[:-1]]
        first_pair = offsets(np.bincount(state, minlength=len(self.states)))
        outcomes = starts, grouped.successor, grouped.probability, grouped.reward
        given = self.states, self.actions, first_pair, action, *outcomes
        borrowed = not (grouped.successor.flags.writeable and grouped.probability.flags.writeable)
        return Draft(*given, rewards_by_outcome=True, borrowed=borrowed, rescale=rescale, locate=grouped.locate)


def from_rows(rows: Iterable[Sequence[Any]], *, states: Iterable[Hashable] | None = None) -> Transitions:
    """From `(state, action, next_state, probability, reward)`. Any `states` come first, and keep their order."""
    listed = list(rows)
    try:
        if set(map(len, listed)) - {5}:
            raise ValueError
        state, action, successor, *numbers = (list(map(itemgetter(at), listed)) for at in range(5))
        probability, reward = (np.fromiter(map(float, column), float, len(listed)) for column in numbers)
        first = list(states or ())
        state_labels, codes = _coded([*first, *state, *successor])
        action_labels, actions = _coded(action)
    except (TypeError, ValueError, OverflowError, KeyError):
        raise _row_error(listed) from None
    state_codes, successors = codes[len(first) :].reshape(2, -1)
    columns = state_codes, actions, successors, probability, reward
    return Transitions(state_labels, action_labels, *columns, None if first else "row {}".format)


def _coded(given: Sequence[Hashable]) -> tuple[Labels, Indices]:
    labels: list[Any] = [label.item() if isinstance(label, np.generic) else label for label in dict.fromkeys(given)]
    if any(label != label for label in labels):
        raise ValueError
    if all(type(label) is int for label in labels):
        labels.sort()
    position = {label: at for at, label in enumerate(labels)}
    return Labels(labels), np.fromiter(map(position.__getitem__, given), np.uint32, len(given))


def _row_error(rows: list[Sequence[Any]]) -> ModelError:
    form = "Each is (state, action, next_state, probability, reward): three hashable labels and two numbers."
    for number, row in enumerate(rows):
        try:
            state, action, successor, probability, reward = row
            _coded([state, action, successor]), float(probability), float(reward)
        except (TypeError, ValueError, OverflowError):
            return ModelError(f"Row {number} is {row!r}. {form}")
    return ModelError(f"The rows cannot be read. {form}")


def end_episodes(transitions: Transitions, done: Flags) -> Transitions:
    """Make every outcome that is `done` lead to a terminal state: its own next state, if that has nothing to do."""
    idle = done & (transitions.successor == transitions.state) & (transitions.reward == 0)
    going_on = transitions.among(transitions.state[~idle])
    states, successor = transitions.states, transitions.successor.copy()
    if (diverted := done & going_on[successor]).any():
        if TERMINATED not in states:
            states = Labels([*states, TERMINATED])
        elif going_on[states.index(TERMINATED)]:
            raise ModelError(f"Outcomes that are done go to a state {TERMINATED!r}, but it has actions. Rename it.")
        successor[diverted] = states.index(TERMINATED)
    return replace(transitions, states=states, successor=successor).take(going_on[transitions.state])
