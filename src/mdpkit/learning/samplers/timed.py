"""Samples from a model with durations or rates."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.learning.samplers.alias import sample
from mdpkit.learning.samplers.model import ModelSampler, Parts, outcome_of, reset
from mdpkit.model.mdp import MDP
from mdpkit.model.timing import Timing
from mdpkit.support.arrays import Flags, Floats, Indices
from mdpkit.support.compiler import inlined


class _TimedParts(NamedTuple):
    plain: Parts
    first_duration: Indices
    durations: Floats
    """By the outcomes of each pair. If there are `flows`, these are the means of exponential waits."""
    flows: Floats
    interest: float
    last: Floats
    """What the last step was worth as it began, and how long it took."""


class TimedSampler(ModelSampler):
    """Also draws how long each step takes, by the model's `timing`, and discounts within it at an `interest` rate."""

    def __init__(
        self, model: MDP, timing: Timing, interest: float, start: Floats, ends: Flags, *, rewarded: bool
    ) -> None:
        super().__init__(model, start, ends, rewarded=rewarded)
        flows = model.table.metric.flow if rewarded else None
        if flows is None:
            flows = np.zeros(0 if timing.rates is None else model.n_pairs)
        durations = timing.durations.of_outcomes(model.dynamics.outcome_counts())
        self.parts = _TimedParts(self.parts, model.table.first_reward, durations, flows, interest, np.zeros(2))

    @property
    def elapsed(self) -> Callable[[Any, float], tuple[float, float]]:
        return _as_drawn

    def moves(self) -> tuple[Any, Any]:
        return _timed_reset, _timed_step


@inlined
def _timed_reset(model: _TimedParts, rng: Generator) -> Any:
    return reset(model.plain, rng)


@inlined
def _timed_step(model: _TimedParts, pair: int, rng: Generator) -> tuple[Any, float, bool]:
    alias, row = model.plain.outcome_alias, model.plain.row[pair]
    outcome = sample(alias, row, rng)
    state, reward, over = outcome_of(model.plain, pair, outcome)
    worth, duration = reward, model.durations[model.first_duration[pair] + (outcome - alias.first[row])]
    if len(model.flows):
        duration *= -math.log(1 - rng.random()) + 1e-300
        lost = -math.expm1(-model.interest * duration)
        worth = reward * (1 - lost) + model.flows[pair] * (lost / model.interest if model.interest else duration)
        reward += model.flows[pair] * duration
    model.last[0], model.last[1] = worth, duration
    return state, reward, over


@inlined
def _as_drawn(model: _TimedParts, reward: float) -> tuple[float, float]:
    return model.last[0], model.last[1]
