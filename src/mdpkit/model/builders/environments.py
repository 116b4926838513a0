"""A model from a Gymnasium environment's table of transitions."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mdpkit.model.assemble import Draft
from mdpkit.model.builders.transitions import TERMINATED, from_rows
from mdpkit.model.start import start_distribution
from mdpkit.support.arrays import Floats
from mdpkit.support.errors import ModelError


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
