"""The library's options, as the command line spells them."""

import shlex
from collections.abc import Mapping


def as_flag(name: str, value: object) -> str:
    """The flag for the Python keyword `name`, with its `value` unless that is `...` or True."""
    flag = f"--{'metric' if name == 'metrics' else name.replace('_', '-')}"
    if value is ... or value is True:
        return flag
    if isinstance(value, Mapping):
        entries = {key: "<".join(entry) if isinstance(entry, list) else entry or "" for key, entry in value.items()}
        return f"{flag} " + shlex.quote(",".join(f"{key}={entry}" for key, entry in entries.items()))
    if isinstance(value, list):
        return " ".join(f"{flag} {entry}" for entry in value or ["''"])
    return f"{flag} {value}"
