"""Tell terminal states from typing errors, which look the same: both are entered and never left."""

import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from mdpkit.model.builders.transitions import Transitions
from mdpkit.model.labels import Labels, outline
from mdpkit.support.arrays import Flags
from mdpkit.support.errors import ModelError, Problems
from mdpkit.support.options import option
from mdpkit.support.wording import shortened

_MOST_WARNINGS = 5


def settle_terminals(
    transitions: Transitions, terminal: Any, problems: Problems, sure: Collection[Any] = ()
) -> Transitions:
    """Check the states of `transitions` that have no actions against the user's `terminal` list, or else for slips.

    Faults are added to `problems`. The `sure` labels are no slips.
    """
    states = transitions.states
    if terminal is None and not states.has_text():
        return transitions
    acting = transitions.among(transitions.state)

    def place(state: int) -> str:
        rows = np.flatnonzero((transitions.successor == state) | (transitions.state == state))
        return transitions.place(rows[0]) if len(rows) else ""

    if terminal is None:
        ends = [states[at] for at in np.flatnonzero(~acting) if states[at] not in sure]
        slips = list(lookalikes(ends, (states[at] for at in np.flatnonzero(acting))))
        meant: dict[str, str] = {}
        for end, label in slips:
            if is_slip(end, label):
                meant.setdefault(end, label)
        problems.add(
            list(meant),
            lambda end: (
                f"{place(states.index(end))}the next state {end!r} has no actions, and looks like "
                f"{meant[end]!r}. Correct it, or list the terminal states with {option('terminal')}."
            ),
        )
        doubts = [("has no actions", *slip) for slip in slips if outline(slip[0]) == outline(slip[1])]
        doubts += [("is never entered", *slip) for slip in _split_off(transitions) if slip[0] not in sure]
        for trait, odd, twin in [] if problems.count else doubts[:_MOST_WARNINGS]:
            message = (
                f"{place(states.index(odd))}the state {odd!r} {trait}, and looks like {twin!r}. If they are one, "
                f"spell them alike. If not, list the terminal states with {option('terminal')}, or give "
                f"{option('terminal', [])} if there are none."
            )
            warnings.warn(shortened(message), stacklevel=1)
        return transitions

    listed = listed_states(states, terminal, "model")
    problems.add(
        [at for at in np.flatnonzero(~acting & ~listed) if states[at] not in sure],
        lambda at: f"{place(at)}{states[at]!r} has no actions, and is not listed as terminal. Correct it, or list it.",
    )
    return _without_actions(transitions, listed, problems) if (listed & acting).any() else transitions


def listed_states(states: Labels, terminal: Any, whole: str) -> Flags:
    """Which `states` of the `whole` model or log the user has named as `terminal`, by one label or several."""
    one = isinstance(terminal, str) or not isinstance(terminal, Iterable) or terminal in states
    listed = np.zeros(len(states), bool)
    for label in [terminal] if one else terminal:
        if (position := states.find_printed(label)) is None:
            raise ModelError(f"The terminal state {label!r} is not in the {whole}, whose states are {states!r}.")
        listed[position] = True
    return listed


def _without_actions(transitions: Transitions, listed: Flags, problems: Problems) -> Transitions:
    """Other tools need a terminal state to loop for no reward, so such rows may go. Any others mean something."""
    busy = transitions.among(transitions.state[~transitions.is_idle & (transitions.probability > 0)])
    problems.add(
        np.flatnonzero(listed & busy),
        lambda at: (
            f"{transitions.states[at]!r} is listed as terminal, but its actions move or earn. Remove its rows, "
            f"or ask for the total reward with {option('until')}."
        ),
    )
    return transitions.take(~listed[transitions.state])


def lookalikes(ends: Iterable[Any], acting: Iterable[Any]) -> Iterator[tuple[str, str]]:
    """The pairs of one of `ends` and one of `acting` that look alike."""
    near: dict[str, list[str]] = defaultdict(list)
    for end in ends:
        if isinstance(end, str):
            for key in _keys(outline(end)):
                near[key].append(end)
    if not near:
        return
    for label in acting:
        if isinstance(label, str):
            shape = outline(label)
            for end in dict.fromkeys(end for key in _keys(shape) for end in near.get(key, ())):
                if _alike(outline(end), shape):
                    yield end, label


def is_slip(end: str, label: str) -> bool:
    """Of labels that look alike. A lone letter, as in "room A" and "room B", tells them apart as a digit does."""
    a, b = ("".join(text.casefold().split()) for text in (end, label))
    if a == b:
        return True
    frames = [re.sub(r"(?<![^\W_])[^\W_](?![^\W_])", "?", text.casefold()) for text in (end, label)]
    return frames[0] != frames[1] and not any(map(str.isdigit, a + b)) and _alike(a, b)


def _keys(word: str) -> list[str]:
    """Two words that are one edit apart have a key in common."""
    if not 4 <= len(word) <= 100 or any(map(str.isdigit, word)):
        return [word]
    return [word, *(word[:at] + word[at + 1 :] for at in range(len(word)))]


def _alike(a: str, b: str) -> bool:
    if a == b:
        return True
    if max(sum(map(str.isalpha, word)) for word in (a, b)) < 5:
        return False
    at = next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a, b = a[at:], b[at:]
    return a[1:] == b[1:] or a[1:] == b or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


def _split_off(transitions: Transitions) -> Iterator[tuple[str, str]]:
    """A slip in the state column takes some of a state's actions to a new state that is never entered."""
    entered = transitions.among(transitions.successor)
    if entered.all():
        return
    alike = defaultdict(list)
    for at, label in enumerate(transitions.states):
        if isinstance(label, str):
            alike[outline(label)].append(at)
    groups = [group for group in alike.values() if len(group) > 1 and not entered[group].all()]
    rows = np.isin(transitions.state, [at for group in groups for at in group])
    actions = defaultdict(set)
    step = np.zeros_like(transitions.state) if transitions.step is None else transitions.step
    for state, *action in np.column_stack([transitions.state[rows], transitions.action[rows], step[rows]]).tolist():
        actions[state].add(tuple(action))
    for group in groups:
        twin = max(group, key=lambda at: (entered[at], len(actions[at])))
        for at in group:
            if at != twin and not entered[at] and actions[at] and actions[twin] and not actions[at] & actions[twin]:
                yield transitions.states[at], transitions.states[twin]
