"""Rewards in a table of their own: by state, by pair or by transition."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mdpkit.formats.fields import FIELDS, payoff_of
from mdpkit.formats.grid import Grid
from mdpkit.formats.header import Columns, Header, find_headers
from mdpkit.formats.table import Table, grids_of
from mdpkit.model.builders.transitions import Transitions
from mdpkit.model.labels import Labels
from mdpkit.support.arrays import NONE, Flags, Indices, Integers
from mdpkit.support.errors import ModelError, Problems

_KEYS = ("state", "action", "next_state")


def find_reward_table(
    source: Any,
    sheets: Sequence[Grid],
    has_rewards: bool,
    sheet: str | None,
    columns: Columns,
    model_columns: Columns,
    encoding: str | None,
) -> Header | None:
    """The table of rewards in `source`, or else among the other `sheets` of the model's workbook."""
    fields = dict(FIELDS)
    for name, heading in model_columns.items() if isinstance(model_columns, Mapping) else ():
        if heading and name in fields:
            fields[name] = replace(fields[name], spellings=[heading, *fields[name].spellings])
    grids = sheets if source is None else grids_of(source, None, encoding)
    if sheet is not None:
        grids = [grid for grid in grids if grid.sheet == sheet]
        if not grids:
            raise ModelError(f"There is no reward model {sheet!r}. In a workbook, it names a sheet of rewards.")
    elif source is None and has_rewards:
        grids = [g for g in grids if (g.sheet or "").lower().startswith(("reward", "cost"))]
    if not grids:
        return None
    headers = find_headers(grids, fields, columns)
    fitting = [h for h in headers if h.matches.keys() & {"reward", "cost"} and h.matches.keys() & set(_KEYS)]
    fitting = [h for h in fitting if "probability" not in h.matches] or (fitting if source is not None else [])
    if len(names := [h.grid.sheet for h in fitting if h.grid.sheet is not None]) > 1:
        raise ModelError(f"Each of the sheets {names} holds rewards. Choose one with --reward-model.")
    if not fitting and (source is not None or sheet is not None):
        raise headers[0].missing("state" if payoff_of(headers[0]) else "reward", option="--reward-columns")
    return fitting[0] if fitting else None


def positions_in(known: Labels, table: Table, field: str, *, optional: bool = False) -> Indices:
    """The position of each row's label among those of a model, matched as printed, or NONE."""
    labels, (codes,), _ = table.labels(field, optional=optional)
    found = [NONE if (at := known.find_printed(label)) is None else at for label in labels]
    return np.array([*found, NONE], np.uint32)[np.minimum(codes, len(labels))]


def matching_rows(wanted: Sequence[Indices], given: Sequence[Indices]) -> tuple[Integers, Flags]:
    """For each row of `wanted`, the first row of `given` that agrees with it, or else the number of rows there.

    And which rows of `given` repeat an earlier one.
    """
    place, own = np.zeros(len(wanted[0]), np.int64), np.zeros(len(given[0]), np.int64)
    for sought, offered in zip(wanted, given, strict=True):  # Rows are ranked by one more column each time.
        known, first, own = np.unique(own << 32 | offered, return_index=True, return_inverse=True)
        keys = place << 32 | sought
        place = np.searchsorted(known, keys)
        place[np.append(known, -1)[place] != keys] = len(known)
    return np.append(first, len(own))[place], first[own] != np.arange(len(own))


def _require_all_keys(header: Header, absent: Mapping[str, Labels]) -> None:
    """If a column of actions went unrecognised, each of its rewards would go to all of a state's actions."""
    taken = {at for found in header.matches.values() for at in found}
    for at, heading in enumerate(header.headings):
        cells = [cell.strip() for cell in header.grid.sample(header.skip, at) if cell.strip()]
        for key, labels in absent.items() if heading and cells and at not in taken else ():
            if all(labels.find_printed(cell) is not None for cell in cells):
                raise ModelError(
                    f"{header.grid.name}: the column {heading!r} may hold the {key}. If so, use --reward-columns "
                    f"{key}={heading}; if not, --reward-columns {key}= (with nothing after it)."
                )


def attach_rewards(transitions: Transitions, header: Header, problems: Problems) -> Transitions:
    """Give each transition the reward of the row that matches it, or 0 if none does."""
    payoff, keys = str(payoff_of(header)), [key for key in _KEYS if key in header.matches]
    table = Table(header, {name: FIELDS[name] for name in (*keys, payoff)}, problems)
    known = {"state": transitions.states, "action": transitions.actions, "next_state": transitions.states}
    _require_all_keys(header, {key: labels for key, labels in known.items() if key not in (*keys, *header.absent)})
    amounts = table.numbers(payoff)
    given = [positions_in(known[key], table, key) for key in keys]
    wanted = dict(zip(_KEYS, (transitions.state, transitions.action, transitions.successor), strict=True))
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
