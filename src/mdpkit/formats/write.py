"""`mdpkit.write`: choose a writer by the file's extension, and refuse to lose anything unasked."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl

from mdpkit.errors import ModelError
from mdpkit.files import PathLike
from mdpkit.formats import metadata, names
from mdpkit.formats.drn_writer import drn_losses, write_drn
from mdpkit.formats.frames import TABLE_SUFFIXES, transition_frame, write_frame, writing
from mdpkit.formats.parquet import write_parquet
from mdpkit.formats.source import suffix_of
from mdpkit.model.labels import Labels, outline
from mdpkit.model.mdp import MDP
from mdpkit.model.terminals import lookalikes

SUFFIXES = (*TABLE_SUFFIXES, ".drn")


def write(model: MDP, path: PathLike, *, lossy: bool = False) -> None:
    """Write a model as .csv, .tsv, .xlsx, .parquet or .drn, with .gz added to compress it.

    Transitions, rewards and the text of labels always survive. Unless `lossy`, a write that would lose anything else
    is refused, naming it. Parquet keeps everything. An existing file is replaced only by a complete one.
    """
    if not isinstance(model, MDP):
        remedy = "For a solution, use solution.to_frame().write_csv(path)."
        raise TypeError(f"write takes a model and then a path, not a {type(model).__name__}. {remedy}")
    suffix = suffix_of(path)
    if suffix not in SUFFIXES:
        raise ModelError(f"{os.fspath(path)}: a model's file must end in one of {', '.join(SUFFIXES)}.")
    with writing(path) as file:
        write_to(model, suffix, file, lossy=lossy)


def write_to(model: MDP, suffix: str, file: IO[bytes], *, lossy: bool) -> None:
    described = suffix in (".parquet", ".drn")
    losses = list(drn_losses(model) if suffix == ".drn" else () if described else _table_losses(model))
    kept = []
    for kind, labels in ("states", model.states), ("actions", model._action_labels):
        if not (_storable(labels) if described else _reads_back(labels)):
            losses.append(f"the types of the labels of {kind} (their text is kept)")
            labels = Labels(list(map(str, labels)))
            if len(set(labels)) < len(labels):
                raise ModelError(f"Two {kind} print alike, so a {suffix} file would confuse them. Rename one.")
        kept.append(labels)
    if losses and not lossy:
        better = "" if suffix == ".parquet" else "Write .parquet, which keeps them, or "
        remedy = f"{better}{'a' if better else 'A'}ccept this with --lossy (lossy=True)."
        raise ModelError(f"A {suffix} file would lose {', and '.join(losses)}. {remedy}")
    states, actions = kept
    if described:
        (write_drn if suffix == ".drn" else write_parquet)(model, states, actions, file)
    else:
        write_frame(_table(model, states, actions), suffix, file, _twins(states))


def _table_losses(model: MDP) -> Iterator[str]:
    if model.start is not None:
        yield "the start distribution"
    if model._sets:
        yield f"the named sets {list(model._sets)}"


def _storable(labels: Labels) -> bool:
    try:
        metadata.encode_labels(labels)
    except TypeError:
        return False
    return True


def _reads_back(labels: Labels) -> bool:
    return list(map(type, labels)) == list(map(type, names.typed_labels(list(map(str, labels)))))


def _twins(states: Labels) -> set[str]:
    alike = defaultdict(list)
    for label in states if states.has_text() else ():
        alike[outline(label)].append(label)
    return {label for group in alike.values() for label in group[len(group) == 1 :]}


def _column(labels: Labels) -> pl.Series:
    whole = all(type(label) is int and abs(label) < 2**63 for label in labels)
    return pl.Series(list(labels), dtype=pl.Int64) if whole else pl.Series(list(map(str, labels)), dtype=pl.String)


def _table(model: MDP, states: Labels, actions: Labels) -> pl.DataFrame:
    """A terminal state gets a row of its own only if it would otherwise be lost, moved or taken for a slip."""
    column = _column(states)
    frame = transition_frame(model, column, _column(actions))
    acting = model._acting
    seen = pl.concat([frame["state"], frame["next_state"]]).unique(maintain_order=True)
    slips = lookalikes(states.take(np.flatnonzero(~acting)), states.take(np.flatnonzero(acting)))
    if column.equals(seen if states.has_text() else seen.sort()) and not any(slips):
        return frame
    rows = pl.concat([frame, column.filter(~acting).to_frame("state").with_columns(terminal=1)], how="diagonal")
    return rows.sort(pl.col("state").replace_strict(column, range(len(states))), maintain_order=True)
