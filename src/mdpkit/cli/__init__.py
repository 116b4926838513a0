"""The `mdpkit` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import gc
from collections.abc import Sequence
from typing import Annotated

import typer

from mdpkit.cli import bandits, learn, maze, models, planning, simulate, trace
from mdpkit.cli.process import run

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)

# The commands.
app.add_typer(bandits.app, name="bandits")
app.command()(planning.solve)
app.command()(planning.evaluate)
app.command()(maze.maze)
app.command()(trace.trace)
app.command()(learn.learn)
app.command()(simulate.simulate)
app.command()(models.check)
app.command()(models.convert)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"mdpkit {version('mdpkit')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Solve Markov decision processes with proven error bounds, run bandits, and learn from experience."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status: 2 for bad input, 3 for a tolerance that was not met."""
    status = run(lambda: typer.main.get_command(app).main(arguments, prog_name="mdpkit"))
    if arguments is None:
        gc.freeze()  # The process is about to end, and need not search the libraries' objects for garbage first.
    return status
