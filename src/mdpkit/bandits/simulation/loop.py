"""Play a strategy on segments of a testbed, with its methods compiled into the loop."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.random import Generator

from mdpkit.bandits.catalogue import BUILT_IN
from mdpkit.bandits.simulation.testbeds import Bernoulli, Segment
from mdpkit.bandits.strategy import Arms, Strategy
from mdpkit.support.arrays import Floats
from mdpkit.support.compiler import Kernel, is_jit_disabled, register_inlined


class Batch(NamedTuple):
    """One strategy's progress in a batch of runs."""

    states: Floats
    """By run, field of `Arms` and arm."""
    caches: Floats
    totals: Floats
    """By run: the reward, optimal pulls and regret from step `scored_from` on, and the regret of all steps."""
    sums: Floats
    """By step, over the runs: the reward, optimal pulls and regret so far, and the squares of reward and regret."""
    scored_from: int
    level: float
    """A typical reward. `sums` are measured from it, since squares far from 0 lose their variance to rounding."""

    @classmethod
    def begin(cls, strategy: Strategy, runs: int, arms: int, steps: int, scored_from: int, level: float) -> "Batch":
        """`runs` of `steps` that have not begun, of `strategy` on so many `arms`, with `scored_from` and `level`."""
        states = np.zeros((runs, 5, arms))
        states[:, 0] = strategy.initial_value
        return cls(states, np.zeros((runs, 3)), np.zeros((runs, 4)), np.zeros((steps, 5)), scored_from, level)


def _loop(choose: Any, forget: Any, learn: Any) -> Callable[..., None]:
    def play(strategy: Any, batch: Batch, segment: Segment, rng: Generator) -> None:
        states, caches, totals, sums, scored_from, level = batch
        first, means, best, noise, draws, binary = segment
        moving = means.shape[2] > 1
        for run in range(len(states)):
            state, total = states[run], totals[run]
            arms = Arms(state[0], state[1], state[2], state[3], state[4], caches[run])
            rewards, hits, gaps, regret = total[0], total[1], total[2], total[3]
            for step in range(noise.shape[1]):
                arm = np.uint64(choose(strategy, arms, draws[run, step], rng)[0])
                mean = means[run, arm, step * moving]
                reward = np.float64(noise[run, step] < mean) if binary else mean + noise[run, step]
                arms.counts[arm] += 1
                arms.pulls[arm] += 1
                forget(strategy, arms, arm)
                learn(strategy, arms, arm, reward)

                gap = best[run, step * moving] - mean
                regret += gap
                row = sums[np.uint64(first + step)]
                row[0] += reward - level
                row[1] += gap == 0
                row[2] += regret
                row[3] += (reward - level) * (reward - level)
                row[4] += regret * regret
                if first + step >= scored_from:
                    rewards, hits, gaps = rewards + reward, hits + (gap == 0), gaps + gap
            total[0], total[1], total[2], total[3] = rewards, hits, gaps, regret

    return play


def player(strategy: Strategy) -> Callable[[Batch, Segment, Generator], None]:
    """The loop for `strategy`. In compiled code, `self` is a NumPy record of the strategy's settings."""
    kind, cause = type(strategy), "Its settings are not all numbers."
    settings = {name: 0.0 if name == "step_size" and value is None else value for name, value in vars(strategy).items()}
    if not is_jit_disabled() and all(isinstance(value, int | float | np.number) for value in settings.values()):
        record = np.rec.fromrecords([tuple(settings.values())], [(name, type(settings[name])) for name in settings])[0]
        if kind in BUILT_IN.values():  # Never interpreted, since in Python a record's methods hide a setting `mean`.
            return partial(_built_in(kind).compiled, record)
        try:
            trial, rng = partial(_custom(kind), record), np.random.default_rng(0)
            trial(Batch.begin(strategy, 0, 1, 1, 0, 0.0), next(Bernoulli().segments(1, 1, rng)), rng)
            return trial
        except Exception as error:  # The trial has no runs, so this is Numba's, which raises many kinds.
            cause = f"Numba says: {type(error).__name__}: {error}"
    if not is_jit_disabled():
        warnings.warn(f"{kind.__name__} cannot be compiled, so it runs as slow, plain Python. {cause}", stacklevel=3)
    return partial(_loop(kind.choose, kind.forget, kind.learn), strategy)


@cache
def _built_in(kind: type[Strategy]) -> Kernel:
    play = _loop(*map(_callable_from_numba, (kind.choose, kind.forget, kind.learn)))
    play.__qualname__ = f"play_{kind.__name__}"  # Gives each its own symbol and its own files in the disk cache.
    return Kernel(play, allocates=False)


@cache
def _custom(kind: type[Strategy]) -> Any:
    """Checks its indices, and stays out of the disk cache, which would miss an edit of the strategy."""
    register_inlined()
    play = _loop(*(numba.njit(method, boundscheck=True) for method in (kind.choose, kind.forget, kind.learn)))
    return numba.njit(play, nogil=True, boundscheck=True)


@cache
def _callable_from_numba(method: Any) -> Any:
    """The method stays a plain function, so that the disk cache can recognise it by name."""
    return register_jitable(forceinline=True)(method)
