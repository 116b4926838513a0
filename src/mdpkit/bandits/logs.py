"""Logs of past decisions, from files and data frames."""

from typing import Any, NamedTuple

from mdpkit.formats.tables.records import Columns, Field, read_table
from mdpkit.model.labels import Labels
from mdpkit.support.arrays import Floats
from mdpkit.support.errors import ModelError
from mdpkit.support.options import option

_TOTALS = ["impressions", "views", "pageviews", "trials", "pulls", "plays", "visits", "visitors", "users", "sessions"]
_TOTALS += ["exposures", "displays", "shown", "sent", "samples", "count", "frequency", "weight", "n"]
_TOTAL_HEADINGS = [prefix + word for word in _TOTALS for prefix in ("", "n", "num", "number of", "total")]
_TOTAL_HEADINGS += [word.removesuffix("s") + "count" for word in _TOTALS]

_FIELDS = {
    "arm": Field(["action", "item", "item_id", "variant"]),
    "reward": Field(["click", "conversion", "payoff"], number=True),
    "propensity": Field(["propensity_score", "probability", "pscore"], number=True, required=False),
    "target": Field(["target_probability"], number=True, required=False),
    "impressions": Field(_TOTAL_HEADINGS, number=True, required=False),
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
    """Read a file or data frame with the columns `arm` and `reward`, and perhaps `propensity` and `target`."""
    table = read_table(source, _FIELDS, columns=columns, sheet=sheet, encoding=encoding)
    if "impressions" in table and (table.numbers("impressions", quietly=True) != 1).any():
        heading = table.header.headings[table.header.position("impressions")]
        raise ModelError(
            f"{table.name}: the column {heading!r} suggests that its rows are totals, and a log needs a row for each "
            f"decision. If it means something else, pass over it with {option('columns', {'impressions': None})}."
        )
    labels, (codes,), _ = table.labels("arm")
    propensities, targets = (table.numbers(name) if name in table else None for name in ("propensity", "target"))
    if propensities is not None:
        table.report(
            (propensities <= 0) | (propensities > 1),
            lambda row: f"the propensity is {propensities[row]:g}. It must be above 0 and at most 1.",
        )
    return Log(Labels(labels).take(codes).tolist(), table.numbers("reward"), propensities, targets)
