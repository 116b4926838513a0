"""Policies from tables, such as the output of `mdpkit solve`."""

from typing import Any

import numpy as np

from mdpkit.formats.tables import wide
from mdpkit.formats.tables.fields import FIELDS
from mdpkit.formats.tables.grids import choose_sheet, grids_of
from mdpkit.formats.tables.header import Columns, Field, Header, find_headers, first_fitting
from mdpkit.formats.tables.records import Records
from mdpkit.formats.tables.unused import ignored_columns
from mdpkit.formats.tables.variables import state_fields, state_positions
from mdpkit.model.choices import Choices
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.model.policies.decision_rules import DecisionRule
from mdpkit.model.policies.forms import choices_of, weighted_rule
from mdpkit.model.policies.policy import Policy
from mdpkit.model.variables import heading_of
from mdpkit.support.arrays import NONE, Floats, Indices, Integers
from mdpkit.support.errors import ModelError, Problems

_FIELDS = {
    "state": FIELDS["state"],
    "action": Field([*FIELDS["action"].spellings, "policy", "best_action", "optimal_action"]),
    "probability": Field([*FIELDS["probability"].spellings, "weight", "share"], number=True),
    "step": Field(["stage", "period", "time_step", "epoch", "decision_epoch"], number=True),
}


def read_policy(
    source: Any, model: MDP | Choices, *, columns: Columns = None, sheet: str | None = None, encoding: str | None = None
) -> Policy:
    """Read a policy from a table, to pass to `evaluate` or `simulate`.

    The columns are `state` and `action`, with `probability` if the choice is random, and `step` (from 0) if it
    depends on the step. A column of probabilities for each action will also do, and so will a column for each of the
    model's variables in place of `state`.

    Args:
        source: A file, "-" for standard input, or a data frame.
        model: The model whose states and actions the table names, as they are printed.
        columns: The headings, as for `mdpkit.read`.
        sheet: The sheet with the policy, if several could be meant.
        encoding: The encoding of a text file that is not UTF-8.
    """
    choices = choices_of(model)
    parts, grids = state_fields("state", choices.states), choose_sheet(grids_of(source, encoding), sheet)
    headings = map(heading_of, choices.states.variables)  # As in a table of results.
    fields = _FIELDS | {name: Field([heading]) for name, heading in zip(parts, headings, strict=True)}
    header = first_fitting(find_headers(grids, fields, columns), lambda header: _has_state_and_action(header, parts))
    for name in parts if "state" not in header.matches and header.matches.keys() & parts else ["state"]:
        header.require(name)
    problems = Problems()
    table, row, taken, weights = _choices(header, fields, choices, problems)
    ignored_columns(table.header, table.header.matches)
    steps = _steps(table) if "step" in table else None
    problems.check()
    if steps is None:
        return Policy(choices.states, choices.action_labels, _rule(choices, table, row, taken, weights))
    order = np.argsort(steps[row], kind="stable")
    by_step = np.split(order, np.searchsorted(steps[row][order], np.arange(1, steps.max() + 1)))
    rules = [
        _rule(choices, table, row[part], taken[part], None if weights is None else weights[part]) for part in by_step
    ]
    return Policy(choices.states, choices.action_labels, rules)


def _has_state_and_action(header: Header, variables: list[str]) -> bool:
    return "action" in header.matches and not header.matches.keys().isdisjoint(["state", *variables])


def _choices(
    header: Header, fields: dict[str, Field], choices: Choices, problems: Problems
) -> tuple[Records, Integers, Indices, Floats | None]:
    """The table; and the row, the state with its action, and any weight of each choice in it."""
    columns = wide.named_columns(header, choices.action_labels)[0]
    # A column headed "a" may be that of an action called so.
    if not columns or ("action" in header.matches and len(header.headings[header.position("action")]) > 1):
        header.require("action")
        table = Records(header, fields, problems)
        blank = table.blank("action")
        row = np.flatnonzero(~blank)
        actions = table.positions("action", choices.action_labels, optional=True)[row]
        weights = table.numbers("probability", optional=blank)[row] if "probability" in table else None
    else:
        keys = {name: field for name, field in fields.items() if name not in ("action", "probability")}
        table = wide.read_columns(header, keys, columns, problems)
        chances = wide.matrix(table, columns)
        row, column = np.nonzero(chances)
        codes = np.array([choices.action_labels.find_printed(name) for name in columns.values()], np.uint32)
        actions, weights = codes[column], chances[row, column]

    states = state_positions(table, "state", choices.states)
    parts = ["state"] if "state" in table else state_fields("state", choices.states)

    def strange(at: int) -> str:
        state = ", ".join(repr(table.cell(part, at)) for part in parts)
        return f"the model has no state {state}. Its states are {choices.states!r}."

    table.report((states == NONE) & ~table.blank(parts[0]), strange)
    problems.check()

    def unknown(place: int) -> str:
        state = choices.states[states[row[place]]]
        action = table.cell("action", row[place]) if "action" in table else choices.action_labels[actions[place]]
        remedy = f"Its actions are {Labels(known)!r}." if (known := choices.actions(state)) else "It is terminal."
        return f"{table.where(row[place])}: state {state!r} has no action {action!r}. {remedy}"

    problems.add(np.flatnonzero(~choices.has(states[row], actions)), unknown)
    return table, row, np.column_stack([states[row], actions]), weights


def _steps(table: Records) -> Integers:
    steps = table.numbers("step", quietly=True)
    present = np.unique(steps[steps >= 0])
    count = np.count_nonzero(present == np.arange(len(present)))
    table.report(
        ~np.isin(steps, np.arange(count)),
        lambda at: f"the step is {table.cell('step', at)!r}, and no row has step {count}. Steps count 0, 1, 2, ...",
    )
    return np.where(np.isin(steps, np.arange(count)), steps, 0).astype(np.int64)


def _rule(choices: Choices, table: Records, row: Integers, taken: Indices, weights: Floats | None) -> DecisionRule:
    states, actions = taken.T
    if weights is not None:
        try:
            return weighted_rule(choices, states, actions, weights)
        except ModelError as error:
            raise ModelError(f"{table.name}: {error}") from None
    chosen = np.full(len(choices.states), NONE, np.uint32)
    chosen[states[::-1]] = actions[::-1]
    if (second := chosen[states] != actions).any():
        place = second.argmax()
        raise ModelError(
            f"{table.where(row[place])}: state {choices.states[states[place]]!r} already has another action. Keep one, "
            "or add a probability column."
        )
    return DecisionRule(chosen)
