"""Read a drawing of a maze, or a Moving AI map, into a grid of characters."""

import re
from collections import Counter
from os.path import isfile

import numpy as np
from numpy.typing import NDArray

from mdpkit.formats.source import Source
from mdpkit.support.errors import ModelError

Grid = NDArray[np.uint8]

WALL, FLOOR, START, GATE, PIT = b"#.SGF"

_LEGEND = "Draw with # (wall), . (floor), S (start), G (gate) and F (fire pit)."
_MAP_LEGEND = "A Moving AI map has . G S (open) and @ O T W (blocked)."
_MAP_CELLS = bytes.maketrans(b"GS@OTW", b"..####")
_MAP_HEADER = ("type octile", "height N", "width N", "map")


def holds_maze(source: Source) -> bool:
    """Whether `source` is a maze, not a table: by its extension or, for .txt, by being mostly walls and floor."""
    if source.suffix != ".txt":
        return source.suffix in (".maze", ".map")
    sample = "".join(next(source.text())[:4096].split()) if isfile(source.path) else ""  # A pipe is read only once.
    return sample.startswith("typeoctile") or 2 * sum(map(sample.count, "#.SGF")) > len(sample)


def parse_grid(text: str, name: str) -> Grid:
    """The grid in `text`, which errors call `name`. Line ends, and blanks around the drawing, mean nothing."""
    lines = [line.rstrip() for line in re.split(r"\r\n?|\n", text.removeprefix("\ufeff").rstrip())]
    skipped = next((at for at, line in enumerate(lines) if line), None)
    if skipped is None:
        raise ModelError(f"{name} is empty. {_LEGEND}")
    lines = lines[skipped:]
    indent = min(len(line) - len(line.lstrip()) for line in lines if line)
    drawing = _Drawing([line[indent:] for line in lines], name, skipped, indent)
    return drawing.as_map() if lines[0].split()[0].lower() == "type" else drawing.as_maze()


class _Drawing:
    """Lines of text that know their place in the file."""

    def __init__(self, lines: list[str], name: str, skipped: int, indent: int) -> None:
        self.lines, self.name, self.skipped, self.indent = lines, name, skipped, indent

    def fault(self, row: int, column: int | None, cause: str) -> ModelError:
        place = "" if column is None else f", column {self.indent + column + 1}"
        return ModelError(f"{self.name}, line {self.skipped + row + 1}{place}: {cause}")

    def as_maze(self) -> Grid:
        width = Counter(map(len, filter(None, self.lines))).most_common(1)[0][0]
        grid = np.frombuffer(self._cells(0, width, "#.SGF", _LEGEND), np.uint8).reshape(-1, width)
        if len(starts := np.argwhere(grid == START)) > 1:
            raise self.fault(starts[1, 0], starts[1, 1], "this is a second start. Keep one S.")
        return grid

    def as_map(self) -> Grid:
        sizes: list[int] = []
        for row, expected in enumerate(_MAP_HEADER):
            line = " ".join(self.lines[row].lower().split()) if row < len(self.lines) else ""
            if not (found := re.fullmatch(expected.replace("N", "([1-9][0-9]{0,17})"), line)):
                raise self.fault(row, None, f"a Moving AI map has {expected!r} here, not {line[:40]!r}.")
            sizes += map(int, found.groups())
        (height, width), first = sizes, len(_MAP_HEADER)
        cells = self._cells(first, width, ".GS@OTW", _MAP_LEGEND)
        if (count := len(self.lines) - first) != height:
            raise self.fault(1, None, f"the height is {height:,}, but the map has {count:,} rows. Is it complete?")
        return np.frombuffer(cells.translate(_MAP_CELLS), np.uint8).reshape(height, width)

    def _cells(self, first: int, width: int, alphabet: str, legend: str) -> bytes:
        unknown = re.compile(f"[^{alphabet}]")
        for row, line in enumerate(self.lines[first:], first):
            if found := unknown.search(line):
                raise self.fault(row, found.start(), f"{found[0]!r} is not a kind of cell. {legend}")
            if len(line) != width:
                cause = f"the line is {len(line):,} wide, but the maze is {width:,} wide. Make all lines the same."
                raise self.fault(row, min(len(line), width), cause)
        return "".join(self.lines[first:]).encode()
