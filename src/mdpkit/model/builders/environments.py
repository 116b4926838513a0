"""A model from a Gymnasium environment's table of transitions."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mdpkit.model.builders.transitions import TERMINATED, from_rows
from mdpkit.model.draft import Draft
from mdpkit.model.start import start_distribution
from mdpkit.support.arrays import Floats
from mdpkit.support.errors import ModelError

_OBSERVERS = {"Wrapper", "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"}
_OBSERVERS |= {"RecordVideo", "RenderCollection", "HumanRendering"}
"""Gymnasium's wrappers whose `step` and `reset` pass on the actions, observations and rewards as they are."""


def draft_from_gymnasium(env: Any, *, playing: bool = False) -> tuple[Draft, Floats | None]:
    """The table of `env`, without its masked actions; and its start distribution, if it has one.

    Taxi's mask only warns of wasted steps, which its table defines, so it counts only for `playing` episodes.
    """
    if isinstance(env, str):
        raise TypeError(f"from_gymnasium takes an environment, such as gymnasium.make({env!r}).")
    inner = getattr(env, "unwrapped", env)
    name, table = type(inner).__name__, getattr(inner, "P", None)
    if not isinstance(table, Mapping | list):
        raise ModelError(f"{name} has no table of transitions (env.unwrapped.P), as FrozenLake and Taxi do.")
    if getattr(inner, "fickle_passenger", False):
        raise ModelError(f"The table of {name} leaves out the fickle passenger. Make it with fickle_passenger=False.")
    if wrapper := changing_wrapper(env):
        raise ModelError(
            f"The wrapper {wrapper} may change rewards, observations or actions, and the table of {name} does not show "
            "that. Learn from the environment itself, or give env.unwrapped to do without the wrapper."
        )
    mask_of = getattr(inner, "action_mask", None) if playing or name != "TaxiEnv" else None
    if not callable(mask_of) and any(hasattr(layer, "action_masks") for layer in layers(env)):
        raise ModelError(f"{name} masks actions, and its table does not say where. Give it action_mask(state).")
    rows = [
        (state, action, TERMINATED if terminated else successor, probability, reward)
        for state, choices in _items(table)
        for action, outcomes in _items(choices)
        if not callable(mask_of) or mask_of(state)[action]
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


def layers(env: Any) -> list[Any]:
    """The wrappers of `env` from the outside in, and then the environment itself."""
    return [env] if env is getattr(env, "unwrapped", env) or not hasattr(env, "env") else [env, *layers(env.env)]


def changing_wrapper(env: Any) -> str | None:
    """The name of the outermost wrapper that may make `env` differ from its table."""
    for wrapper in layers(env)[:-1]:
        for method in wrapper.step, wrapper.reset:
            if not method.__module__.startswith("gym") or method.__qualname__.partition(".")[0] not in _OBSERVERS:
                return type(wrapper).__name__
    return None


def _items(table: Any) -> Iterable[tuple[Any, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)
