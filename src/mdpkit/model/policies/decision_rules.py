"""A decision rule is what a policy does at one step (Puterman, 1994). States and actions go by position."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdpkit.support.arrays import NONE, Flags, Floats, Indices, Integers, offsets, owners


class Mixture(NamedTuple):
    """State s takes the actions `action[first[s]:first[s + 1]]`, each with its positive `probability`."""

    first: Indices
    action: Indices
    probability: Floats


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """Each state's `action`, or NONE. If any choice is random, that is the likeliest, and `mixture` has all."""

    action: Indices
    mixture: Mixture | None = None

    @staticmethod
    def from_entries(n_states: int, states: Integers, actions: Integers, weights: Floats) -> "DecisionRule":
        """The rule that takes each of `actions` in its state, in proportion to its weight. Repeated entries add up."""
        states, actions, weights = states[weights > 0], actions[weights > 0], weights[weights > 0]
        keys, entry = np.unique(states.astype(np.uint64) << 32 | actions.astype(np.uint64), return_inverse=True)
        states, actions = (keys >> 32).astype(np.intp), keys.astype(np.uint32)
        weights = np.bincount(entry, weights).astype(float)
        likeliest, rising = np.full(n_states, NONE, np.uint32), np.argsort(-weights, kind="stable")[::-1]
        likeliest[states[rising]] = actions[rising]
        counts = np.bincount(states, minlength=n_states)
        if counts.max() <= 1:
            return DecisionRule(likeliest)
        totals = np.bincount(states, weights)[states]
        chances = np.where(np.abs(totals - 1) < 1e-12, weights, weights / totals)
        return DecisionRule(likeliest, Mixture(offsets(counts), actions, chances))

    def options(self, state: int) -> tuple[list[int], list[float]]:
        """The actions that may be taken in `state`, and their probabilities."""
        if self.mixture is None:
            return ([], []) if self.action[state] == NONE else ([self.action.item(state)], [1.0])
        own = slice(*self.mixture.first[state : state + 2])
        return self.mixture.action[own].tolist(), self.mixture.probability[own].tolist()

    def entries(self) -> tuple[Indices, Indices, Floats]:
        """The state, action and probability of each choice, by state. A state with none has NONE and NaN."""
        stopped = self.action == NONE
        if self.mixture is None:
            return np.arange(len(stopped), dtype=np.uint32), self.action, np.where(stopped, np.nan, 1.0)
        first, action, probability = self.mixture
        places = first[:-1][stopped].astype(np.intp)
        states = np.insert(owners(first), places, np.flatnonzero(stopped))
        return states, np.insert(action, places, NONE), np.insert(probability, places, np.nan)

    def only_in(self, acting: Flags) -> "DecisionRule":
        """The same rule, with no choice outside the `acting` states."""
        if self.mixture is None:
            return DecisionRule(np.where(acting, self.action, np.uint32(NONE)))
        if (acting | (self.action == NONE)).all():
            return self
        states, actions, chances = self.entries()
        return DecisionRule.from_entries(len(acting), states, actions, chances * acting[states])
