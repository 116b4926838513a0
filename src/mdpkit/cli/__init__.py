"""The `mdpkit` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import gc
import sys
from collections.abc import Sequence

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status: 2 for bad input, 3 for a tolerance that was not met.

    Without `arguments`, this is the process's own command, and the process must end with that status.
    """
    if arguments is None:
        gc.set_threshold(200_000)  # Importing makes many objects and no garbage.
    try:
        from mdpkit.cli.commands import dispatch  # Here, where Ctrl-C is heard.
        from mdpkit.cli.process import run

        return run(lambda: dispatch(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return INTERRUPTED
    finally:
        if arguments is None:
            gc.freeze()  # Nor need those objects be searched for garbage on the way out.
