"""Rewards in a table of their own: by state, by pair or by transition."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mdpkit.formats.tables.fields import KEYS, Endings, Reading, is_long
from mdpkit.formats.tables.grids import choose_sheet, grids_of
from mdpkit.formats.tables.grids.grid import Grid
from mdpkit.formats.tables.header import Header, find_headers, fold
from mdpkit.formats.tables.records import Records
from mdpkit.formats.tables.variables import state_fields, state_positions
from mdpkit.model.builders.transitions import Transitions, matching_rows
from mdpkit.model.labels import Labels
from mdpkit.model.metrics import PAYOFFS
from mdpkit.model.timing import DURATION
from mdpkit.support.arrays import NONE, Flags, Floats, Indices
from mdpkit.support.errors import ModelError, Problems
from mdpkit.support.options import option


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

    fields = reading.fields()  # The headings that the user gave for the model's table serve for this one too.
    if isinstance(reading.columns, Mapping):
        for name, heading in reading.columns.items():
            if heading and name in fields:
                fields[name] = replace(fields[name], spellings=[heading, *fields[name].spellings])
    headers = find_headers(grids, fields, reading.reward_columns, "reward_columns")
    keys = {*KEYS, *reading.variable_fields}
    fitting = [header for header in headers if reading.amounts_in(header) and header.matches.keys() & keys]
    without_transitions = [
        header for header in fitting if "probability" not in header.matches and not is_long(header, reading)
    ]
    if without_transitions or not is_given:
        fitting = without_transitions
    if len(names := [header.grid.sheet for header in fitting if header.grid.sheet is not None]) > 1:
        raise ModelError(f"Each of the sheets {names} holds rewards. Choose one with {option('reward_model')}.")
    if not fitting and (is_given or sheet is not None):
        raise headers[0].missing("state" if reading.amounts_in(headers[0]) else "reward")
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


def attach_rewards(
    transitions: Transitions, header: Header, reading: Reading, problems: Problems, endings: Endings | None
) -> tuple[Transitions, Endings | None]:
    """Give each of `transitions` the amounts of its row below `header`, or else 0. Add any faults to `problems`.

    Also returns what terminal states earn, unless the model's own table has given those `endings`.
    """
    states, headings = transitions.states, reading.amounts_in(header)
    parts = {key: [key] for key in KEYS if key in header.matches}
    for key in "state", "next_state":
        fields = state_fields(key, states, list(reading.amounts))
        if key not in parts and not header.matches.keys().isdisjoint(fields):
            parts[key] = fields
    keys, cells = [key for key in KEYS if key in parts], [field for fields in parts.values() for field in fields]
    for field in cells:
        header.require(field)
    table = Records(header, {name: reading.fields()[name] for name in (*cells, *headings)}, problems)
    known = {"state": states, "action": transitions.actions, "next_state": states}
    _require_all_keys(header, {key: labels for key, labels in known.items() if key not in (*keys, *header.absent)})
    amounts = {heading: table.numbers(heading) for heading in headings}
    given = [state_positions(table, key, known[key], list(reading.amounts)) for key in keys]
    wanted = dict(zip(KEYS, (transitions.state, transitions.action, transitions.successor), strict=True))
    row, again = matching_rows([wanted[key] for key in keys], given)
    again &= np.all([positions != NONE for positions in given], axis=0)  # Unknown labels are not all the same one.

    used = np.zeros(len(table) + 1, bool)
    used[row] = True
    labelled = ~np.any([table.blank(field) for field in cells], axis=0)
    terminal = ~used[:-1] & ~again & (given[0] != NONE) & (keys == ["state"])

    def subject(at: int) -> str:
        return ", ".join(f"{field} {table.cell(field, at)!r}" for field in cells)

    unmatched = labelled & ~again & ~used[:-1] & ~terminal
    table.report(unmatched, lambda at: f"no transition has {subject(at)}. Correct or remove the row.")
    table.report(again, lambda at: f"{subject(at)} already has a {headings[0]}. Keep one row.")
    own_endings = endings_in(table, given[0], amounts, terminal)
    if endings and own_endings:
        raise ModelError(f"Terminal states earn something in {table.name} and in the model's table. Put it all in one.")
    by_row = {heading: np.append(column, 0.0)[row] for heading, column in amounts.items()}
    return replace(transitions, amounts={**transitions.amounts, **by_row}), endings or own_endings


def endings_in(table: Records, state: Indices, amounts: Mapping[str, Floats], rows: Flags) -> Endings | None:
    """What terminal states earn by these `rows` of `table`, given each row's `state` and `amounts`."""
    earned = {heading: np.nan_to_num(column) for heading, column in amounts.items() if heading != DURATION}
    earning = np.flatnonzero(rows & np.any([column != 0 for column in earned.values()], axis=0))
    if not len(earning):
        return None
    again = np.zeros(len(table), bool)
    again[earning] = matching_rows([state[earning]], [state[earning]])[1]
    table.report(again, "this terminal state already has a row that earns something. Keep one.")
    return state[earning], {heading: column[earning] for heading, column in earned.items()}
