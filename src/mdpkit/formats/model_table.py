"""Models from tables: a row for each transition, or for each pair with a column for each next state."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.formats import wide
from mdpkit.formats.fields import FIELDS, PAYOFFS, payoff_of
from mdpkit.formats.frame_grid import are_tuples, listed_if_rows
from mdpkit.formats.grid import Grid
from mdpkit.formats.header import Columns, Header, find_headers
from mdpkit.formats.reward_table import attach_rewards, find_reward_table
from mdpkit.formats.table import Table, grids_of, require_one_sheet
from mdpkit.model.assemble import assemble, find_faults
from mdpkit.model.builders.terminals import settle_terminals
from mdpkit.model.builders.transitions import Transitions, end_episodes, from_rows
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.support.arrays import NONE, Flags, Floats, Indices
from mdpkit.support.errors import ModelError, Problems


@dataclass(frozen=True)
class Reading:
    """The options of `mdpkit.read`."""

    rewards: Any = None
    reward_model: str | None = None
    columns: Columns = None
    reward_columns: Columns = None
    encoding: str | None = None
    terminal: Any = None
    rescale: bool = False
    need_rewards: bool = True


def model_from_memory(table: Any, reading: Reading) -> MDP:
    if isinstance(table, str | bytes) or hasattr(table, "__fspath__"):
        raise ModelError("MDP.from_table takes a table or rows. For a file, use mdpkit.read.")
    table = listed_if_rows(table)
    if not are_tuples(table):
        return model_from_grids(grids_of(table), reading)
    if reading.rewards is not None or reading.columns is not None:
        raise ModelError("Rows hold their own rewards, in a fixed order. rewards and columns are for tables.")
    return _finish(from_rows(table), reading, Problems())


def model_from_grids(grids: Sequence[Grid], reading: Reading, sheets: Sequence[Grid] = ()) -> MDP:
    """The model in the likeliest of `grids`. Its rewards may be in another of the workbook's `sheets`."""
    header = _model_header(grids, reading)
    problems = Problems()
    others = [sheet for sheet in sheets if sheet is not header.grid]
    if not wide.fits(header) and header.matches.keys() & {"next_state", "probability"}:
        table, transitions, sure, done = _read_long(header, problems)
    else:
        table, transitions, sure, done = wide.read_wide(header, reading.terminal, problems)

    payoff = payoff_of(table.header)
    options = reading.reward_model, reading.reward_columns, reading.columns, reading.encoding
    if rewards := find_reward_table(reading.rewards, others, bool(payoff), *options):
        if payoff:
            raise ModelError(
                f"{header.grid.name} has a {payoff} column, and so does {rewards.grid.name}. To ignore the first, "
                f"use --columns {payoff}= (columns={{{payoff!r}: None}})."
            )
        payoff, transitions = payoff_of(rewards), attach_rewards(transitions, rewards, problems)
    elif not payoff and reading.need_rewards and not set(PAYOFFS) & set(header.absent):
        raise header.missing("reward", ", or give a file of rewards with --rewards")

    if done is not None:
        sure = {*sure, *transitions.states.take(np.unique(transitions.successor[done])).tolist()}
        transitions = end_episodes(transitions, done)
    return _finish(transitions, reading, problems, sure, costs=payoff == "cost")


def _model_header(grids: Sequence[Grid], reading: Reading) -> Header:
    columns = reading.columns
    if reading.rewards is not None and isinstance(columns, Mapping):
        columns = {name: heading for name, heading in columns.items() if not (heading and name in PAYOFFS)}
    headers = find_headers(grids, FIELDS, columns)
    fitting = (h for h in headers if h.matches.keys() >= {"state", "next_state", "probability"} or wide.fits(h))
    header = next(fitting, headers[0])
    if header.grid.sheet is not None:  # The other grids of a text have the wrong separator, and may look faulty.
        require_one_sheet([header, *fitting])
    for name in "state", "action":
        if name not in header.matches and (name == "state" or name not in header.absent):
            raise header.missing(name)
    return header


def _is_transition(table: Table) -> Any:
    """A row that holds a state and nothing else declares a terminal state."""
    blank = table.blank("next_state")
    if not blank.any():
        return slice(None)
    for field in "action", "probability":
        blank = blank & table.blank(field) if field in table else blank
    for field in PAYOFFS:
        blank = blank & ~(table.numbers(field, optional=True, quietly=True) ** 2 > 0) if field in table else blank
    return ~blank


def _read_long(header: Header, problems: Problems) -> tuple[Table, Transitions, Collection[Any], Flags | None]:
    """As `read_wide`."""
    for name in "next_state", "probability":
        if name not in header.matches and (name == "next_state" or name not in header.absent):
            raise header.missing(name)
    table, payoff = Table(header, FIELDS, problems), payoff_of(header)
    rows = _is_transition(table)
    bare: Any = np.False_ if isinstance(rows, slice) else ~rows
    done: Any = table.flags("done") if "done" in table else np.False_
    states, (state, successor), exact = table.labels("state", "next_state", optional=bare | done)
    if done.any():  # Where the episode ends, the next state may be left blank.
        table.report(done & (state == NONE), "the state is missing. Fill in the cell.")
        successor = np.where(done & (successor == NONE), state, successor)
    actions, (action,), _ = table.labels("action", optional=bare) if "action" in table else wide.one_action(table)
    columns: tuple[Indices, Indices, Indices, Floats, Floats] = (
        state,
        action,
        successor,
        table.numbers("probability", optional=bare) if "probability" in table else np.ones(len(table)),
        table.numbers(payoff, optional=bare) if payoff else np.zeros(len(table)),
    )
    if problems.count and ((np.maximum(np.maximum(state, action), successor) == NONE) & ~bare).any():
        problems.check()  # Without all their labels, the rows cannot be put together to look for more.
    transitions = Transitions(Labels(states), Labels(actions), *columns, table.where)
    ending = done[rows] if "done" in table else None
    if isinstance(rows, slice):
        return table, transitions, exact, ending
    meant = np.isin(state, successor[rows]) | done
    table.report(
        ~rows & (~meant | (state == NONE)),
        lambda row: (
            f"{table.cell('state', row)!r} is alone on its row, and nothing leads to it. Complete or remove it."
        ),
    )
    table.report(
        ~rows & np.isin(state, state[rows]),
        "a state alone on a row is terminal, but this one has actions. Complete the row.",
    )
    return table, transitions.take(rows), {*exact, *(states[at] for at in state[~rows & (state != NONE)])}, ending


def _finish(
    transitions: Transitions, reading: Reading, problems: Problems, sure: Collection[Any] = (), *, costs: bool = False
) -> MDP:
    faulty_cells = problems.count > 0
    draft = settle_terminals(transitions, reading.terminal, problems, sure).draft(rescale=reading.rescale)
    if problems.count:
        find_faults(draft, problems, nan_is_known=faulty_cells)
        problems.check()
    return MDP(assemble(draft, costs=costs))
