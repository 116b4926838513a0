"""Parquet, the format that keeps everything. Its layout is a promise: see docs/formats.md."""

import json
from typing import IO, Any

import numpy as np
import polars as pl

from mdpkit.formats import metadata
from mdpkit.formats.cells import Cells
from mdpkit.formats.frames import transition_columns, write_buffered
from mdpkit.formats.source import Source
from mdpkit.formats.table import parquet_errors, read_parquet
from mdpkit.model.assemble import assemble
from mdpkit.model.builders.transitions import Transitions
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.model.start import start_distribution
from mdpkit.support.arrays import Indices

KEY = "mdpkit"


def write_parquet(model: MDP, states: Labels, actions: Labels, file: IO[bytes]) -> None:
    start = None
    if model.start is not None:
        possible = np.flatnonzero(model.start)
        start = {"states": possible.tolist(), "probabilities": model.start[possible].tolist()}
    description = metadata.dumps(
        states=metadata.encode_labels(states),
        actions=metadata.encode_labels(actions),
        start=start,
        sets={name: members.tolist() for name, members in model.set_positions.items()},
    )
    columns = transition_columns(model, label_column(states), label_column(actions)).items()
    frame = pl.DataFrame({name: c.distinct.gather(c.codes) if isinstance(c, Cells) else c for name, c in columns})
    write_buffered(file, frame.write_parquet, metadata={KEY: description})


def read_stored(source: Source) -> MDP | None:
    """The model that mdpkit stored, or None if this is any other table."""
    with parquet_errors(source), source.open() as file:
        description = pl.read_parquet_metadata(file.read()).get(KEY)
    if description is None:
        return None
    with metadata.opened(description, source.name) as extra:
        frame = read_parquet(source)
        states, actions = metadata.decode_labels(extra["states"]), metadata.decode_labels(extra["actions"])
        payoff = "cost" if "cost" in frame else "reward"
        if missing := {"state", "action", "next_state", "probability", payoff} - set(frame.columns):
            raise ValueError(f"the column {min(missing)!r} is missing")
        with parquet_errors(source):
            codes = (
                label_codes(frame["state"], states),
                label_codes(frame["action"], actions),
                label_codes(frame["next_state"], states),
            )
            numbers = frame["probability"].cast(pl.Float64).to_numpy(), frame[payoff].cast(pl.Float64).to_numpy()
        transitions = Transitions(states, actions, *codes, *numbers, lambda row: f"{source.name}, row {row}")
        known = start_and_sets(extra, states)
    return MDP(assemble(transitions.draft(), costs=payoff == "cost"), **known)


def start_and_sets(extra: dict[str, Any], states: Labels) -> dict[str, Any]:
    sets = {name: metadata.positions(members, len(states)) for name, members in extra["sets"].items()}
    start = None
    if extra["start"] is not None:
        possible = (states[at] for at in metadata.positions(extra["start"]["states"], len(states)))
        start = start_distribution(states, dict(zip(possible, extra["start"]["probabilities"], strict=True)))
    return {"start": start, "sets": sets}


def label_column(labels: Labels) -> pl.Series:
    """Integers or text if all labels are, and otherwise each label's JSON, which unlike its text never varies."""
    if all(type(label) is int and abs(label) < 2**63 for label in labels):
        return pl.Series(list(labels), dtype=pl.Int64)
    if all(isinstance(label, str) for label in labels):
        return pl.Series(list(labels), dtype=pl.String)
    return pl.Series([json.dumps(metadata.encode_label(label)) for label in labels], dtype=pl.String)


def label_codes(column: pl.Series, labels: Labels) -> Indices:
    if column.has_nulls():
        raise ValueError(f"the column {column.name!r} has a blank")
    return column.replace_strict(
        label_column(labels), pl.int_range(len(labels), dtype=pl.UInt32, eager=True)
    ).to_numpy()
