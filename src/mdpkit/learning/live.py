"""A Gymnasium environment as a world. The loops run as plain Python, on lists."""

from collections.abc import Callable
from dataclasses import make_dataclass
from functools import cache
from itertools import product
from math import isfinite, prod
from random import Random
from typing import Any

import numpy as np

from mdpkit.learning.masks import Masks
from mdpkit.learning.world import Loop, World
from mdpkit.model.assemble import Draft, assemble
from mdpkit.model.builders.transitions import TERMINATED
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.support.arrays import offsets
from mdpkit.support.errors import ModelError
from mdpkit.support.memory import require_memory


class Live(World):
    """The states are all the possible observations and then "terminated", as in `MDP.from_gymnasium`."""

    stride = 2000

    def __init__(self, env: Any, start: Any = None, model: MDP | None = None) -> None:
        if not all(hasattr(env, name) for name in ("reset", "step", "observation_space", "action_space")):
            remedy = "Call its to_mdp()" if hasattr(env, "to_mdp") else "Get one from mdpkit.read or gymnasium.make"
            kind = type(env).__name__
            raise TypeError(f"The source must be an MDP or a Gymnasium environment, not a {kind}. {remedy}.")
        if hasattr(env, "num_envs"):
            raise ModelError("A vector of environments takes several steps at once. Give a single environment.")
        if start is not None:
            raise ModelError("An environment chooses its own start. Leave start= (--start) out.")
        observations, actions = _members(env.observation_space, "observations"), _members(env.action_space, "actions")
        require_memory(200 * len(observations) * len(actions), "A table of all observations and actions")
        self.env, self.parts, self.layout = env, self, _layout(observations, actions)
        self._position = {observation: at for at, observation in enumerate(observations)}
        self._action = actions * len(observations)
        self.ends, self._seeded = ~self.layout.acting, False
        self._masks = Masks(env, observations, actions, model)

    def generator(self, seed: int | None) -> Random:
        return Random(seed)

    def bind(self, loop: Loop, *rules: Any, steps: float) -> Callable[..., Any]:
        return loop(Live.reset, Live.step, *rules)

    def obeying(self, policy: Policy, *, learned: bool) -> Policy:
        return self._masks.applied(policy, self.layout.choices, learned=learned)

    def hold(self, array: np.ndarray) -> Any:
        return array.tolist()

    def record(self, fields: Any) -> Any:
        return _with_slots(fields._fields)(*fields)

    def reset(self, rng: Random) -> int:
        seed, self._seeded = None if self._seeded else rng.getrandbits(32), True
        observation, info = self.env.reset(seed=seed)
        return self._arrive(observation, info, False)

    def step(self, pair: int, rng: Random) -> tuple[int, float, bool]:
        """A truncated episode is over, but ends in a state that keeps its value."""
        observation, reward, terminated, truncated, info = self.env.step(self._action[pair])
        if not isfinite(reward):
            raise ModelError(f"The environment gave the reward {reward}. Rewards must be finite.")
        if terminated:
            return len(self._position), float(reward), True
        return self._arrive(observation, info, truncated), float(reward), truncated

    def _arrive(self, observation: Any, info: dict[str, Any], truncated: bool) -> int:
        try:
            state = self._position[observation]
        except (KeyError, TypeError):
            state = self._find(observation)
        if (allowed := self._masks.read(state, info, truncated)) is not None:
            self.on_mask(state, allowed)
        return state

    def _find(self, observation: Any) -> int:
        plain = np.asarray(observation).tolist()
        position = self._position.get(tuple(plain) if isinstance(plain, list) else plain)
        if position is None:
            raise ModelError(f"The observation {observation!r} is outside the space {self.env.observation_space}.")
        return position


@cache
def _with_slots(names: tuple[str, ...]) -> type:
    return make_dataclass("Record", names, slots=True)


def _members(space: Any, what: str) -> list[Any]:
    from gymnasium.spaces import Discrete, MultiDiscrete, Tuple

    if isinstance(space, Discrete):
        require_memory(200 * int(space.n), f"A table of all {what}")
        return list(range(space.start, space.start + space.n))
    if isinstance(space, Tuple | MultiDiscrete):
        parts: list[Any] = [space[at] for at in range(len(space))]
        if all(isinstance(part, Discrete) for part in parts):
            require_memory(200 * prod(int(part.n) for part in parts), f"A table of all {what}")
            return list(product(*(_members(part, what) for part in parts)))
    raise ModelError(
        f"The environment's {what} are a {type(space).__name__}, and a table needs Discrete or a Tuple of Discrete. "
        "Wrap the environment to put them into bins."
    )


def _layout(observations: list[Any], actions: list[Any]) -> MDP:
    """A model with the right states and actions, whose transitions are never read."""
    n_states, n_pairs = len(observations), len(observations) * len(actions)
    first_pair = offsets(np.append(np.full(n_states, len(actions)), 0))
    action = np.tile(np.arange(len(actions)), n_states)
    outcomes = np.arange(n_pairs + 1, dtype=np.uint32), np.full(n_pairs, n_states, np.uint32), np.ones(n_pairs)
    states = Labels([*observations, TERMINATED])
    return MDP(assemble(Draft(states, Labels(actions), first_pair, action, *outcomes, np.zeros(n_pairs))))
