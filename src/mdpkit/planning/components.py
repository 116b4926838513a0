"""Strongly connected components, by Tarjan's depth-first search."""

from typing import NamedTuple

import numpy as np

from mdpkit.arrays import NONE, Flags, Indices, signed
from mdpkit.compiler import inlined, kernel
from mdpkit.model.dynamics import Dynamics


class Components(NamedTuple):
    """A `component` can lead only to those with lower numbers.

    `order` lists the states by component, and within one as the search finished them, so that most moves lead to an
    earlier state.
    """

    component: Indices
    order: Indices
    number: int


def strong_components(
    dynamics: Dynamics, *, allowed: Flags | None = None, policy: Indices | None = None, stop_at_cycle: bool = False
) -> Components:
    """The components under all pairs, the `allowed` ones or those of `policy`. After `stop_at_cycle`, there are 0."""
    component, order = np.full(dynamics.n_states, NONE, np.uint32), np.empty(dynamics.n_states, np.uint32)
    which = np.empty(0, bool) if allowed is None else allowed, np.empty(0, np.uint32) if policy is None else policy
    return Components(component, order, _tarjan(dynamics, *which, stop_at_cycle, component, order))


@inlined
def _pairs(dynamics: Dynamics, policy: Indices, state: int) -> tuple[int, int]:
    if len(policy):
        return signed(policy[state]), signed(policy[state]) + int(policy[state] != NONE)
    return signed(dynamics.first_pair[state]), signed(dynamics.first_pair[state + 1])


@kernel
def _tarjan(
    dynamics: Dynamics, allowed: Flags, policy: Indices, stop_at_cycle: bool, component: Indices, order: Indices
) -> int:
    """Without recursion. `rank` is 0 before a visit, and NONE once the component is known."""
    n = len(component)
    rank, finished, path = np.zeros(n, np.uint32), np.empty(n, np.uint32), np.empty((n, 6), np.uint32)
    count = visited = height = depth = placed = 0
    for root in range(n):
        state, entering = root, rank[root] == 0
        if entering and len(policy) and policy[root] != NONE:  # In a good order, most states need no search.
            row, is_alone = dynamics.row[policy[root]], True
            for outcome in range(dynamics.first_outcome[row], dynamics.first_outcome[row + 1]):
                is_alone &= rank[dynamics.successor[outcome]] == NONE
            if is_alone:
                component[root], rank[root], order[placed] = count, NONE, root
                count, placed = count + 1, placed + 1
                continue
        pair = end = k = last = low = 0
        while entering or depth:
            if entering:
                visited += 1
                rank[state], low, k, last, entering = visited, visited, 0, 0, False
                pair, end = _pairs(dynamics, policy, state)
            else:
                depth -= 1
                state, pair, end = signed(path[depth, 0]), signed(path[depth, 1]), signed(path[depth, 2])
                k, last, low = signed(path[depth, 3]), signed(path[depth, 4]), min(low, signed(path[depth, 5]))
            while k < last or pair < end:
                if k == last:
                    if not len(allowed) or allowed[pair]:
                        row = dynamics.row[pair]
                        k, last = signed(dynamics.first_outcome[row]), signed(dynamics.first_outcome[row + 1])
                    pair += 1
                    continue
                successor = dynamics.successor[k]
                k += 1
                if rank[successor] == 0:
                    path[depth, 0], path[depth, 1], path[depth, 2] = state, pair, end
                    path[depth, 3], path[depth, 4], path[depth, 5] = k, last, low
                    state, entering, depth = signed(successor), True, depth + 1
                    break
                low = min(low, signed(rank[successor]))
                if stop_at_cycle and low < rank[state]:
                    return 0
            if entering:
                continue
            finished[height], height = state, height + 1
            if low == rank[state]:
                bottom = height - 1
                while bottom and rank[finished[bottom - 1]] > low:
                    bottom -= 1
                for place in range(bottom, height):
                    component[finished[place]], rank[finished[place]], order[placed] = count, NONE, finished[place]
                    placed += 1
                count, height = count + 1, bottom
    return count
