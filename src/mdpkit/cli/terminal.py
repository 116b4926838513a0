"""Writing for people. Whatever users typed is shown as text: nothing here obeys markup or control characters."""

import io
import re
import shutil
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Self

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def plain(text: object) -> str:
    """`text` on one line, with each control character spelled out as in Python."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(line: object = "") -> None:
    """Write a line of results to standard output."""
    print(plain(line))


def note(line: object = "") -> None:
    """Write a line to standard error."""
    print(plain(line), file=sys.stderr)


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

    def __init__(self, text: str) -> None:
        self.text = text
        self._done = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._painter.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        if self._painter.is_alive():
            self._painter.join()

    def _paint(self) -> None:
        started, width = time.monotonic(), shutil.get_terminal_size().columns - 1
        if self._done.wait(self.DELAY):
            return
        while not self._done.is_set():
            line = f"{time.monotonic() - started:.0f} s  {plain(self.text)}"
            print(f"\r{line:<{width}.{width}}", end="", file=sys.stderr, flush=True)
            self._done.wait(0.1)
        print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
