"""The model as users hold it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from mdpkit.arrays import NONE, Flags, Floats, Indices, offsets, read_only
from mdpkit.errors import ModelError
from mdpkit.model import explore, matrices
from mdpkit.model.assemble import Draft, assemble
from mdpkit.model.labels import Labels
from mdpkit.wording import counted, html_table

if TYPE_CHECKING:
    from mdpkit.formats.experience import EstimatedMDP


class MDP:
    """A finite Markov decision process, which cannot be changed once built.

    Build one with `mdpkit.read` or a `from_...` method. Each state has its own actions, and a state with none is
    terminal. Attributes with a leading underscore are shared within mdpkit, and are not for users.
    """

    def __init__(
        self,
        draft: Draft,
        *mistaken: object,
        start: Floats | None = None,
        sets: Mapping[str, Indices] | None = None,
        costs: bool = False,
        unchosen_rewards: str | None = None,
    ) -> None:
        if mistaken or not isinstance(draft, Draft):
            raise TypeError("Build a model with mdpkit.read or a from_... method, such as MDP.from_arrays.")
        self._unchosen_rewards = unchosen_rewards
        self._dynamics, self._expected_rewards, self._outcome_rewards = assemble(draft)
        self._states = draft.states
        self._action_labels = draft.actions
        self._action = draft.action.astype(np.min_scalar_type(len(draft.actions)), copy=False)
        self._start = start
        self._sets = dict(sets or {})
        self._costs = costs

    @classmethod
    def from_table(
        cls, table: Any, *, rewards: Any = None, columns: Any = None, terminal: Any = None, rescale: bool = False
    ) -> MDP:
        """Build from a polars, pandas or Arrow table, or rows of `(state, action, next_state, probability, reward)`.

        The options are those of `mdpkit.read`, and `rewards` may be another table. Labels keep their types.
        """
        from mdpkit.formats.model_table import Reading, model_from_memory  # Tables in memory are read as files are.

        return model_from_memory(table, Reading(rewards=rewards, columns=columns, terminal=terminal, rescale=rescale))

    @staticmethod
    def from_experience(
        log: Any,
        *,
        terminal: Any = None,
        loose_ends: Literal["refuse", "drop"] = "refuse",
        few: int = 10,
        columns: Any = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> EstimatedMDP:
        """Estimate from a file, table or rows of `(state, action, reward, next_state)`, perhaps followed by `done`.

        Each state gets only the actions that were taken in it. A warning counts the pairs with fewer than `few`
        samples, and `scarce()` lists them. A state that is entered and never left is an error unless it is `terminal`
        or a row is done there; `loose_ends="drop"` leaves out the rows that lead to it.
        """
        from mdpkit.formats.experience import estimate

        return estimate(log, terminal, loose_ends, few, columns, sheet=sheet, encoding=encoding)

    @classmethod
    def from_gymnasium(cls, env: Any) -> MDP:
        """Build from `env.unwrapped.P`, keeping the state numbers and the start distribution.

        Outcomes that terminate go to one extra last state, "terminated". Wrappers, such as a time limit, play no part.
        """
        draft, start = explore.draft_from_gymnasium(env)
        return cls(draft, start=start)

    @classmethod
    def from_function(
        cls,
        actions: explore.Actions,
        outcomes: explore.Outcomes,
        *,
        start: Any,
        max_states: int = 5_000_000,
        progress: Callable[[int], object] | None = None,
    ) -> MDP:
        """Build the states that can be reached from `start`: a state, a list of states, or `{state: probability}`.

        `actions(state)` lists a state's actions, none if it is terminal. `outcomes(state, action)` yields
        `(probability, next_state, reward)`. `progress` is called now and then with the number of states found.
        """
        draft, distribution = explore.draft_from_function(actions, outcomes, start, max_states, progress)
        return cls(draft, start=distribution)

    @staticmethod
    def from_rule(
        actions: explore.Actions,
        outcomes: explore.Outcomes,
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
        from mdpkit.large.building import model_from_rule

        return model_from_rule(actions, outcomes, ranges, start, store, device)

    @classmethod
    def from_pairs(cls, transitions: Any, rewards: ArrayLike, states: ArrayLike, actions: ArrayLike) -> MDP:
        """Build from a sparse or dense matrix with a row for each state-action pair and a column for each state.

        `rewards`, `states` and `actions` give each row's expected reward, state (a column number) and action label.
        A state without rows is terminal.
        """
        return cls(matrices.draft_from_pairs(transitions, rewards, states, actions))

    @classmethod
    def from_arrays(cls, transitions: Any, rewards: Any, *, layout: matrices.Layout) -> MDP:
        """Build from a three-way array of probabilities, whose axes are named by `layout`.

        `layout` is "action,state,next" (pymdptoolbox; also a list of sparse matrices), "state,action,next"
        (QuantEcon) or "state,next,action" (R). `rewards` is shaped (states,), (states, actions) or like
        `transitions`. In the shape (states, actions), a reward of -inf marks an action that the state lacks.
        """
        return cls(matrices.draft_from_arrays(transitions, rewards, layout))

    @property
    def states(self) -> Labels:
        """The labels of the states, in the order that all arrays of results follow."""
        return self._states

    @property
    def terminal_states(self) -> list[Any]:
        return [self._states[s] for s in np.flatnonzero(~self._acting)]

    @property
    def start(self) -> Floats | None:
        """The probability of starting in each state, if the model says."""
        return None if self._start is None else read_only(self._start)

    @property
    def sets(self) -> Mapping[str, list[Any]]:
        """The named sets of states."""
        return MappingProxyType({name: self._states.take(members).tolist() for name, members in self._sets.items()})

    @property
    def costs(self) -> bool:
        """Whether the rewards were given as costs, so that they must be minimised."""
        return self._costs

    @property
    def stored(self) -> bool:
        """Whether the whole table of transitions is in memory, which all but `solve` needs."""
        return True

    @property
    def n_pairs(self) -> int:
        return self._dynamics.n_pairs

    @property
    def n_transitions(self) -> int:
        return int(self._dynamics.outcome_counts().sum())

    def actions(self, state: Hashable) -> list[Any]:
        pairs = self._pairs(state)
        return [self._action_labels[code] for code in self._action[pairs.start : pairs.stop].tolist()]

    def outcomes(self, state: Hashable, action: Hashable) -> list[tuple[float, Any, float]]:
        """The `(probability, next_state, reward)` of each outcome of taking `action` in `state`."""
        pair = self._pair(state, action)
        _, successors, probabilities = self._dynamics.outcomes(slice(pair, pair + 1))
        if self._outcome_rewards is None:
            rewards = np.full(len(successors), self._rewards[pair])
        else:
            rewards = self._outcome_rewards[self._first_reward[pair] : self._first_reward[pair + 1]]
        next_states = [self._states[s] for s in successors]
        return list(zip(probabilities.tolist(), next_states, rewards.tolist(), strict=True))

    def __repr__(self) -> str:
        terminal = self.terminal_states
        return f"<MDP: {self._sizes()}; terminal: {Labels(terminal)!r}>" if terminal else f"<MDP: {self._sizes()}>"

    def _repr_html_(self) -> str | None:
        """A notebook shows the first outcomes."""
        if not self.stored or self._unchosen_rewards:
            return None
        rows = (
            (state, action, successor, probability, reward)
            for state in self._states
            for action in self.actions(state)
            for probability, successor, reward in self.outcomes(state, action)
        )
        header = "state", "action", "next_state", "probability", "cost" if self._costs else "reward"
        return html_table(repr(self), header, rows)

    def _sizes(self) -> str:
        sizes = (len(self._states), "state"), (self.n_pairs, "state-action pair"), (self.n_transitions, "transition")
        return ", ".join(counted(*size) for size in sizes)

    @property
    def _rewards(self) -> Floats:
        """Each pair's expected reward. A file with several reward models serves only `Reach` until one is chosen."""
        if self._unchosen_rewards:
            raise ModelError(self._unchosen_rewards)
        return self._expected_rewards

    # All that a solution and the promise ask of a model. One with no stored table answers them in its own way.

    @property
    def _acting(self) -> Flags:
        return self._dynamics.action_counts() > 0

    def _all_rewards(self) -> list[Floats]:
        return [rewards for rewards in (self._rewards, self._outcome_rewards) if rewards is not None]

    def _longest_row(self) -> int:
        return self._dynamics.longest_row()

    def _rewards_in(self, state: Hashable) -> Floats:
        pairs = self._pairs(state)
        return self._rewards[pairs.start : pairs.stop]

    def _outcomes_in(self, state: Hashable) -> tuple[Indices, Indices, Floats]:
        pairs, dynamics = self._pairs(state), self._dynamics
        if dynamics.n_rows < dynamics.n_pairs:
            return dynamics.outcomes(slice(pairs.start, pairs.stop))
        starts = dynamics.first_outcome[pairs.start : pairs.stop + 1]  # Unshared rows already lie end to end.
        outcomes = slice(starts[0], starts[-1])
        return starts - starts[0], dynamics.successor[outcomes], dynamics.probability[outcomes]

    @cached_property
    def _first_reward(self) -> Indices:
        """Where each pair's entries start in `_outcome_rewards`, which is None if no pair's rewards vary."""
        return offsets(self._dynamics.outcome_counts())

    def _position(self, state: object) -> int:
        position = self._states.find(state)
        if position is None:
            raise ModelError(f"The model has no state {state!r}. Its states are {self._states!r}.")
        return position

    def _positions(self, states: Collection[Any]) -> Indices:
        positions = self._states.find_all(states)
        for place in np.flatnonzero(positions == NONE)[:1]:
            self._position(list(states)[place])  # Raises.
        return positions

    def _pairs(self, state: Hashable) -> range:
        position = self._position(state)
        return range(*self._dynamics.first_pair[position : position + 2].tolist())

    def _pair(self, state: Hashable, action: Hashable) -> int:
        return self._pairs(state)[self._place(state, action)]

    def _place(self, state: Hashable, action: Hashable) -> int:
        actions = self.actions(state)
        if action not in actions:
            remedy = f"Its actions are {Labels(actions)!r}." if actions else "It is terminal."
            raise ModelError(f"State {state!r} has no action {action!r}. {remedy}")
        return actions.index(action)

    def _members(self, which: object) -> Flags:
        """The states meant by the name of a set, one state, or a collection of states."""
        members = np.zeros(len(self._states), bool)
        if isinstance(which, str) and which in self._sets:
            if which in self._states:
                raise ModelError(f"{which!r} names both a set and a state. Write [{which!r}] for the state.")
            members[self._sets[which]] = True
        elif which in self._states:
            members[self._position(which)] = True
        elif isinstance(which, list | set | frozenset | range | np.ndarray | Labels):
            members[self._positions(which)] = True
        else:
            sets = f" Its sets are {list(self._sets)}." if self._sets else ""
            raise ModelError(f"The model has no state or set {which!r}. Its states are {self._states!r}.{sets}")
        return members
