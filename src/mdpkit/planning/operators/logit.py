"""The Bellman operator of logit choice, Tv = t·log Σ exp(q/t), which the certificate relies on.

That is the most that a random choice can earn if t times its entropy is added to its reward (Rust, 1987).
"""

from dataclasses import replace
from math import exp, log1p

import numpy as np

from mdpkit.model.choices import Choices
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.policies.decision_rules import DecisionRule, Mixture
from mdpkit.planning.certify.advantages import quick_advantage
from mdpkit.planning.operators.interface import Residuals, Step, as_step, joined
from mdpkit.planning.operators.table import TableOperator
from mdpkit.planning.problem import Decisions, Problem
from mdpkit.support.arrays import NONE, ONE, Floats, Indices, offsets, owners, signed, unsigned
from mdpkit.support.compiler import kernel
from mdpkit.support.rounding import TINY, UNIT
from mdpkit.support.threads import in_blocks

_LEAST_EXPONENT = -708.0
"""Below this, exp gives a number too small for a float to hold all its digits."""

_EXP_WORK = 8
"""Roughly what an exponential costs, in multiplications."""


class LogitOperator(TableOperator):
    """A step's `policy` is only each state's likeliest pair. The policy that the step speaks of is `chances`.

    Args:
        problem: The rows and the rewards.
        temperature: t, which is positive.
        centred: Whether to sum differences from each state's own value. Near a fixed point, that keeps more digits.

    Attributes:
        chances: The probability of each pair, in the last step.
        residual: Tv - v.
        errors: For each state, how far rounding may have moved that, or T_π v - v from it.
        arguments: The last ones of `soften`.
    """

    def __init__(self, problem: Problem, temperature: float, *, centred: bool) -> None:
        super().__init__(problem)
        dynamics = problem.dynamics
        self.temperature, self.work = temperature, dynamics.work + _EXP_WORK * dynamics.n_pairs
        self.chances, q_errors = np.empty(dynamics.n_pairs), np.empty(dynamics.n_pairs)
        self.residual, self.errors = np.empty(self.n_states), np.empty(self.n_states)
        reward_error = q_errors[:0] if problem.reward_error is None else problem.reward_error
        rewards = problem.reward, reward_error, problem.discount, problem.roundings, temperature, centred
        self.arguments = *dynamics, *rewards, self.chances, q_errors, self.residual, self.errors

    def step(self, values: Floats, policy: Decisions, out: Floats, threshold: float = 0.0) -> Step:
        parts = in_blocks(soften, self.n_states, self.work, values, policy, out, *self.arguments)
        return as_step(joined(parts), out, 4 * UNIT, self.errors.max())

    def rule(self, choices: Choices, likeliest: Indices) -> DecisionRule:
        """The policy of the last step, which found these `likeliest` pairs."""
        first, actions, chances = choices.first_pair, choices.action.astype(np.uint32, copy=False), self.chances
        if not chances.all():
            taken = chances > 0
            first, actions, chances = offsets(taken)[first], actions[taken], chances[taken]
        return DecisionRule(choices.codes(likeliest), Mixture(first, actions, chances.copy()))


@kernel
def soften(
    start: int,
    stop: int,
    values: Floats,
    likeliest: Indices,
    out: Floats,
    first_pair: Indices,
    row: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    ascending: bool,
    reward: Floats,
    reward_error: Floats,
    discount: float,
    roundings: int,
    temperature: float,
    centred: bool,
    chances: Floats,
    q_errors: Floats,
    residual: Floats,
    errors: Floats,
) -> Residuals:
    """A step for some states. The arrays come singly, as Numba takes longer over a named tuple."""
    dynamics = Dynamics(first_pair, row, first_outcome, successor, probability, ascending)
    low, high, size, reach = np.inf, -np.inf, 0.0, _LEAST_EXPONENT * temperature
    for state in range(unsigned(start), unsigned(stop)):
        first, last, value = unsigned(first_pair[state]), unsigned(first_pair[state + ONE]), values[state]
        centre = value if centred and first < last else 0.0
        best, chosen, others, error = 0.0, unsigned(NONE), 0.0, 0.0
        for pair in range(first, last):
            q, q_error = quick_advantage(dynamics, pair, reward[pair], discount, roundings, centre, values)
            chances[pair], q_errors[pair] = q, q_error + (reward_error[pair] if len(reward_error) else 0.0)
            if pair == first or q > best:
                best, chosen = q, pair
        for pair in range(first, last):
            gap = chances[pair] - best
            if not gap + 2 * q_errors[pair] < reach:  # The error of a hopeless pair, however large, is harmless.
                error = max(error, q_errors[pair])
            chances[pair] = 1.0 if pair == chosen else 0.0 if gap < reach else exp(gap / temperature)
            others += 0.0 if pair == chosen else chances[pair]
        if last - first > 1:
            for pair in range(first, last):
                chances[pair] /= 1 + others
            best += temperature * log1p(others)
            error += (2 * signed(last - first) + 32) * UNIT * temperature + TINY
        change = best + (centre - value)
        likeliest[state], out[state] = chosen, centre + best
        residual[state], errors[state] = change, error + 2 * UNIT * abs(best)
        # What is not a number must void the bounds.
        size = max(size, abs(value)) if abs(change) + error < np.inf else np.inf
        low, high = min(low, change), max(high, change)
    return low, high, 0, size


def with_entropy(problem: Problem, mixture: Mixture, temperature: float) -> Problem:
    """The `problem` of a random policy, with `temperature` times the entropy of each choice added to its reward."""
    counts, owner = np.diff(mixture.first), owners(mixture.first)
    chances = mixture.probability / np.bincount(owner, mixture.probability)[owner]
    others = np.bincount(owner, chances * (chances <= 0.75))[owner]
    logs = np.where(chances <= 0.75, np.log(chances), np.log1p(-others))  # Near 1, only the others have the digits.
    bonus, counts = -temperature * np.bincount(owner, chances * logs, len(counts))[problem.owner], counts[problem.owner]
    error = (6 * counts + 16) * UNIT * bonus + 2 * UNIT * np.abs(problem.reward) + (1 + temperature) * TINY
    error = np.where(counts > 1, error, 0) + (0 if problem.reward_error is None else problem.reward_error)
    return replace(problem, reward=problem.reward + bonus, reward_error=error)
