"""Time work, in this process or (on Linux) in one that can be cut off and its memory measured, and print tables."""

import ctypes
import multiprocessing
import platform
import re
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter
from typing import Any, NamedTuple

from mdpkit.support.threads import thread_count

SETTING_UP = 90
"""The seconds allowed for compiling, preparing and building."""


class Timing(NamedTuple):
    build: float
    solve: float
    memory: float
    """Peak megabytes above what the input takes."""
    answer: Any


def _megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _child(pipe, contestant, warm_up, given, repeats):
    prepare, build, solve = contestant
    solve(build(prepare(warm_up)))
    prepared = prepare(given)
    ctypes.CDLL(None).malloc_trim(0)  # Or memory freed after the warm-up would be reused unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _megabytes("VmRSS")
    for _ in range(repeats):
        started = perf_counter()
        built = build(prepared)
        ready = perf_counter()
        pipe.send(None)
        answer = solve(built)
        finished = perf_counter()
        pipe.send(Timing(ready - started, finished - ready, _megabytes("VmHWM") - before, answer))
        del built, answer
        if finished - started > 1:
            break
    pipe.close()


def measure(contestant, warm_up, given, *, limit=60.0, repeats=5):
    """The best of a few runs, each on a freshly built model; None if solving takes over `limit` seconds.

    A contestant is three functions: `prepare` puts the input in its favourite form, untimed; `build` and `solve`.
    """
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_child, args=(theirs, contestant, warm_up, given, repeats))
    process.start()
    theirs.close()
    runs = []
    try:
        while ours.poll(SETTING_UP) and ours.recv() is None and ours.poll(limit):
            runs.append(ours.recv())
    except EOFError:
        process.join()
        if process.exitcode:
            raise RuntimeError("A contestant failed.") from None
    process.kill()
    process.join()
    if not runs:
        return None
    return Timing(min(r.build for r in runs), min(r.solve for r in runs), runs[0].memory, runs[0].answer)


def fastest(peers, warm_up, given, limit):
    """The name and timing of the peer that solves fastest. Each is cut off once it is far behind the best so far."""
    best = None, None
    for name, contestant in peers.items():
        timing = measure(contestant, warm_up, given, limit=limit if best[1] is None else 2 * limit + 0.05)
        if timing and timing.solve < limit:
            best, limit = (name, timing), timing.solve
    return best


def best_time(work, repeats=5, *, within=float("inf")):
    """The least seconds that `work` takes in this process, and its result.

    It runs once to warm up, and then `repeats` times, or as often as fits `within` so many seconds.
    """
    times = []
    while len(times) < 2 or (len(times) <= repeats and sum(times[1:]) < within):
        started = perf_counter()
        result = work()
        times.append(perf_counter() - started)
    return min(times), result


def print_header(packages, columns):
    versions = ", ".join(f"{name} {version(name)}" for name in ("mdpkit", "numba", *packages))
    print(f"Python {platform.python_version()}, {thread_count()} threads, {versions}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def print_summary(title, ratios):
    print(f"\n{title}: geometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x")
