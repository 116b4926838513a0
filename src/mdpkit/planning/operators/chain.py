"""The rows of one policy, kept close together so that sweeping them is fast."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.operators.rows import expectation, padded_expectation, prefetch_row
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import NONE, ONE, Floats, Indices, Integers, offsets, signed, unsigned
from mdpkit.support.compiler import kernel
from mdpkit.support.instructions import fetch_and_add, give_way
from mdpkit.support.threads import in_blocks, thread_count

_UNCOPIED_ROW = 200
_LEAST_PART = 20_000
_TAKEN, _DONE = 0, 16
"""Where the parts of sweeps are counted, far enough apart not to share a line of the cache."""


def padded_width(dynamics: Dynamics, most: int) -> int:
    """The length to pad every row to with zeros, or 0 if the rows are too long or too unlike for that to pay."""
    longest = dynamics.longest_row()
    return longest if 2 <= longest <= min(most, 1.5 * dynamics.mean_row_length + 0.5) else 0


class Chain(NamedTuple):
    """State s follows `pair[s]`, which earns `reward[s]` and has the outcomes `first[s]:last[s]`.

    If there is a `width`, each state's slot is that long, and padded with zeros.
    """

    pair: Indices
    reward: Floats
    first: Indices
    last: Indices
    successor: Indices
    probability: Floats
    copies: bool
    width: int
    ascending: bool


def chain_of(problem: Problem, policy: Indices) -> Chain:
    """The rows of `policy`, where they lie in the problem's table."""
    dynamics, acting = problem.dynamics, policy != NONE
    reward, first, last = np.zeros(len(policy)), np.zeros_like(policy), np.zeros_like(policy)
    rows = dynamics.row[policy[acting]]
    reward[acting], first[acting] = problem.reward[policy[acting]], dynamics.first_outcome[rows]
    last[acting] = dynamics.first_outcome[rows + 1]
    return Chain(policy, reward, first, last, dynamics.successor, dynamics.probability, False, 0, dynamics.ascending)


def empty_chain(dynamics: Dynamics) -> Chain:
    """Short rows get a slot for each state, to be copied into. Long or shared rows are read where they lie."""
    n = dynamics.n_states
    first, rows, width = np.zeros(n, np.uint32), (dynamics.successor, dynamics.probability), 0
    if dynamics.n_pairs > 1.5 * n and (width := padded_width(dynamics, 7)):
        first = np.arange(0, n * width, width, dtype=np.uint32)
        rows = np.zeros(n * width, np.uint32), np.zeros(n * width)
    elif not dynamics.shares_rows and dynamics.mean_row_length < _UNCOPIED_ROW and dynamics.n_rows > 1.5 * n:
        in_blocks(_longest_rows, n, 2 * dynamics.n_pairs, dynamics, first)
        slots = offsets(first)
        first, rows = slots[:-1], (np.empty(slots[-1], np.uint32), np.empty(slots[-1]))
    pair, copies = np.full(n, NONE, np.uint32), rows[0] is not dynamics.successor
    return Chain(pair, np.zeros(n), first, first.copy(), *rows, copies, width, dynamics.ascending)


@kernel
def _longest_rows(start: int, stop: int, dynamics: Dynamics, longest: Indices) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        length = 0
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + ONE]):
            row = dynamics.row[pair]
            length = max(length, signed(dynamics.first_outcome[row + ONE] - dynamics.first_outcome[row]))
        longest[state] = length


def follow(chain: Chain, dynamics: Dynamics, reward: Floats, policy: Indices) -> None:
    """Bring `chain` up to date with `policy`."""
    in_blocks(_follow, len(policy), len(policy) * (1 + chain.copies), dynamics, reward, policy, chain)


@kernel
def _follow(start: int, stop: int, dynamics: Dynamics, reward: Floats, policy: Indices, chain: Chain) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        pair, soon = policy[state], min(state + unsigned(12), unsigned(stop - 1))
        if pair == chain.pair[state]:
            continue
        if chain.copies and not chain.width and policy[soon] != chain.pair[soon]:
            prefetch_row(dynamics, policy[soon])
        chain.pair[state], chain.reward[state] = pair, reward[pair]
        first, last = dynamics.first_outcome[dynamics.row[pair]], dynamics.first_outcome[dynamics.row[pair] + ONE]
        if chain.copies:
            slot = chain.first[state]
            for k in range(last - first):
                chain.successor[slot + k] = dynamics.successor[first + k]
                chain.probability[slot + k] = dynamics.probability[first + k]
            for k in range(last - first, unsigned(chain.width)):
                chain.probability[slot + k] = 0.0
            chain.last[state] = slot + (last - first)
        else:
            chain.first[state], chain.last[state] = first, last


def sweep(chain: Chain, discount: float, values: Floats, out: Floats, work: float) -> None:
    """Fill `out` with r + discount·Pv."""
    sweep_to_and_fro(chain, discount, values, values, out, work, 1, -1.0)


def sweep_to_and_fro(
    chain: Chain, discount: float, values: Floats, own: Floats, spare: Floats, work: float, times: int, goal: float
) -> list[tuple[float, float]]:
    """Sweep from `values` to `spare` and back, so many `times` or until the changes span at most `goal`.

    Returns the least and the greatest change in each sweep. `own` has the first values of the chain's states.
    """
    parts = max(1, min(thread_count(), int(work // _LEAST_PART)))
    counters, changes = np.zeros(_DONE + 1, np.int64), np.zeros((times, 2, parts))
    given = chain, discount, values, own, spare, goal, counters, changes
    done = min(in_blocks(_sweeps_of_width(chain.width), parts, work * times, *given))
    return [(min(lows), max(highs)) for lows, highs in changes[:done].tolist()]


@cache
def _sweeps_of_width(width: int) -> Callable[..., int]:
    """The width compiles as a constant, which leaves no branch in the inner loop."""

    @kernel
    def sweeps(
        _: int,
        __: int,
        chain: Chain,
        discount: float,
        values: Floats,
        own: Floats,
        spare: Floats,
        goal: float,
        counters: Integers,
        changes: Floats,
    ) -> int:
        """Threads take the parts of all sweeps in turn, as waking them for each sweep would take as long as that."""
        times, parts = len(changes), len(changes[0, 0])
        while True:
            number, part = divmod(fetch_and_add(counters, _TAKEN, 1), parts)
            if number >= times:
                return times
            while fetch_and_add(counters, _DONE, 0) < number * parts:
                give_way()
            low, high = np.inf, -np.inf
            for other in range(parts):
                low, high = min(low, changes[number - 1, 0, other]), max(high, changes[number - 1, 1, other])
            if number and high - low <= goal:
                fetch_and_add(counters, _DONE, times * parts)
                return number
            old, held, new = (spare, spare, values) if number % 2 else (values, own, spare)
            low, high = np.inf, -np.inf
            for state in range(unsigned(len(new) * part // parts), unsigned(len(new) * (part + 1) // parts)):
                if width:
                    ahead = padded_expectation(chain, state, width, old)
                else:
                    ahead = expectation(chain, chain.first[state], chain.last[state], old)
                new[state] = value = chain.reward[state] + discount * ahead
                change = value - held[state]
                low, high = change if change < low else low, change if change > high else high
            changes[number, 0, part], changes[number, 1, part] = low, high
            fetch_and_add(counters, _DONE, 1)

    return sweeps
