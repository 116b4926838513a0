"""Sweeps over the states: Jacobi's for one policy, on all threads, and Gauss–Seidel's for the best."""

from typing import NamedTuple

import numpy as np

from mdpkit.arrays import NONE, ONE, Floats, Indices, offsets, unsigned
from mdpkit.compiler import kernel
from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.bellman import expectation
from mdpkit.planning.problem import Problem
from mdpkit.threads import in_blocks

_LONG_ROW = 32


class Chain(NamedTuple):
    """The rows of one policy. State s follows `pair[s]`, whose outcomes are `first[s]:last[s]`."""

    pair: Indices
    reward: Floats
    first: Indices
    last: Indices
    successor: Indices
    probability: Floats


def empty_chain(dynamics: Dynamics) -> Chain:
    """Short rows get a compact slot for each state, to be copied into. Long rows are read where they lie."""
    n = dynamics.n_states
    pair, reward, first = np.full(n, NONE, np.uint32), np.zeros(n), np.zeros(n, np.uint32)
    if dynamics.shares_rows or dynamics.mean_row_length >= _LONG_ROW:
        return Chain(pair, reward, first, first.copy(), dynamics.successor, dynamics.probability)
    in_blocks(_longest_rows, n, dynamics.n_pairs, dynamics, first)
    slots = offsets(first)
    return Chain(pair, reward, slots[:-1], slots[:-1].copy(), np.empty(slots[-1], np.uint32), np.empty(slots[-1]))


def follow(chain: Chain, problem: Problem, policy: Indices) -> None:
    """Bring `chain` up to date with `policy`."""
    copy = chain.successor is not problem.dynamics.successor
    work = len(policy) + copy * len(chain.successor)
    in_blocks(_follow, len(policy), work, problem.dynamics, problem.reward, policy, copy, chain)


@kernel
def _longest_rows(start: int, stop: int, dynamics: Dynamics, longest: Indices) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + ONE]):
            row = dynamics.row[pair]
            longest[state] = max(longest[state], dynamics.first_outcome[row + ONE] - dynamics.first_outcome[row])


@kernel
def _follow(
    start: int, stop: int, dynamics: Dynamics, reward: Floats, policy: Indices, copy: bool, chain: Chain
) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        pair = policy[state]
        if pair == chain.pair[state]:
            continue
        chain.pair[state], chain.reward[state] = pair, reward[pair]
        first, last = dynamics.first_outcome[dynamics.row[pair]], dynamics.first_outcome[dynamics.row[pair] + ONE]
        if copy:
            slot = chain.first[state]
            for k in range(last - first):
                chain.successor[slot + k] = dynamics.successor[first + k]
                chain.probability[slot + k] = dynamics.probability[first + k]
            chain.last[state] = slot + (last - first)
        else:
            chain.first[state], chain.last[state] = first, last


def jacobi(chain: Chain, discount: float, values: Floats, swept: Floats, work: float) -> tuple[float, float]:
    """Fill `swept` with r + discount·Pv. Returns the least and the greatest change."""
    lows, highs = zip(*in_blocks(_jacobi, len(values), work, chain, discount, values, swept), strict=True)
    return min(lows), max(highs)


@kernel
def _jacobi(start: int, stop: int, chain: Chain, discount: float, values: Floats, swept: Floats) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for state in range(unsigned(start), unsigned(stop)):
        ahead = expectation(chain.first[state], chain.last[state], chain.successor, chain.probability, values)
        swept[state] = value = chain.reward[state] + discount * ahead
        low, high = min(low, value - values[state]), max(high, value - values[state])
    return low, high


@kernel
def gauss_seidel(
    start: int, stop: int, step: int, dynamics: Dynamics, reward: Floats, discount: float, values: Floats
) -> None:
    """Back up each state in place. Self-loops are divided out, so one sweep solves an acyclic model in order."""
    for index in range(start, stop, step):
        state = unsigned(index)
        best = -np.inf
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + ONE]):
            row = dynamics.row[pair]
            ahead = away = 0.0
            for k in range(dynamics.first_outcome[row], dynamics.first_outcome[row + ONE]):
                p = dynamics.probability[k] * (dynamics.successor[k] != state)
                ahead += p * values[dynamics.successor[k]]
                away += p
            leaving = (1 - discount) + discount * away
            if leaving > 0:
                best = max(best, (reward[pair] + discount * ahead) / leaving)
        if best > -np.inf:
            values[state] = best
