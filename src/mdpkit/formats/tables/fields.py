"""What the readers of models share: the columns with their usual spellings, the options, and the result."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mdpkit.formats.tables.cells import LabelColumns
from mdpkit.formats.tables.header import Columns, Field, Header
from mdpkit.formats.tables.records import Records
from mdpkit.model.builders.transitions import Transitions
from mdpkit.model.labels import Labels
from mdpkit.support.arrays import Flags
from mdpkit.support.checks import flag
from mdpkit.support.errors import ModelError

_SPELLINGS = {
    "state": "s st from from_state state_from id_state_from current_state start_state source source_state src origin "
    "states state_t state_id state_name",
    "action": "a at act id_action actions action_t action_id action_name decision choice control",
    "next_state": "s' state' sp s2 st1 s_next next_s to to_state state_to id_state_to next next_states state_next "
    "state_t1 next_state_id new_state end_state successor target target_state destination dest dst",
    "probability": "p pr prob probs proba probabilities chance transition_probability transition_prob trans_prob",
    "count": "counts frequency frequencies freq occurrences",
    "reward": "r rewards immediate_reward expected_reward payoff profit",
    "cost": "costs immediate_cost expected_cost",
    "done": "terminal terminated is_terminal is_done",
}

PAYOFFS = ("reward", "cost")
WEIGHTS = ("probability", "count")
_NUMBERS = (*WEIGHTS, *PAYOFFS)
FIELDS = {name: Field(words.split(), number=name in _NUMBERS) for name, words in _SPELLINGS.items()}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The options of `mdpkit.read`."""

    rewards: Any = None
    reward_model: str | None = None
    columns: Columns = None
    reward_columns: Columns = None
    sheet: str | None = None
    encoding: str | None = None
    terminal: Any = None
    rescale: bool = False
    need_rewards: bool = True

    def __post_init__(self) -> None:
        flag("rescale", self.rescale)
        flag("need_rewards", self.need_rewards)


class Outcomes(NamedTuple):
    """What a `table` holds in either layout.

    That is its `transitions`, the labels that are `sure`, which transitions are `done`, and the `ignored` headings.
    """

    table: Records
    transitions: Transitions
    sure: Collection[Any]
    done: Flags | None
    ignored: list[str]


def is_long(header: Header) -> bool:
    """Whether `header` has all that the layout with a row for each transition needs."""
    return header.matches.keys() >= {"state", "next_state"} and not header.matches.keys().isdisjoint(WEIGHTS)


def one_action(table: Records) -> LabelColumns:
    """The actions of a `table` that has no column of them."""
    return LabelColumns(Labels([0]), [np.zeros(len(table), np.uint32)])


def payoff_of(header: Header) -> str | None:
    """Which of "reward" and "cost" the table with this `header` has."""
    found = [name for name in PAYOFFS if name in header.matches]
    if len(found) > 1:
        remedy = f"Combine them, or ignore one with {header.naming('cost', None)}."
        raise ModelError(f"{header.grid.name} has both a reward and a cost column. {remedy}")
    return found[0] if found else None
