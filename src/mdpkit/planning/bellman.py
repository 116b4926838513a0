"""The Bellman operator, Tv = max(r + discount·Pv). The certificate relies on it, so it is exact up to rounding."""

from typing import NamedTuple

import numpy as np

from mdpkit.arrays import NONE, ONE, Floats, Indices, unsigned
from mdpkit.compiler import inlined, kernel
from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.problem import Problem
from mdpkit.rounding import TINY, UNIT
from mdpkit.threads import in_blocks

_TWO, _THREE, _FOUR = unsigned(2), unsigned(3), unsigned(4)


@inlined
def expectation(first: int, last: int, successor: Indices, probability: Floats, values: Floats) -> float:
    k, stop = unsigned(first), unsigned(last)
    total = 0.0
    if k + _FOUR <= stop:  # Four sums at once hide the latency of addition.
        second = third = fourth = 0.0
        while k + _FOUR <= stop:
            total += probability[k] * values[successor[k]]
            second += probability[k + ONE] * values[successor[k + ONE]]
            third += probability[k + _TWO] * values[successor[k + _TWO]]
            fourth += probability[k + _THREE] * values[successor[k + _THREE]]
            k += _FOUR
        total = (total + second) + (third + fourth)
    while k < stop:
        total += probability[k] * values[successor[k]]
        k += ONE
    return total


@inlined
def row_expectation(dynamics: Dynamics, row: int, values: Floats) -> float:
    first, last = dynamics.first_outcome[row], dynamics.first_outcome[row + ONE]
    return expectation(first, last, dynamics.successor, dynamics.probability, values)


@kernel
def _row_expectations(start: int, stop: int, dynamics: Dynamics, values: Floats, expected: Floats) -> None:
    for row in range(unsigned(start), unsigned(stop)):
        expected[row] = row_expectation(dynamics, row, values)


def row_expectations(dynamics: Dynamics, values: Floats) -> Floats:
    expected = np.empty(dynamics.n_rows)
    in_blocks(_row_expectations, dynamics.n_rows, len(dynamics.successor), dynamics, values, expected)
    return expected


def q_values(problem: Problem, values: Floats) -> Floats:
    """r + discount·Pv for every pair."""
    return problem.reward + problem.discount * row_expectations(problem.dynamics, values)[problem.dynamics.row]


@kernel
def _greedy(
    start: int,
    stop: int,
    dynamics: Dynamics,
    reward: Floats,
    discount: float,
    values: Floats,
    expected: Floats,
    ceiling: Floats,
    drift: float,
    loyalty: float,
    policy: Indices,
    backed_up: Floats,
) -> tuple[float, float, int]:
    """With `expected` given for each row, use it; otherwise read only rows whose ceiling could still win."""
    low, high, switched = np.inf, -np.inf, 0
    for state in range(unsigned(start), unsigned(stop)):
        first, last = dynamics.first_pair[state], dynamics.first_pair[state + ONE]
        held = chosen = unsigned(policy[state])
        best = kept = 0.0
        if first < last and len(expected):
            best = kept = reward[held] + discount * expected[dynamics.row[held]]
            for pair in range(first, last):
                q = reward[pair] + discount * expected[dynamics.row[pair]]
                if q > best:
                    best, chosen = q, unsigned(pair)
        elif first < last:
            best = kept = reward[held] + discount * row_expectation(dynamics, dynamics.row[held], values)
            ceiling[held] = -np.inf
            for pair in range(first, last):
                if ceiling[pair] + drift > best:
                    q = reward[pair] + discount * row_expectation(dynamics, dynamics.row[pair], values)
                    ceiling[pair] = q - drift
                    if q > best:
                        best, chosen = q, unsigned(pair)
            ceiling[held] = kept - drift
        if best - kept > loyalty * abs(kept):
            policy[state], kept = chosen, best
            switched += 1
        backed_up[state] = best
        low, high = min(low, kept - values[state]), max(high, best - values[state])
    return low, high, switched


@kernel
def _best_rewards(start: int, stop: int, first_pair: Indices, reward: Floats, policy: Indices) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        best, chosen = -np.inf, unsigned(NONE)
        for pair in range(first_pair[state], first_pair[state + ONE]):
            if reward[pair] > best:
                best, chosen = reward[pair], unsigned(pair)
        policy[state] = chosen


def myopic_policy(problem: Problem) -> Indices:
    """The first pair with the best reward in each state."""
    dynamics = problem.dynamics
    policy = np.empty(dynamics.n_states, np.uint32)
    in_blocks(_best_rewards, len(policy), dynamics.n_pairs, dynamics.first_pair, problem.reward, policy)
    return policy


@kernel
def _rise_and_size(start: int, stop: int, values: Floats, previous: Floats) -> tuple[float, float]:
    """The largest rise and the largest size of `values`, which are then copied to `previous`."""
    rise, size = -np.inf, 0.0
    for state in range(unsigned(start), unsigned(stop)):
        value = values[state]
        rise, size = max(rise, value - previous[state]), max(size, abs(value) if value == value else np.inf)
        previous[state] = value
    return rise, size


class Step(NamedTuple):
    """One application of T to v, which also improved a policy π.

    `low` is the least of T_π v - v and `high` the greatest of Tv - v. These and `backed_up`, which is Tv, are
    each within `error` of the truth. `switched` counts the states where π changed; `size` is the largest |v|.
    """

    backed_up: Floats
    low: float
    high: float
    error: float
    switched: int
    size: float


class Bellman:
    """Applies T to one vector after another, skipping the pairs that cannot have caught up in between.

    No q can rise by more than the discount times the largest rise of v. `drift` adds up those rises, so that a
    pair's `ceiling` plus `drift` is always at least its q.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        dynamics = problem.dynamics
        self._ceiling = np.empty(0) if dynamics.shares_rows else problem.reward.copy()
        self._drift = self._size = 0.0
        self._previous = np.zeros(dynamics.n_states)
        self._backed_up, self._spare = np.empty((2, dynamics.n_states))
        self.precision = (dynamics.longest_row() + problem.roundings + 12) * UNIT
        self._reward_error = 0.0 if problem.reward_error is None else problem.reward_error.max(initial=0)
        self.work = dynamics.n_pairs + len(dynamics.successor) if dynamics.shares_rows else dynamics.work

    def step(self, values: Floats, policy: Indices, loyalty: float = 0.0) -> Step:
        """Improve `policy` in place, where that gains more than the share `loyalty` of q.

        The result's array is reused by the step after the next.
        """
        problem, dynamics, n = self.problem, self.problem.dynamics, len(values)
        rise, size = map(max, zip(*in_blocks(_rise_and_size, n, n, values, self._previous), strict=True))
        self._drift += problem.discount * rise + 4 * self.precision * (abs(self._drift) + self._size + size)
        self._size, self._backed_up, self._spare = size, self._spare, self._backed_up
        expected = row_expectations(dynamics, values) if dynamics.shares_rows else np.empty(0)
        given = dynamics, problem.reward, problem.discount, values, expected, self._ceiling, self._drift, loyalty
        lows, highs, switched = zip(*in_blocks(_greedy, n, self.work, *given, policy, self._backed_up), strict=True)
        low, high = float(min(lows)), float(max(highs))
        error = self.precision * (size + max(-low, high)) + self._reward_error + (TINY if size else 0.0)
        return Step(self._backed_up, low, high, float(error), sum(switched), size)
