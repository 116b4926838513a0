"""The forms of policy that sweeps and samples can follow."""

from typing import Any

import numpy as np

from mdpkit.arrays import NONE, Flags, Floats, owners
from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy


def require_model(model: object) -> None:
    if not isinstance(model, MDP):
        remedy = "Call its to_mdp()" if hasattr(model, "to_mdp") else "Get one from mdpkit.read or mdpkit.gallery"
        raise TypeError(f"The model must be an MDP, not a {type(model).__name__}. {remedy}.")


def uniform_policy(model: MDP) -> Policy:
    """The policy that takes each of a state's actions equally often. Use it wherever a policy is wanted."""
    require_model(model)
    first, counts = model._dynamics.first_pair, model._dynamics.action_counts()
    return Policy(np.where(counts > 0, first[:-1], np.uint32(NONE)), 1 / counts[owners(first)], model)


def tabulated(model: MDP, given: Any, acting: Flags) -> Any:
    """What `evaluate` takes, from that or from a function of the state, "uniform" or "random"."""
    if isinstance(given, str):
        if given not in ("uniform", "random"):
            remedy = 'Give "uniform", {state: action}, a solution, the result of learn, or a function of the state'
            raise ModelError(f"There is no policy called {given!r}. {remedy}.")
        return uniform_policy(model)
    if callable(given):
        return {state: given(state) for state in model.states.take(np.flatnonzero(acting)).tolist()}
    return given


def weights(model: MDP, policy: Policy) -> Floats:
    """The probability with which `policy` takes each pair."""
    if policy.weight is None:
        return np.bincount(policy.pair[policy.pair != NONE], minlength=model.n_pairs).astype(float)
    owner = owners(model._dynamics.first_pair)
    return np.divide(policy.weight, np.maximum(np.bincount(owner, policy.weight), 0.5)[owner])  # A sum is 0, or near 1.
