"""Run a serial kernel over blocks of a range on several threads. Unlike OpenMP, this survives `fork`."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from math import inf
from threading import current_thread
from typing import Any, TypeVar

from mdpkit.support.errors import ModelError

Item = TypeVar("Item")
Result = TypeVar("Result")
Other = TypeVar("Other")

_PREFIX = "mdpkit-kernel"

SMALLEST_BLOCK = 90_000
"""Waking a thread takes about as long as this many multiplications."""


@cache
def thread_count() -> int:
    """`MDPKIT_THREADS`, or else the number of cores that this process may use."""
    if setting := os.environ.get("MDPKIT_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise ModelError(f"MDPKIT_THREADS is {setting!r}. Set it to a positive whole number.")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), thread_name_prefix=_PREFIX)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _available() -> int:
    """Work inside the pool stays on its thread, or the workers could all end up waiting for each other."""
    return 1 if current_thread().name.startswith(_PREFIX) else thread_count()


def side_by_side(first: Callable[[], Result], second: Callable[[], Other], work: float) -> tuple[Result, Other]:
    """Call two functions, at once if their `work` is worth a thread."""
    if _available() == 1 or work < SMALLEST_BLOCK:
        return first(), second()
    pending = _pool().submit(copy_context().run, second)
    return first(), pending.result()


def on_threads(function: Callable[[Item], Result], items: Sequence[Item], work: float = inf) -> list[Result]:
    """`function` of each of `items`, in order. Threads share them out if their `work` in all is worth it."""
    if min(_available(), len(items)) <= 1 or work < 2 * SMALLEST_BLOCK:
        return list(map(function, items))
    return list(_pool().map(function, items))


def in_blocks(kernel: Callable[..., Result], count: int, work: float, *arguments: Any) -> list[Result]:
    """Call `kernel(start, stop, *arguments)` on blocks that cover `range(count)`, and list the results.

    `work` is roughly the number of multiplications in all, and decides how many threads are worth waking.
    """
    if work < 2 * SMALLEST_BLOCK or (blocks := min(_available(), count, int(work // SMALLEST_BLOCK))) <= 1:
        return [kernel(0, count, *arguments)]
    edges = [count * block // blocks for block in range(blocks + 1)]
    others = [_pool().submit(kernel, edges[b], edges[b + 1], *arguments) for b in range(1, blocks)]
    return [kernel(0, edges[1], *arguments), *(other.result() for other in others)]
