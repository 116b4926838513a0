"""Policies to follow in a world."""

from typing import Any

import numpy as np

from mdpkit.arrays import NONE, Flags, Floats
from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.textbook.definitions import uniform_policy


def tabulated(layout: MDP, given: Any, acting: Flags) -> Any:
    """What `evaluate` takes, from that or from a function of the state, the result of `learn`, or "random"."""
    if isinstance(given, str):
        if given not in ("random", "uniform"):
            remedy = 'Give "random", {state: action}, a solution, the result of learn, or a function of the state'
            raise ModelError(f"There is no policy called {given!r}. {remedy}.")
        return uniform_policy(layout)
    if hasattr(given, "learner"):
        return given.policy
    if callable(given):
        return {state: given(state) for state in layout.states.take(np.flatnonzero(acting)).tolist()}
    return given


def weights(layout: MDP, policy: Policy) -> Floats:
    """Each pair's probability."""
    if policy.weight is not None:
        return policy.weight
    return np.bincount(policy.pair[policy.pair != NONE], minlength=layout.n_pairs).astype(float)
