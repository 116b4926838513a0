"""The classical algorithms of dynamic programming, sweep by sweep.

They follow chapter 4 of Sutton and Barto, "Reinforcement Learning: An Introduction", and stop as printed, once a
sweep changes no value by `theta`. That proves nothing about the error: for an answer to rely on, use `mdpkit.solve`.

Each takes a model and an objective: a discount, `Discounted` or `Total`. Starting `values` are a number, an array in
the order of `model.states`, `{state: value}`, a sweep or a solution. Policies are as for `mdpkit.simulate`.
"""

from mdpkit.textbook.algorithms import (
    generalised_policy_iteration,
    policy_evaluation,
    policy_iteration,
    q_policy_evaluation,
    q_value_iteration,
    value_iteration,
)
from mdpkit.textbook.definitions import (
    bellman_residual,
    discounted_return,
    greedy_from_q,
    greedy_from_v,
    policy_improvement,
    q_from_v,
)
from mdpkit.textbook.policies import uniform_policy
from mdpkit.textbook.sweep import ActionValues, Sweep, last

__all__ = [
    "ActionValues",
    "Sweep",
    "bellman_residual",
    "discounted_return",
    "generalised_policy_iteration",
    "greedy_from_q",
    "greedy_from_v",
    "last",
    "policy_evaluation",
    "policy_improvement",
    "policy_iteration",
    "q_from_v",
    "q_policy_evaluation",
    "q_value_iteration",
    "uniform_policy",
    "value_iteration",
]
