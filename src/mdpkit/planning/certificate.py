"""Turn candidates into bounds, rounding included. Nothing here trusts how a candidate was found.

Both proofs rest on T being monotone: TU ≤ U puts the optimum below U, and L ≤ T_π L puts the value of π above L.
Without a discount that needs every loop that never ends to lose, which the reductions see to.
"""

import numpy as np

from mdpkit.arrays import ONE, Floats, signed, unsigned
from mdpkit.compiler import kernel
from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.bellman import Step
from mdpkit.planning.problem import Problem
from mdpkit.rounding import TINY, UNIT, add_product, divide, two_sum
from mdpkit.threads import in_blocks


def span_offsets(step: Step, discount: float) -> tuple[float, float]:
    """What to add to Tv for a lower and an upper bound in every state (MacQueen, 1966)."""
    low, high = step.low - step.error, step.high + step.error
    horizon = discount / (1 - discount)
    slack = 2 * step.error + 8 * UNIT * horizon * max(-low, high)
    return horizon * low - slack, horizon * high + slack


def advantages(problem: Problem, values: Floats) -> tuple[Floats, Floats]:
    """Bounds below and above on r + discount·Pv - v for every pair, close to the last bit of the result."""
    dynamics = problem.dynamics
    least, most = np.empty(dynamics.n_pairs), np.empty(dynamics.n_pairs)
    error = np.empty(0) if problem.reward_error is None else problem.reward_error
    given = dynamics, problem.reward, error, problem.discount, problem.roundings, values
    in_blocks(_advantages, dynamics.n_states, 5 * dynamics.work, *given, least, most)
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
    least: Floats,
    most: Floats,
) -> None:
    """Sums p·(v' - v) in doubled precision, so that errors in p count only against differences of v."""
    for state in range(unsigned(start), unsigned(stop)):
        value = values[state]
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + ONE]):
            first, last = dynamics.first_outcome[dynamics.row[pair]], dynamics.first_outcome[dynamics.row[pair] + ONE]
            high = low = total = total_error = spread = 0.0
            level = discount == 1 or value == 0
            for k in range(first, last):
                p = dynamics.probability[k]
                rise, lost = two_sum(values[dynamics.successor[k]], -value)
                high, low = add_product(high, low + p * lost, p, rise)
                total, lost = two_sum(total, p)
                total_error += lost
                spread += p * abs(rise)
                level &= rise == 0
            high, low = divide(high, low, total, total_error)
            high, low = add_product(0.0, discount * low, discount, high)
            if discount < 1:
                shortfall, lost = two_sum(discount, -1.0)
                high, low = add_product(high, low + lost * value, shortfall, value)
            high, lost = two_sum(high, reward[pair])
            advantage = high + (low + lost)

            second_order = UNIT * (signed(last - first) + 8) ** 2 * (spread + (1 - discount) * abs(value))
            first_order = roundings * (spread + abs(advantage - reward[pair] + (1 - discount) * value))
            error = 1.001 * UNIT * (abs(reward[pair]) + first_order + 4 * abs(advantage) + second_order)
            error += (reward_error[pair] if len(reward_error) else 0.0) + (0.0 if level else TINY)
            least[pair], most[pair] = advantage - error, advantage + error


def is_ceiling(problem: Problem, values: Floats) -> bool:
    """Whether Tv ≤ v for certain, taking the rewards as exact."""
    dynamics = problem.dynamics
    given = dynamics, problem.reward, problem.discount, problem.roundings, values
    return all(in_blocks(_is_ceiling, dynamics.n_states, dynamics.work, *given))


@kernel
def _is_ceiling(
    start: int, stop: int, dynamics: Dynamics, reward: Floats, discount: float, roundings: int, values: Floats
) -> bool:
    for state in range(unsigned(start), unsigned(stop)):
        value = values[state]
        if value != 0 and dynamics.first_pair[state] == dynamics.first_pair[state + ONE]:
            return False
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + ONE]):
            first, last = dynamics.first_outcome[dynamics.row[pair]], dynamics.first_outcome[dynamics.row[pair] + ONE]
            rise = spread = 0.0
            level = discount == 1 or value == 0
            for k in range(first, last):
                difference = values[dynamics.successor[k]] - value
                rise += dynamics.probability[k] * difference
                spread += dynamics.probability[k] * abs(difference)
                level &= difference == 0
            size = spread + (1 - discount) * abs(value) + abs(reward[pair])
            error = (signed(last - first) + roundings + 10) * UNIT * size + (0.0 if level else TINY)
            if not reward[pair] + discount * rise - (1 - discount) * value + error <= 0:
                return False
    return True


def widened(values: Floats, below: Floats, above: Floats) -> tuple[Floats, Floats]:
    """`values - below` and `values + above`, rounded outwards."""
    lower, upper = np.empty(len(values)), np.empty(len(values))
    in_blocks(_widen, len(values), len(values), values, below, above, lower, upper)
    return lower, upper


@kernel
def _widen(start: int, stop: int, values: Floats, below: Floats, above: Floats, lower: Floats, upper: Floats) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        low, high = values[state] - below[state], values[state] + above[state]
        lower[state] = low - (2.001 * UNIT * abs(low) if below[state] else 0.0)
        upper[state] = high + (2.001 * UNIT * abs(high) if above[state] else 0.0)
