"""Save a long solve now and then, and take it up again."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from time import monotonic
from typing import Any, cast
from zipfile import BadZipFile

import numpy as np

from mdpkit.arrays import Floats, Integers, unsigned
from mdpkit.compiler import inlined, kernel
from mdpkit.errors import ModelError
from mdpkit.files import PathLike, replacing, require_writable
from mdpkit.large.blocks import on_threads
from mdpkit.large.model import Share
from mdpkit.model.dynamics import Dynamics

_FORMAT = "mdpkit checkpoint 1"
_ODD = unsigned(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Checkpoint:
    """A file that a solve saves its progress to `every` so many seconds, and resumes from if it exists."""

    path: PathLike
    _: KW_ONLY
    every: float = 60

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise TypeError(f"A checkpoint is the name of a file, not a {type(self.path).__name__}.")
        if not (isinstance(self.every, Real) and self.every >= 0):
            raise ModelError(f"The time between checkpoints is {self.every!r}. It must be 0 seconds or more.")


class Keeper:
    """Reads and writes a checkpoint, if there is one. Of a team, only the first member touches the file."""

    def __init__(self, checkpoint: Checkpoint | None, share: Share, task: str, final: Floats | None = None) -> None:
        """Saved work serves only the same rows, the same `task`, and the same `final` values."""
        self._checkpoint, self._share = checkpoint, share
        if checkpoint is not None:
            if share.team.rank == 0:
                require_writable(checkpoint.path)
            digest = hashlib.sha256(b"" if final is None else final.data).hexdigest()
            self._identity = {"format": _FORMAT, "model": _fingerprint(share), "task": task, "final": digest}
        self._last = monotonic()

    def is_due(self, *, last: bool = False) -> bool:
        if self._checkpoint is None:
            return False
        return last or self._share.team.from_all(monotonic() - self._last >= self._checkpoint.every)[0]

    def save(self, arrays: dict[str, Any]) -> None:
        assert self._checkpoint is not None
        if self._share.team.rank == 0:
            with replacing(self._checkpoint.path) as file:
                np.savez(file, **cast("Any", arrays | self._identity))
        self._last = monotonic()

    def load(self) -> dict[str, Any] | None:
        if self._checkpoint is None or self._share.team.rank or not os.path.exists(self._checkpoint.path):
            return None
        name, remedy = os.fspath(self._checkpoint.path), "Choose another name, or delete it to start afresh."
        try:
            with open(name, "rb") as file:
                saved = dict(np.lib.npyio.NpzFile(file))
            differs = {key for key, own in self._identity.items() if str(saved[key]) != own}
        except (BadZipFile, EOFError, KeyError, NotImplementedError, ValueError):
            differs = {"format"}
        if "format" in differs:
            raise ModelError(f"{name} is damaged, or is not a checkpoint. {remedy}")
        if "model" in differs:
            raise ModelError(f"{name} is a checkpoint of another model. {remedy}")
        if differs:
            other = f"{saved['task']}, not {self._identity['task']}" if "task" in differs else "other terminal values"
            raise ModelError(f"{name} is a checkpoint for {other}. {remedy}")
        return saved

    def keep_values(self, own: Callable[[], Floats], *, last: bool = False) -> None:
        """Values only ever serve as a start, so no bound depends on what is saved here."""
        if self.is_due(last=last):
            self.save({"values": self._share.team.gathered(own(), self._share.shares)})

    def kept_values(self) -> Floats | None:
        saved, team = self.load(), self._share.team
        if not team.from_all(saved is not None)[0]:
            return None
        return team.scattered(saved["values"] if saved else None, self._share.shares)


def _fingerprint(share: Share) -> str:
    """A sum of the states' hashes, which is the same however the rows are kept, cut up and shared out."""

    def of_chunk(chunk: range) -> int:
        total = 0
        for states, dynamics, reward, action in share.source.blocks(chunk):
            total += int(_hash(states.start, dynamics, reward, np.searchsorted(share.whole.actions, action)))
        return total

    return f"{sum(share.team.from_all(sum(on_threads(of_chunk, share.chunks)))) % 2**64:016x}"


@inlined
def _mixed(key: int, number: int) -> int:
    key = (key ^ unsigned(number)) * _ODD
    key = (key ^ (key >> unsigned(32))) * _ODD
    return key ^ (key >> unsigned(29))


@kernel
def _hash(first: int, dynamics: Dynamics, reward: Floats, code: Integers) -> int:
    total, reward_bits, bits = unsigned(0), reward.view(np.uint64), dynamics.probability.view(np.uint64)
    for state in range(len(dynamics.first_pair) - 1):
        key = _mixed(_ODD, first + state)
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + 1]):
            key, row = _mixed(_mixed(key, code[pair]), reward_bits[pair]), dynamics.row[pair]
            for k in range(dynamics.first_outcome[row], dynamics.first_outcome[row + 1]):
                key = _mixed(key, _mixed(_mixed(_ODD, dynamics.successor[k]), bits[k]))
        total += key
    return total
