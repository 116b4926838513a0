"""How a command ends: its exit status, its errors, signals and closed pipes."""

import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from mdpkit.cli import terminal
from mdpkit.cli.flags import as_flag
from mdpkit.support import files
from mdpkit.support.errors import ModelError, NotCertified
from mdpkit.support.options import spelling_options

BAD_INPUT, NOT_CERTIFIED = 2, 3


def run(command: Callable[[], object]) -> int:
    """Run `command` on a thread of its own, leaving this one free to hear a signal during a long compiled call."""
    sys.stdout, sys.stderr = (s or open(os.devnull, "w") for s in (sys.stdout, sys.stderr))  # noqa: SIM115
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    ending: list[int | BaseException] = []

    def work() -> None:
        try:
            with terminal.library_notes(), spelling_options(as_flag):
                ending.append(status_of(command))
        except BaseException as bug:
            ending.append(bug)

    worker = threading.Thread(target=work, daemon=True)
    try:
        with _leaving_on_signals():
            worker.start()
            while worker.is_alive():
                worker.join(0.05)  # The signal may land on another thread, and would not end an endless wait.
    except KeyboardInterrupt:
        _leave_now(signal.SIGINT)
    if isinstance(ending[0], BaseException):
        raise ending[0]
    return ending[0]


def status_of(command: Callable[[], object]) -> int:
    """Run `command`, and report any bad input. Any other error is a bug, and is raised."""
    try:
        try:
            command()
        except SystemExit as end:
            if isinstance(end.__context__, BrokenPipeError):  # Typer has already silenced the streams.
                return 0
            sys.stdout.flush()
            return int(end.code or 0)
    except BrokenPipeError:
        _drop_output()
    except NotCertified as error:
        return _fail(str(error), NOT_CERTIFIED)
    except (ModelError, ModuleNotFoundError) as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("There is not enough memory for this. Use a smaller model, or a larger machine.")
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}.")
    return 0


def _fail(message: str, status: int = BAD_INPUT) -> int:
    terminal.note(f"Error: {message}")
    try:
        sys.stdout.flush()
    except OSError:
        _drop_output()
    return status


def _drop_output() -> None:
    """Python flushes standard output as it exits, and would complain a second time."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _leaving_on_signals() -> Iterator[None]:
    """Treat a request to end, or a closed terminal, as Ctrl-C is treated; unless the caller has other plans for it."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as restoring:
        for number in numbers:
            if is_main and signal.getsignal(number) == signal.SIG_DFL:
                restoring.callback(signal.signal, number, signal.signal(number, _leave_now))
        yield


def _leave_now(number: int, *_: object) -> None:
    """A compiled call cannot be stopped, so the process ends without waiting for it."""
    for draft in list(files.unfinished):
        with suppress(OSError):
            draft.unlink()
    with suppress(OSError):
        os.write(2, b"\nInterrupted.\n")
    os._exit(128 + number)
