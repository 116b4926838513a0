"""Drafts from a list of transitions in any order, which is what tables, environments and functions give."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from operator import itemgetter
from typing import Any

import numpy as np

from mdpkit.model.assemble import Draft
from mdpkit.model.labels import Labels
from mdpkit.support.arrays import Flags, Floats, Indices, inverse, offsets, ranges, unsigned
from mdpkit.support.compiler import kernel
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

    def take(self, rows: Indices | Flags) -> Transitions:
        locate, kept = self.locate, np.flatnonzero(rows) if rows.dtype == bool else rows
        columns = self.state[kept], self.action[kept], self.successor[kept], self.probability[kept], self.reward[kept]
        return Transitions(
            self.states, self.actions, *columns, (lambda row: locate(int(kept[row]))) if locate else None
        )

    def among(self, positions: Indices) -> Flags:
        """Which states occur in `positions`."""
        found = np.zeros(len(self.states), bool)
        _mark(positions, found)
        return found

    def draft(self, *, rescale: bool = False) -> Draft:
        """Group the outcomes by pair. Integer actions are sorted, and others keep their order within each state."""
        starts, state, action = (np.empty(len(self.state) + 1, np.uint32) for _ in range(3))
        runs, is_sorted = _find_runs(self.state, self.action, starts, state, action)
        starts, state, action, grouped = starts[: runs + 1], state[:runs], action[:runs], self
        if not is_sorted:
            key = state.astype(np.uint64) << np.uint64(32) | action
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


@kernel
def _mark(positions: Indices, found: Flags) -> None:
    for position in positions:
        found[position] = True


@kernel
def _find_runs(state: Indices, action: Indices, starts: Indices, states: Indices, actions: Indices) -> tuple[int, bool]:
    """Note the start, state and action of each run of one pair. Returns their count, and whether they are sorted."""
    runs, last, is_sorted = 0, unsigned(0), True
    for row in range(len(state)):
        key = unsigned(state[row]) << unsigned(32) | unsigned(action[row])
        if key != last or row == 0:
            starts[runs], states[runs], actions[runs] = row, state[row], action[row]
            runs, last, is_sorted = runs + 1, key, is_sorted & (key >= last)
    starts[runs] = len(state)
    return runs, is_sorted


def from_rows(rows: Iterable[Sequence[Any]], *, states: Iterable[Hashable] | None = None) -> Transitions:
    """From `(state, action, next_state, probability, reward)`. Any `states` come first, and keep their order."""
    listed = list(rows)
    try:
        if set(map(len, listed)) - {5}:
            raise ValueError
        state, action, successor, *numbers = (list(map(itemgetter(at), listed)) for at in range(5))
        probability, reward = (np.fromiter(map(float, column), float, len(listed)) for column in numbers)
        first = list(states or ())
        state_labels, codes = code_hashables([*first, *state, *successor])
        action_labels, actions = code_hashables(action)
    except (TypeError, ValueError, OverflowError, KeyError):
        raise _row_error(listed) from None
    state_codes, successors = codes[len(first) :].reshape(2, -1)
    columns = state_codes, actions, successors, probability, reward
    return Transitions(state_labels, action_labels, *columns, None if first else "row {}".format)


def code_hashables(given: Sequence[Hashable]) -> tuple[Labels, Indices]:
    """The distinct labels, sorted if they are integers, and the position of each of `given` among them."""
    seen: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(seen.__getitem__, given), np.uint32, len(given))
    labels = [label.item() if isinstance(label, np.generic) else label for label in seen]
    if any(label != label for label in labels):
        raise ModelError("A state or action is NaN, which is not equal to itself. Give it another label.")
    if not all(type(label) is int for label in labels):
        return Labels(labels), codes
    order = sorted(range(len(labels)), key=labels.__getitem__)
    return Labels([labels[at] for at in order]), inverse(np.array(order, np.uint32))[codes]


def _row_error(rows: list[Sequence[Any]]) -> ModelError:
    form = "Each is (state, action, next_state, probability, reward): three hashable labels and two numbers."
    for number, row in enumerate(rows):
        try:
            state, action, successor, probability, reward = row
            code_hashables([state, action, successor]), float(probability), float(reward)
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
