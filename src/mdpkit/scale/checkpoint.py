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

from mdpkit.model.mdp import MDP
from mdpkit.planning.objectives.objective import Objective
from mdpkit.scale.blocks import Block
from mdpkit.scale.hashing import hash_of
from mdpkit.scale.partition import stored_partition
from mdpkit.scale.source import BlockRows
from mdpkit.support.arrays import Floats
from mdpkit.support.communicator import ALONE
from mdpkit.support.errors import ModelError
from mdpkit.support.files import PathLike, replacing, require_writable
from mdpkit.support.threads import on_threads

_FORMAT = "mdpkit checkpoint 1"


@dataclass(frozen=True)
class Checkpoint:
    """A file that a solve saves its progress to, and resumes from if it exists. It never changes how that solves.

    Args:
        path: The file.
        every: The seconds between saves.
    """

    path: PathLike
    _: KW_ONLY
    every: float = 60

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise TypeError(f"A checkpoint is the name of a file, not a {type(self.path).__name__}.")
        if not (isinstance(self.every, Real) and self.every >= 0):
            raise ModelError(f"The time between checkpoints is {self.every!r}. It must be 0 seconds or more.")


class CheckpointFile:
    """Reads and writes the `checkpoint` of one solve. Of several ranks, only the first touches the file."""

    def __init__(self, checkpoint: Checkpoint | PathLike, model: MDP, objective: Objective) -> None:
        self._checkpoint = checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
        self._model, self._task = model, f"the {'least' if objective.minimize else 'greatest'} {objective}"
        self._ranks = model.source.partition.communicator if isinstance(model.source, BlockRows) else ALONE
        if self._ranks.rank == 0:
            require_writable(self._checkpoint.path)

    def load(self, details: str = "", final: Floats | None = None) -> dict[str, Any] | None:
        """Saved work serves only the same rows, the same task with the same `details`, and the same `final` values."""
        digest = hashlib.sha256(b"" if final is None else final.data).hexdigest()
        self._identity = {
            "format": _FORMAT,
            "model": self._fingerprint(),
            "task": self._task + details,
            "final": digest,
        }
        self._last = monotonic()
        if self._ranks.rank or not os.path.exists(self._checkpoint.path):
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

    def offer(self, arrays: Callable[[], dict[str, Any]], *, last: bool = False) -> None:
        """Save the `arrays` if it is time to, or if they are the `last`."""
        if last or self._ranks.allgather(monotonic() - self._last >= self._checkpoint.every)[0]:
            saved = arrays() | self._identity
            if self._ranks.rank == 0:
                with replacing(self._checkpoint.path) as file:
                    np.savez(file, **cast("Any", saved))
            self._last = monotonic()

    def _fingerprint(self) -> str:
        """A hash of all rows, with actions known by their order."""
        model = self._model
        if isinstance(model.source, BlockRows):
            partition = model.source.partition
        else:
            everything = range(len(model.states))
            rows = Block(everything, model.dynamics, model.rewards, model.choices.action)
            partition = stored_partition(rows, model.states, ALONE, [everything])

        def of_chunk(chunk: range) -> int:
            blocks, actions = partition.source.blocks(chunk), partition.whole.actions
            return sum(hash_of(block._replace(action=np.searchsorted(actions, block.action))) for block in blocks)

        return f"{sum(self._ranks.allgather(sum(on_threads(of_chunk, partition.chunks)))) % 2**64:016x}"
