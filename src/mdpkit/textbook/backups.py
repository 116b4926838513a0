"""One sweep of Bellman backups, on v or on q. Two arrays let it use every thread; in place, it must go in order."""

from collections.abc import Callable
from functools import cache

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.operators.rows import row_expectation
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import ONE, Floats, Indices, unsigned
from mdpkit.support.checks import flag
from mdpkit.support.compiler import kernel
from mdpkit.support.threads import in_blocks


def sweeper(problem: Problem, in_place: bool) -> Callable[[Floats], tuple[Floats, float]]:
    """Does v(s) ← max over a of r + discount·Σ p·v. It returns the new v, in a new array, and the largest change."""
    dynamics, work = problem.dynamics, 0 if flag("in_place", in_place) else problem.dynamics.work
    longest = dynamics.longest_row()
    width = longest if longest <= min(8, 1.5 * dynamics.mean_row_length) and not dynamics.shares_rows else 0
    rows, loop = padded(dynamics, width) if width else dynamics, _loop_for(width)

    def sweep(values: Floats) -> tuple[Floats, float]:
        new = values.copy() if in_place else np.empty_like(values)
        old = new if in_place else values
        return new, float(max(in_blocks(loop, len(new), work, rows, problem.reward, problem.discount, old, new)))

    return sweep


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


@cache
def _loop_for(width: int) -> Callable[..., float]:
    """For rows padded to a `width`, which compiles as a constant; or, given 0, for any rows."""

    def sweep_v(
        start: int, stop: int, rows: Dynamics, reward: Floats, discount: float, old: Floats, new: Floats
    ) -> float:
        first_pair, row, _, successor, probability, _ = rows
        pair, change = unsigned(first_pair[start]), 0.0
        for state in range(unsigned(start), unsigned(stop)):
            last = unsigned(first_pair[state + ONE])
            best = -np.inf if pair < last else 0.0
            while pair < last:
                if width:
                    k, ahead, other = pair * unsigned(width), -0.0, -0.0  # Two sums at once. Adding -0.0 is free.
                    for j in range(width):
                        ahead, other = other + probability[k + unsigned(j)] * old[successor[k + unsigned(j)]], ahead
                    ahead += other
                else:
                    ahead = row_expectation(rows, row[pair], old)
                q = reward[pair] + discount * ahead
                best = best if best > q else q
                pair += ONE
            moved = abs(best - old[state])
            new[state], change = best, change if change > moved else moved
        return change

    return kernel(sweep_v)


def state_values(problem: Problem, q: Floats, weight: Floats | None = None) -> Floats:
    """Each state's greatest q or, given a policy's `weight`, its mean q."""
    values, acting = np.zeros(problem.dynamics.n_states), ~problem.terminal
    starts = problem.dynamics.first_pair[:-1][acting]
    values[acting] = np.maximum.reduceat(q, starts) if weight is None else np.add.reduceat(weight * q, starts)
    return values


def sweep_q(
    problem: Problem, q: Floats, values: Floats, weight: Floats | None, *, in_place: bool
) -> tuple[Floats, Floats, float]:
    """q(s, a) ← r + discount·Σ p·v, where `values` are the `state_values` of q. Returns q, v and the largest change."""
    q, new = q.copy(), values.copy()
    old, work = (new, 0) if flag("in_place", in_place) else (values, problem.dynamics.work)
    given = problem.dynamics, problem.reward, problem.discount, np.empty(0) if weight is None else weight, q, old, new
    return q, new, float(max(in_blocks(_sweep_q, len(new), work, *given)))


@kernel
def _sweep_q(
    start: int,
    stop: int,
    dynamics: Dynamics,
    reward: Floats,
    discount: float,
    weight: Floats,
    q: Floats,
    old: Floats,
    new: Floats,
) -> float:
    change = 0.0
    for state in range(unsigned(start), unsigned(stop)):
        first, last = dynamics.first_pair[state], dynamics.first_pair[state + ONE]
        value = 0.0 if len(weight) or first == last else -np.inf
        for pair in range(first, last):
            backed_up = reward[pair] + discount * row_expectation(dynamics, dynamics.row[pair], old)
            change, q[pair] = max(change, abs(backed_up - q[pair])), backed_up
            value = value + weight[pair] * backed_up if len(weight) else max(value, backed_up)
        new[state] = value
    return change
