"""What a solve tells of itself: its progress while it runs, and afterwards the work of each method."""

from collections.abc import Callable
from contextvars import ContextVar
from time import perf_counter
from typing import NamedTuple

Progress = Callable[[float, float], object]
"""Called now and then with the current width of the bounds, and the width that is wanted."""


class Effort(NamedTuple):
    """What one method did in a solve.

    Attributes:
        runs: How many times it ran: its sweeps, iterations or factorisations.
        work: Roughly, its multiplications. Unlike the seconds, this is the same in every run.
        seconds: The time that it took, together with the preparations for it.
    """

    runs: int
    work: float
    seconds: float


class Monitor:
    """Within its `with` block, it collects what is `record`ed, and passes what is `report`ed to `progress`."""

    def __init__(self, progress: Progress | None) -> None:
        if not (progress is None or callable(progress)):
            raise TypeError(f"progress must be a function of two numbers, not a {type(progress).__name__}.")
        self.progress, self.clock = progress, perf_counter()
        self.statistics: dict[str, Effort] = {}

    def __enter__(self) -> None:
        self._token = _current.set(self)

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)


_current: ContextVar[Monitor | None] = ContextVar("monitor", default=None)


def statistics() -> dict[str, Effort]:
    """What has been recorded in this solve."""
    monitor = _current.get()
    return monitor.statistics if monitor else {}


def record(method: str, work: float, runs: int = 1) -> None:
    """Note that `method` has just run. It is charged with the time since the last note."""
    if monitor := _current.get():
        before, now = monitor.statistics.get(method, (0, 0.0, 0.0)), perf_counter()
        monitor.statistics[method] = Effort(before[0] + runs, before[1] + work, before[2] + now - monitor.clock)
        monitor.clock = now


def report(width: float, wanted: float) -> None:
    """Tell the user's `progress` function how far the bounds have closed."""
    if (monitor := _current.get()) and monitor.progress:
        monitor.progress(float(width), float(wanted))
