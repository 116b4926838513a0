"""Models from code: a Gymnasium environment's table, or functions explored from a start."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mdpkit.arrays import Floats
from mdpkit.errors import ModelError
from mdpkit.memory import require_memory
from mdpkit.model.assemble import Draft
from mdpkit.model.labels import Labels
from mdpkit.model.rows import sum_is_near_one
from mdpkit.model.transitions import TERMINATED, from_rows

Actions = Callable[[Any], Iterable[Hashable]]
Outcomes = Callable[[Any, Any], Iterable[tuple[float, Hashable, float]]]


def draft_from_gymnasium(env: Any) -> tuple[Draft, Floats | None]:
    if isinstance(env, str):
        raise TypeError(f"from_gymnasium takes an environment, such as gymnasium.make({env!r}).")
    inner = getattr(env, "unwrapped", env)
    name, table = type(inner).__name__, getattr(inner, "P", None)
    if not isinstance(table, Mapping | list):
        raise ModelError(f"{name} has no table of transitions (env.unwrapped.P), as FrozenLake and Taxi do.")
    if getattr(inner, "fickle_passenger", False):
        raise ModelError(f"The table of {name} leaves out the fickle passenger. Make it with fickle_passenger=False.")
    rows = [
        (state, action, TERMINATED if terminated else successor, probability, reward)
        for state, choices in _items(table)
        for action, outcomes in _items(choices)
        for probability, successor, reward, terminated in outcomes
    ]
    states = [*sorted(state for state, _ in _items(table)), TERMINATED]
    transitions = from_rows(rows, states=states)
    if len(transitions.states) > len(states):
        raise ModelError(f"{name} moves to the state {transitions.states[len(states)]!r}, which its table lacks.")
    start = getattr(inner, "initial_state_distrib", None)
    if start is not None:
        start = start_distribution(transitions.states, dict(enumerate(np.ravel(start))))
    return transitions.draft(), start


def _items(table: Any) -> Iterable[tuple[Any, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def start_distribution(states: Labels, chances: Mapping[Any, float]) -> Floats:
    start = np.zeros(len(states))
    for state, chance in chances.items():
        if state not in states or not 0 <= chance <= 1:
            raise ModelError(f"The start gives {state!r} the probability {chance}. It must be a state, with 0 to 1.")
        start[states.index(state)] = chance
    if not sum_is_near_one(total := start.sum(), len(chances)):
        raise ModelError(f"The probabilities of the start sum to {total:.12g}, not 1.")
    return start / float(total)


def start_chances(start: Any) -> Mapping[Any, float]:
    """From a state, a list of states, or `{state: probability}`."""
    if not isinstance(start, Mapping):
        several = dict.fromkeys([start] if isinstance(start, Hashable) else start)
        start = dict.fromkeys(several, 1 / max(len(several), 1))
    if not start:
        raise ModelError("start is empty. Give a state, a list of states, or {state: probability}.")
    return dict(start)


def draft_from_function(
    actions: Actions, outcomes: Outcomes, start: Any, max_states: int, progress: Callable[[int], object] | None
) -> tuple[Draft, Floats]:
    start = start_chances(start)
    found, rows = list(start), list[tuple[Any, ...]]()
    seen = set(found)
    for count, state in enumerate(found):  # The list grows as it is walked.
        for row in _rows_of(state, actions, outcomes):
            rows.append(row)
            if row[2] not in seen:
                seen.add(row[2])
                found.append(row[2])
                if len(found) > max_states:
                    raise ModelError(
                        f"More than {max_states:,} states can be reached, such as {row[2]!r}. Put a bound on what "
                        "grows, or raise max_states."
                    )
        if count % 1000 == 0:
            require_memory(250 * len(rows), "The model")
            if progress:
                progress(len(found))
    transitions = replace(from_rows(rows, states=found), locate=None)
    return transitions.draft(), start_distribution(transitions.states, start)


def _rows_of(state: Hashable, actions: Actions, outcomes: Outcomes) -> Iterator[tuple[Any, ...]]:
    offered = actions(state)
    if isinstance(offered, str) or not isinstance(offered, Iterable):
        raise ModelError(f"actions({state!r}) is {offered!r}. Return a list of actions, which is empty if terminal.")
    for action in dict.fromkeys(offered):
        possible = False
        for outcome in () if (listed := outcomes(state, action)) is None else listed:
            try:
                probability, successor, reward = outcome
                row = state, action, successor, float(probability), float(reward)
                hash(successor)
            except (TypeError, ValueError):
                raise ModelError(
                    f"state {state!r}, action {action!r}: an outcome is {outcome!r}. Each is (probability, "
                    "next_state, reward), and a state must be hashable: a tuple, not a list."
                ) from None
            if probability != 0:
                possible = True
                yield row
        if not possible:
            raise ModelError(f"state {state!r}, action {action!r}: there are no outcomes. Give it some, or omit it.")
