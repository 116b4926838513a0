"""Strongly connected components, by Tarjan's depth-first search."""

from typing import NamedTuple

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.graph.reachability import staying_within
from mdpkit.support.arrays import NONE, ONE, Flags, Indices, offsets, owners, signed, unsigned
from mdpkit.support.compiler import kernel
from mdpkit.support.threads import in_blocks


class Components(NamedTuple):
    """A `component` can lead only to those with lower numbers.

    `order` lists the states by component, and within one as the search finished them, so that most moves lead to an
    earlier state.
    """

    component: Indices
    order: Indices
    number: int


def strong_components(dynamics: Dynamics, *, allowed: Flags | None = None) -> Components:
    """The components under all pairs, or under the `allowed` ones."""
    n, which = dynamics.n_states, np.empty(0, bool) if allowed is None else allowed
    counts = np.empty(n, np.uint32)
    in_blocks(_count_moves, n, 2 * dynamics.n_pairs, dynamics, which, counts)
    first = offsets(counts)
    successor = np.empty(first[-1], np.uint32)
    in_blocks(_list_moves, n, len(successor), dynamics, which, first, successor)
    return components_of(first[:-1], first[1:], successor)


def closed_classes(dynamics: Dynamics) -> Indices:
    """A number for each strong component that cannot be left, and NONE for the states outside those."""
    component, _, count = strong_components(dynamics)
    is_closed = np.ones(count, bool)
    is_closed[component[owners(dynamics.first_pair)[~staying_within(dynamics, component)]]] = False
    return np.where(is_closed[component], offsets(is_closed)[component], np.uint32(NONE))


def components_of(first: Indices, last: Indices, successor: Indices, *, stop_at_cycle: bool = False) -> Components:
    """The components where state s may move to `successor[first[s]:last[s]]`. After `stop_at_cycle`, there are 0."""
    component, order = np.empty(len(first), np.uint32), np.empty(len(first), np.uint32)
    scratch = np.zeros(len(first), np.uint32), np.empty(len(first), np.uint32), np.empty((len(first), 3), np.uint32)
    return Components(component, order, _tarjan(first, last, successor, stop_at_cycle, component, order, *scratch))


@kernel
def _count_moves(start: int, stop: int, dynamics: Dynamics, allowed: Flags, counts: Indices) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        count = 0
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + ONE]):
            row = dynamics.row[pair]
            length = signed(dynamics.first_outcome[row + ONE] - dynamics.first_outcome[row])
            count += length * int(not len(allowed) or allowed[pair])
        counts[state] = count


@kernel
def _list_moves(start: int, stop: int, dynamics: Dynamics, allowed: Flags, first: Indices, successor: Indices) -> None:
    place = unsigned(first[start])
    for pair in range(dynamics.first_pair[start], dynamics.first_pair[stop]):
        if not len(allowed) or allowed[pair]:
            row = dynamics.row[pair]
            for k in range(dynamics.first_outcome[row], dynamics.first_outcome[row + ONE]):
                successor[place] = dynamics.successor[k]
                place += ONE


@kernel
def direction(first: Indices, last: Indices, successor: Indices) -> int:
    """1 if nearly all of a sample of moves lead to later states, -1 if to earlier ones, and otherwise 0."""
    later = earlier = 0
    for state in range(0, len(first), len(first) // 100 + 1):
        for k in range(first[state], last[state]):
            later, earlier = later + int(successor[k] > state), earlier + int(successor[k] < state)
    return int(later > 50 * earlier) - int(earlier > 50 * later)


@kernel
def _tarjan(
    first: Indices,
    last: Indices,
    successor: Indices,
    stop_at_cycle: bool,
    component: Indices,
    order: Indices,
    rank: Indices,
    finished: Indices,
    path: Indices,
) -> int:
    """Without recursion. `rank` is 0 before a visit, and NONE once the component is known.

    Where nearly all moves go one way, it starts from that end, so that most searches are over at once.
    """
    n, is_upwards = len(component), direction(first, last, successor) > 0
    count, visited, height, depth, placed = 0, unsigned(0), unsigned(0), unsigned(0), unsigned(0)
    for index in range(n):
        state = unsigned(n - 1 - index if is_upwards else index)
        if rank[state]:
            continue
        rank[state] = low = visited = visited + ONE
        k = unsigned(first[state])
        while True:
            while k < last[state]:
                other = successor[k]
                k += ONE
                if rank[other] == 0:
                    path[depth, 0], path[depth, 1], path[depth, 2] = state, k, low
                    state, k, depth = unsigned(other), unsigned(first[other]), depth + ONE
                    rank[state] = low = visited = visited + ONE
                else:
                    low = min(low, unsigned(rank[other]))
                    if stop_at_cycle and low < rank[state]:
                        return 0
            finished[height], height = state, height + ONE
            if low == rank[state]:
                bottom = height - ONE
                while bottom and rank[finished[bottom - ONE]] > low:
                    bottom -= ONE
                for place in range(bottom, height):
                    component[finished[place]], rank[finished[place]], order[placed] = count, NONE, finished[place]
                    placed += ONE
                count, height = count + 1, bottom
            if not depth:
                break
            depth -= ONE
            state, k, low = unsigned(path[depth, 0]), unsigned(path[depth, 1]), min(low, unsigned(path[depth, 2]))
    return count
