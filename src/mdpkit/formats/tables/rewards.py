"""Rewards in a table of their own: by state, by pair or by transition."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mdpkit.formats.tables.fields import FIELDS, PAYOFFS, Reading, is_long, payoff_of
from mdpkit.formats.tables.grids import choose_sheet, grids_of
from mdpkit.formats.tables.grids.grid import Grid
from mdpkit.formats.tables.header import Header, find_headers, fold
from mdpkit.formats.tables.records import Records
from mdpkit.model.builders.transitions import Transitions, matching_rows
from mdpkit.model.labels import Labels
from mdpkit.support.arrays import NONE
from mdpkit.support.errors import ModelError, Problems
from mdpkit.support.options import option

KEYS = ("state", "action", "next_state")


def find_reward_table(reading: Reading, sheets: Sequence[Grid], has_rewards: bool) -> Header | None:
    """The table of rewards that `reading` gives, or else one among the other `sheets` of the model's workbook.

    If the model's own table `has_rewards`, a sheet counts only if its name says that it holds some too.
    """
    is_given, sheet = reading.rewards is not None, reading.reward_model
    grids = grids_of(reading.rewards, reading.encoding) if is_given else sheets
    if sheet is not None:
        grids = [grid for grid in grids if grid.sheet == sheet]
        if not grids:
            raise ModelError(f"There is no reward model {sheet!r}. In a workbook, it names a sheet of rewards.")
    else:
        grids = choose_sheet(grids, None) if is_given else [grid for grid in grids if not grid.hidden]
        if has_rewards and not is_given:
            grids = [grid for grid in grids if str(grid.sheet).lower().startswith(PAYOFFS)]
    if not grids:
        return None

    fields = dict(FIELDS)  # The headings that the user gave for the model's table serve for this one too.
    if isinstance(reading.columns, Mapping):
        for name, heading in reading.columns.items():
            if heading and name in fields:
                fields[name] = replace(fields[name], spellings=[heading, *fields[name].spellings])
    headers = find_headers(grids, fields, reading.reward_columns, "reward_columns")
    fitting = [header for header in headers if header.matches.keys() & PAYOFFS and header.matches.keys() & KEYS]
    without_transitions = [header for header in fitting if "probability" not in header.matches and not is_long(header)]
    if without_transitions or not is_given:
        fitting = without_transitions
    if len(names := [header.grid.sheet for header in fitting if header.grid.sheet is not None]) > 1:
        raise ModelError(f"Each of the sheets {names} holds rewards. Choose one with {option('reward_model')}.")
    if not fitting and (is_given or sheet is not None):
        raise headers[0].missing("state" if payoff_of(headers[0]) else "reward")
    return fitting[0] if fitting else None


def _require_all_keys(header: Header, absent: Mapping[str, Labels]) -> None:
    """If a column of actions went unrecognised, each of its rewards would go to all of a state's actions."""
    taken = {at for found in header.matches.values() for at in found}
    for at, heading in enumerate(header.headings):
        cells = [cell.strip() for cell in header.grid.sample(header.skip, at) if cell.strip()]
        if at in taken or not heading or not cells or fold(heading) in header.absent:
            continue
        for key, labels in absent.items():
            if all(labels.find_printed(cell) is not None for cell in cells):
                raise ModelError(
                    f"{header.grid.name}: the column {heading!r} may hold the {key}. If so, use "
                    f"{header.naming(key, heading)}; if not, {header.naming(key, None)}."
                )


def attach_rewards(transitions: Transitions, header: Header, problems: Problems) -> Transitions:
    """Give each of `transitions` the reward of its row below `header`, or else 0. Add any faults to `problems`."""
    payoff, keys = str(payoff_of(header)), [key for key in KEYS if key in header.matches]
    table = Records(header, {name: FIELDS[name] for name in (*keys, payoff)}, problems)
    known = {"state": transitions.states, "action": transitions.actions, "next_state": transitions.states}
    _require_all_keys(header, {key: labels for key, labels in known.items() if key not in (*keys, *header.absent)})
    amounts = table.numbers(payoff)
    given = [table.positions(key, known[key]) for key in keys]
    wanted = dict(zip(KEYS, (transitions.state, transitions.action, transitions.successor), strict=True))
    row, again = matching_rows([wanted[key] for key in keys], given)
    again &= np.all([positions != NONE for positions in given], axis=0)  # Unknown labels are not all the same one.

    used = np.zeros(len(table) + 1, bool)
    used[row] = True
    labelled = ~np.any([table.blank(key) for key in keys], axis=0)
    idle = (amounts == 0) & (given[0] != NONE) & (keys == ["state"])

    def subject(at: int) -> str:
        return ", ".join(f"{key} {table.cell(key, at)!r}" for key in keys)

    table.report(
        labelled & ~again & ~used[:-1] & ~idle,
        lambda at: f"no transition has {subject(at)}. Correct or remove the row. (A terminal state earns nothing.)",
    )
    table.report(again, lambda at: f"{subject(at)} already has a {payoff}. Keep one row.")
    return replace(transitions, reward=np.append(amounts, 0.0)[row])
