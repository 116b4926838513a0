"""The masks by which an environment forbids some actions."""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any

import numpy as np

from mdpkit.model.builders.environments import changing_wrapper, layers
from mdpkit.model.choices import Choices
from mdpkit.model.policies.policy import Policy
from mdpkit.support.arrays import Flags
from mdpkit.support.errors import ModelError


class Masks:
    """What one run has seen of the masks in `info["action_mask"]`, or from a method `action_masks()`.

    A table of values has one set of actions for each observation, so an observation's mask must never change.

    Args:
        env: The environment.
        choices: All its actions in all its states.
        known: The actions that a model of it has in each state, if there is one.
    """

    obey: Callable[[int, Flags], None]
    """Whoever chooses the actions sets this. It is told each state's allowed actions, the first time they are seen."""

    def __init__(self, env: Any, choices: Choices, known: Choices | None) -> None:
        self._env, self._choices, self._known, actions = env, choices, known, choices.action_labels
        self._ask = next((layer.action_masks for layer in layers(env) if hasattr(layer, "action_masks")), None)
        self._sizes = [len(set(part)) for part in zip(*actions, strict=True)] if type(actions[0]) is tuple else []
        self._seen: dict[int, Flags] = {}
        self._everything, self._in_use = np.ones(len(actions), bool), False

    def read(self, state: int, info: dict[str, Any], truncated: bool) -> None:
        """Check the mask in `state`, given its `info`. An episode that is `truncated` there may allow nothing."""
        mask, earlier = self._ask() if self._ask else info.get("action_mask"), self._seen.get(state)
        if mask is None:
            self._seen.setdefault(state, self._everything)
            return
        if earlier is not None and isinstance(mask, np.ndarray) and mask.tobytes() == earlier.tobytes():
            return
        allowed, self._in_use = self._flags(mask), True
        if earlier is None and allowed.any():
            self._seen[state] = allowed
            self.obey(state, allowed)
        elif earlier is not None and allowed.any() and not np.array_equal(earlier, allowed):
            raise self._fault(state, "differs between visits. Put whatever decides it into the observation")
        elif not allowed.any() and not truncated:
            raise self._fault(state, "allows nothing. End the episode there")

    def _fault(self, state: int, cause: str) -> ModelError:
        return ModelError(f"The action mask of the observation {self._choices.states[state]!r} {cause}.")

    def applied(self, policy: Policy, *, learned: bool) -> Policy:
        """`policy` without masked actions. Where a mask is not known, a `learned` one takes any action at random."""
        if not self._in_use:
            return policy
        weights = policy.weights(self._choices).reshape(-1, len(self._everything))
        if self._all_masks is None and learned:
            weights[[state not in self._seen for state in range(len(weights))]] = 1
        allowed = np.ones(weights.shape, bool) if self._all_masks is None else self._all_masks.copy()
        allowed[list(self._seen)] = list(self._seen.values())
        weights *= allowed
        stranded = ~weights.any(axis=1) & allowed.any(axis=1)
        weights[stranded, allowed[stranded].argmax(axis=1)] = 1
        return Policy.from_weights(self._choices, weights.ravel())

    @cached_property
    def _all_masks(self) -> Flags | None:
        """By observation and action: from a method `action_mask(observation)`, or else from the model."""
        observations, mask_of = self._choices.states[:-1], getattr(layers(self._env)[-1], "action_mask", None)
        if callable(mask_of) and not changing_wrapper(self._env):
            return np.array([self._flags(mask_of(observation)) for observation in observations])
        if self._known is None:
            return None
        own_actions = map(self._known.actions, observations)
        return np.array([[action in own for action in self._choices.action_labels] for own in own_actions])

    def _flags(self, mask: Any) -> Flags:
        """An action with several parts has a mask for each part, and is allowed if all its parts are."""
        flags = np.array(np.hstack(mask) if self._sizes else mask, bool)
        if flags.shape != (wanted := sum(self._sizes) or len(self._everything),):
            raise ModelError(f"The action mask has the shape {flags.shape}. It needs {wanted:,} entries of 0 or 1.")
        if not self._sizes:
            return flags
        return np.ravel(reduce(np.logical_and.outer, np.split(flags, np.cumsum(self._sizes)[:-1])))
