"""Policies to follow in a world."""

from typing import Any

import numpy as np

from mdpkit.arrays import NONE, Flags, Floats, owners
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy


def tabulated(layout: MDP, given: Any, acting: Flags) -> Any:
    """Whatever `evaluate` takes is left alone. A function of the state becomes a table, and "random" a policy."""
    if isinstance(given, str) and given == "random":
        first, counts = layout._dynamics.first_pair, layout._dynamics.action_counts()
        return Policy(np.where(counts > 0, first[:-1], np.uint32(NONE)), 1 / counts[owners(first)])
    if callable(given):
        return {state: given(state) for state in layout.states.take(np.flatnonzero(acting)).tolist()}
    return given


def weights(layout: MDP, policy: Policy) -> Floats:
    """Each pair's probability."""
    if policy.weight is not None:
        return policy.weight
    return np.bincount(policy.pair[policy.pair != NONE], minlength=layout.n_pairs).astype(float)
