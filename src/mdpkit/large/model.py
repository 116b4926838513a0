"""A model that is read a block at a time, because no process holds its whole table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.large.blocks import CHUNK, Block, Source, Table, cut, on_threads, within
from mdpkit.large.survey import Survey, combined, mark_successors, survey_block
from mdpkit.large.team import Team
from mdpkit.model.labels import Labels
from mdpkit.model.table import StateRows
from mdpkit.support.arrays import Flags, Floats, Indices, Integers
from mdpkit.support.errors import ModelError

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


class Blockwise:
    """A `RowSource` that reads a block at a time. `foreign` gives the rows of another rank's state."""

    def __init__(
        self,
        share: Share,
        states: Labels,
        actions: Labels,
        foreign: Callable[[range], Block] | None = None,
        metric_name: str = "reward",
    ) -> None:
        self.share, self.states, self.action_labels, self.metric_name = share, states, actions, metric_name
        self._foreign, self.sizes = foreign, (share.whole.pairs, share.whole.transitions)
        self.acting = share.team.gathered(share.acting, share.shares)

    def rows(self, state: int) -> StateRows:
        block = self._block(state)
        return StateRows(np.searchsorted(self.share.whole.actions, block.action), *block.dynamics.outcomes())

    def rewards(self, state: int) -> tuple[Floats, None]:
        return self._block(state).reward.copy(), None

    def reward_samples(self) -> list[Floats]:
        return [np.array([self.share.whole.typical_reward(), self.share.whole.largest_reward])]

    def _block(self, state: int) -> Block:
        one = range(state, state + 1)
        if self._foreign and state not in self.share.own:
            return self._foreign(one)
        return next(self.share.source.blocks(one))
