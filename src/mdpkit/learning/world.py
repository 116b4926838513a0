"""Where samples come from. A world has two moves, `reset` and `step`, and shows a learner nothing else of itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.random import SFC64, Generator

from mdpkit.learning.dice import Dice, roll
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.start import start_distribution
from mdpkit.planning.graph.reachability import staying_within
from mdpkit.planning.graph.strong_components import strong_components
from mdpkit.support.arrays import Flags, Floats, Indices
from mdpkit.support.compiler import Kernel, inlined
from mdpkit.support.errors import ModelError

Loop = Callable[..., Callable[..., Any]]
"""Makes a loop out of a world's `reset` and `step`, and any further functions."""

WORTH_COMPILING = 20_000
"""Interpreting this many steps takes about as long as loading Numba."""


class World(ABC):
    layout: MDP
    """Names the states and their actions, and numbers the pairs."""
    ends: Flags
    """The states that end an episode."""
    on_mask: Callable[[int, Flags], None]
    """Whoever chooses the actions sets this. It is told a state's allowed actions, when a mask first forbids some."""
    parts: Any
    """The first argument of `reset` and `step`."""
    stride: int
    """The steps to take between two chances to report progress, or to hear Ctrl-C."""

    @abstractmethod
    def generator(self, seed: int | None) -> Any:
        """Something with a method `random`."""

    @abstractmethod
    def bind(self, loop: Loop, *rules: Any, steps: float) -> Callable[..., Any]:
        """`loop` over this world, in the quickest form for taking about so many `steps`."""

    def obeying(self, policy: Policy, *, learned: bool) -> Policy:
        """`policy` without the actions that are masked."""
        return policy

    def hold(self, array: np.ndarray) -> Any:
        """An array, in the form that the loop reads fastest."""
        return array

    def record(self, fields: Any) -> Any:
        """A named tuple, in the form whose attributes the loop reads fastest."""
        return fields


class Machinery(NamedTuple):
    starts: Indices
    start_die: Dice
    row: Indices
    outcome_dice: Dice
    successor: Indices
    stops: Flags
    """By outcome: whether it ends the episode."""
    first_reward: Indices
    rewards: Floats
    """By pair, or, if there is a `first_reward` for each pair, by its outcomes."""


class Simulator(World):
    """Draws a model's outcomes, each with its own reward. Episodes end in the states that are flagged in `stops`."""

    stride = 2**20

    def __init__(self, model: MDP, start: Floats, stops: Flags, *, rewarded: bool = True) -> None:
        dynamics, starts = model.dynamics, np.flatnonzero(start).astype(np.uint32)
        first_reward, rewards = np.empty(0, np.uint32), model.rewards if rewarded else np.zeros(model.n_pairs)
        if rewarded and model.table.metric.by_outcome is not None:
            first_reward, rewards = model.table.first_reward, model.table.metric.by_outcome
        self.layout, self.ends = model, stops
        self.parts = Machinery(
            starts,
            Dice.weighted(np.array([0, len(starts)], np.uint32), start[starts] / start.sum()),
            dynamics.row,
            Dice.weighted(dynamics.first_outcome, dynamics.probability),
            dynamics.successor,
            stops[dynamics.successor],
            first_reward,
            rewards,
        )

    def generator(self, seed: int | None) -> Generator:
        return Generator(SFC64(seed))

    def bind(self, loop: Loop, *rules: Any, steps: float) -> Callable[..., Any]:
        kernel = _kernel(loop, *rules)
        return kernel if steps < WORTH_COMPILING else kernel.compiled


@cache
def _kernel(loop: Loop, *rules: Any) -> Kernel:
    function = loop(_reset, _step, *rules)
    function.__qualname__ = "_".join(each.__name__ for each in (function, *rules))  # Its own files in the disk cache.
    return Kernel(function, allocates=False)  # Nothing is allocated, and counting references would double the time.


@inlined
def _reset(model: Machinery, rng: Generator) -> Any:
    return model.starts[roll(model.start_die, 0, rng)]


@inlined
def _step(model: Machinery, pair: int, rng: Generator) -> tuple[Any, float, bool]:
    """The next state, the reward, and whether the episode is over."""
    row = model.row[pair]
    first, outcome = model.outcome_dice.first[row], roll(model.outcome_dice, row, rng)
    place = model.first_reward[pair] + (outcome - first) if len(model.first_reward) else pair
    return model.successor[outcome], model.rewards[place], model.stops[outcome]


def absorbing_states(model: MDP, wanted: Flags, *, rewarded: bool = True) -> Flags:
    """The states of the closed sets that earn nothing, which is how many files write an ending.

    A set of several states does not count if one of them is `wanted`. Unless `rewarded`, its rewards do not matter.
    """
    component = strong_components(model.dynamics).component
    active = ~staying_within(model.dynamics, component)
    if rewarded:
        active |= model.rewards != 0
        if (by_outcome := model.table.metric.by_outcome) is not None:
            active |= np.logical_or.reduceat(by_outcome != 0, model.table.first_reward[:-1])
    sizes = np.bincount(component)
    absorbing = np.ones(len(sizes), bool)
    absorbing[component[model.choices.owner[active]]] = False
    absorbing[component[wanted & (sizes[component] > 1)]] = False
    return absorbing[component]


def start_of(model: MDP, start: Any) -> Floats:
    """The distribution meant by a state, a list or set of equally likely states, or `{state: probability}`."""
    if start is None:
        if model.start is None:
            raise ModelError("The model does not say where episodes start. Give start= (--start STATE or --anywhere).")
        return model.start
    if isinstance(start, Mapping):
        return start_distribution(model.states, start)
    members = model.members(start)
    if not members.any():
        raise ModelError("start is empty. Give a state, a list of states, or {state: probability}.")
    return members / np.count_nonzero(members)
