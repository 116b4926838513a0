"""Two servers and four queues in a crossed network, in uniformised time. The chain mixes slowly.

Jobs pass from queue 0 to 1, and from 2 to 3. One server works on queue 0 or 3, and the other on 1 or 2.
"""

import numpy as np

import mdpkit as mk

CHANCE = np.array([0.08, 0.08, 0.28, 0.14, 0.28, 0.14])
"""Of an arrival at queue 0, of one at queue 2, and of each queue's job ending if it is being served."""


def queues(room, **options):
    def actions(lengths):
        return range(4)

    def outcomes(lengths, served):
        a, b, c, d = lengths
        first, second = divmod(served, 2)
        reward = -(a + 1.5 * b + 1.2 * c + 2 * d)
        yield CHANCE[0], (min(a + 1, room), b, c, d), reward
        yield CHANCE[1], (a, b, min(c + 1, room), d), reward
        done = int(first == 0 and a > 0 and b < room)
        yield CHANCE[2], (a - done, b + done, c, d), reward
        yield CHANCE[3], (a, b - int(second == 0 and b > 0), c, d), reward
        done = int(second == 1 and c > 0 and d < room)
        yield CHANCE[4], (a, b, c - done, d + done), reward
        yield CHANCE[5], (a, b, c, d - int(first == 1 and d > 0)), reward

    return mk.MDP.from_rule(actions, outcomes, ranges={f"queue {q}": range(room + 1) for q in range(4)}, **options)
