"""A priority queue of states, for Dijkstra's algorithm."""

from typing import NamedTuple

import numpy as np

from mdpkit.support.arrays import NONE, Floats, Indices, signed
from mdpkit.support.compiler import inlined

SETTLED = NONE - 1


class Heap(NamedTuple):
    """A binary heap of states, the largest key first. `place` says where a state is, or is NONE or SETTLED."""

    state: Indices
    key: Floats
    place: Indices


def empty_heap(n_states: int) -> Heap:
    return Heap(np.empty(n_states, np.uint32), np.empty(n_states), np.full(n_states, NONE, np.uint32))


@inlined
def _put(heap: Heap, place: int, state: int, key: float) -> None:
    heap.state[place], heap.key[place], heap.place[state] = state, key, place


@inlined
def rise(heap: Heap, place: int, state: int, key: float) -> None:
    while place > 0 and heap.key[(place - 1) >> 1] < key:
        parent = (place - 1) >> 1
        _put(heap, place, heap.state[parent], heap.key[parent])
        place = parent
    _put(heap, place, state, key)


@inlined
def pop(heap: Heap, size: int) -> int:
    """Remove the top of a heap that is left with `size` states."""
    top, place = signed(heap.state[0]), 0
    while 2 * place + 2 <= size:
        child = 2 * place + 1
        child += int(heap.key[child + 1] > heap.key[child])
        _put(heap, place, heap.state[child], heap.key[child])
        place = child
    if place < size:
        rise(heap, place, heap.state[size], heap.key[size])
    heap.place[top] = SETTLED
    return top
