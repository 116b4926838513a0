"""The parts of a model that hold its numbers, and what every source of rows must be able to tell."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from mdpkit.model.choices import Choices
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.labels import Labels
from mdpkit.support.arrays import Flags, Floats, Indices, Integers, offsets
from mdpkit.support.errors import ModelError


@dataclass(frozen=True, eq=False)
class Metric:
    """What the transitions earn or cost. `by_outcome` is None if no pair's outcomes differ in that."""

    name: str
    by_pair: Floats
    by_outcome: Floats | None = None


class StateRows(NamedTuple):
    """The rows of one state: its k-th pair takes `action[k]`, and has the outcomes `first_outcome[k : k + 2]`."""

    action: Integers
    first_outcome: Indices
    successor: Indices
    probability: Floats


class RowSource(Protocol):
    """Where a model's rows come from: a stored `Table`, or blocks that are generated or shared among processes."""

    @property
    def states(self) -> Labels:
        """The labels of the states."""

    @property
    def action_labels(self) -> Labels:
        """The labels of all actions."""

    @property
    def metric_name(self) -> str:
        """Either "reward" or "cost"."""

    @property
    def acting(self) -> Flags:
        """Which states have an action."""

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of pairs and of transitions."""

    def rows(self, state: int) -> StateRows:
        """The transitions of the state at this position."""

    def rewards(self, state: int) -> tuple[Floats, Floats | None]:
        """The rewards of that state's pairs, and those of its outcomes if they are kept."""

    def reward_samples(self) -> list[Floats]:
        """Arrays whose median and largest sizes are those of the rewards. The default tolerance follows them."""


@dataclass(frozen=True, eq=False)
class Table:
    """A whole model in memory. Tables may share any of their parts.

    `unchosen` is set for a file with several reward models, none of them chosen. It is the error for using any.
    """

    choices: Choices
    dynamics: Dynamics
    stored_metric: Metric
    unchosen: str | None = None

    @property
    def metric(self) -> Metric:
        """The rewards or costs."""
        if self.unchosen:
            raise ModelError(self.unchosen)
        return self.stored_metric

    @cached_property
    def first_reward(self) -> Indices:
        """Where each pair's entries start in `metric.by_outcome`."""
        return offsets(self.dynamics.outcome_counts())

    # The rest makes it a `RowSource`.

    @property
    def states(self) -> Labels:
        return self.choices.states

    @property
    def action_labels(self) -> Labels:
        return self.choices.action_labels

    @property
    def metric_name(self) -> str:
        return self.stored_metric.name

    @property
    def acting(self) -> Flags:
        return self.choices.acting

    @property
    def sizes(self) -> tuple[int, int]:
        return self.dynamics.n_pairs, int(np.sum(self.dynamics.outcome_counts()))

    def rows(self, state: int) -> StateRows:
        pairs, dynamics = slice(*self.dynamics.first_pair[state : state + 2].tolist()), self.dynamics
        if dynamics.n_rows < dynamics.n_pairs:
            return StateRows(self.choices.action[pairs], *dynamics.outcomes(pairs))
        starts = dynamics.first_outcome[pairs.start : pairs.stop + 1]  # Unshared rows already lie end to end.
        own = slice(starts[0], starts[-1])
        return StateRows(
            self.choices.action[pairs], starts - starts[0], dynamics.successor[own], dynamics.probability[own]
        )

    def rewards(self, state: int) -> tuple[Floats, Floats | None]:
        first, last = self.dynamics.first_pair[state : state + 2].tolist()
        by_pair, by_outcome = self.metric.by_pair[first:last], self.metric.by_outcome
        return by_pair, None if by_outcome is None else by_outcome[self.first_reward[first] : self.first_reward[last]]

    def reward_samples(self) -> list[Floats]:
        return [rewards for rewards in (self.metric.by_pair, self.metric.by_outcome) if rewards is not None]
