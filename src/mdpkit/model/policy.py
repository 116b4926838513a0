"""Policies as users give them, checked against a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.arrays import NONE, Flags, Floats, Indices, Integers, owners, read_only
from mdpkit.compiler import kernel
from mdpkit.errors import ModelError
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.model.rows import sum_is_near_one
from mdpkit.wording import counted

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A choice in each state of one model.

    `pair` is the state's chosen pair, or NONE where there is no choice. A stochastic policy also has the `weight`
    of every pair, and `pair` is then the likeliest.
    """

    pair: Indices
    weight: Floats | None = None
    model: MDP | None = None
    """The model, if users get to hold the policy and so might bring it to another."""

    def __repr__(self) -> str:
        return f"<{'Policy' if self.weight is None else 'Stochastic policy'} for {counted(len(self.pair), 'state')}>"

    def actions(self, model: MDP) -> NDArray[Any]:
        """The label of each state's action, or None."""
        labels = model._action_labels.take(model._action.take(self.pair, mode="clip"))
        if (stopped := self.pair == NONE).any():
            labels = labels.astype(object)
            labels[stopped] = None
        return read_only(labels)

    def column(self, model: MDP) -> pl.Series:
        """The same, for a table."""
        import polars as pl

        codes = pl.Series(model._action.take(self.pair, mode="clip")).set(pl.Series(self.pair == NONE), None)
        return model._action_labels.column().gather(codes)

    def require_choices(self, model: MDP, acting: Flags) -> None:
        for state in np.flatnonzero(acting & (self.pair == NONE))[:1]:
            label = model.states[state]
            choices = Labels(model.actions(label))
            raise ModelError(f"The policy has no action for state {label!r}. Give it one of {choices!r}.")


def as_policy(model: MDP, given: Any) -> Policy:
    """Accept `{state: action}`, `{state: {action: probability}}`, or actions in the order of `model.states`."""
    if isinstance(given, Policy):
        return given if given.model is None else carried_over(given, given.model, model)
    given = getattr(given, "policy", given)  # Such as the result of learning.
    n_states = len(model.states)
    choices: Sequence[Any]
    if isinstance(given, Mapping):
        states, choices = model._positions(given), list(given.values())
    elif isinstance(given, Sequence | np.ndarray) and not isinstance(given, str):
        if len(given) != n_states or getattr(given, "ndim", 1) != 1:
            size = f"shape {given.shape}" if isinstance(given, np.ndarray) else f"{len(given):,} entries"
            raise ModelError(f"The policy has {size}. Give one action for each of the {n_states:,} states.")
        states, choices = np.arange(n_states, dtype=np.uint32), given.tolist() if hasattr(given, "tolist") else given
    else:
        forms = "{state: action}, {state: {action: probability}}, a solution, or a list of actions"
        raise ModelError(f"A policy is {forms}, not a {type(given).__name__}.")

    if not any(issubclass(kind, Mapping) for kind in set(map(type, choices))):
        pair = np.full(n_states, NONE, np.uint32)
        pair[states] = _pairs_by_label(model, states, choices)
        return Policy(pair)
    mixes = [choice if isinstance(choice, Mapping) else {choice: 1.0} for choice in choices]
    states = np.repeat(states, [len(mix) for mix in mixes])
    pairs = _pairs_by_label(model, states, [action for mix in mixes for action in mix])
    try:
        weights = np.array([weight for mix in mixes for weight in mix.values()], float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"The policy's probabilities must be numbers: {error}") from None
    return weighted_policy(model, pairs[pairs != NONE], weights[pairs != NONE])


def carried_over(policy: Policy, source: MDP, model: MDP) -> Policy:
    """A policy for `source`, as one for `model`. States and actions are matched by label."""
    if source is model or (source.stored and _have_same_pairs(source, model)):
        return policy
    choices = dict(zip(source.states, policy.actions(source).tolist(), strict=True))
    if policy.weight is not None:
        for state in source.states.take(np.flatnonzero(policy.pair != NONE)).tolist():
            choices[state] = dict(zip(source.actions(state), policy.weight[source._pairs(state)], strict=True))
    return as_policy(model, {state: choice for state, choice in choices.items() if state in model.states})


def _have_same_pairs(one: MDP, other: MDP) -> bool:
    return (
        np.array_equal(one._dynamics.first_pair, other._dynamics.first_pair)
        and np.array_equal(one._action, other._action)
        and (one.states, one._action_labels) == (other.states, other._action_labels)
    )


def weighted_policy(model: MDP, pairs: Indices, weights: Floats) -> Policy:
    """The policy that takes each of `pairs` with its weight. Each state's weights must sum to 1."""
    state_of, n_states = owners(model._dynamics.first_pair), len(model.states)
    for place in np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[:1]:
        state, action = model.states[state_of[pairs[place]]], model._action_labels[model._action[pairs[place]]]
        where = f"state {state!r}, action {action!r}"
        raise ModelError(f"The policy's probability for {where} is {weights[place]}. It must be from 0 to 1.")
    weight = np.bincount(pairs, weights, model.n_pairs).astype(float)
    totals, counts = np.bincount(state_of, weight, n_states), np.bincount(state_of[pairs], minlength=n_states)
    for state in np.flatnonzero((counts > 0) & (np.abs(totals - 1) > 1e-9)):
        if not sum_is_near_one(totals[state], counts[state]):
            where = f"state {model.states[state]!r}"
            raise ModelError(f"The policy's probabilities in {where} sum to {totals[state]:.12g}, not 1.")
    rising = pairs[np.argsort(weight[pairs], kind="stable")]
    likeliest = np.full(n_states, NONE, np.uint32)
    likeliest[state_of[rising]] = rising
    return Policy(likeliest, weight if np.count_nonzero(weight) > np.count_nonzero(counts) else None, model)


def find_pairs(model: MDP, states: Indices, action_codes: Integers) -> Indices:
    """The pair of each state and action code, or NONE where the state lacks that action."""
    pairs = np.full(len(states), NONE, np.uint32)
    _find_pairs(
        model._dynamics.first_pair, model._action.astype(np.uint32), states, action_codes.astype(np.uint32), pairs
    )
    return pairs


@kernel
def _find_pairs(first_pair: Indices, action: Indices, states: Indices, wanted: Indices, pairs: Indices) -> None:
    for i in range(len(states)):
        for pair in range(first_pair[states[i]], first_pair[states[i] + 1]):
            if action[pair] == wanted[i]:
                pairs[i] = pair
                break


def _pairs_by_label(model: MDP, states: Indices, actions: Sequence[Any]) -> Indices:
    pairs = find_pairs(model, states, model._action_labels.find_all(actions))
    for place in np.flatnonzero(pairs == NONE).tolist():
        if actions[place] is not None:
            model._pair(model.states[states[place]], actions[place])  # Raises, naming the state's actions.
    return pairs
