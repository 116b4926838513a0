"""The `mdpkit` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import gc
from collections.abc import Sequence
from typing import Annotated

import typer

from mdpkit import __version__
from mdpkit.cli import bandits, learn, maze, models, planning, simulate, trace
from mdpkit.cli.process import run

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)

# The commands.
app.command()(planning.solve)
app.command()(planning.evaluate)
app.command()(models.check)
app.command()(models.convert)
app.command()(maze.maze)
app.command()(trace.trace)
app.command(short_help="Learn a policy from samples alone.")(learn.learn)
app.command(short_help="Play a policy, and see the spread of its returns.")(simulate.simulate)
app.add_typer(bandits.app, name="bandits", short_help="Compare bandit strategies, or run one for real.")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"mdpkit {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Solve Markov decision processes with proven error bounds, run bandits, and learn from experience.

    Try: mdpkit solve example:machine --discount 0.95
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status: 2 for bad input, 3 for a tolerance that was not met."""
    status = run(lambda: typer.main.get_command(app).main(arguments, prog_name="mdpkit"))
    if arguments is None:
        gc.freeze()  # The process is about to end, and need not search the libraries' objects for garbage first.
    return status
