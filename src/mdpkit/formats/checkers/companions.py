"""The files that PRISM writes beside a .tra file."""

import os
import re

from mdpkit.formats.source import suffix_of


def companions(path: str, number: str = "") -> dict[str, str]:
    """The files that go with the .tra file `path`, by extension."""
    if suffix_of(path) != ".tra":
        return {}
    stem = re.sub(r"(?i)\.tra(\.gz)?$", "", path) + number
    names = [(kind, stem + end) for kind in (".lab", ".srew", ".trew") for end in (kind.upper(), f"{kind}.gz", kind)]
    return {kind: name for kind, name in names if os.path.isfile(name)}
