"""Read Storm's DRN files. The header's counts are only compared with what is found, and size nothing."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mdpkit.formats import drn_scan, metadata
from mdpkit.formats.digits import NEWLINE, powers_of_ten
from mdpkit.formats.source import Source
from mdpkit.model.assemble import Draft, assemble
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.support.arrays import Floats, Indices, offsets
from mdpkit.support.errors import ModelError

COMMENT = "// mdpkit "
"""Starts the comment that holds what DRN has no place for, such as the labels of states."""

_SMALL = 20_000
_SECTIONS = ("type", "value_type", "parameters", "reward_models", "nr_states", "nr_choices")


def require_supported(kind: str, name: str) -> None:
    if kind.upper() not in ("MDP", "DTMC"):
        raise ModelError(f"{name}: the model type {kind[:40]!r} is not supported. Only MDP and DTMC are.")


def start_of(sets: dict[str, Indices], n_states: int) -> Floats | None:
    """The states labelled "init" are equally likely."""
    initial = sets.get("init", np.empty(0, np.uint32))
    return np.bincount(initial, minlength=n_states) / len(initial) if len(initial) else None


def positions_within(first_pair: Indices) -> tuple[Labels, Indices]:
    """The actions, where each is named by its position within its state."""
    counts = np.diff(first_pair)
    action = np.arange(first_pair[-1], dtype=np.uint32) - np.repeat(first_pair[:-1], counts)
    return Labels(range(counts.max(initial=0))), action


def read_drn(source: Source, reward_model: str | None, rescale: bool) -> MDP:
    data, name = source.read(), source.name
    found = re.search(rb"@model[ \t]*\r?\n", data)
    if not found:
        raise ModelError(f"{name} has no line @model, so it is not a DRN file.")
    top = data[: found.start()].decode("utf-8-sig", "replace")
    header = _header(top, name)
    models = header.get("reward_models", "").split() or [""] * (_has_unnamed_rewards(data, found.end()))
    unchosen = f"{name} has the reward models {models}. Choose one with --reward-model (reward_model=)."
    if reward_model is not None and reward_model not in models:
        raise ModelError(f"{name} has no reward model {reward_model!r}. Its reward models are {models}.")
    column = models.index(reward_model) if reward_model is not None else 0 if len(models) == 1 else -1

    def line_at(offset: int) -> str:
        return f"{name}, line {data.count(NEWLINE, 0, offset) + 1}"

    body = _scan(data if data.endswith(b"\n") else data + b"\n", found.end(), len(models), column, line_at)
    n_states = len(body.first_pair) - 1
    for section, count in ("nr_states", n_states), ("nr_choices", len(body.reward)):
        if header.get(section, str(count)) != str(count):
            raise ModelError(f"{name}: @{section} is {header[section][:40]}, but {count} follow. Is the file whole?")

    def locate(outcome: int) -> str:
        for count, line in enumerate(re.compile(rb"(?m)^[ \t]*[0-9]+[ \t]*:").finditer(data, found.end())):
            if count == outcome:
                return line_at(line.start())
        return name

    actions, action = positions_within(body.first_pair)
    outcomes = body.first_outcome, body.successor, body.probability, body.reward
    draft = Draft(Labels(range(n_states)), actions, body.first_pair, action, *outcomes, rescale=rescale, locate=locate)
    sets = _sets(body)
    start, costs = start_of(sets, n_states), False
    if comment := re.search(f"(?m)^{COMMENT}(.*)", top):
        with metadata.opened(comment[1], name) as extra:
            draft, costs = _relabelled(draft, extra), bool(extra["costs"])
            sets = {label: sets.get(label, np.empty(0, np.uint32)) for label in [*extra["sets"], *sets]}
            sets = {label: members for label, members in sets.items() if label not in extra["added"]}
            start = start if extra["start"] else None
    return MDP(
        assemble(draft, costs=costs, unchosen=unchosen if models and column < 0 else None), start=start, sets=sets
    )


def _has_unnamed_rewards(data: bytes, start: int) -> bool:
    return bool(re.compile(rb"\s*state\s+0\s*\[").match(data, start))


def _header(top: str, name: str) -> dict[str, str]:
    sections = re.findall(r"@(\w+):?([^@]*)", re.sub(r"(?m)^\s*//.*", "", top))
    header = {section: text.strip() for section, text in sections}
    if "type" not in header or "nr_states" not in header:
        raise ModelError(f"{name}: the header lacks @type or @nr_states, so it is not a whole DRN file.")
    require_supported(header["type"], name)
    kind = "parametric" if header.get("parameters") else header.get("value_type", "double")
    if kind.lower() not in ("double", "rational", "exact"):
        raise ModelError(f"{name}: {kind[:40]!r} models are not supported. Export one whose values are numbers.")
    for section in header.keys() - _SECTIONS:
        raise ModelError(f"{name}: the section @{section[:40]} is not supported.")
    return header


def _scan(data: bytes, start: int, n_rewards: int, column: int, line_at: Callable[[int], str]) -> drn_scan.Body:
    array = np.frombuffer(data, np.uint8)
    room = drn_scan.Body.with_room(int(np.count_nonzero(array == NEWLINE)) + 1, len(data))
    scan: Any = drn_scan.scan
    with np.errstate(all="ignore"):
        fault, at, *counts = (scan.function if len(data) < _SMALL else scan)(
            array, start, n_rewards, column, powers_of_ten(), room
        )
    if fault:
        line = data[at : data.index(b"\n", at)].strip()[:80].decode(errors="replace")
        raise ModelError(f"{line_at(at)}: {drn_scan.FAULTS[fault]}, but the line is {line!r}.")
    return room.trimmed(*counts)


def _sets(body: drn_scan.Body) -> dict[str, Indices]:
    with_text, parts = defaultdict(list), defaultdict[str, list[int]](list)
    for state, text in zip(body.labelled.tolist(), body.label_text.tobytes().split(b"\n"), strict=False):
        with_text[text].append(state)
    for text, states in with_text.items():
        for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', text.decode(errors="replace")):
            parts[quoted or bare] += states
    return {label: np.unique(np.array(states, np.uint32)) for label, states in parts.items()}


def _relabelled(draft: Draft, extra: dict[str, Any]) -> Draft:
    """Restore the labels, and take away the loops that stood in for terminal states."""
    states, actions = metadata.decode_labels(extra["states"]), metadata.decode_labels(extra["actions"])
    counts, terminal = np.diff(draft.first_pair), metadata.positions(extra["terminal"], len(draft.states))
    loops = draft.first_pair[terminal]
    loop_outcomes = draft.first_outcome[loops]
    idle = (counts[terminal] == 1).all() and (np.diff(draft.first_outcome)[loops] == 1).all()
    if not idle or (draft.successor[loop_outcomes] != terminal).any() or draft.rewards[loops].any():
        raise ValueError("a terminal state has gained actions")
    counts[terminal] = 0
    first_pair = offsets(counts)
    action = metadata.positions(extra.get("action", positions_within(first_pair)[1]), len(actions))
    if len(states) != len(draft.states) or len(action) != first_pair[-1]:
        raise ValueError("the numbers of states or actions differ")
    return replace(
        draft,
        states=states,
        actions=actions,
        first_pair=first_pair,
        action=action,
        first_outcome=offsets(np.delete(np.diff(draft.first_outcome), loops)),
        successor=np.delete(draft.successor, loop_outcomes),
        probability=np.delete(draft.probability, loop_outcomes),
        rewards=np.delete(draft.rewards, loops),
        locate=None,
    )
