"""The rules of exploration, over any slice `start:stop` of a flat list or array of values.

A bandit has one slice, and a tabular learner has one for each state. `draw` is one uniform number in [0, 1), which is
all the chance that a choice needs. Choices are positions in the whole array, with the probability that they had.
Optimistic values need no rule: start the values high, and choose greedily.
"""

from math import inf, log, sqrt

from mdpkit.support.arrays import Floats
from mdpkit.support.compiler import inlined

Numbers = Floats | list[float]
Choice = tuple[int, float]

_UNTRIED = 1e300
"""The bonus that makes all untried positions tie for the lead, apart from those whose value is -inf."""


@inlined
def rank(values: Numbers, start: int, stop: int) -> tuple[int, int, float]:
    """In `values[start:stop]`: the first position of the largest, how many share it, and the largest elsewhere."""
    leader, ties, top, rival = start, 0, -inf, -inf
    for position in range(start, stop):
        value = values[position]
        if value >= rival:
            if value > top:
                leader, ties, top, rival = position, 1, value, top
            else:
                ties, rival = ties + (value == top), value
    return leader, ties, rival


@inlined
def epsilon_greedy(
    values: Numbers, start: int, stop: int, leader: int, ties: int, epsilon: float, draw: float
) -> Choice:
    """Any position with probability `epsilon`, and otherwise a best one.

    Args:
        values: The estimates.
        start: The first position to choose from.
        stop: The one after the last.
        leader: From `rank`.
        ties: From `rank`.
        epsilon: From 0 to 1.
        draw: Uniform in [0, 1).
    """
    share = epsilon / (stop - start)
    if draw < epsilon:
        choice = start + int(draw / epsilon * (stop - start))
        return choice, share + (values[choice] == values[leader]) * (1.0 - epsilon) / ties
    choice = leader
    if ties > 1:
        skips = min(int((draw - epsilon) / (1.0 - epsilon) * ties), ties - 1)
        while skips:
            choice += 1
            skips -= values[choice] == values[leader]
    return choice, share + (1.0 - epsilon) / ties


@inlined
def greedy(values: Numbers, start: int, stop: int, draw: float) -> Choice:
    """A position of the largest value, with ties broken at random.

    Args:
        values: The estimates.
        start: The first position to choose from.
        stop: The one after the last.
        draw: Uniform in [0, 1).
    """
    leader, ties, _ = rank(values, start, stop)
    return (leader, 1.0) if ties == 1 else epsilon_greedy(values, start, stop, leader, ties, 0.0, draw)


@inlined
def ucb(
    values: Numbers, counts: Numbers, start: int, stop: int, c: float, time: float, bounds: Numbers, draw: float
) -> Choice:
    """An untried position, or else the largest value + c·sqrt(ln time / count).

    A value of -inf rules a position out, even if it is untried.

    Args:
        values: The estimates.
        counts: How often each position has been tried.
        start: The first position to choose from.
        stop: The one after the last.
        c: The weight of doubt.
        time: At least 1.
        bounds: Its slice is overwritten with the bounds.
        draw: Uniform in [0, 1).
    """
    reach, leader, top, tied = c * sqrt(log(time)), start, -inf, False
    for position in range(start, stop):
        count = counts[position]
        bounds[position] = bound = values[position] + (reach / sqrt(count) if count else _UNTRIED)
        if bound >= top:
            leader, top, tied = position, bound, bound == top
    return greedy(bounds, start, stop, draw) if tied else (leader, 1.0)
