"""The `mdpkit` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import gc
import sys
from collections.abc import Sequence

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status: 2 for bad input, 3 for a tolerance that was not met."""
    if arguments is None:
        gc.set_threshold(200_000)  # Importing makes many objects and no garbage.
    try:
        from mdpkit.cli.process import run  # Here, where Ctrl-C is heard.

        status = run(lambda: _dispatch(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return INTERRUPTED
    if arguments is None:
        gc.freeze()  # The process is about to end, and need not search the libraries' objects for garbage first.
    return status


def _dispatch(arguments: Sequence[str]) -> None:
    from mdpkit.cli.commands import parser

    parser(*arguments[:1]).main(arguments, prog_name="mdpkit")
