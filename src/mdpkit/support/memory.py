"""Refuse work that cannot fit, before trying to allocate for it."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from mdpkit.support.errors import ModelError


@cache
def total_memory() -> float:
    """The bytes that this machine has, or its container allows."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(ValueError, OSError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def require_memory(needed: float, what: str) -> None:
    if needed > total_memory():
        sizes = f"it needs at least {needed / 1e9:,.1f} GB of memory, and there are {total_memory() / 1e9:,.1f} GB"
        raise ModelError(f"{what} is too large for this machine: {sizes}.")
