"""Models from code: a Gymnasium environment's table, or functions explored from a start."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from mdpkit.arrays import Floats
from mdpkit.errors import ModelError
from mdpkit.memory import require_memory
from mdpkit.model.assemble import Draft
from mdpkit.model.labels import Labels
from mdpkit.model.rows import sum_is_near_one
from mdpkit.model.transitions import TERMINATED, Transitions, code_hashables, from_rows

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
    found, position = list(start), {state: at for at, state in enumerate(start)}
    acting, taken, ends = [], [], [0]
    successors, probabilities, rewards = list[int](), list[float](), list[float]()
    for at, state in enumerate(found):  # The list grows as it is walked.
        for action in _actions_of(state, actions):
            for outcome in () if (listed := outcomes(state, action)) is None else listed:
                try:
                    probability, successor, reward = outcome
                    probability, reward, place = float(probability), float(reward), position.get(successor)
                except (TypeError, ValueError, OverflowError):
                    raise ModelError(
                        f"state {state!r}, action {action!r}: an outcome is {outcome!r}. Each is (probability, "
                        "next_state, reward), and a state must be hashable: a tuple, not a list."
                    ) from None
                if probability == 0:
                    continue
                if place is None:
                    place = position[successor] = len(found)
                    found.append(successor)
                    if len(found) > max_states:
                        raise ModelError(
                            f"More than {max_states:,} states can be reached, such as {successor!r}. Put a bound on "
                            "what grows, or raise max_states."
                        )
                successors.append(place)
                probabilities.append(probability)
                rewards.append(reward)
            if len(successors) == ends[-1]:
                raise ModelError(
                    f"state {state!r}, action {action!r}: there are no outcomes. Give it some, or omit it."
                )
            acting.append(at)
            taken.append(action)
            ends.append(len(successors))
        if at % 1000 == 0:
            require_memory(120 * len(successors), "The model")
            if progress:
                progress(len(found))
    (states, code), (labels, choice), lengths = code_hashables(found), code_hashables(taken), np.diff(ends)
    columns = code[acting].repeat(lengths), choice.repeat(lengths), code[successors]
    transitions = Transitions(states, labels, *columns, np.array(probabilities), np.array(rewards))
    return transitions.draft(), start_distribution(states, start)


def _actions_of(state: Hashable, actions: Actions) -> Iterable[Hashable]:
    offered = actions(state)
    if isinstance(offered, str) or not isinstance(offered, Iterable):
        raise ModelError(f"actions({state!r}) is {offered!r}. Return a list of actions, which is empty if terminal.")
    return dict.fromkeys(offered)
