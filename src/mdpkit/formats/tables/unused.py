"""The columns that a reader has no use for. One that would change the answer is refused, and the rest are named."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from mdpkit.formats.tables.header import Field, Header, fold
from mdpkit.formats.tables.records import Records
from mdpkit.model.builders.transitions import matching_rows
from mdpkit.support.errors import ModelError, Problems

_CHANCE = "(p|pr|prob|proba|probability|chance)"
_END = "(min|max|minimum|maximum|lo|hi|low|high|lower|upper|lb|ub)(bound)?"
DURATION = ".*duration.*|(sojourn|holding|transition|dwell|residence|mean|expected)times?|sojourn|timetaken|tau|deltat"

STEPS = "rows that differ by step"
TIMES = "the time that a transition takes"
UNSUPPORTED = {
    STEPS: "(time|decision)?(step|stage|period|epoch)s?(id|index|no|number)?|t",
    TIMES: f"{DURATION}|dt|elapsed(time)?|time(in)?(s|sec|seconds|min|minutes|h|hours|days|weeks|months|years)?",
    "rates in continuous time": "(transition|jump)?(rates?|intensity|intensities)(per.+)?|(cost|reward)(rate|pertime)",
    "lump sums in continuous time": "lump(sum)?(cost|reward)",
    "uncertain probabilities": f"{_CHANCE}{_END}|{_END}{_CHANCE}|radius",
    "a discount for each row": "discount(factor|rate)?|gamma",
    "which actions are allowed": "(is)?(in)?(feasible|admissible)|(is)?(allowed|forbidden)",
    "rewards at the end": "(terminal|final|salvage)(reward|cost|value)",
}
"""What a column may stand for, and the folded headings that say so. To support one, make it a field."""


def ignored_columns(
    header: Header, used: Collection[str], unsupported: Mapping[str, str] = UNSUPPORTED, *, by_pair: bool = False
) -> list[str]:
    """The headings in `header` of the columns that are none of the `used` fields.

    Raises `ModelError` for an `unsupported` one, unless the user has said to ignore it. If the rows go `by_pair`,
    steps are harmless where no pair occurs in two of them.
    """
    taken = {at for name in used for at in header.matches.get(name, ())}
    unused = {at: heading for at, heading in enumerate(header.headings) if heading and at not in taken}
    for at, heading in unused.items():
        meaning = next((key for key, pattern in unsupported.items() if re.fullmatch(pattern, fold(heading))), None)
        if meaning is None or fold(heading) in header.absent:
            continue
        if meaning != STEPS or not by_pair or _has_pair_in_two_steps(header, at):
            raise ModelError(
                f"{header.grid.name}: the column {heading!r} seems to stand for {meaning}, which is not supported. "
                f"If it has no bearing on the answer, ignore it with {header.naming(heading, None)}."
            )
    return list(unused.values())


def _has_pair_in_two_steps(header: Header, at: int) -> bool:
    matches = {key: header.matches[key] for key in ("state", "action") if key in header.matches} | {"step": [at]}
    table = Records(replace(header, matches=matches), dict.fromkeys(matches, Field()), Problems())
    *pair, step = (table.labels(key, optional=True).codes[0] for key in matches)
    first_of_pair, _ = matching_rows(pair, pair)
    return bool(np.any(step != step[first_of_pair]))
