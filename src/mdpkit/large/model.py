"""A model that is read a block at a time, because no process holds its whole table."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from mdpkit.arrays import Flags, Floats, Indices, Integers
from mdpkit.errors import ModelError
from mdpkit.large.blocks import CHUNK, Block, Source, Table, cut, on_threads, within
from mdpkit.large.survey import Survey, combined, mark_successors, survey_block
from mdpkit.large.team import Team
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP

if TYPE_CHECKING:
    from mdpkit.large.gpu import Gpu

Inspect = Callable[[range], Iterator[tuple[Block, Survey]]]


@dataclass(frozen=True)
class Share:
    """What one member of a team has of a model: the rows of its `own` states, in `chunks`, and facts about all."""

    source: Source
    team: Team
    shares: list[range]
    chunks: list[range]
    surveys: list[Survey]
    """One for each chunk."""
    whole: Survey
    acting: Flags
    """For the own states."""
    needed: Flags
    """The states that own rows lead to. A team of one has no need of them."""
    first_pair: Indices | None = None
    """Each state's, if this is a view of a stored model."""
    gpu: "Gpu | None" = None

    @property
    def own(self) -> range:
        return self.shares[self.team.rank]


def surveyed(source: Source, inspect: Inspect, team: Team, shares: list[range], chunks: list[range]) -> Share:
    own = shares[team.rank]
    acting, needed = np.empty(len(own), bool), np.zeros(shares[-1].stop * (team.size > 1), bool)

    def survey(chunk: range) -> Survey:
        found = []
        for block, facts in inspect(chunk):
            found.append(facts)
            acting[within(block.states, own)] = block.dynamics.action_counts() > 0
            if team.size > 1:
                mark_successors(block.dynamics, needed)
        return combined(found)

    surveys = on_threads(survey, chunks)
    whole = combined(team.from_all(combined(surveys)))
    if not whole.pairs:
        raise ModelError("The model has no transitions. Give at least one state an action.")
    return Share(source, team, shares, chunks, surveys, whole, acting, needed)


def shared_among(team: Team, n_states: int, marks: Integers, work_before: Any) -> list[range]:
    """A range of states for each member, with like work if that leaves each some states."""
    if n_states < team.size:
        raise ModelError(f"There are {team.size} ranks for {n_states} states. Use fewer ranks.")
    shares = cut(range(n_states), marks, work_before, team.size)
    ends = np.array([0, n_states])
    return shares if len(shares) == team.size else cut(range(n_states), ends, ends, team.size)


def table_share(rows: Block, states: Labels, team: Team, shares: list[range]) -> Share:
    table, work = Table(rows), rows.dynamics.work + len(rows.states)
    marks = np.unique(np.linspace(0, len(rows.states), 4096).astype(int))
    chunks = cut(rows.states, marks + rows.states.start, marks + rows.dynamics.first_pair[marks], int(work / CHUNK) + 1)
    return surveyed(
        table, lambda chunk: ((b, survey_block(b, states)) for b in table.blocks(chunk)), team, shares, chunks
    )


class BlockwiseMDP(MDP):
    """Its solutions are like any other. In their policies, a "pair" is just the position of the action's label."""

    def __init__(
        self,
        share: Share,
        states: Labels,
        actions: Labels,
        *,
        foreign: Callable[[range], Block] | None = None,
        start: Floats | None = None,
        sets: Mapping[str, Indices] | None = None,
        costs: bool = False,
    ) -> None:
        """`actions` has a label for each of `share.whole.actions`. `foreign` gives the rows of another rank's state."""
        self._share, self._states, self._action_labels = share, states, actions
        self._start, self._sets, self._costs, self._unchosen_rewards = start, dict(sets or {}), costs, None
        self._foreign, self._action = foreign, np.arange(len(actions))
        self._everyone_acting = share.team.gathered(share.acting, share.shares)

    def __getattr__(self, name: str) -> NoReturn:
        if name in ("_dynamics", "_expected_rewards", "_outcome_rewards"):
            raise ModelError(
                "This needs the model's whole table, which is not stored. Without it, a model can only be solved. "
                "If the table fits in memory, build the model with store=True."
            )
        raise AttributeError(name)

    @property
    def stored(self) -> bool:
        return False

    @property
    def n_pairs(self) -> int:
        return self._share.whole.pairs

    @property
    def n_transitions(self) -> int:
        return self._share.whole.transitions

    def actions(self, state: Hashable) -> list[Any]:
        codes = np.searchsorted(self._share.whole.actions, self._block(state).action)
        return [self._action_labels[code] for code in codes]

    def outcomes(self, state: Hashable, action: Hashable) -> list[tuple[float, Any, float]]:
        """The `(probability, next_state, reward)` of each outcome, each with the action's expected reward."""
        pair, block = self._place(state, action), self._block(state)
        _, successors, probabilities = block.dynamics.outcomes(slice(pair, pair + 1))
        reward = float(block.reward[pair])
        return [(p, self._states[s], reward) for p, s in zip(probabilities.tolist(), successors, strict=True)]

    @property
    def _acting(self) -> Flags:
        return self._everyone_acting

    def _all_rewards(self) -> list[Floats]:
        """Two numbers with the lower median and the maximum of all |rewards|."""
        return [np.array([self._share.whole.typical_reward(), self._share.whole.largest_reward])]

    def _longest_row(self) -> int:
        return self._share.whole.longest_row

    def _rewards_in(self, state: Hashable) -> Floats:
        return self._block(state).reward

    def _outcomes_in(self, state: Hashable) -> tuple[Indices, Indices, Floats]:
        return self._block(state).dynamics.outcomes()

    def _block(self, state: Hashable) -> Block:
        one = range(position := self._position(state), position + 1)
        if self._foreign and position not in self._share.own:
            return self._foreign(one)
        return next(self._share.source.blocks(one))
