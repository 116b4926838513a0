"""The kernel that reads the body of a DRN file in one pass."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpkit.formats.digits import COMMA, NEWLINE, RETURN, SLASH, SPACE, TAB, Bytes, digit_at, read_float, read_index
from mdpkit.support.arrays import NONE, Floats, Indices
from mdpkit.support.compiler import inlined, kernel

_COLON, _OPEN, _CLOSE = b":[]"
_STATE, _ACTION = tuple(b"state "), tuple(b"action")

FAULTS = (
    "",
    "expected a state, an action under a state, or TARGET : PROBABILITY under an action",
    "the states must be numbered 0, 1, 2, ... in order",
    "expected one number in the brackets for each reward model",
)
_UNEXPECTED, _OUT_OF_ORDER, _REWARDS = 1, 2, 3


class Body(NamedTuple):
    first_pair: Indices
    first_outcome: Indices
    reward: Floats
    successor: Indices
    probability: Floats
    labelled: Indices
    label_text: Bytes
    """A line for each of the `labelled` states."""

    @classmethod
    def with_room(cls, lines: int, size: int) -> Body:
        """Memory that is never written to costs nothing."""
        kinds = np.uint32, np.uint32, float, np.uint32, float, np.uint32
        return cls._make([*(np.empty(lines, kind) for kind in kinds), np.empty(size, np.uint8)])

    def trimmed(self, states: int, pairs: int, outcomes: int, labelled: int, text: int) -> Body:
        self.first_pair[states], self.first_outcome[pairs] = pairs, outcomes
        lengths = states + 1, pairs + 1, pairs, outcomes, outcomes, labelled, text
        return Body._make(np.asarray(array)[:length] for array, length in zip(self, lengths, strict=True))


@inlined
def _skip_spaces(data: Bytes, at: int) -> int:
    while data[at] == SPACE or data[at] == TAB or data[at] == RETURN:
        at += 1
    return at


@inlined
def _starts_with(data: Bytes, at: int, word: tuple[int, ...]) -> bool:
    for k in range(len(word)):  # noqa: SIM110
        if data[at + k] != word[k]:
            return False
    return True


@inlined
def _read_value(data: Bytes, at: int, powers: Floats) -> tuple[float, int]:
    value, at = read_float(data, _skip_spaces(data, at), powers)
    if data[at] == SLASH:
        below, at = read_float(data, at + 1, powers)
        value = value / below if below > 0 else np.nan
    return value, _skip_spaces(data, at)


@inlined
def _read_rewards(data: Bytes, at: int, count: int, column: int, powers: Floats) -> tuple[float, int]:
    """The chosen one of the rewards in brackets, 0 if there are no brackets, or NaN if they are faulty."""
    reward = 0.0
    if data[at] != _OPEN:
        return reward, at
    for k in range(count):
        value, at = _read_value(data, at + 1, powers)
        if value != value or data[at] != (_CLOSE if k == count - 1 else COMMA):
            return np.nan, at
        if k == column:
            reward = value
    return (reward if count else np.nan), _skip_spaces(data, at + 1)


@kernel
def scan(
    data: Bytes, at: int, n_rewards: int, column: int, powers: Floats, body: Body
) -> tuple[int, int, int, int, int, int, int]:
    """Fill `body`. Returns any fault and the start of its line, and the counts for `Body.trimmed`."""
    first_pair, first_outcome, reward, successor, probability, labelled, label_text = body
    states = pairs = outcomes = n_labelled = written = fault = line = 0
    state_reward, in_action = 0.0, False
    while at < len(data) and not fault:
        line = at
        at = _skip_spaces(data, at)
        if digit_at(data, at) <= 9:
            target, at = read_index(data, at)
            at = _skip_spaces(data, at)
            chance = np.nan
            if data[at] == _COLON:
                chance, at = _read_value(data, at + 1, powers)
            if not in_action or target == NONE or chance != chance:
                fault = _UNEXPECTED
            successor[outcomes], probability[outcomes] = target, chance
            outcomes += 1
        elif _starts_with(data, at, _STATE) or (states > 0 and _starts_with(data, at, _ACTION)):
            is_state = data[at] == _STATE[0]
            at = _skip_spaces(data, at + len(_STATE))
            if is_state:
                number, at = read_index(data, at)
                if number != states or (data[at] > SPACE and data[at] != _OPEN):
                    fault = _OUT_OF_ORDER
            while data[at] > SPACE and (data[at] != _OPEN or not n_rewards):
                at += 1
            amount, at = _read_rewards(data, _skip_spaces(data, at), n_rewards, column, powers)
            if amount != amount:
                fault = _REWARDS
            in_action = not is_state
            if in_action:
                first_outcome[pairs], reward[pairs] = outcomes, state_reward + amount
                pairs += 1
            else:
                if data[at] != NEWLINE:
                    labelled[n_labelled] = states
                    n_labelled += 1
                    while data[at] != NEWLINE:
                        label_text[written] = data[at]
                        written, at = written + 1, at + 1
                    label_text[written] = NEWLINE
                    written += 1
                first_pair[states], state_reward = pairs, amount
                states += 1
        elif data[at] == SLASH and data[at + 1] == SLASH:
            while data[at] != NEWLINE:
                at += 1
        if not fault and data[at] != NEWLINE:
            fault = _UNEXPECTED
        at += 1
    return fault, line, states, pairs, outcomes, n_labelled, written
