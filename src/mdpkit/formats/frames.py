"""Models and results as data frames, and data frames as files."""

import gzip
import io
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import IO, cast

import polars as pl

from mdpkit.arrays import owners
from mdpkit.files import PathLike, replacing
from mdpkit.formats import excel, names
from mdpkit.model.mdp import MDP

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")


def transition_frame(model: MDP, states: pl.Series, actions: pl.Series) -> pl.DataFrame:
    """A row for each outcome, with `states` and `actions` as the labels."""
    first_outcome, successor, probability = model._dynamics.outcomes()
    pair = owners(first_outcome)
    return pl.DataFrame(
        {
            "state": states.gather(owners(model._dynamics.first_pair)[pair]),
            "action": actions.gather(model._action[pair]),
            "next_state": states.gather(successor),
            "probability": probability,
            "cost" if model.costs else "reward": (
                model._rewards[pair] if model._outcome_rewards is None else model._outcome_rewards
            ),
        }
    )


def as_cells(frame: pl.DataFrame, suffix: str, exact: Collection[str] = ()) -> pl.DataFrame:
    """Rewrite the text that a spreadsheet would run, or that reading would change or question."""
    columns = [column for column in frame if column.dtype == pl.String]
    if not columns or suffix == ".parquet":
        return frame
    distinct = pl.concat(columns).drop_nulls().unique()
    exact = {*exact, *(text for text, _ in names.whole_number_twins(distinct.to_list()))}
    texts = [*distinct.filter(~distinct.str.contains(names.ORDINARY)).to_list(), *exact]
    cells = {text: names.to_cell(text, exact=exact, workbook=suffix == ".xlsx") for text in texts}
    changed = {text: cell for text, cell in cells.items() if cell != text}
    return frame.with_columns(column.replace(changed) for column in columns) if changed else frame


def write_frame(frame: pl.DataFrame, suffix: str, file: IO[bytes], exact: Collection[str] = ()) -> None:
    frame = as_cells(frame, suffix, exact)
    if suffix == ".xlsx":
        excel.write_sheet(frame, file)
    elif suffix == ".parquet":
        write_buffered(file, frame.write_parquet)
    else:
        # In slices and through Python, so that a full disk or a closed pipe raises the usual error.
        for start in range(0, max(frame.height, 1), 200_000):
            part = frame.slice(start, 200_000)
            write_buffered(file, part.write_csv, include_header=not start, separator="\t" if suffix == ".tsv" else ",")


def write_buffered(file: IO[bytes], writer: Callable[..., object], **options: object) -> None:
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
