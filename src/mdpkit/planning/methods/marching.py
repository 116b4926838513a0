"""A first guess by Dijkstra's algorithm, which is exact for shortest paths and orders other models well."""

from typing import NamedTuple

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.graph.reachability import Predecessors, is_absorbing, predecessors
from mdpkit.planning.methods import tuning
from mdpkit.planning.methods.heap import SETTLED, Heap, empty_heap, pop, rise
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import NONE, Floats, Indices, signed
from mdpkit.support.compiler import inlined, kernel


class Guess(NamedTuple):
    values: Floats
    policy: Indices
    order: Indices


def march(problem: Problem) -> Guess:
    """Settle the states from the most valuable down, guessing that a move to an unsettled state just stays put.

    Without a discount, every state must be able to reach a terminal one, and the policy then does.
    """
    dynamics, n = problem.dynamics, problem.dynamics.n_states
    guess = Guess(np.zeros(n), np.full(n, NONE, np.uint32), np.empty(n, np.uint32))
    heap = empty_heap(n)
    fractions = np.empty((dynamics.n_pairs, 2))
    fractions[:, 0], fractions[:, 1] = problem.reward, 1 - problem.discount
    if problem.discount == 1:  # Among ways that are equally good, take the quickest.
        fractions[:, 0] -= tuning.HASTE * np.abs(problem.reward).max()
    backward = predecessors(dynamics, with_probabilities=True)
    _march(dynamics, backward, problem.discount, fractions, heap, guess)
    return guess


@inlined
def _stay(dynamics: Dynamics, state: int, fractions: Floats, guess: Guess) -> None:
    """Value a state as if it could earn its best reward for ever."""
    for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + 1]):
        value = fractions[pair, 0] / fractions[pair, 1]
        if guess.policy[state] == NONE or value > guess.values[state]:
            guess.values[state], guess.policy[state] = value, pair


@kernel
def _march(
    dynamics: Dynamics, backward: Predecessors, discount: float, fractions: Floats, heap: Heap, guess: Guess
) -> None:
    """A pair's guess is `fractions[pair, 0] / fractions[pair, 1]`; settling a successor adds to both."""
    values, policy, order = guess
    n, n_absorbing, size, unreached = len(values), 0, 0, 0
    for state in range(n):
        if is_absorbing(dynamics, state):
            _stay(dynamics, state, fractions, guess)
            heap.place[state], order[n_absorbing] = SETTLED, state
            n_absorbing += 1

    for settled in range(n):
        root = -1
        if settled == n_absorbing and discount < 1:  # The best reward may lie on a loop that never ends.
            best = -np.inf
            for pair in range(len(fractions)):
                if fractions[pair, 0] / fractions[pair, 1] > best and heap.place[backward.owner[pair]] == NONE:
                    best, root = fractions[pair, 0] / fractions[pair, 1], signed(backward.owner[pair])
        if settled >= n_absorbing:
            while root < 0 and size == 0:
                root = unreached if heap.place[unreached] == NONE else -1
                unreached += 1
            if root >= 0:
                _stay(dynamics, root, fractions, guess)
                rise(heap, size, root, values[root])
                size += 1
            size -= 1
            order[settled] = pop(heap, size)

        value = values[order[settled]]
        for k in range(backward.first[order[settled]], backward.first[order[settled] + 1]):
            pair = backward.pair[k]
            state = backward.owner[pair]
            place = signed(heap.place[state])
            if place == SETTLED:
                continue
            weight = discount * backward.probability[k]
            fractions[pair, 0] += weight * value
            fractions[pair, 1] += weight
            offer = fractions[pair, 0] / fractions[pair, 1]
            if place == NONE:
                place = size
                size += 1
            elif abs(offer - values[state]) <= 1e-13 * abs(offer):  # Of equal offers, take the surer to move on.
                if fractions[pair, 1] > fractions[policy[state], 1]:
                    policy[state] = pair
                continue
            elif offer < values[state]:
                continue
            values[state], policy[state] = offer, pair
            rise(heap, place, state, offer)
