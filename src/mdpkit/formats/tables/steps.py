"""A table whose rows differ by step."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mdpkit.formats.tables.header import Header, fold
from mdpkit.formats.tables.records import Records
from mdpkit.formats.tables.unused import MEANINGS, STEPS, unused_columns
from mdpkit.model.builders.transitions import Transitions, matching_rows
from mdpkit.support.arrays import Integers
from mdpkit.support.errors import ModelError


def with_step_column(header: Header, taken: Collection[int] = ()) -> Header:
    """`header`, in which a column such as "period no" is the step, if no other is. Those `taken` are not."""
    if "step" in header.matches or "step" in header.absent:
        return header
    unused = [(at, text) for at, text in unused_columns(header, header.matches).items() if at not in taken]
    found = [at for at, text in unused if re.fullmatch(MEANINGS[STEPS], fold(text)) and fold(text) not in header.absent]
    return replace(header, matches=header.matches | {"step": found}) if found else header


def steps_differ(table: Records, field: str, transitions: Transitions, row: Integers | slice) -> bool:
    """Whether some pair of `transitions` occurs with two values of `field`, given each one's `row`."""
    code, pair = table.labels(field, optional=True).codes[0][row], (transitions.state, transitions.action)
    return not np.array_equal(code, code[matching_rows(pair, pair)[0]])


def steps_of(table: Records, transitions: Transitions, row: Integers | slice) -> Integers | None:
    """The step of each of `transitions`, from 0, given its `row`. None if no pair occurs in two steps."""
    if not ("step" in table and steps_differ(table, "step", transitions, row)):
        return None
    rows = np.arange(len(table))[row]
    numbers, heading = table.numbers("step", quietly=True)[rows], table.header.headings[table.header.position("step")]
    waiver = f"If the column has no bearing on the answer, ignore it with {table.header.naming(heading, None)}."
    if (faulty := ~(np.abs(numbers) < 1e15) | (numbers != np.round(numbers))).any():
        place, cell = table.where(rows[faulty.argmax()]), table.cell("step", rows[faulty.argmax()])
        raise ModelError(f"{place}: the {heading} is {cell or 'missing'}. It must be a whole number. {waiver}")
    values, step = np.unique(numbers.astype(np.int64), return_inverse=True)
    spacing = int(np.diff(values).min()) if len(values) > 2 else 1  # Years such as 2030, 2035, 2040 have no gap.
    if (gaps := np.diff(values) != spacing).any():
        before, after = values[gaps.argmax() :][:2]
        place, remedy = table.where(rows[np.argmax(numbers == after)]), f"Add the rows for {before + spacing}."
        raise ModelError(f"{place}: the {heading} is {after}, and the one before it is {before}. {remedy}")
    return step
