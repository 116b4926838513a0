"""Models from tables: a row for each transition, or for each pair with a column for each next state."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from mdpkit.formats.tables import wide
from mdpkit.formats.tables.fields import FIELDS, PAYOFFS, WEIGHTS, Outcomes, Reading, is_long, one_action, payoff_of
from mdpkit.formats.tables.grids import choose_sheet, grids_of
from mdpkit.formats.tables.grids.frames import are_tuples, listed_if_rows
from mdpkit.formats.tables.grids.grid import Grid
from mdpkit.formats.tables.header import Header, find_headers, first_fitting
from mdpkit.formats.tables.records import Records
from mdpkit.formats.tables.rewards import KEYS, attach_rewards, find_reward_table
from mdpkit.formats.tables.unused import ignored_columns
from mdpkit.model.assemble import Draft, assemble, find_faults
from mdpkit.model.builders.terminals import settle_terminals
from mdpkit.model.builders.transitions import Transitions, end_episodes, from_rows
from mdpkit.model.mdp import MDP
from mdpkit.support.arrays import NONE, Flags
from mdpkit.support.errors import ModelError, Problems
from mdpkit.support.options import option


def read_model(source: Any, reading: Reading) -> MDP:
    """The model in `source`, which is a `Source`, a data frame or rows, with the options in `reading`."""
    source, problems = listed_if_rows(source), Problems()
    if are_tuples(source):
        if any(given is not None for given in (reading.rewards, reading.columns, reading.reward_columns)):
            raise ModelError("Rows hold their own rewards, in a fixed order. rewards and columns are for tables.")
        return MDP(assemble(_checked_draft(from_rows(source), reading, problems)))

    grids = grids_of(source)
    header = _model_header(choose_sheet(grids, reading.sheet), reading)
    if wide.fits(header) or header.matches.keys().isdisjoint(["next_state", "probability"]):
        table, transitions, sure, done, ignored = wide.read_wide(header, reading.terminal, problems)
    else:
        table, transitions, sure, done, ignored = _read_long(header, problems)

    payoff = payoff_of(table.header)
    other_sheets = [grid for grid in grids if grid.sheet is not None and grid is not header.grid]
    if rewards := find_reward_table(reading, other_sheets, bool(payoff)):
        if payoff:
            raise ModelError(
                f"{header.grid.name} has a {payoff} column, and so does {rewards.grid.name}. To ignore the first, "
                f"use {header.naming(payoff, None)}."
            )
        ignored += ignored_columns(rewards, (*KEYS, *PAYOFFS))
        payoff, transitions = payoff_of(rewards), attach_rewards(transitions, rewards, problems)
    elif not payoff and reading.need_rewards and not set(PAYOFFS) & set(header.absent):
        remedy = f", or give a table of rewards with {option('rewards')}"
        if hidden := [grid.sheet for grid in other_sheets if grid.hidden]:
            remedy += f", or name a hidden sheet, as in {option('reward_model', hidden[0])}"
        raise header.missing("reward", remedy)

    if done is not None:
        sure = {*sure, *transitions.states.take(np.unique(transitions.successor[done])).tolist()}
        transitions = end_episodes(transitions, done)
    draft = _checked_draft(transitions, reading, problems, sure, counts="count" in table)
    return MDP(assemble(draft, costs=payoff == "cost"), ignored_columns=ignored)


def _model_header(grids: Sequence[Grid], reading: Reading) -> Header:
    columns = reading.columns
    if reading.rewards is not None and isinstance(columns, Mapping):  # The reward's heading is the other table's.
        columns = {name: heading for name, heading in columns.items() if not (heading and name in PAYOFFS)}
    header = first_fitting(find_headers(grids, FIELDS, columns), lambda header: is_long(header) or wide.fits(header))
    header.require("state")
    header.require("action", unless_waived=True)
    return header


def _read_long(header: Header, problems: Problems) -> Outcomes:
    header.require("next_state")
    weight, spare = ("probability", "count") if "probability" in header.matches else ("count", "probability")
    fields = {name: field for name, field in FIELDS.items() if name != spare}
    ignored = ignored_columns(header, fields, by_pair=True)
    if weight not in header.matches:
        header.require("probability", unless_waived=True)
    table, payoff = Records(header, fields, problems), payoff_of(header)
    alone = _holds_only_a_state(table)
    done = table.flags("done") if "done" in table else np.zeros(len(table), bool)
    states, (state, successor), sure = table.labels("state", "next_state", optional=alone | done)
    if done.any():  # Where the episode ends, the next state may be left blank.
        table.report(done & (state == NONE), "the state is missing. Fill in the cell.")
        successor = np.where(done & (successor == NONE), state, successor)
    actions, (action,), _ = table.labels("action", optional=alone) if "action" in table else one_action(table)
    probability = table.numbers(weight, optional=alone) if weight in table else np.ones(len(table))
    reward = table.numbers(payoff, optional=alone) if payoff else np.zeros(len(table))
    if problems.count and ((np.maximum(np.maximum(state, action), successor) == NONE) & ~alone).any():
        problems.check()  # Without all their labels, the rows cannot be put together to look for more.
    transitions = Transitions(states, actions, state, action, successor, probability, reward, table.where)
    if alone.any():
        unexplained = (state == NONE) | ~(np.isin(state, successor[~alone]) | done)
        cause = "is alone on its row, and nothing leads to it. Complete or remove it."
        table.report(alone & unexplained, lambda row: f"{table.cell('state', row)!r} {cause}")
        cause = "a state alone on a row is terminal, but this one has actions. Complete the row."
        table.report(alone & np.isin(state, state[~alone]), cause)
        sure = {*sure, *states.take(state[alone & (state != NONE)]).tolist()}
        transitions, done = transitions.take(~alone), done[~alone]
    return Outcomes(table, transitions, sure, done if "done" in table else None, ignored)


def _holds_only_a_state(table: Records) -> Flags:
    """Such a row declares a terminal state. A reward of 0 is as good as none."""
    alone = table.blank("next_state")
    for field in "action", *WEIGHTS, *PAYOFFS:
        if field in table and alone.any():
            alone &= ~(np.abs(table.numbers(field, quietly=True)) > 0) if field in PAYOFFS else table.blank(field)
    return alone


def _checked_draft(
    transitions: Transitions, reading: Reading, problems: Problems, sure: Collection[Any] = (), *, counts: bool = False
) -> Draft:
    """If there are any `problems`, add those of the numbers and raise them all."""
    faulty_cells = problems.count > 0
    transitions = settle_terminals(transitions, reading.terminal, problems, sure)
    draft = transitions.draft(rescale=reading.rescale, counts=counts)
    if problems.count:
        find_faults(draft, problems, nan_is_known=faulty_cells)
        problems.check()
    return draft
