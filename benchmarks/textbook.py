"""A sweep of value iteration beside QuantEcon's `bellman_operator`, on 100,000 states: `python -m benchmarks.textbook`.

Each figure is the mean of the first sweeps from zero, setting up included, in the best of three runs.
"""

from collections import deque
from itertools import islice

import numpy as np
from quantecon.markov import DiscreteDP

import mdpkit as mk
from benchmarks import families
from benchmarks.harness import best_time, print_header, print_row

SWEEPS = 50
SCALES = {"garnet": 1, "maze": 0.835, "queue": 1.115, "forest": 0.1, "project": 1, "pendulum": 1.6}


def race(name, pairs):
    model = mk.MDP.from_pairs(*pairs[:4])
    peer = DiscreteDP(pairs.rewards, pairs.transitions, pairs.discount, pairs.states, pairs.actions)

    def theirs():
        old, new = np.zeros((2, len(model.states)))
        for _ in range(SWEEPS):
            old, new = peer.bellman_operator(old, Tv=new), old
        return old

    def ours(in_place):
        sweeps = mk.textbook.value_iteration(model, pairs.discount, theta=1e-300, in_place=in_place)
        return deque(islice(sweeps, SWEEPS), maxlen=1).pop()

    peer_time, expected = best_time(theirs, 2)
    (two_time, two), (one_time, one) = best_time(lambda: ours(False), 2), best_time(lambda: ours(True), 2)
    np.testing.assert_allclose(two.values, expected, rtol=1e-9, atol=1e-12)
    times = 1000 * peer_time / SWEEPS, 1000 * two_time / two.number, 1000 * one_time / one.number
    print_row(name, f"{len(model.states):,}", *times, times[0] / times[1], times[0] / times[2])


if __name__ == "__main__":
    columns = ["QuantEcon, ms", "two arrays, ms", "in place, ms", "speed-up, two arrays", "speed-up, in place"]
    print_header(["quantecon"], ["model", "states", *columns])
    for name, scale in SCALES.items():
        race(name, families.FAMILIES[name](scale))
