"""Write tables: data frames, or columns by name, which need no polars unless the file is Parquet."""

from __future__ import annotations

import gzip
import io
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import filterfalse
from typing import IO, TYPE_CHECKING, Any, cast

import numpy as np

from mdpkit.formats import cells, excel, names
from mdpkit.formats.cells import Cells, Column
from mdpkit.formats.frame_grid import from_polars
from mdpkit.support.arrays import owners
from mdpkit.support.files import PathLike, replacing

if TYPE_CHECKING:
    import polars as pl

    from mdpkit.model.labels import Labels
    from mdpkit.model.mdp import MDP

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")

_BATCH = 2000


def printed(labels: Labels) -> Sequence[Any]:
    """Integers if all the labels are, and otherwise their text."""
    return list(labels) if set(map(type, labels)) == {int} else list(map(str, labels))


def transition_columns(model: MDP, states: Any, actions: Any) -> dict[str, Any]:
    """A row for each outcome, with `states` and `actions` as the labels."""
    first_outcome, successor, probability = model.dynamics.outcomes()
    pair = owners(first_outcome)
    rewards = model.rewards[pair] if model.table.metric.by_outcome is None else model.table.metric.by_outcome
    return {
        "state": Cells(states, model.choices.owner[pair]),
        "action": Cells(actions, model.choices.action[pair].astype(np.uint32)),
        "next_state": Cells(states, successor),
        "probability": probability,
        "cost" if model.costs else "reward": rewards,
    }


def write_frame(frame: pl.DataFrame, suffix: str, file: IO[bytes]) -> None:
    if suffix == ".parquet":
        write_buffered(file, frame.write_parquet)
    else:
        write_columns({column.name: from_polars(column) for column in frame}, suffix, file)


def write_columns(columns: Mapping[str, Column], suffix: str, file: IO[bytes], exact: Collection[str] = ()) -> None:
    """As .csv, .tsv or .xlsx. Text that a spreadsheet would run, or reading would change or question, is rewritten."""
    texts = {cell for c in columns.values() if isinstance(c, Cells) for cell in c.distinct if isinstance(cell, str)}
    exact = {*exact, *(text for text, _ in names.whole_number_twins(texts))}
    odd = [*filterfalse(names.ORDINARY.fullmatch, texts), *exact]
    changed = {text: names.to_cell(text, exact=exact, workbook=suffix == ".xlsx") for text in odd}
    safe = {
        name: Cells(list(map(changed.get, c.distinct, c.distinct)), c.codes) if changed and isinstance(c, Cells) else c
        for name, c in columns.items()
    }
    if suffix == ".xlsx":
        excel.write_sheet({name: cells.listed(column) for name, column in safe.items()}, file)
    else:
        _write_delimited(safe, "\t" if suffix == ".tsv" else ",", file)


def _write_delimited(columns: Mapping[str, Column], separator: str, file: IO[bytes]) -> None:
    """msgspec writes numbers ten times as fast as `repr`, so the cells go through it as one JSON list.

    No cell holds a null character or a carriage return, which can therefore stand for a row's end and a cell's comma.
    """
    from msgspec import Raw, json

    def quoted(texts: list[str]) -> list[str]:
        if special.search("".join(texts)):
            return ['"' + text.replace('"', '""') + '"' if special.search(text) else text for text in texts]
        return texts

    def encoded(column: Cells) -> Cells:
        texts = quoted(list(map(_spelled, column.distinct)))
        raw = map(Raw, "\0".join(texts).replace(",", "\r").encode().split(b"\0"))
        return Cells(np.fromiter(raw, object, len(texts)), column.codes)

    def encodable(column: Column) -> Any:
        if isinstance(column, Cells):
            return column.distinct[column.codes].tolist()
        numbers = column.tolist()
        for at in np.flatnonzero(~np.isfinite(column)):
            numbers[at] = Raw("" if np.isnan(numbers[at]) else str(numbers[at]))
        return numbers

    special, commas = re.compile(f'["\n{separator}]'), bytes.maketrans(b",\r", f"{separator},".encode())
    file.write(f"{separator.join(quoted(list(columns)))}\n".encode())
    ready = [encoded(column) if isinstance(column, Cells) else column for column in columns.values()]
    for start in range(0, len(ready[0].codes if isinstance(ready[0], Cells) else ready[0]), _BATCH):
        parts = [encodable(cells.take(column, slice(start, start + _BATCH))) for column in ready]
        flat = [Raw(b"\0")] * (len(parts[0]) * (len(parts) + 1))
        for at, part in enumerate(parts):
            flat[at :: len(parts) + 1] = part
        file.write(json.encode(flat)[1:-3].replace(b",\0,", b"\n").translate(commas) + b"\n")


def _spelled(cell: object) -> str:
    return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)


def write_buffered(file: IO[bytes], writer: Callable[..., object], **options: object) -> None:
    """For polars' writers: through Python, so that a full disk or a closed pipe raises the usual error."""
    buffer = io.BytesIO()
    writer(buffer, **options)
    file.write(buffer.getbuffer())


@contextmanager
def writing(path: PathLike) -> Iterator[IO[bytes]]:
    """As `replacing`, and compressed if the name ends in .gz."""
    with replacing(path) as file:
        if os.fspath(path).lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as zipped:
                yield cast("IO[bytes]", zipped)
        else:
            yield file
