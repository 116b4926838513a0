"""Which files go with PRISM's .tra file. Each reward structure is split between a .srew and a .trew file."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from mdpkit.formats.source import Source, suffix_of
from mdpkit.support.errors import ModelError
from mdpkit.support.files import PathLike

_REWARDS = (".srew", ".trew")


def beside(path: str, suffix: str, number: str = "") -> str | None:
    """The file with the name of `path`, and perhaps a `number`, that ends in `suffix`; or None."""
    stem = re.sub(r"(?i)\.\w+(\.gz)?$", "", path) + number
    return next(filter(os.path.isfile, (stem + suffix, f"{stem}{suffix}.gz", stem + suffix.upper())), None)


def companions(path: str) -> list[str | None]:
    """All the files that may be read with `path`."""
    if suffix_of(path) != ".tra":
        return []
    return [beside(path, ".lab"), *(file for files in _reward_files(path).values() for file in files)]


def reward_structures(model: Source, given: Sequence[PathLike]) -> dict[str, list[Source]]:
    """The files of each reward structure of `model`, by name: those `given`, or else those beside it.

    A structure with no name goes by the number in its files' names, or by "".
    """
    found = _reward_files(model.path)
    groups = {"": _completed([os.fspath(path) for path in given], found, model.encoding)} if given else found
    structures = defaultdict(list)
    for number, paths in groups.items():
        names = {file: _structure_in(file) for file in (Source(path, model.encoding) for path in paths)}
        declared = set(filter(None, names.values()))
        shared = declared.pop() if len(declared) == 1 else number
        for file, name in names.items():
            structures[name or shared].append(file)
    for files in structures.values():
        if len({file.suffix for file in files}) < len(files):
            listed = " and ".join(file.name for file in files)
            raise ModelError(f"{listed} are not one reward structure, which is one .srew and one .trew file at most.")
    return structures


def _reward_files(path: str) -> dict[str, list[str]]:
    """Those beside `path`, by the number in their names. PRISM numbers them from 1 if it has several structures."""
    found = {"": _parts(path, "")}
    for number in map(str, count(1)):
        if beside(path, ".tra", number) or not (files := _parts(path, number)):  # model1.tra owns model1.srew.
            break
        found[number] = files
    return {number: files for number, files in found.items() if files}


def _parts(path: str, number: str) -> list[str]:
    return [file for suffix in _REWARDS if (file := beside(path, suffix, number))]


def _completed(given: list[str], found: dict[str, list[str]], encoding: str) -> list[str]:
    """Half of a structure brings in its other half."""
    for path in given:
        if suffix_of(path) not in _REWARDS:
            raise ModelError(f"{path}: the rewards of a .tra file are in a .srew or a .trew file.")
    if len(given) > 1 or len(halves := _parts(given[0], "")) < 2:
        return given
    first, second = (_structure_in(Source(path, encoding)) for path in halves)
    is_numbered = any(os.path.samefile(halves[0], files[0]) for number, files in found.items() if number)
    return halves if first == second and (first or is_numbered) else given


def _structure_in(file: Source) -> str:
    named = re.search(r'# Reward structure "(.*)"', next(file.text()))
    return named[1] if named else ""
