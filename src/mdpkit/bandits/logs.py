"""Logs of past decisions, from files and data frames."""

import logging
from typing import Any, NamedTuple

from mdpkit.formats.tables.records import Columns, Field, read_table
from mdpkit.formats.tables.unused import ignored_columns
from mdpkit.model.labels import Labels
from mdpkit.support.arrays import Floats
from mdpkit.support.wording import shortened

_COUNTED = "impression|(page)?view|trial|pull|play|visit|visitor|user|session|exposure|display|sample"
_TOTALS = f"(n|num|numberof|total)?({_COUNTED})(s|s?count)|shown|sent|count|frequency|weight|n"
"""The headings that make a row stand for several decisions."""
_FIELDS = {
    "arm": Field(["action", "item", "item_id", "variant"]),
    "reward": Field(["click", "conversion", "payoff"], number=True),
    "propensity": Field(["propensity_score", "probability", "pscore"], number=True, required=False),
    "target": Field(["target_probability"], number=True, required=False),
}


class Log(NamedTuple):
    """The columns of a log. Those that it lacks are None."""

    arms: list[Any]
    rewards: Floats
    propensities: Floats | None
    """The probability that each row's arm had."""
    targets: Floats | None
    """The probability that another policy would have given it."""


def read_log(source: Any, *, columns: Columns = None, sheet: str | None = None, encoding: str | None = None) -> Log:
    """Read a row for each decision, with the columns `arm` and `reward`, and perhaps `propensity` and `target`.

    Args:
        source: A file, "-" for standard input, or a data frame.
        columns: The headings, as for `mdpkit.read`: `{"reward": "Sales"}`.
        sheet: The sheet with the log, if several could be meant.
        encoding: The encoding of a text file that is not UTF-8.
    """
    table = read_table(source, _FIELDS, columns=columns, sheet=sheet, encoding=encoding)
    if ignored := ignored_columns(table.header, _FIELDS, {"a total of several decisions": _TOTALS}):
        logging.getLogger("mdpkit").info(f"{table.name}: these columns are ignored: {shortened(', '.join(ignored))}")
    labels, (codes,), _ = table.labels("arm")
    propensities, targets = (table.numbers(name) if name in table else None for name in ("propensity", "target"))
    if propensities is not None:
        table.report(
            (propensities <= 0) | (propensities > 1),
            lambda row: f"the propensity is {propensities[row]:g}. It must be above 0 and at most 1.",
        )
    return Log(Labels(labels).take(codes).tolist(), table.numbers("reward"), propensities, targets)
