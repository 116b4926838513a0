"""The policy that the book starts from."""

from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.policy_forms import as_policy


def uniform_policy(model: MDP) -> Policy:
    """The policy that takes each of a state's actions equally often. Use it wherever a policy is wanted."""
    return as_policy(model, "uniform")
