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

from mdpkit.large.blocks import on_threads
from mdpkit.large.hashing import hash_of
from mdpkit.large.model import Share
from mdpkit.support.arrays import Floats
from mdpkit.support.errors import ModelError
from mdpkit.support.files import PathLike, replacing, require_writable

_FORMAT = "mdpkit checkpoint 1"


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
    """With actions known by their order, as in a stored model."""

    def of_chunk(chunk: range) -> int:
        blocks = share.source.blocks(chunk)
        return sum(hash_of(b._replace(action=np.searchsorted(share.whole.actions, b.action))) for b in blocks)

    return f"{sum(share.team.from_all(sum(on_threads(of_chunk, share.chunks)))) % 2**64:016x}"
