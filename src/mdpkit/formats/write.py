"""`mdpkit.write`: choose a writer by the file's extension, and refuse to lose anything unasked."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from mdpkit.formats import metadata, names
from mdpkit.formats.cells import Cells, in_order
from mdpkit.formats.frames import TABLE_SUFFIXES, printed, transition_columns, write_columns, writing
from mdpkit.formats.source import suffix_of
from mdpkit.model.builders.terminals import lookalikes
from mdpkit.model.labels import Labels, outline
from mdpkit.model.mdp import MDP
from mdpkit.support.errors import ModelError
from mdpkit.support.files import PathLike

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
    if suffix == ".drn":
        from mdpkit.formats.drn_writer import drn_losses, write_drn

    losses = list(drn_losses(model) if suffix == ".drn" else () if described else _table_losses(model))
    kept = []
    for kind, labels in ("states", model.states), ("actions", model.action_labels):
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
    if suffix == ".drn":
        write_drn(model, states, actions, file)
    elif suffix == ".parquet":
        from mdpkit.formats.parquet import write_parquet

        write_parquet(model, states, actions, file)
    else:
        write_columns(_table(model, states, actions), suffix, file, _twins(states))


def _table_losses(model: MDP) -> Iterator[str]:
    if model.start is not None:
        yield "the start distribution"
    if model.set_positions:
        yield f"the named sets {list(model.set_positions)}"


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


def _table(model: MDP, states: Labels, actions: Labels) -> dict[str, Any]:
    """A terminal state gets a row of its own only if it would otherwise be lost, moved or taken for a slip."""
    columns = transition_columns(model, [*printed(states), None], [*printed(actions), None])
    state, acting = columns["state"].codes, model.acting
    ends, mentions = np.flatnonzero(~acting), np.concatenate([state, columns["next_state"].codes])
    seen = mentions[in_order(mentions)[0]] if len(ends) else np.arange(len(states))
    kept = len(seen) == len(states) and (not states.has_text() or (seen == np.arange(len(states))).all())
    if kept and not any(lookalikes(states.take(ends), states.take(np.flatnonzero(acting)))):
        return columns
    places = np.searchsorted(state, ends)
    for name, column in columns.items():
        if isinstance(column, Cells):
            added = ends if name == "state" else len(column.distinct) - 1
            columns[name] = Cells(column.distinct, np.insert(column.codes, places, added))
        else:
            columns[name] = np.insert(column, places, np.nan)
    return columns | {"terminal": Cells([None, 1], np.insert(np.zeros_like(state), places, 1))}
