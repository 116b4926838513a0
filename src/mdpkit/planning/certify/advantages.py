"""Bounds on the advantage r + discount·Pv - v of a pair, which is how far v is from balancing there."""

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import ONE, Floats, signed, unsigned
from mdpkit.support.compiler import inlined, kernel
from mdpkit.support.rounding import TINY, UNIT, add_product, divide, two_sum
from mdpkit.support.threads import in_blocks


@inlined
def quick_advantage(
    dynamics: Dynamics, pair: int, reward: float, discount: float, roundings: int, value: float, values: Floats
) -> tuple[float, float]:
    """r + discount·Pv - v and its error. Summing p·(v' - v) lets errors in p count only against differences of v."""
    first, last = dynamics.first_outcome[dynamics.row[pair]], dynamics.first_outcome[dynamics.row[pair] + ONE]
    rise = spread = 0.0
    level = discount == 1 or value == 0
    for k in range(first, last):
        difference = values[dynamics.successor[k]] - value
        rise += dynamics.probability[k] * difference
        spread += dynamics.probability[k] * abs(difference)
        level &= difference == 0
    size = spread + (1 - discount) * abs(value) + abs(reward)
    error = (signed(last - first) + roundings + 12) * UNIT * size + (0.0 if level else TINY)
    return reward + discount * rise - (1 - discount) * value, error


@inlined
def precise_advantage(
    dynamics: Dynamics, pair: int, reward: float, discount: float, roundings: int, value: float, values: Floats
) -> tuple[float, float]:
    """The same in doubled precision, which leaves little but the rounding of the model itself."""
    first, last = dynamics.first_outcome[dynamics.row[pair]], dynamics.first_outcome[dynamics.row[pair] + ONE]
    high = low = total = total_error = spread = 0.0
    level = discount == 1 or value == 0
    for k in range(first, last):
        p = dynamics.probability[k]
        difference, lost = two_sum(values[dynamics.successor[k]], -value)
        high, low = add_product(high, low + p * lost, p, difference)
        total, lost = two_sum(total, p)
        total_error, spread = total_error + lost, spread + p * abs(difference)
        level &= difference == 0
    rise, low = divide(high, low, total, total_error)
    high, low = add_product(0.0, discount * low, discount, rise)
    shortfall, lost = two_sum(discount, -1.0)
    high, low = add_product(high, low + lost * value, shortfall, value)
    high, lost = two_sum(high, reward)
    advantage = high + (low + lost)

    first_order = abs(reward) + roundings * (spread + abs(rise)) + 4 * abs(advantage)
    second_order = UNIT * (signed(last - first) + 8) ** 2 * (spread + (1 - discount) * abs(value))
    return advantage, 1.001 * UNIT * (first_order + second_order) + (0.0 if level else TINY)


def advantages(problem: Problem, values: Floats, *, precisely: bool) -> tuple[Floats, Floats]:
    """Bounds below and above on r + discount·Pv - v for every pair."""
    dynamics = problem.dynamics
    least, most = np.empty(dynamics.n_pairs), np.empty(dynamics.n_pairs)
    error = np.empty(0) if problem.reward_error is None else problem.reward_error
    given = dynamics, problem.reward, error, problem.discount, problem.roundings, values, precisely
    in_blocks(_advantages, dynamics.n_states, dynamics.work, *given, least, most)
    return least, most


@kernel
def _advantages(
    start: int,
    stop: int,
    dynamics: Dynamics,
    reward: Floats,
    reward_error: Floats,
    discount: float,
    roundings: int,
    values: Floats,
    precisely: bool,
    least: Floats,
    most: Floats,
) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        value = values[state]
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + ONE]):
            if precisely:
                advantage, error = precise_advantage(dynamics, pair, reward[pair], discount, roundings, value, values)
            else:
                advantage, error = quick_advantage(dynamics, pair, reward[pair], discount, roundings, value, values)
            error += reward_error[pair] if len(reward_error) else 0.0
            least[pair], most[pair] = advantage - error, advantage + error
