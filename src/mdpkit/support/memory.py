"""Refuse work that cannot fit, before trying to allocate for it."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from mdpkit.support.errors import ModelError

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@cache
def total_memory() -> float:
    """The bytes that this machine has, or that its container or batch job allows."""
    import psutil

    return float(min([psutil.virtual_memory().total, *_group_limits()]))


def _group_limits() -> list[int]:
    """Those of the process's control group and of the groups above it, of which psutil knows nothing."""
    files, limits = [], []
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            groups = [Path(path.lstrip("/")), *Path(path.lstrip("/")).parents]
            if not controllers:  # Version 2.
                files += [_GROUPS / group / "memory.max" for group in groups]
            elif "memory" in controllers.split(","):
                files += [_GROUPS / "memory" / group / "memory.limit_in_bytes" for group in groups]
    for file in files:
        with suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return limits


def require_memory(needed: float, what: str) -> None:
    """Raise `ModelError`, naming `what`, unless there are the bytes `needed`."""
    if needed > 1e6 and needed > total_memory():  # Small work need not wait for psutil to load.
        sizes = f"it needs at least {needed / 1e9:,.1f} GB of memory, and there are {total_memory() / 1e9:,.1f} GB"
        raise ModelError(f"{what} is too large for this machine: {sizes}.")
