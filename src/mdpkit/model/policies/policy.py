"""The one form of policy that mdpkit works with."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.model.choices import Choices
from mdpkit.model.labels import Labels
from mdpkit.model.policies.decision_rules import DecisionRule
from mdpkit.model.variables import variable_series
from mdpkit.support.arrays import NONE, Floats, Indices, read_only
from mdpkit.support.errors import ModelError
from mdpkit.support.wording import counted

if TYPE_CHECKING:
    import polars as pl


class Policy(Mapping[Any, Any]):
    """What to do in each state: perhaps at random, and perhaps depending on the step. It cannot be changed.

    Get one from `mdpkit.as_policy`, `mdpkit.read_policy` or a result's `to_policy()`. It holds labels and no
    transitions, so it serves any model with those labels. `policy[state]` is an action, `{action: probability}` where
    the choice is random, or None where there is none; and a list of those if the policy depends on the step.

    Args:
        states: The labels of the states.
        action_labels: The labels that the decision rules refer to.
        rules: One decision rule for all steps, or one for each step.
    """

    def __init__(self, states: Labels, action_labels: Labels, rules: DecisionRule | Sequence[DecisionRule]) -> None:
        self.states, self.action_labels = states, action_labels
        self.steps = None if isinstance(rules, DecisionRule) else len(rules)
        """The number of steps that the policy is for, or None if it does not depend on the step."""
        self._rules = [rules] if isinstance(rules, DecisionRule) else rules

    @classmethod
    def from_pairs(cls, choices: Choices, pairs: Indices) -> Policy:
        """The policy that takes, in each state of `choices`, its entry of `pairs`: a pair, or NONE."""
        return cls(choices.states, choices.action_labels, DecisionRule(choices.codes(pairs)))

    @classmethod
    def from_weights(cls, choices: Choices, weights: Floats) -> Policy:
        """The policy that takes each pair of `choices` in proportion to its weight."""
        rule = DecisionRule.from_entries(len(choices.states), choices.owner, choices.action, weights)
        return cls(choices.states, choices.action_labels, rule)

    def action(self, state: Hashable, step: int = 0) -> Any:
        """The action in `state` at `step`: the likeliest if the choice is random, and None if there is none."""
        code = self.rule(step).action.item(self.states.position(state))
        return None if code == NONE else self.action_labels[code]

    def probabilities(self, state: Hashable, step: int = 0) -> dict[Any, float]:
        """`{action: probability}` for the actions that may be taken in `state` at `step`."""
        codes, chances = self.rule(step).options(self.states.position(state))
        return {self.action_labels[code]: chance for code, chance in zip(codes, chances, strict=True)}

    def to_array(self, step: int = 0) -> NDArray[Any]:
        """Each state's `action` at `step`, in the order of the states."""
        codes = self.rule(step).action
        labels = self.action_labels.take(np.minimum(codes, len(self.action_labels) - 1))
        if (stopped := codes == NONE).any():
            labels = labels.astype(object)
            labels[stopped] = None
        return read_only(labels)

    def to_frame(self, **by_state: Sequence[NDArray[Any]]) -> pl.DataFrame:
        """A polars table of `state` and `action`, which `read_policy` reads back.

        A policy that depends on the step has a first column `step`. A random one has a row for each action, with its
        `probability`. Each keyword adds a column, from an array of all states for each step. Last comes a
        typed column for each of the states' variables.
        """
        import polars as pl

        rules = [self.rule(step) for step in range(self.steps or 1)]
        entries = [rule.entries() for rule in rules]
        states, codes, chances = (np.concatenate(arrays) for arrays in zip(*entries, strict=True))
        columns: dict[str, Any] = {}
        if self.steps is not None:
            columns["step"] = np.repeat(np.arange(len(rules)), [len(entry[0]) for entry in entries])
        columns["state"] = self.states.column().gather(states)
        columns["action"] = self.action_labels.column().gather(pl.Series(codes).set(pl.Series(codes == NONE), None))
        if any(rule.mixture for rule in rules):
            columns["probability"] = pl.Series(chances, nan_to_null=True)
        for name, arrays in by_state.items():
            columns[name] = np.concatenate([array[entry[0]] for array, entry in zip(arrays, entries, strict=True)])
        variables = variable_series(self.states, columns)
        return pl.DataFrame(columns | {name: series.gather(states) for name, series in variables.items()})

    def to_policy(self) -> Policy:
        """Itself. Every result that holds a policy has this method."""
        return self

    def rule(self, step: int = 0) -> DecisionRule:
        """What is done at `step`, by position."""
        if self.steps is None:
            return self._rules[0]
        if not (isinstance(step, Integral) and 0 <= step < max(1, self.steps)):
            raise ModelError(f"The step is {step!r}. It counts the steps taken, 0 to {self.steps - 1}.")
        return self._rules[int(step)] if self.steps else DecisionRule(np.full(len(self.states), NONE, np.uint32))

    def pairs(self, choices: Choices, step: int = 0) -> Indices:
        """Each state's (likeliest) pair at `step`, or NONE. The `choices` must have the policy's own labels."""
        return choices.find_pairs(np.arange(len(self.states)), self.rule(step).action)

    def weights(self, choices: Choices, step: int = 0) -> Floats:
        """The probability of taking each pair at `step`. The `choices` must have the policy's own labels."""
        states, codes, chances = self.rule(step).entries()
        taken, weights = codes != NONE, np.zeros(choices.n_pairs)
        weights[choices.find_pairs(states[taken], codes[taken])] = chances[taken]
        return weights

    def __getitem__(self, state: Hashable) -> Any:
        if state not in self.states:
            raise KeyError(state)
        options = [self.probabilities(state, step) for step in range(self.steps or 1)]
        by_step = [chances if len(chances) > 1 else next(iter(chances), None) for chances in options]
        return by_step[0] if self.steps is None else by_step

    def __iter__(self) -> Iterator[Any]:
        return iter(self.states)

    def __len__(self) -> int:
        return len(self.states)

    def __repr__(self) -> str:
        steps = "" if self.steps is None else f" and {counted(self.steps, 'step')}"
        return f"<{'Stochastic policy' if self.rule().mixture else 'Policy'} for {counted(len(self), 'state')}{steps}>"
