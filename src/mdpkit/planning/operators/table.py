"""The Bellman operator of a stored table. The certificate relies on `step`, which is exact up to rounding."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.operators.chain import Chain, empty_chain, follow, sweep
from mdpkit.planning.operators.interface import Operator, PolicySweep, Residuals, Step, as_step, joined, step_precision
from mdpkit.planning.operators.rows import row_expectation, row_expectations
from mdpkit.planning.problem import Answer, Decisions, Problem
from mdpkit.support.arrays import NONE, ONE, Floats, Indices, Integers, longest_run, unsigned
from mdpkit.support.compiler import inlined, kernel
from mdpkit.support.threads import in_blocks

_LEAST_SKIPPED_ROW, _LEAST_SKIPPING_WORK = 6, 30_000
"""With shorter rows, or less work in a step, looking for pairs to skip costs more than it saves."""

_EVERY_PAIR, _SHARED_ROWS, _SKIPPING = range(3)


class Backup(NamedTuple):
    """What one step reads and writes. `own` has the values of the states that `dynamics` has pairs for."""

    dynamics: Dynamics
    reward: Floats
    discount: float
    values: Floats
    own: Floats
    threshold: float
    policy: Indices
    out: Floats


class TableOperator(Operator):
    """A policy is each state's pair, or NONE.

    Where rows are long, a step skips the pairs that cannot be the best. No q can rise by more than the discount times
    the largest rise of v, starting from v = 0. `_drift` adds up those rises, so that a pair's entry in `_ceiling` plus
    the drift is always at least its q.
    """

    table: Problem

    def __init__(self, problem: Problem) -> None:
        self.table, self.discount, dynamics = problem, problem.discount, problem.dynamics
        self.acting, self.n_states, self.sweep_work = ~problem.terminal, dynamics.n_states, problem.sweep_work
        self.own = range(self.n_states)
        self.work = dynamics.n_pairs + len(dynamics.successor) if dynamics.shares_rows else dynamics.work
        self.precision = step_precision(dynamics.longest_row(), problem.roundings)
        self._reward_error = 0.0 if problem.reward_error is None else problem.reward_error.max(initial=0)
        has_long_rows = self.work > _LEAST_SKIPPING_WORK and dynamics.mean_row_length >= _LEAST_SKIPPED_ROW
        self._skips = has_long_rows and not dynamics.shares_rows and problem.has_choices
        if self._skips:
            self._ceiling, self._previous, self._drift = problem.reward.copy(), np.zeros(dynamics.n_states), 0.0

    def step(self, values: Floats, policy: Decisions, out: Floats, threshold: float = 0.0) -> Step:
        dynamics, n = self.table.dynamics, self.n_states
        backup = Backup(dynamics, self.table.reward, self.discount, values, values, threshold, policy, out)
        if self._skips:
            sizes = abs(self._drift) + np.abs(values).max() + np.abs(self._previous).max()
            self._drift += float(self.discount * (values - self._previous).max() + 4 * self.precision * sizes)
            self._previous[:] = values
            parts = in_blocks(_back_up_skipping, n, self.work, backup, self._ceiling, self._drift)
        elif dynamics.shares_rows:
            parts = in_blocks(_back_up_shared, n, self.work, backup, row_expectations(dynamics, values))
        else:
            parts = in_blocks(back_up, n, self.work, backup)
        return as_step(joined(parts), out, self.precision, self._reward_error)

    def following(self, policy: Decisions) -> "TableOperator":
        policy[:] = self.table.repaired(policy)
        return TableOperator(self.table.following(policy))

    def first_policy(self) -> Indices:
        return myopic_policy(self.table)

    def policy_sweep(self, policy: Decisions) -> PolicySweep:
        chain = self.chain(policy)
        return lambda values, out: sweep(chain, self.discount, values, values, out, self.sweep_work)

    def places(self, policy: Decisions) -> Integers:
        return policy - self.table.dynamics.first_pair[:-1]

    def idle_part(self, answer: Answer) -> tuple[Problem, Answer, Callable[[Indices], Decisions]]:
        return self.table, answer, lambda policy: policy

    def chain(self, policy: Indices) -> Chain:
        """The rows of `policy`, valid until those of another are asked for."""
        follow(self._chain, self.table.dynamics, self.table.reward, policy)
        return self._chain

    @cached_property
    def _chain(self) -> Chain:
        return empty_chain(self.table.dynamics)


@kernel
def back_up(start: int, stop: int, backup: Backup) -> Residuals:
    """A step for some states, which tries every pair."""
    return _back_up(start, stop, backup, _EVERY_PAIR, backup.values, 0.0)


@kernel
def _back_up_shared(start: int, stop: int, backup: Backup, expected: Floats) -> Residuals:
    return _back_up(start, stop, backup, _SHARED_ROWS, expected, 0.0)


@kernel
def _back_up_skipping(start: int, stop: int, backup: Backup, ceiling: Floats, drift: float) -> Residuals:
    return _back_up(start, stop, backup, _SKIPPING, ceiling, drift)


@inlined
def _q(backup: Backup, pair: int, way: int, known: Floats, drift: float) -> float:
    row = backup.dynamics.row[pair]
    ahead = known[row] if way == _SHARED_ROWS else row_expectation(backup.dynamics, row, backup.values)
    q = float(backup.reward[pair] + backup.discount * ahead)
    if way == _SKIPPING:
        known[pair] = q - drift
    return q


@inlined
def _back_up(start: int, stop: int, backup: Backup, way: int, known: Floats, drift: float) -> Residuals:
    """`known` has each row's Σ p·v, or each pair's ceiling. Each constant `way` compiles to a loop of its own."""
    low, high, switched, size = np.inf, -np.inf, 0, 0.0
    for state in range(unsigned(start), unsigned(stop)):
        first, last = unsigned(backup.dynamics.first_pair[state]), unsigned(backup.dynamics.first_pair[state + ONE])
        chosen, held, best = unsigned(NONE), 0.0, 0.0
        if first < last:
            own = unsigned(backup.policy[state])
            chosen = own = own if first <= own < last else first
            held = best = _q(backup, own, way, known, drift)
            for pair in range(first, last):
                if way != _SKIPPING or (not known[pair] + drift <= best and pair != own):
                    q = _q(backup, pair, way, known, drift)
                    best, chosen = max(best, q), pair if q > best else chosen
            if best - held > backup.threshold * abs(held):
                held, switched = best, switched + 1
            else:
                chosen = own
        backup.policy[state], backup.out[state], value = chosen, best, backup.own[state]
        size = max(size, abs(value) if value == value else np.inf)
        low, high = min(low, held - value), max(high, best - value)
    return low, high, switched, size


@inlined
def whole_step(
    dynamics: Dynamics, reward: Floats, discount: float, values: Floats, policy: Indices, threshold: float
) -> Step:
    """A step from within a kernel, on a model as it was stored."""
    backup = Backup(dynamics, reward, discount, values, values, threshold, policy, np.empty(len(values)))
    precision = step_precision(longest_run(dynamics.first_outcome), 1)
    return as_step(back_up(0, len(values), backup), backup.out, precision, 0.0)


def q_values(problem: Problem, values: Floats) -> Floats:
    """r + discount·Pv for every pair."""
    return problem.reward + problem.discount * row_expectations(problem.dynamics, values)[problem.dynamics.row]


def myopic_policy(problem: Problem) -> Indices:
    """The first pair with the best reward in each state."""
    dynamics = problem.dynamics
    policy = np.empty(dynamics.n_states, np.uint32)
    in_blocks(_best_rewards, len(policy), dynamics.n_pairs, dynamics.first_pair, problem.reward, policy)
    return policy


@kernel
def _best_rewards(start: int, stop: int, first_pair: Indices, reward: Floats, policy: Indices) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        best, chosen = -np.inf, unsigned(NONE)
        for pair in range(first_pair[state], first_pair[state + ONE]):
            if reward[pair] > best:
                best, chosen = reward[pair], unsigned(pair)
        policy[state] = chosen
