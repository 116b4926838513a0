"""A model from functions, explored from a start."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from mdpkit.model.assemble import Draft
from mdpkit.model.builders.transitions import Transitions
from mdpkit.model.coding import code_labels, encode
from mdpkit.model.rows import is_zero
from mdpkit.model.start import start_chances, start_distribution
from mdpkit.support.arrays import Floats
from mdpkit.support.checks import number
from mdpkit.support.errors import ModelError
from mdpkit.support.memory import require_memory

Actions = Callable[[Any], Iterable[Hashable]]
Outcomes = Callable[[Any, Any], Iterable[tuple[float, Hashable, float]]]


def draft_from_function(
    actions: Actions, outcomes: Outcomes, start: Any, max_states: int, progress: Callable[[int], object] | None
) -> tuple[Draft, Floats]:
    """The rows and the start distribution, from the arguments of `MDP.from_function`."""
    number("max_states", max_states, (1, np.inf))
    start = start_chances(start)
    found, position = list(start), {state: at for at, state in enumerate(start)}
    acting, taken, ends = [], [], [0]
    successors, probabilities, rewards = list[int](), list[float](), list[float]()
    for at, state in enumerate(found):  # The list grows as it is walked.
        for action in _actions_of(state, actions):
            listed = outcomes(state, action)
            for outcome in () if listed is None else listed:
                try:
                    probability, successor, reward = outcome
                    probability, reward, place = float(probability), float(reward), position.get(successor)
                except (TypeError, ValueError, OverflowError):
                    raise ModelError(
                        f"state {state!r}, action {action!r}: an outcome is {outcome!r}. Each is (probability, "
                        "next_state, reward), and a state must be hashable: a tuple, not a list."
                    ) from None
                if is_zero(probability):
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
    states, (code,) = code_labels(encode(found))
    labels, (choice,) = code_labels(encode(taken))
    lengths = np.diff(ends)
    columns = code[acting].repeat(lengths), choice.repeat(lengths), code[successors]
    transitions = Transitions(states, labels, *columns, np.array(probabilities), np.array(rewards))
    return transitions.draft(), start_distribution(states, start)


def _actions_of(state: Hashable, actions: Actions) -> Iterable[Hashable]:
    offered = actions(state)
    if isinstance(offered, str) or not isinstance(offered, Iterable):
        raise ModelError(f"actions({state!r}) is {offered!r}. Return a list of actions, which is empty if terminal.")
    return dict.fromkeys(offered)
