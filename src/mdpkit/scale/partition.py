"""How a model that no process holds whole is cut up: into a range of states for each rank, and those into chunks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.model.labels import Labels
from mdpkit.scale.blocks import CHUNK, Block, BlockSource, StoredBlocks, cut, within
from mdpkit.scale.survey import Survey, combined, mark_successors, survey_block
from mdpkit.support.arrays import Flags, Integers
from mdpkit.support.communicator import Communicator
from mdpkit.support.errors import ModelError
from mdpkit.support.threads import on_threads

Inspect = Callable[[range], Iterator[tuple[Block, Survey]]]


@dataclass(frozen=True)
class Partition:
    """What one rank has of a model: the rows of its `own` states, in `chunks`, and facts about all.

    Attributes:
        owned: Each rank's states.
        surveys: One for each chunk.
        whole: That of all ranks' states.
        acting: Which of the own states have an action.
        needed: The states that own rows lead to. A single process has no need of them.
    """

    source: BlockSource
    communicator: Communicator
    owned: list[range]
    chunks: list[range]
    surveys: list[Survey]
    whole: Survey
    acting: Flags
    needed: Flags

    @property
    def own(self) -> range:
        """This rank's states."""
        return self.owned[self.communicator.rank]


def surveyed(
    source: BlockSource, inspect: Inspect, ranks: Communicator, owned: list[range], chunks: list[range]
) -> Partition:
    """Go through all the own `chunks` once, with `inspect`."""
    own = owned[ranks.rank]
    acting, needed = np.empty(len(own), bool), np.zeros(owned[-1].stop if ranks.size > 1 else 0, bool)

    def survey(chunk: range) -> Survey:
        found = []
        for block, facts in inspect(chunk):
            found.append(facts)
            acting[within(block.states, own)] = block.dynamics.action_counts() > 0
            if ranks.size > 1:
                mark_successors(block.dynamics, needed)
        return combined(found)

    surveys = on_threads(survey, chunks)
    whole = combined(ranks.allgather(combined(surveys)))
    if not whole.pairs:
        raise ModelError("The model has no transitions. Give at least one state an action.")
    return Partition(source, ranks, owned, chunks, surveys, whole, acting, needed)


def shared_among(ranks: Communicator, n_states: int, marks: Integers, work_before: Any) -> list[range]:
    """A range of states for each rank, with like work if that leaves each some states."""
    if n_states < ranks.size:
        raise ModelError(f"There are {ranks.size} ranks for {n_states} states. Use fewer ranks.")
    owned = cut(range(n_states), marks, work_before, ranks.size)
    ends = np.array([0, n_states])
    return owned if len(owned) == ranks.size else cut(range(n_states), ends, ends, ranks.size)


def stored_partition(rows: Block, states: Labels, ranks: Communicator, owned: list[range]) -> Partition:
    """That of a rank which holds its own `rows`."""
    source, work = StoredBlocks(rows), rows.dynamics.work + len(rows.states)
    marks = np.unique(np.linspace(0, len(rows.states), 4096).astype(int))
    chunks = cut(rows.states, marks + rows.states.start, marks + rows.dynamics.first_pair[marks], int(work / CHUNK) + 1)
    return surveyed(
        source, lambda chunk: ((b, survey_block(b, states)) for b in source.blocks(chunk)), ranks, owned, chunks
    )
