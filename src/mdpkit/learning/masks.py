"""The masks by which an environment forbids some actions."""

from functools import cached_property, reduce
from typing import Any

import numpy as np

from mdpkit.model.builders.environments import changing_wrapper, layers
from mdpkit.model.choices import Choices
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.support.arrays import Flags
from mdpkit.support.errors import ModelError


class Masks:
    """What one run has seen of the masks in `info["action_mask"]`, or from a method `action_masks()`.

    A table of values has one set of actions for each observation, so an observation's mask must never change.
    """

    def __init__(self, env: Any, observations: list[Any], actions: list[Any], model: MDP | None) -> None:
        self._env, self._observations, self._actions, self._model = env, observations, actions, model
        self._ask = next((layer.action_masks for layer in layers(env) if hasattr(layer, "action_masks")), None)
        self._sizes = [len(set(part)) for part in zip(*actions, strict=True)] if type(actions[0]) is tuple else []
        self._seen: dict[int, Flags] = {}
        self._everything, self._in_use = np.ones(len(actions), bool), False

    def read(self, state: int, info: dict[str, Any], truncated: bool) -> Flags | None:
        """Check the mask on arriving in `state`. Returns the allowed actions if it is news that some are not."""
        mask = self._ask() if self._ask else info.get("action_mask")
        if mask is None:
            self._seen.setdefault(state, self._everything)
            return None
        allowed, known, self._in_use = self._flags(mask), self._seen.get(state), True
        if (known is not None and known.tobytes() == allowed.tobytes()) or (truncated and not allowed.any()):
            return None
        where = f"The action mask of the observation {self._observations[state]!r}"
        if not allowed.any():
            raise ModelError(f"{where} allows nothing. End the episode there.")
        if known is not None:
            raise ModelError(f"{where} differs between visits. Put whatever decides it into the observation.")
        self._seen[state] = allowed
        return None if allowed.all() else allowed

    def applied(self, policy: Policy, choices: Choices, *, learned: bool) -> Policy:
        """`policy` without masked actions. Where a mask is not known, a `learned` one takes any action at random."""
        if not self._in_use:
            return policy
        weights = policy.weights(choices).reshape(len(self._observations), -1)
        if self._foretold is None and learned:
            weights[[state not in self._seen for state in range(len(weights))]] = 1
        allowed = np.ones(weights.shape, bool) if self._foretold is None else self._foretold.copy()
        allowed[list(self._seen)] = list(self._seen.values())
        weights *= allowed
        stranded = ~weights.any(axis=1) & allowed.any(axis=1)
        weights[stranded, allowed[stranded].argmax(axis=1)] = 1
        return Policy.from_weights(choices, weights.ravel())

    @cached_property
    def _foretold(self) -> Flags | None:
        """By observation and action, all the masks: from a method `action_mask(observation)`, or else the model."""
        mask_of = getattr(layers(self._env)[-1], "action_mask", None)
        if callable(mask_of) and not changing_wrapper(self._env):
            return np.array([self._flags(mask_of(observation)) for observation in self._observations])
        if self._model is None:
            return None
        own_actions = map(self._model.actions, self._observations)
        return np.array([[action in own for action in self._actions] for own in own_actions])

    def _flags(self, mask: Any) -> Flags:
        """An action with several parts has a mask for each part, and is allowed if all its parts are."""
        flags = np.array(np.hstack(mask) if self._sizes else mask, bool)
        if flags.shape != (wanted := sum(self._sizes) or len(self._actions),):
            raise ModelError(f"The action mask has the shape {flags.shape}. It needs {wanted:,} entries of 0 or 1.")
        if not self._sizes:
            return flags
        return np.ravel(reduce(np.logical_and.outer, np.split(flags, np.cumsum(self._sizes)[:-1])))
