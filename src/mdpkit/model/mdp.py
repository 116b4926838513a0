"""The model as users hold it."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from mdpkit.model.assemble import assemble
from mdpkit.model.builders import environments, functions, matrices
from mdpkit.model.choices import Choices, place_of
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.labels import Labels
from mdpkit.model.table import RowSource, Table
from mdpkit.support.arrays import Flags, Floats, Indices, read_only
from mdpkit.support.errors import ModelError
from mdpkit.support.wording import counted, html_table

if TYPE_CHECKING:
    from mdpkit.formats.tables.logs import EstimatedMDP


class MDP:
    """A finite Markov decision process, which cannot be changed once built.

    Build one with `mdpkit.read` or a `from_...` method. Each state has its own actions, and a state with none is
    terminal.

    Args:
        source: Where the rows come from, which is mostly a `Table`.
        start: The probability of starting in each state.
        sets: The positions of the states in each named set.
        ignored_columns: The headings of the columns that were not used, if it was read from a table.
    """

    def __init__(
        self,
        source: RowSource,
        *mistaken: object,
        start: Floats | None = None,
        sets: Mapping[str, Indices] = {},
        ignored_columns: Sequence[str] = (),
    ) -> None:
        if mistaken or not hasattr(source, "reward_samples"):
            raise TypeError("Build a model with mdpkit.read or a from_... method, such as MDP.from_arrays.")
        self._source, self._start, self._sets = source, start, dict(sets)
        self._ignored_columns = tuple(ignored_columns)

    @classmethod
    def from_table(
        cls,
        table: Any,
        *,
        rewards: Any = None,
        columns: Any = None,
        reward_columns: Any = None,
        terminal: Any = None,
        rescale: bool = False,
    ) -> MDP:
        """Build from a table in memory. Labels keep their types.

        Args:
            table: A polars, pandas or Arrow table, or rows of `(state, action, next_state, probability, reward)`.
            rewards: Another table, or a file, of rewards by state, by pair or by transition.
            columns: The headings, as for `mdpkit.read`.
            reward_columns: The same, for the table of rewards.
            terminal: All the terminal states. Any other state without actions is then an error.
            rescale: Accept probabilities that are rounded or are percentages, and divide them by their sum.
        """
        from mdpkit.formats.tables.fields import Reading  # Tables in memory are read as files are.
        from mdpkit.formats.tables.models import read_model

        if isinstance(table, str | bytes | os.PathLike):
            raise ModelError("MDP.from_table takes a table or rows. For a file, use mdpkit.read.")
        headings = {"columns": columns, "reward_columns": reward_columns}
        return read_model(table, Reading(rewards=rewards, terminal=terminal, rescale=rescale, **headings))

    @staticmethod
    def from_experience(
        log: Any,
        *,
        terminal: Any = None,
        loose_ends: Literal["refuse", "drop", "drop_all"] = "refuse",
        few: int = 10,
        columns: Any = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> EstimatedMDP:
        """Estimate from a log of what happened. Each state gets only the actions that were taken in it.

        Args:
            log: A file, a table or rows of `(state, action, reward, next_state)`, perhaps followed by `done`.
            terminal: The states where episodes end.
            loose_ends: What to do about a state that is entered and never left, if it is not `terminal` and no row is
                done there. "refuse" raises an error. "drop" leaves out the rows that lead to it, unless one has an
                unusual reward, and "drop_all" leaves them out even then.
            few: A warning counts the pairs with fewer samples than this, and `scarce()` lists them.
            columns: The headings, as for `mdpkit.read`.
            sheet: The sheet with the log, if several could be meant.
            encoding: The encoding of a text file that is not UTF-8.
        """
        from mdpkit.formats.tables.logs import estimate

        return estimate(log, terminal, loose_ends, few, columns, sheet=sheet, encoding=encoding)

    @classmethod
    def from_gymnasium(cls, env: Any) -> MDP:
        """Build from the table `env.unwrapped.P`, keeping the state numbers and the start distribution.

        Outcomes that terminate go to one extra last state, "terminated". The model has no time limit, and a wrapper
        that may change rewards, observations or actions is refused.
        """
        draft, start = environments.draft_from_gymnasium(env)
        return cls(assemble(draft), start=start)

    @classmethod
    def from_function(
        cls,
        actions: functions.Actions,
        outcomes: functions.Outcomes,
        *,
        start: Any,
        max_states: int = 5_000_000,
        progress: Callable[[int], object] | None = None,
    ) -> MDP:
        """Build the states that can be reached from a start.

        Args:
            actions: `actions(state)` lists a state's actions, none if it is terminal.
            outcomes: `outcomes(state, action)` yields `(probability, next_state, reward)`.
            start: A state, a list of states, or `{state: probability}`.
            max_states: Finding more states than this is an error.
            progress: Is called now and then with the number of states found.
        """
        draft, distribution = functions.draft_from_function(actions, outcomes, start, max_states, progress)
        return cls(assemble(draft), start=distribution)

    @staticmethod
    def from_rule(
        actions: functions.Actions,
        outcomes: functions.Outcomes,
        *,
        ranges: range | Mapping[str, range],
        start: Any = None,
        store: bool | None = None,
        device: str = "cpu",
    ) -> MDP:
        """Build from functions like those of `from_function`, which Numba compiles. Actions are integers.

        With `ranges={"stock": range(10), "age": range(3)}` the states are all the tuples `(stock, age)`; with one
        plain range, its integers. Unless `store` says otherwise, the table is stored if it takes at most a quarter of
        the memory. If it is not, `solve` generates the rows as it sweeps. `device="gpu"` does so on an NVIDIA GPU.
        """
        from mdpkit.scale.rules.building import model_from_rule

        return model_from_rule(actions, outcomes, ranges, start, store, device)

    @classmethod
    def from_pairs(cls, transitions: Any, rewards: ArrayLike, states: ArrayLike, actions: ArrayLike) -> MDP:
        """Build from a sparse or dense matrix with a row for each state-action pair and a column for each state.

        Args:
            transitions: The matrix of probabilities. A state without rows is terminal.
            rewards: Each row's expected reward.
            states: Each row's state, as the number of its column.
            actions: Each row's action label.
        """
        return cls(assemble(matrices.draft_from_pairs(transitions, rewards, states, actions)))

    @classmethod
    def from_arrays(cls, transitions: Any, rewards: Any, *, layout: matrices.Layout) -> MDP:
        """Build from a three-way array of probabilities.

        Args:
            transitions: The array or, in the first layout, a list of sparse matrices.
            rewards: Shaped (states,), (states, actions) or like `transitions`. In the second shape, -inf marks an
                action that the state lacks; each state needs at least one.
            layout: The order of the axes: "action,state,next" (pymdptoolbox), "state,action,next" (QuantEcon) or
                "state,next,action" (R).
        """
        return cls(assemble(matrices.draft_from_arrays(transitions, rewards, layout)))

    @property
    def states(self) -> Labels:
        """The labels of the states, in the order that all arrays of results follow."""
        return self._source.states

    @property
    def action_labels(self) -> Labels:
        """The labels of all states' actions, in the order that the columns of a policy matrix follow."""
        return self._source.action_labels

    @property
    def terminal_states(self) -> list[Any]:
        """The states that have no actions."""
        return [self.states[position] for position in np.flatnonzero(~self.acting)]

    @property
    def start(self) -> Floats | None:
        """The probability of starting in each state, if the model says."""
        return None if self._start is None else read_only(self._start)

    @property
    def sets(self) -> Mapping[str, list[Any]]:
        """The named sets of states."""
        return MappingProxyType({name: self.states.take(members).tolist() for name, members in self._sets.items()})

    @property
    def costs(self) -> bool:
        """Whether the rewards were given as costs, so that they must be minimised."""
        return self._source.metric_name == "cost"

    @property
    def ignored_columns(self) -> list[str]:
        """The headings of the columns that were not used, in the tables that the model was read from."""
        return list(self._ignored_columns)

    @property
    def stored(self) -> bool:
        """Whether the whole table of transitions is in memory, which all but `solve` needs."""
        return isinstance(self._source, Table)

    @property
    def n_pairs(self) -> int:
        """The number of state-action pairs."""
        return self._source.sizes[0]

    @property
    def n_transitions(self) -> int:
        """The number of outcomes of all pairs."""
        return self._source.sizes[1]

    def actions(self, state: Hashable) -> list[Any]:
        """The actions of `state`, which are none if it is terminal."""
        return [self.action_labels[code] for code in self._source.rows(self.states.position(state)).action.tolist()]

    def outcomes(self, state: Hashable, action: Hashable) -> list[tuple[float, Any, float]]:
        """The `(probability, next_state, reward)` of each outcome of taking `action` in `state`.

        Without a stored table, each outcome has the action's expected reward.
        """
        position, place = self.states.position(state), place_of(action, self.actions(state), state)
        rows, (by_pair, by_outcome) = self._source.rows(position), self._source.rewards(position)
        own = slice(*rows.first_outcome[place : place + 2])
        successors = [self.states[successor] for successor in rows.successor[own]]
        rewards = np.full(len(successors), by_pair[place]) if by_outcome is None else by_outcome[own]
        return list(zip(rows.probability[own].tolist(), successors, rewards.tolist(), strict=True))

    def __repr__(self) -> str:
        terminal = self.terminal_states
        return (
            f"<MDP: {self.size_in_words}; terminal: {Labels(terminal)!r}>"
            if terminal
            else f"<MDP: {self.size_in_words}>"
        )

    def _repr_html_(self) -> str | None:
        """A notebook shows the first outcomes."""
        if not self.stored or self.table.unchosen:
            return None
        rows = (
            (state, action, successor, probability, reward)
            for state in self.states
            for action in self.actions(state)
            for probability, successor, reward in self.outcomes(state, action)
        )
        return html_table(repr(self), ("state", "action", "next_state", "probability", self._source.metric_name), rows)

    # The rest is for the other packages of mdpkit: the parts, by position and not by label.

    @property
    def source(self) -> RowSource:
        """Where the rows come from."""
        return self._source

    @property
    def table(self) -> Table:
        """The stored rows. Raises `ModelError` for a model that has no table."""
        if not isinstance(self._source, Table):
            raise ModelError(
                "This needs the model's whole table, which is not stored. Without it, a model can only be solved. "
                "If the table fits in memory, build the model with store=True."
            )
        return self._source

    @property
    def choices(self) -> Choices:
        """The table's states, actions and pairs."""
        return self.table.choices

    @property
    def dynamics(self) -> Dynamics:
        """The table's probabilities."""
        return self.table.dynamics

    @property
    def rewards(self) -> Floats:
        """The expected reward, or cost, of each of the table's pairs."""
        return self.table.metric.by_pair

    @property
    def acting(self) -> Flags:
        """Which states have an action."""
        return self._source.acting

    @property
    def set_positions(self) -> Mapping[str, Indices]:
        """The positions of the states in each named set."""
        return MappingProxyType(self._sets)

    @property
    def size_in_words(self) -> str:
        """The numbers of states, pairs and transitions."""
        counts = len(self.states), *self._source.sizes
        return ", ".join(map(counted, counts, ("state", "state-action pair", "transition")))

    def members(self, which: object) -> Flags:
        """Which states are meant by the name of a set, one state, or a collection of states."""
        members = np.zeros(len(self.states), bool)
        if isinstance(which, str) and which in self._sets:
            if which in self.states:
                raise ModelError(f"{which!r} names both a set and a state. Write [{which!r}] for the state.")
            members[self._sets[which]] = True
        elif which in self.states:
            members[self.states.position(which)] = True
        elif isinstance(which, list | set | frozenset | range | np.ndarray | Labels):
            members[self.states.positions(which)] = True
        else:
            sets = f" Its sets are {list(self._sets)}." if self._sets else ""
            raise ModelError(f"The model has no state or set {which!r}. Its states are {self.states!r}.{sets}")
        return members


def require_model(model: object) -> None:
    """Raise `TypeError` unless `model` is an `MDP`."""
    if not isinstance(model, MDP):
        remedy = "Call its to_mdp()." if hasattr(model, "to_mdp") else "Build one with mdpkit.read or MDP.from_table."
        raise TypeError(f"The model must be an MDP, not a {type(model).__name__}. {remedy}")
