"""Read PRISM's explicit files: the transitions in .tra, with any .lab, .srew and .trew of the same name."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl

from mdpkit.formats.drn import require_supported, start_of
from mdpkit.formats.reward_table import matching_rows
from mdpkit.formats.source import Source, companions
from mdpkit.model.assemble import assemble
from mdpkit.model.builders.transitions import Transitions
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.support.arrays import Flags, Floats, Indices
from mdpkit.support.errors import ModelError
from mdpkit.support.files import PathLike


class _Lines:
    """A file's comments, its first line, and the other lines with their numbers."""

    def __init__(self, source: Source) -> None:
        self.name = source.name
        text = pl.Series("text", [source.read().decode("utf-8-sig", "replace")]).str.split("\n").explode()
        lines = text.str.strip_chars().to_frame().with_row_index("line", 1).filter(pl.col("text") != "")
        comment = pl.col("text").str.starts_with("#")
        self.comments, lines = "\n".join(lines.filter(comment)["text"]), lines.filter(~comment)
        if lines.is_empty():
            raise ModelError(f"{self.name} is empty. Export it again.")
        self.first, self.rest = lines["text"][0], lines[1:]

    def where(self, row: int) -> str:
        return f"{self.name}, line {self.rest['line'][int(row)]}"

    def refuse(self, rows: Flags, cause: str) -> None:
        for row in np.flatnonzero(rows)[:1]:
            raise ModelError(f"{self.where(row)}: {cause}, in {self.rest['text'][int(row)][:80]!r}.")

    def counts(self, *sizes: int) -> list[int]:
        """The numbers on the first line, of which the last counts the other lines."""
        words = self.first.split()
        if len(words) not in sizes or not all(re.fullmatch("[0-9]{1,30}", word) for word in words):
            raise ModelError(
                f"{self.name}: expected {sizes[0]} counts on the first line, but it is {self.first[:80]!r}."
            )
        if int(words[-1]) != self.rest.height:
            raise ModelError(f"{self.name}: the first line promises {words[-1]} rows, but {self.rest.height} follow.")
        return list(map(int, words))

    def columns(self, *names: str, named: bool = False) -> tuple[list[Indices], Floats]:
        """Whole numbers for all `names` but the last, which is any number. An action's name may follow if `named`."""
        pattern = r"([0-9]+)\s+" * (len(names) - 1) + r"([^\s/]+)(?:/([0-9]+))?" + (r"(?:\s+[A-Za-z_]\S*)?" * named)
        *whole, top, bottom = self.rest["text"].str.extract_groups(f"^{pattern}$").struct.unnest()
        whole = [column.cast(pl.UInt32, strict=False) for column in whole]
        value = top.cast(pl.Float64, strict=False) / bottom.cast(pl.Float64).fill_null(1)
        sound = np.all([column.is_not_null().to_numpy() for column in whole], axis=0) & np.isfinite(value.to_numpy())
        self.refuse(~sound, f"expected {' '.join(names).upper()}")
        return [column.to_numpy() for column in whole], value.to_numpy()


def read_prism(source: Source, rewards: PathLike | None, reward_model: str | None, rescale: bool) -> MDP:
    lines = _Lines(source)
    if kind := re.search(r"# Transitions \((\w+)\)", lines.comments) or re.fullmatch("([A-Za-z]+)", lines.first):
        require_supported(kind[1], source.name)
    n_states, *choices, _ = lines.counts(3, 2)
    keys = ("state", "choice", "target") if choices else ("state", "target")
    (state, *chosen, target), probability = lines.columns(*keys, "probability", named=True)
    action = chosen[0] if choices else np.zeros_like(state)
    lines.refuse(np.maximum(state, target) >= min(n_states, 2**32 - 1), f"a state is beyond the {n_states} promised")
    lines.refuse(action >= len(state), "the choices of a state must count up from 0")
    if n_states > 2 * len(state):
        raise ModelError(f"{source.name}: the first line promises {n_states} states, but most of them have no rows.")
    labels = Labels(range(n_states)), Labels(range(int(action.max(initial=0)) + 1))
    transitions = Transitions(*labels, state, action, target, probability, np.zeros(len(state)), lines.where)

    beside = {kind: Source(path) for kind, path in companions(source.path).items()}
    sets = _sets(_Lines(beside.pop(".lab")), n_states) if ".lab" in beside else {}
    files = list(beside.values()) if rewards is None else [Source(rewards)]
    if reward_model is not None and not files:
        raise ModelError(f"{source.name} has no .srew or .trew file beside it, so no reward model {reward_model!r}.")
    for file in files:
        transitions = replace(transitions, reward=transitions.reward + _rewards(file, transitions, keys, reward_model))
    draft = transitions.draft(rescale=rescale)
    if choices and choices[0] != len(draft.action):
        raise ModelError(
            f"{source.name}: the first line promises {choices[0]} choices, but {len(draft.action)} follow."
        )
    numbered = [] if files else list(companions(source.path, "1").values())  # PRISM numbers several reward structures.
    unchosen = (
        f"{source.name} has several files of rewards, such as {numbered[0]}. Choose with --rewards."
        if numbered
        else None
    )
    return MDP(assemble(draft, unchosen=unchosen), start=start_of(sets, n_states), sets=sets)


def _rewards(source: Source, transitions: Transitions, keys: tuple[str, ...], reward_model: str | None) -> Floats:
    if source.suffix not in (".srew", ".trew"):
        raise ModelError(f"{source.name}: the rewards of a .tra file are in a .srew or a .trew file.")
    lines, keys = _Lines(source), ("state",) if source.suffix == ".srew" else keys
    named = re.search(r'# Reward structure "(.*)"', lines.comments)
    if named and reward_model not in (None, named[1]):
        raise ModelError(f"{source.name} holds the reward model {named[1]!r}, not {reward_model!r}. Use --rewards.")
    if lines.counts(max(len(keys), 2))[0] != len(transitions.states):
        raise ModelError(f"{source.name} is not for a model of {len(transitions.states)} states. Export both again.")
    columns, amounts = lines.columns(*keys, "reward")
    wanted = {"state": transitions.state, "choice": transitions.action, "target": transitions.successor}
    row, again = matching_rows([wanted[key] for key in keys], columns)
    lines.refuse(again, "this reward is given twice")
    lines.refuse(~np.isin(np.arange(len(amounts)), row), "no transition matches this reward")
    return np.append(amounts, 0.0)[row]


def _sets(lines: _Lines, n_states: int) -> dict[str, Indices]:
    if not re.fullmatch(r'([0-9]+="[^"]*"\s*)+', lines.first):
        raise ModelError(f'{lines.name}: expected labels such as 0="init", but the first line is {lines.first[:80]!r}.')
    names, members = dict(re.findall(r'([0-9]+)="([^"]*)"', lines.first)), defaultdict(list)
    for row, text in enumerate(lines.rest["text"]):
        found = re.fullmatch(r"([0-9]{1,10})\s*:(.*)", text)
        if not found or int(found[1]) >= n_states or not names.keys() >= set(found[2].split()):
            lines.refuse(np.arange(row + 1) == row, "expected STATE: LABELS, with a state and labels that exist")
        else:
            for number in found[2].split():
                members[names[number]].append(int(found[1]))
    return {name: np.unique(np.array(members[name], np.uint32)) for name in names.values()}
