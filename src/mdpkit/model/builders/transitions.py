"""Drafts from a list of transitions in any order, which is what tables, environments and functions give."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np

from mdpkit.model.assemble import Draft
from mdpkit.model.coding import code_labels, encode
from mdpkit.model.labels import Labels
from mdpkit.support.arrays import Flags, Floats, Indices, Integers, offsets, ranges
from mdpkit.support.errors import ModelError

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

    def take(self, rows: Integers | Flags) -> Transitions:
        """Just these `rows`, which keep their places in the source."""
        locate, kept = self.locate, np.flatnonzero(rows) if rows.dtype == bool else rows
        columns = self.state[kept], self.action[kept], self.successor[kept], self.probability[kept], self.reward[kept]
        return Transitions(
            self.states, self.actions, *columns, (lambda row: locate(int(kept[row]))) if locate else None
        )

    def place(self, row: Any) -> str:
        """The start of a message about `row`, which is empty if its place is unknown."""
        return f"{self.locate(int(row))}: " if self.locate else ""

    def among(self, positions: Indices) -> Flags:
        """Which states occur in `positions`."""
        found = np.zeros(len(self.states), bool)
        found[positions] = True
        return found

    def draft(self, *, rescale: bool = False, counts: bool = False) -> Draft:
        """Group the outcomes by pair. For `rescale` and `counts`, see `Draft`.

        Integer actions are sorted, and others keep their order within each state.
        """
        grouped, starts = self, self._runs()
        state, action = self.state[starts[:-1]], self.action[starts[:-1]]
        key = state.astype(np.uint64) << np.uint64(32) | action
        if (key[1:] < key[:-1]).any():
            if not all(type(label) is int for label in self.actions):
                _, first, pair = np.unique(key, return_index=True, return_inverse=True)
                key = state.astype(np.uint64) << np.uint64(32) | first[pair].astype(np.uint64)
            order = np.argsort(key, kind="stable")
            grouped = self.take(ranges(starts[order], np.diff(starts)[order]))
            starts = grouped._runs()
            state, action = grouped.state[starts[:-1]], grouped.action[starts[:-1]]
        first_pair = offsets(np.bincount(state, minlength=len(self.states)))
        outcomes = starts, grouped.successor, grouped.probability, grouped.reward
        given = self.states, self.actions, first_pair, action, *outcomes
        borrowed = not (grouped.successor.flags.writeable and grouped.probability.flags.writeable)
        return Draft(
            *given, rewards_by_outcome=True, borrowed=borrowed, rescale=rescale, locate=grouped.locate, counts=counts
        )

    def _runs(self) -> Indices:
        """Where each run of rows with the same state and action starts, and then where the last one ends."""
        is_edge = np.ones(len(self.state) + 1, bool)
        is_edge[1:-1] = (self.state[1:] != self.state[:-1]) | (self.action[1:] != self.action[:-1])
        return np.flatnonzero(is_edge).astype(np.uint32)


def from_rows(rows: Iterable[Sequence[Any]], *, states: Iterable[Hashable] | None = None) -> Transitions:
    """From `rows` of `(state, action, next_state, probability, reward)`. Any `states` come first, in order."""
    listed = list(rows)
    try:
        if set(map(len, listed)) - {5}:
            raise ValueError
        state, action, successor, *numbers = (list(map(itemgetter(at), listed)) for at in range(5))
        probability, reward = (np.fromiter(map(float, column), float, len(listed)) for column in numbers)
        first = list(states or ())
        state_labels, (_, state_codes, successors) = code_labels(encode(first), encode(state), encode(successor))
        action_labels, (actions,) = code_labels(encode(action))
    except (TypeError, ValueError, OverflowError, KeyError):
        raise _row_error(listed) from None
    columns = state_codes, actions, successors, probability, reward
    return Transitions(state_labels, action_labels, *columns, None if first else "row {}".format)


def _row_error(rows: list[Sequence[Any]]) -> ModelError:
    form = "Each is (state, action, next_state, probability, reward): three hashable labels and two numbers."
    for number, row in enumerate(rows):
        try:
            state, action, successor, probability, reward = row
            code_labels(encode([state, action, successor])), float(probability), float(reward)
        except (TypeError, ValueError, OverflowError):
            return ModelError(f"Row {number} is {row!r}. {form}")
    return ModelError(f"The rows cannot be read. {form}")


def end_episodes(transitions: Transitions, done: Flags) -> Transitions:
    """Make each of `transitions` that is `done` lead to a terminal state: its next state, if that is idle."""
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


def matching_rows(wanted: Sequence[Indices], given: Sequence[Indices]) -> tuple[Integers, Flags]:
    """For each row of the columns `wanted`, the first row of `given` that agrees with it, or else their number.

    And which rows of `given` repeat an earlier one.
    """
    place, own = np.zeros(len(wanted[0]), np.int64), np.zeros(len(given[0]), np.int64)
    for sought, offered in zip(wanted, given, strict=True):  # Rows are ranked by one more column each time.
        known, first, own = np.unique(own << 32 | offered, return_index=True, return_inverse=True)
        keys = place << 32 | sought
        place = np.searchsorted(known, keys)
        place[np.append(known, -1)[place] != keys] = len(known)
    return np.append(first, len(own))[place], first[own] != np.arange(len(own))
