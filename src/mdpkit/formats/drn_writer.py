"""Write DRN that Storm reads. What DRN has no place for goes into a comment, which Storm skips."""

import re
from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl

from mdpkit.formats import metadata
from mdpkit.formats.drn import COMMENT, positions_within
from mdpkit.formats.frames import write_buffered
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.support.arrays import owners


def drn_losses(model: MDP) -> Iterator[str]:
    given = model.table.metric.by_outcome
    if given is not None and (given != given[model.table.first_reward[owners(model.table.first_reward)]]).any():
        yield "the rewards of single outcomes (their mean is kept)"
    if model.start is not None and np.ptp(model.start[model.start > 0]) > 0:
        yield "the probabilities of the start states"
    if lost := [name for name in model.set_positions if not _fits(model, name)]:
        yield f"the sets {lost}"


def _fits(model: MDP, name: str) -> bool:
    if name == "init":
        return model.start is not None and np.array_equal(
            np.sort(model.set_positions[name]), np.flatnonzero(model.start)
        )
    return bool(name) and name.isprintable() and '"' not in name


def write_drn(model: MDP, states: Labels, actions: Labels, file: IO[bytes]) -> None:
    dynamics = model.dynamics
    terminal = np.flatnonzero(dynamics.action_counts() == 0)
    sets = {name: members for name, members in model.set_positions.items() if _fits(model, name)}
    added = {"init": np.array([0]) if model.start is None else np.flatnonzero(model.start), "deadlock": terminal}
    position = positions_within(dynamics.first_pair)[1]
    description = metadata.dumps(
        states=metadata.encode_labels(states),
        actions=metadata.encode_labels(actions),
        **({} if np.array_equal(position, model.choices.action) else {"action": model.choices.action.tolist()}),
        terminal=terminal.tolist(),
        start=model.start is not None,
        costs=model.costs,
        sets=list(sets),
        added=[name for name in added if name not in sets],
    )
    file.write(
        f"{COMMENT}{description}\n@type: MDP\n@parameters\n\n@reward_models\n{'cost' if model.costs else 'reward'} \n"
        f"@nr_states\n{len(states)}\n@nr_choices\n{model.n_pairs + len(terminal)}\n@model\n".encode()
    )

    labels = np.full(len(states), "", object)
    for name, members in (added | sets).items():
        labels[members] += f" {name}" if re.fullmatch(r"\w+", name) else f' "{name}"'
    state, (first_outcome, successor, probability) = owners(dynamics.first_pair), dynamics.outcomes()
    pair = owners(first_outcome)
    outcomes = pl.DataFrame({"state": state[pair], "action": position[pair], "to": successor, "chance": probability})
    merged = outcomes.group_by("state", "action", "to").agg(pl.sum("chance"))
    heads = pl.DataFrame({"labels": labels.tolist()}).with_row_index("state")
    loops = pl.DataFrame({"state": terminal}).with_columns(action=0)  # Storm wants every state to have an action.
    pairs = pl.DataFrame({"state": state, "action": position, "reward": model.rewards})
    lines = [
        heads.with_columns(text=pl.format("state {} [0]{}", "state", "labels")),
        loops.with_columns(text=pl.format("\taction 0 [0]\n\t\t{} : 1", "state")),
        pairs.with_columns(text=pl.format("\taction {} [{}]", "action", "reward")),
        merged.with_columns(text=pl.format("\t\t{} : {}", "to", "chance")),
    ]
    text = pl.concat(lines, how="diagonal_relaxed").sort("state", "action", "to", nulls_last=False).select("text")
    for part in text.iter_slices(200_000):
        write_buffered(file, part.write_csv, include_header=False, quote_style="never")
