"""The `mdpkit` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status: 2 for bad input, 3 for a tolerance that was not met.

    Without `arguments`, this is the process's own command, and the process must end with that status.
    """
    ending: list[int] = []
    if arguments is None:
        gc.set_threshold(200_000)  # Importing makes many objects and no garbage.
        atexit.register(_leave, ending)  # Before the libraries register theirs, so as to come after them.
    try:
        from mdpkit.cli.process import run  # Here, where Ctrl-C is heard.

        ending.append(run(lambda: _dispatch(sys.argv[1:] if arguments is None else arguments)))
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return INTERRUPTED
    return ending[0]


def _leave(ending: list[int]) -> None:
    """Do not wait for the libraries to be taken apart, unless MPI or the user's code may have something to close."""
    ran_users_code = any(word.endswith(".py") or word.startswith("gym:") for word in sys.argv[1:])
    if ending == [0] and "mpi4py" not in sys.modules and not ran_users_code:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)
    gc.freeze()  # Nor need their objects be searched for garbage.


def _dispatch(arguments: Sequence[str]) -> None:
    from mdpkit.cli.commands import parser

    parser(*arguments[:1]).main(arguments, prog_name="mdpkit")
