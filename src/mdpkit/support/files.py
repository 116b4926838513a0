"""Write a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from mdpkit.support.errors import ModelError

PathLike = str | os.PathLike[str]

unfinished: set[Path] = set()
"""The drafts now being written, for a process that must leave without unwinding."""


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` once the block has finished, and vanishes if it fails."""
    if os.path.exists(path) and not os.path.isfile(path):  # A device or a pipe must not be replaced.
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.part")
    unfinished.add(draft)
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
        _sync_folder(target.parent)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
        unfinished.discard(draft)


def _sync_folder(folder: Path) -> None:
    """Until then, a power cut may bring back the old file. Windows and some file systems cannot do this."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def require_writable(path: PathLike) -> None:
    """Raise `ModelError` if no file can be written at `path`."""
    folder = Path(path).resolve().parent
    if os.path.isdir(path):
        raise ModelError(f"{os.fspath(path)} is a folder. Give the name of a file.")
    if not os.path.exists(path) and not folder.is_dir():
        raise ModelError(f"{os.fspath(path)} cannot be written: the folder {folder} does not exist.")
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise ModelError(f"{os.fspath(path)} cannot be written: permission is denied.")


def check_output(output: PathLike | None, *inputs: PathLike | None) -> None:
    """Raise if `output` cannot be written, or is one of `inputs` under any name. The input "-" is standard input."""
    if output is None:
        return
    for path in filter(None, inputs):
        with suppress(OSError):  # An input that is missing is its reader's to report.
            if os.path.isfile(output) and os.path.samestat(os.stat(output), os.stat(0 if path == "-" else path)):
                raise ModelError(f"{os.fspath(output)} is an input, and would be overwritten. Choose another name.")
    require_writable(output)


def require_distinct(*outputs: PathLike | None) -> None:
    """Raise `ModelError` if two of `outputs` are the same file."""
    paths = [Path(path).resolve() for path in outputs if path]
    for path in paths:
        if paths.count(path) > 1:
            raise ModelError(f"Two of the outputs are named {path.name}, so one would overwrite the other.")
