"""Real time becomes whole steps: a slow pair mostly stays put, and is decided on afresh (Schweitzer, 1971).

With a discount, a pair's equation is v = r + Σ p·β·v', where β is the discount over its duration. Multiplying that by
any `speed` up to 1, and adding (1 - speed)·v to both sides, changes neither the values nor the best policy. The speeds
are chosen so that the weights on the right add up to the same discount for every pair. For the average per unit of
time, they are chosen so that every pair takes the same time.
"""

from dataclasses import replace

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.model.rows import average_rows
from mdpkit.model.timing import Timing
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import ONE, Floats, unsigned
from mdpkit.support.compiler import kernel
from mdpkit.support.errors import ModelError
from mdpkit.support.rounding import UNIT

_NO_FACTORS = np.empty(0)


def discounted_in_steps(problem: Problem, timing: Timing, interest: float) -> tuple[Problem, Floats]:
    """The problem with one discount that has the same values at this continuous `interest` rate; and the speeds."""
    durations, by_outcome = timing.durations.by_pair, timing.durations.by_outcome
    longest = (durations if by_outcome is None else by_outcome).max()
    factor, lost = timing.discounts(durations, interest)
    paid, each = 1.0 if timing.rates is None else factor, _NO_FACTORS
    if by_outcome is not None:
        (each, lost_by_outcome), factor = timing.discounts(by_outcome, interest), np.ones(len(durations))
        first_outcome, _, probability = problem.dynamics.outcomes()
        average_rows(0, len(lost), first_outcome, probability, lost_by_outcome, lost)
    discount = max(0.5, float(np.nextafter(1 - lost.min(), 1)))
    if discount == 1:
        raise ModelError(
            f"The discount over a duration of {durations.min():g} rounds to 1. Use the total or the average."
        )
    speeds = (1 - discount) / lost
    roundings = (
        0 if timing.rates is not None else int(4 * min(interest * longest, 750))
    )  # What `exp` makes of an error.
    steps = _uniformised(problem, speeds * paid, speeds * factor / discount, each, roundings)
    return replace(steps, discount=discount), speeds


def average_in_steps(problem: Problem, timing: Timing) -> tuple[Problem, Floats]:
    """The problem whose gain in a step is this one's in a unit of time; and the speeds.

    Its relative values are to be multiplied by the shortest of the mean durations.
    """
    durations = timing.durations.by_pair
    speeds = durations.min() / durations
    return _uniformised(problem, 1 / durations, speeds, _NO_FACTORS, 0), speeds


def _uniformised(problem: Problem, paid: Floats, moved: Floats, moved_by_outcome: Floats, roundings: int) -> Problem:
    """Rewards are multiplied by `paid` and moves by `moved`, which have a few more than so many `roundings`.

    Staying put takes what is left. Its error is small only beside 1, but that is as if the whole row were scaled.
    """
    old = problem.dynamics
    room, pairs = int(old.outcome_counts().sum()) + old.n_pairs, np.arange(old.n_pairs, dtype=np.uint32)
    new = Dynamics(
        old.first_pair, pairs, np.zeros(old.n_pairs + 1, np.uint32), np.empty(room, np.uint32), np.empty(room)
    )
    _slow_down(old, moved, moved_by_outcome, new)
    used = new.first_outcome[-1]
    new = new._replace(successor=new.successor[:used], probability=new.probability[:used])
    roundings += problem.roundings + 4 * old.longest_row() + 32
    reward = problem.reward * paid
    error = roundings * UNIT * np.abs(reward)
    if problem.reward_error is not None:
        error += 1.01 * paid * problem.reward_error
    return Problem(new, reward, problem.discount, error, roundings)


@kernel
def _slow_down(old: Dynamics, moved: Floats, moved_by_outcome: Floats, new: Dynamics) -> None:
    place = outcome = unsigned(0)
    for state in range(unsigned(len(old.first_pair) - 1)):
        for pair in range(old.first_pair[state], old.first_pair[state + ONE]):
            row, leaving = old.row[pair], 0.0
            for k in range(old.first_outcome[row], old.first_outcome[row + ONE]):
                chance = (
                    old.probability[k] * moved[pair] * (moved_by_outcome[outcome] if len(moved_by_outcome) else 1.0)
                )
                outcome += ONE
                if old.successor[k] != state and chance > 0:
                    new.successor[place], new.probability[place] = old.successor[k], chance
                    place, leaving = place + ONE, leaving + chance
            if leaving < 1:
                new.successor[place], new.probability[place] = state, 1 - leaving
                place += ONE
            new.first_outcome[pair + ONE] = place
