"""Show and save a solution: a summary on standard error, and the values as a table, CSV, JSON or a file."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import IO, TYPE_CHECKING, Annotated, Any

from typer import Option

from mdpkit.cli import terminal
from mdpkit.cli.options import text_option
from mdpkit.support.errors import ModelError
from mdpkit.support.files import check_output
from mdpkit.support.memory import require_memory

if TYPE_CHECKING:
    from mdpkit.model.mdp import MDP
    from mdpkit.planning.solution import Solution

MOST_ROWS = 30
_SUFFIXES = (".csv", ".tsv", ".json", ".xlsx", ".parquet")
_NUMBERS = ("value", "lower", "upper", "visits")


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


@dataclass(frozen=True)
class OutputOptions:
    format: Annotated[Format | None, Option(help="[default: table on a terminal, otherwise csv]")] = None
    output: Annotated[
        str | None, text_option("FILE", f"Write every row to a file: {', '.join(_SUFFIXES)}.", "--output", "-o")
    ] = None

    def check(self, *inputs: str | None) -> None:
        """Find out before the work, and not after it, that its result has nowhere to go."""
        check_output(self.path, *inputs)
        self._suffix()

    @property
    def path(self) -> str | None:
        return None if self.output == "-" else self.output

    def _suffix(self) -> str:
        from mdpkit.formats.source import suffix_of

        suffix = suffix_of(self.path or "")
        if self.format and suffix in _SUFFIXES and suffix != f".{self.format}":
            raise ModelError(f"--format {self.format} does not go with a {suffix} file. Leave --format out.")
        if self.format:
            return f".{self.format}"
        if suffix and suffix not in (*_SUFFIXES, ".txt"):
            raise ModelError(f"{self.output}: end the name in one of {', '.join(_SUFFIXES)}, or give --format.")
        return suffix if suffix in _SUFFIXES else ".table" if not self.path and sys.stdout.isatty() else ".csv"

    def deliver(self, solution: "Solution", *, optimal: bool = True) -> None:
        if not self.path and self._suffix() == ".table":
            _show(solution, optimal)
            return
        rows = len(solution.values) * getattr(solution.objective, "steps", 1)
        row_size = 100 if self._suffix() in (".csv", ".tsv", ".parquet") else 800
        require_memory(rows * row_size, f"A table of {rows:,} rows")
        if self._suffix() in (".csv", ".tsv"):
            with self._opened() as file:
                _write_delimited(solution, self._suffix(), file)
            return
        facts = {"objective": str(solution.objective), "minimize": solution.objective.minimize, "start_value": None}
        with suppress(ModelError):
            facts["start_value"] = solution.start_value
        self.deliver_frame(solution.to_frame(), facts)

    def deliver_frame(self, frame: Any, facts: dict[str, Any]) -> None:
        """Any polars table. JSON has the `facts` beside its rows."""
        if not self.path and self._suffix() == ".table":
            _show_frame(frame)
            return
        with self._opened() as file:
            _write(frame, facts, self._suffix(), file)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        from mdpkit.formats.frames import writing

        if not self.path:
            with terminal.data_output() as stream:
                yield stream
            return
        with terminal.Status(f"Writing {self.path}"), writing(self.path) as file:
            yield file
        terminal.note(f"Wrote {self.path}.")


def _write_delimited(solution: "Solution", suffix: str, file: IO[bytes]) -> None:
    from mdpkit.formats.frames import write_buffered, write_columns, write_frame
    from mdpkit.model.box import Box

    if isinstance(solution.model.states, Box):  # A rule's labels need no escaping, and may be too many for Python.
        write_buffered(file, solution.to_frame().write_csv, separator="\t" if suffix == ".tsv" else ",")
    elif columns := _columns(solution):
        write_columns(columns, suffix, file)
    else:
        write_frame(solution.to_frame(), suffix, file)


def _columns(solution: "Solution") -> dict[str, Any] | None:
    """`to_frame` without the wait for polars, where the arrays tell all."""
    import numpy as np

    from mdpkit.formats.cells import Cells, Coder

    model = solution.model
    if hasattr(solution.objective, "steps") or None in model.action_labels or solution.to_policy().rule().mixture:
        return None
    states, actions = model.states.take(np.arange(len(solution.values))), solution.policy
    columns: dict[str, Any] = {"state": states, "action": actions}
    if states.dtype == object:
        columns["state"] = Cells(list(map(str, states)), np.arange(len(states), dtype=np.uint32))
    if actions.dtype == object:
        distinct, codes = Coder().add(actions.tolist()).cells()
        columns["action"] = Cells([a if a is None or type(a) is int else str(a) for a in distinct], codes)
    return columns | {"value": solution.values, "lower": solution.lower, "upper": solution.upper}


def listed(model: "MDP", members: Any, most: int = 10) -> str:
    """The first few of the states that are flagged in `members`."""
    positions = members.nonzero()[0]
    rest = f" and {len(positions) - most:,} more" if len(positions) > most else ""
    return ", ".join(str(model.states[at]) for at in positions[:most]) + rest or "none"


def model_summary(model: "MDP") -> list[tuple[str, str]]:
    return [("Model", model.size_in_words), ("Terminal", listed(model, ~model.acting))]


def summarise(solution: "Solution", aim: str, seconds: str) -> None:
    import numpy as np

    finite, phrase = np.isfinite(solution.values), str(solution.objective)
    width = (solution.upper[finite] - solution.lower[finite]).max(initial=0)
    lines = [
        *model_summary(solution.model),
        ("Objective", f"{aim} {phrase.replace('reward', 'cost', solution.model.costs)}"),
        ("Bounds", f"proven, at most {width:.2g} wide" if width else "proven, exact"),
        ("Time", seconds),
    ]
    with suppress(ModelError):
        lines.append(("Start value", f"{solution.start_value:.7g}"))
    for name, text in lines:
        terminal.note(f"{name:<12} {text}")


def _show(solution: "Solution", optimal: bool) -> None:
    import numpy as np

    n = len(solution.values)
    shown = np.arange(n) if n <= MOST_ROWS else np.r_[:15, n - 5 : n]
    numbers = (map("{:.7g}".format, column[shown]) for column in (solution.values, solution.lower, solution.upper))
    rows = list(zip(solution.model.states.take(shown), solution.policy[shown], *numbers, strict=True))
    header = ["state", "action", "value", "lower", "upper"]
    if optimal and any(ties := [_ties(solution, row[0]) for row in rows]):
        header, rows = [*header, "tied with"], [(*row, tied) for row, tied in zip(rows, ties, strict=True)]
    if n > MOST_ROWS:
        rows.insert(15, ("...", *[""] * (len(header) - 1)))
    terminal.note()
    terminal.show_table(header, rows, right=_NUMBERS)
    parts = [f"{len(shown)} of {n:,} states"] if n > MOST_ROWS else []
    parts += ["the first step"] if hasattr(solution.objective, "steps") else []
    if parts:
        terminal.note(f"This is {', at '.join(parts)}. For everything, use --output FILE or --format csv.")


def _ties(solution: "Solution", state: Any, most: int = 5) -> str:
    """The other actions that the bounds cannot rule out."""
    tied = [action for action in solution.best_actions(state) if action != solution.action(state)]
    return ", ".join(map(str, tied[:most])) + (f" and {len(tied) - most:,} more" if len(tied) > most else "")


def _show_frame(frame: Any) -> None:
    shown = frame.rows() if frame.height <= MOST_ROWS else [*frame.head(15).rows(), (), *frame.tail(5).rows()]
    gap = ["...", *[""] * (frame.width - 1)]
    rows = [[f"{cell:.7g}" if isinstance(cell, float) else cell for cell in row] or gap for row in shown]
    terminal.note()
    terminal.show_table(frame.columns, rows, right=_NUMBERS)
    if frame.height > MOST_ROWS:
        terminal.note(f"This is 20 of {frame.height:,} rows. For everything, use --output FILE or --format csv.")


def _write(frame: Any, facts: dict[str, Any], suffix: str, file: IO[bytes]) -> None:
    from mdpkit.formats.frames import write_frame

    if suffix == ".table":
        text = io.StringIO()
        terminal.show_table(frame.columns, frame.iter_rows(), right=_NUMBERS, file=text)
        file.write(text.getvalue().encode())
    elif suffix == ".json":
        file.write(_json(frame, facts).encode())
    else:
        write_frame(frame, suffix, file)


def _json(frame: Any, facts: dict[str, Any]) -> str:
    """JSON has no infinity, so infinite values are the strings "inf" and "-inf". NaN is null."""

    def cell(value: Any) -> Any:
        return str(value) if value in (float("inf"), float("-inf")) else None if value != value else value

    rows = [dict(zip(frame.columns, map(cell, row), strict=True)) for row in frame.iter_rows()]
    return json.dumps({name: cell(fact) for name, fact in facts.items()} | {"rows": rows}) + "\n"
