"""Questions about which states can reach which, whatever the probabilities."""

from typing import NamedTuple

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.support.arrays import NONE, Flags, Floats, Indices, gather, owners, signed
from mdpkit.support.compiler import allocating, inlined, kernel
from mdpkit.support.threads import in_blocks


class Predecessors(NamedTuple):
    """The pairs that can lead to state s are `pair[first[s]:first[s + 1]]`; a pair belongs to its `owner`."""

    first: Indices
    pair: Indices
    probability: Floats
    owner: Indices


def predecessors(dynamics: Dynamics, *, with_probabilities: bool = False) -> Predecessors:
    """The moves of `dynamics`, reversed."""
    first = np.zeros(dynamics.n_states + 2, np.uint32)
    size = _count_predecessors(dynamics, first)
    found = Predecessors(
        first, np.empty(size, np.uint32), np.empty(size if with_probabilities else 0), owners(dynamics.first_pair)
    )
    _list_predecessors(dynamics, found)
    return found


@kernel
def _count_predecessors(dynamics: Dynamics, first: Indices) -> int:
    for row in dynamics.row:
        for k in range(dynamics.first_outcome[row], dynamics.first_outcome[row + 1]):
            first[dynamics.successor[k] + 2] += 1
    for place in range(2, len(first)):
        first[place] += first[place - 1]
    return signed(first[-1])


@kernel
def _list_predecessors(dynamics: Dynamics, found: Predecessors) -> None:
    for pair, row in enumerate(dynamics.row):
        for k in range(dynamics.first_outcome[row], dynamics.first_outcome[row + 1]):
            slot = dynamics.successor[k] + 1
            place = found.first[slot]
            found.first[slot] = place + 1
            found.pair[place] = pair
            if len(found.probability):
                found.probability[place] = dynamics.probability[k]


def distances(backward: Predecessors, targets: Flags, allowed: Flags | None = None) -> Indices:
    """The fewest steps in which `allowed` pairs can bring each state to `targets`, or NONE."""
    waiting = np.ones(len(backward.owner), bool) if allowed is None else allowed.copy()
    distance, needed = np.full(len(targets), NONE, np.uint32), np.ones(len(targets), np.uint32)
    _search_backwards(backward, targets, waiting, needed, np.empty_like(distance), distance)
    return distance


def avoiding(dynamics: Dynamics, backward: Predecessors, targets: Flags, allowed: Flags) -> tuple[Flags, Flags]:
    """The `allowed` pairs that can keep away from `targets` for ever; and the states that cannot, `targets` included.

    A state outside `targets` that has no allowed pair stays where it is, and so keeps away.
    """
    waiting, distance = allowed.copy(), np.full(len(targets), NONE, np.uint32)
    needed = count_pairs(dynamics.first_pair, allowed)
    _search_backwards(backward, targets, waiting, needed, np.empty_like(distance), distance)
    caught = distance != NONE
    return waiting & ~gather(caught, backward.owner), caught


def count_pairs(first_pair: Indices, allowed: Flags) -> Indices:
    """How many `allowed` pairs each state has."""
    counts = np.empty(len(first_pair) - 1, np.uint32)
    _count_pairs(first_pair, allowed, counts)
    return counts


@kernel
def _count_pairs(first_pair: Indices, allowed: Flags, counts: Indices) -> None:
    for state in range(len(counts)):
        count = 0
        for pair in range(first_pair[state], first_pair[state + 1]):
            count += int(allowed[pair])
        counts[state] = count


@kernel
def _search_backwards(
    backward: Predecessors, targets: Flags, waiting: Flags, needed: Indices, queue: Indices, distance: Indices
) -> None:
    """A state is reached once `needed` of its `waiting` pairs are found to lead to reached states."""
    head = tail = 0
    for state in range(len(targets)):
        if targets[state]:
            distance[state], queue[tail] = 0, state
            tail += 1
    while head < tail:
        reached = queue[head]
        head += 1
        for k in range(backward.first[reached], backward.first[reached + 1]):
            pair = backward.pair[k]
            owner = backward.owner[pair]
            if distance[owner] == NONE and waiting[pair]:
                waiting[pair] = False
                needed[owner] -= 1
                if needed[owner] == 0:
                    distance[owner], queue[tail] = distance[reached] + 1, owner
                    tail += 1


def reaching(dynamics: Dynamics, targets: Flags) -> Flags:
    """The states from which some policy may enter `targets`."""
    return np.not_equal(distances(predecessors(dynamics), targets), NONE)


def head_for(dynamics: Dynamics, distance: Indices, allowed: Flags, policy: Indices) -> None:
    """Wherever the distance is finite and not 0, set `policy` to the allowed pair most likely to move nearer."""
    in_blocks(_head_for, len(policy), dynamics.work, dynamics, distance, allowed, policy)


@kernel
def _head_for(start: int, stop: int, dynamics: Dynamics, distance: Indices, allowed: Flags, policy: Indices) -> None:
    for state in range(start, stop):
        if distance[state] == 0 or distance[state] == NONE:
            continue
        best = 0.0
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + 1]):
            if allowed[pair]:
                nearer, row = 0.0, dynamics.row[pair]
                for k in range(dynamics.first_outcome[row], dynamics.first_outcome[row + 1]):
                    nearer += dynamics.probability[k] * (distance[dynamics.successor[k]] < distance[state])
                if nearer > best:
                    best, policy[state] = nearer, pair


def staying_within(dynamics: Dynamics, group: Indices) -> Flags:
    """The pairs whose outcomes all lie in the `group` of their own state."""
    stays = np.empty(dynamics.n_pairs, bool)
    in_blocks(_staying_within, dynamics.n_states, dynamics.work, dynamics, group, stays)
    return stays


@inlined
def stays_put(dynamics: Dynamics, state: int, pair: int) -> bool:
    """Whether `pair` leads only to its own `state`."""
    row = dynamics.row[pair]
    for k in range(dynamics.first_outcome[row], dynamics.first_outcome[row + 1]):
        if dynamics.successor[k] != state:
            return False
    return True


@inlined
def is_absorbing(dynamics: Dynamics, state: int) -> bool:
    """Whether no pair leads out of `state`."""
    for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + 1]):
        if not stays_put(dynamics, state, pair):
            return False
    return True


def self_loops(dynamics: Dynamics) -> Flags:
    """The pairs that lead only to their own state."""
    return staying_within(dynamics, np.arange(dynamics.n_states, dtype=np.uint32))


@kernel
def _staying_within(start: int, stop: int, dynamics: Dynamics, group: Indices, stays: Flags) -> None:
    for state in range(start, stop):
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + 1]):
            inside, row = True, dynamics.row[pair]
            for k in range(dynamics.first_outcome[row], dynamics.first_outcome[row + 1]):
                if group[dynamics.successor[k]] != group[state]:
                    inside = False
                    break
            stays[pair] = inside


@allocating
def seal_off(dynamics: Dynamics, backward: Predecessors, allowed: Flags, targets: Flags, limit: int) -> None:
    """Forbid entering any set of fewer than `limit` states that `allowed` pairs cannot leave and that has no target."""
    n = len(targets)
    stack, height, waiting, sealed = np.arange(n), n, np.ones(n, np.bool_), np.zeros(n, np.bool_)
    found, inside = np.empty(limit, np.int64), np.zeros(n, np.bool_)
    while height:
        height -= 1
        found[0], size, done = stack[height], 1, 0
        waiting[found[0]], inside[found[0]] = False, True
        while done < size < limit and not targets[found[done]] and not sealed[found[0]]:
            for pair in range(dynamics.first_pair[found[done]], dynamics.first_pair[found[done] + 1]):
                row = dynamics.row[pair]
                for successor in dynamics.successor[dynamics.first_outcome[row] : dynamics.first_outcome[row + 1]]:
                    if allowed[pair] and size < limit and not inside[successor]:
                        found[size], inside[successor] = successor, True
                        size += 1
            done += 1
        for state in found[: size if done == size < limit else 0]:
            sealed[state] = True
            for pair in backward.pair[backward.first[state] : backward.first[state + 1]]:
                owner = backward.owner[pair]
                if allowed[pair] and not inside[owner]:
                    allowed[pair] = False
                    if not waiting[owner]:
                        stack[height], waiting[owner] = owner, True
                        height += 1
        for state in found[:size]:
            inside[state] = False
