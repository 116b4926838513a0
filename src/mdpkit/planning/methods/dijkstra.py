"""Where nothing is left to chance and every step costs something, the total is a shortest path."""

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.methods.heap import Heap, empty_heap, pop, rise
from mdpkit.planning.monitor import record
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import NONE, ONE, Flags, Floats, Indices, signed, unsigned
from mdpkit.support.compiler import allocating


def shortest_paths(problem: Problem, goal: Flags) -> tuple[Floats, Indices]:
    """The values, which are -inf where the goal cannot be reached, and a policy. Each row must have one outcome."""
    values, policy = np.where(goal, 0.0, -np.inf), problem.first_pairs()
    _dijkstra(problem.dynamics, problem.reward, empty_heap(len(goal)), values, policy)
    record("Dijkstra's algorithm", problem.dynamics.work)
    return values, policy


@allocating
def _dijkstra(dynamics: Dynamics, reward: Floats, heap: Heap, values: Floats, policy: Indices) -> None:
    n, size = len(values), 0
    first = np.zeros(n + 2, np.uint32)
    for state in range(unsigned(n)):
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + ONE]):
            successor = dynamics.successor[dynamics.row[pair]]
            first[successor + 2] += successor != state  # Moves that stay put, as into a wall, are left out.
    for place in range(2, n + 2):
        first[place] += first[place - 1]
    moves = np.empty((first[-1], 4), np.uint32)
    earned = moves.view(np.float64)[:, 1]  # Beside its state and pair, a move's reward costs no further cache miss.
    for state in range(unsigned(n)):
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + ONE]):
            slot = dynamics.successor[dynamics.row[pair]] + ONE
            if slot != state + ONE:
                moves[first[slot], 0], moves[first[slot], 1], earned[first[slot]] = state, pair, reward[pair]
                first[slot] += 1
        if values[state] == 0:
            rise(heap, size, signed(state), 0.0)
            size += 1

    while size:
        size -= 1
        reached = unsigned(pop(heap, size))
        for k in range(first[reached], first[reached + ONE]):
            source, offer = moves[k, 0], values[reached] + earned[k]
            if offer > values[source]:
                values[source], policy[source], place = offer, moves[k, 1], signed(heap.place[source])
                rise(heap, size if place == NONE else place, signed(source), offer)
                size += int(place == NONE)
