"""Writing for people. Whatever users typed is shown as text: nothing here obeys markup or control characters."""

import io
import logging
import math
import re
import shutil
import sys
import threading
import time
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Self

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")  # Gymnasium paints its warnings.


def plain(text: object) -> str:
    """`text` on one line, with each control character spelled out as in Python."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(line: object = "") -> None:
    """Write a line of results to standard output."""
    print(plain(line))


def note(line: object = "") -> None:
    """Write a line to standard error, in place of any status that is shown."""
    Status.paint("", then=f"{plain(line)}\n")


@contextmanager
def library_notes() -> Iterator[None]:
    """Show each of the library's warnings and log messages once, as a plain note."""
    seen: set[str] = set()

    def show(message: object, *_: object) -> None:
        if (text := str(message)) not in seen:
            seen.add(text)
            note(f"Note: {_COLOURS.sub('', text)}")

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            show(record.getMessage())

    logger, handler = logging.getLogger("mdpkit"), Handler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show  # type: ignore[assignment]
            yield
    finally:
        logger.removeHandler(handler)


def show_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = (), file: IO[str] | None = None
) -> None:
    """Write aligned columns to standard output. Those named in `right` are aligned to the right."""
    from rich.cells import cell_len

    lines = [["" if cell is None else plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [
            gap + cell if name in right else cell + gap for name, cell, gap in zip(header, line, gaps, strict=True)
        ]
        print("  ".join(cells).rstrip(), file=file)


@contextmanager
def data_output() -> Iterator[IO[bytes]]:
    """Standard output for UTF-8 data, such as CSV. On a terminal, control characters are spelled out."""
    sys.stdout.flush()
    if not sys.stdout.isatty():
        yield sys.stdout.buffer
        return
    yield (held := io.BytesIO())
    for line in held.getvalue().decode().removesuffix("\n").split("\n"):
        say(line)


class Status:
    """A line on a terminal's standard error that says what long work is doing, and goes when it is done.

    Use it in a `with` block, and set `text` as often as you like.
    """

    DELAY = 0.5
    _painted, _painting = 0, threading.Lock()

    def __init__(self, text: str) -> None:
        self.text = text
        self._done = threading.Event()
        self._painter = threading.Thread(target=self._keep_painting, daemon=True)

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._painter.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        if self._painter.is_alive():
            self._painter.join()

    def closing(self, width: float, wanted: float) -> None:
        """Tell the progress of a solve."""
        if math.isfinite(width):
            self.text = f"Solving: the bounds are {width:.1e} wide, closing to {wanted:.1e}"

    @classmethod
    def paint(cls, line: str, then: str = "") -> None:
        """Rub out the last status, and write `line` in its place."""
        with cls._painting:
            eraser = f"\r{'':{cls._painted}}\r" if cls._painted else ""
            print(eraser + line + then, end="", file=sys.stderr, flush=True)
            cls._painted = len(line)

    def _keep_painting(self) -> None:
        started, width = time.monotonic(), shutil.get_terminal_size().columns - 1
        if self._done.wait(self.DELAY):
            return
        while not self._done.is_set():
            self.paint(f"{time.monotonic() - started:.0f} s  {plain(self.text)}"[:width])
            self._done.wait(0.1)
        self.paint("")
