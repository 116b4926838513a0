"""The Bellman operator, Tv = max(r + discount·Pv). The certificate relies on it, so it is exact up to rounding."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.chain import Chain, backup, empty_chain, expectation, follow, padded_expectation, padded_width
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import NONE, ONE, Floats, Indices, longest_run, unsigned
from mdpkit.support.compiler import inlined, kernel
from mdpkit.support.rounding import TINY, UNIT
from mdpkit.support.threads import in_blocks

_BATCH = 256


@inlined
def row_expectation(dynamics: Dynamics, row: int, values: Floats) -> float:
    first, last = dynamics.first_outcome[row], dynamics.first_outcome[row + ONE]
    return expectation(dynamics, first, last, values)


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


class _Task(NamedTuple):
    dynamics: Dynamics
    reward: Floats
    discount: float
    values: Floats
    loyalty: float
    policy: Indices
    backed_up: Floats
    own: Floats
    """The values of the states that `dynamics` has pairs for: all, unless it is a block of a larger model."""


_Tally = tuple[float, float, int, float]
"""The `low`, `high`, `switched` and `size` of a `Step`, so far."""


@inlined
def _settle(task: _Task, state: int, held: float, best: float, chosen: int, tally: _Tally) -> _Tally:
    low, high, switched, size = tally
    if best - held > task.loyalty * abs(held):
        task.policy[state], held = chosen, best
        switched += 1
    task.backed_up[state], value = best, task.own[state]
    size = max(size, abs(value) if value == value else np.inf)
    return min(low, held - value), max(high, best - value), switched, size


@kernel
def _try_all(start: int, stop: int, task: _Task, expected: Floats) -> _Tally:
    """Back up every pair: from each row's `expected` value, or else plainly."""
    return _try_each(start, stop, task, 1, expected) if len(expected) else _try_each(start, stop, task, 0, expected)


@kernel
def _try_padded(start: int, stop: int, task: _Task, width: int) -> _Tally:
    """The same from rows padded to a `width`. Each constant compiles to a loop of its own."""
    if width == 4:
        return _try_each(start, stop, task, 4, task.values)
    if width == 3:
        return _try_each(start, stop, task, 3, task.values)
    return _try_each(start, stop, task, 2, task.values)


@inlined
def _q(task: _Task, pair: int, width: int, expected: Floats) -> float:
    dynamics = task.dynamics
    if width > 1:
        ahead = padded_expectation(dynamics, pair, width, task.values)
    else:
        ahead = expected[dynamics.row[pair]] if width else row_expectation(dynamics, dynamics.row[pair], task.values)
    return float(task.reward[pair] + task.discount * ahead)


@inlined
def _try_each(start: int, stop: int, task: _Task, width: int, expected: Floats) -> _Tally:
    first_pair, tally = task.dynamics.first_pair, (np.inf, -np.inf, 0, 0.0)
    for state in range(unsigned(start), unsigned(stop)):
        own = unsigned(task.policy[state])
        best, chosen = 0.0 if own == NONE else -np.inf, own
        for pair in range(first_pair[state], first_pair[state + ONE]):
            q = _q(task, pair, width, expected)
            best, chosen = max(best, q), unsigned(pair) if q > best else chosen
        held = best if chosen == own else _q(task, own, width, expected)
        tally = _settle(task, state, held, best, chosen, tally)
    return tally


def padded(dynamics: Dynamics, width: int) -> Dynamics:
    """A row for each pair, padded with zeros. Only `padded_expectation` can read it."""
    size = dynamics.n_pairs * width
    copy = dynamics._replace(successor=np.empty(size, np.uint32), probability=np.empty(size))
    in_blocks(_pad, dynamics.n_pairs, size, dynamics, width, copy.successor, copy.probability)
    return copy


@kernel
def _pad(start: int, stop: int, dynamics: Dynamics, width: int, successor: Indices, probability: Floats) -> None:
    for pair in range(unsigned(start), unsigned(stop)):
        first, last = dynamics.first_outcome[dynamics.row[pair]], dynamics.first_outcome[dynamics.row[pair] + ONE]
        for k in range(unsigned(width)):
            source, slot = min(first + k, last - ONE), pair * unsigned(width) + k
            successor[slot], probability[slot] = (
                dynamics.successor[source],
                dynamics.probability[source] * (first + k < last),
            )


def _try_rivals(start: int, stop: int, task: _Task, chain: Chain, ceiling: Floats, drift: float, widest: int) -> _Tally:
    # A kernel that makes its own arrays takes 30 ms longer to load.
    room = np.empty((4, _BATCH + widest), np.uint32), np.empty(_BATCH), np.empty(_BATCH, np.uint32)
    return _try_in_batches(start, stop, task, chain, ceiling, drift, room)


@kernel
def _try_in_batches(
    start: int,
    stop: int,
    task: _Task,
    chain: Chain,
    ceiling: Floats,
    drift: float,
    room: tuple[Indices, Floats, Indices],
) -> _Tally:
    """Back up each state's own pair, and then only the pairs whose ceilings are above it.

    Those are first listed in batches, so that the processor can fetch several rows at once.
    """
    dynamics, best, tally = task.dynamics, task.backed_up, (np.inf, -np.inf, 0, 0.0)
    batch, held, chosen = room
    first = state = unsigned(start)
    while first < unsigned(stop):
        count = unsigned(0)
        while state < unsigned(stop) and count < _BATCH and state - first < _BATCH:
            held[state - first] = best[state] = value = backup(chain, state, task.discount, task.values)
            chosen[state - first] = own = chain.pair[state]
            for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + ONE]):
                batch[0, count], batch[1, count] = state, pair
                count += unsigned((ceiling[pair] + drift > value) & (pair != own))
            if own != NONE:
                ceiling[own] = value - drift
            state += ONE
        for i in range(count):
            row = dynamics.row[batch[1, i]]
            batch[2, i], batch[3, i] = dynamics.first_outcome[row], dynamics.first_outcome[row + ONE]
        for i in range(count):
            owner, rival = batch[0, i], batch[1, i]
            ahead = expectation(dynamics, batch[2, i], batch[3, i], task.values)
            q = task.reward[rival] + task.discount * ahead
            ceiling[rival] = q - drift
            if q > best[owner]:
                best[owner], chosen[owner - first] = q, rival
        for done in range(first, state):
            tally = _settle(task, done, held[done - first], best[done], chosen[done - first], tally)
        first = state
    return tally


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


@inlined
def step_precision(longest_row: int, roundings: int = 1) -> float:
    """The most that rounding changes a q by, as a share of the size of its terms."""
    return (longest_row + roundings + 12) * UNIT


@inlined
def _step(tally: _Tally, out: Floats, precision: float, reward_error: float) -> Step:
    low, high, switched, size = tally
    error = precision * (size + max(-low, high)) + reward_error + (TINY if size else 0.0)
    return Step(out, float(low), float(high), float(error), switched, float(size))


@inlined
def plain_step(dynamics: Dynamics, reward: Floats, discount: float, values: Floats, policy: Indices) -> Step:
    """A whole step from within a kernel, on a model as it was stored."""
    task = _Task(dynamics, reward, discount, values, 0.0, policy, np.empty(len(values)), values)
    precision = step_precision(longest_run(dynamics.first_outcome), 1)
    return _step(_try_each(0, len(values), task, 0, values), task.backed_up, precision, 0.0)


def tally_block(problem: Problem, first: int, values: Floats, policy: Indices, out: Floats) -> _Tally:
    """A step, on this thread, for a block of states from `first` on, whose successors are numbered as `values`."""
    task = _Task(problem.dynamics, problem.reward, problem.discount, values, 0.0, policy, out, values[first:])
    return _try_all(0, len(policy), task, np.empty(0))


def joined(tallies: Iterable[_Tally], out: Floats, precision: float, reward_error: float = 0.0) -> Step:
    """The step whose blocks, which must cover all states, gave these tallies."""
    lows, highs, switched, sizes = zip(*tallies, strict=True)
    return _step((min(lows), max(highs), sum(switched), max(sizes)), out, precision, reward_error)


class Bellman:
    """Applies T to one vector after another. Where rows are long, it skips those that cannot have caught up.

    No q can rise by more than the discount times the largest rise of v. `drift` adds up those rises, so that a
    pair's `ceiling` plus `drift` is always at least its q.
    """

    def __init__(self, problem: Problem, steps: int = 0) -> None:
        """Where the number of `steps` is known to be large, short rows are first copied into a faster form."""
        self.problem, dynamics = problem, problem.dynamics
        self.precision = step_precision(dynamics.longest_row(), problem.roundings)
        self.work = dynamics.n_pairs + len(dynamics.successor) if dynamics.shares_rows else dynamics.work
        self._reward_error = 0.0 if problem.reward_error is None else problem.reward_error.max(initial=0)
        self._width, self._rows = 0, dynamics
        if steps >= 20 and not dynamics.shares_rows and (width := padded_width(dynamics, 4)) > 1:
            self._width, self._rows = width, padded(dynamics, width)
        self._skips = self.work > 30_000 and not dynamics.shares_rows and dynamics.mean_row_length >= 6
        if self._skips:
            self._ceiling, self._previous, self._drift = problem.reward.copy(), np.zeros(dynamics.n_states), 0.0
            self._widest = int(longest_run(dynamics.first_pair))

    @cached_property
    def _chain(self) -> Chain:
        return empty_chain(self.problem.dynamics)

    def chain(self, policy: Indices) -> Chain:
        """The rows of `policy`, valid until another policy is followed."""
        follow(self._chain, self.problem.dynamics, self.problem.reward, policy)
        return self._chain

    def step(self, values: Floats, policy: Indices, loyalty: float = 0.0, out: Floats | None = None) -> Step:
        """Improve `policy` in place, where that gains more than the share `loyalty` of q. Tv goes to `out`."""
        problem, dynamics = self.problem, self.problem.dynamics
        out = np.empty(len(values)) if out is None else out
        task = _Task(self._rows, problem.reward, problem.discount, values, loyalty, policy, out, values)
        if self._skips:
            sizes = abs(self._drift) + np.abs(values).max() + np.abs(self._previous).max()
            self._drift += float(problem.discount * (values - self._previous).max() + 4 * self.precision * sizes)
            self._previous[:] = values
            known = self.chain(policy), self._ceiling, self._drift, self._widest
            tallies = in_blocks(_try_rivals, len(values), self.work, task, *known)
        elif self._width:
            tallies = in_blocks(_try_padded, len(values), self.work, task, self._width)
        else:
            expected = row_expectations(dynamics, values) if dynamics.shares_rows else np.empty(0)
            tallies = in_blocks(_try_all, len(values), self.work, task, expected)
        return joined(tallies, out, self.precision, self._reward_error)
