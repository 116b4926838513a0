"""Tell from the environment whether a launcher has started several tasks, and join them."""

import os
from typing import TYPE_CHECKING

from mdpkit.support.errors import ModelError

if TYPE_CHECKING:
    from mdpkit.scale.mpi.ranks import Ranks

_COUNTS = "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"
_NUMBERS = "PMI_RANK", "PMIX_RANK"
_ALONE = "To let each task solve by itself, set MDPKIT_MPI=0."


def launched_ranks() -> "Ranks | None":
    """The ranks that this process was started among, or None if it is alone. Raises if they cannot work together."""
    counts = [int(text) for name in _COUNTS if (text := os.environ.get(name, "")).isdecimal()]
    numbers = [int(text) for name in _NUMBERS if (text := os.environ.get(name, "")).isdecimal()]
    # PMIx tells a task only its own number, and under mpiexec, Slurm counts the launcher's tasks and not ours.
    least = counts[0] if counts else max(numbers, default=0) + 1
    if os.environ.get("MDPKIT_MPI") == "0" or (least == 1 and (counts or "PMIX_RANK" not in os.environ)):
        return None
    try:
        from mdpkit.scale.mpi.ranks import Ranks
    except (ImportError, RuntimeError) as error:
        raise ModelError(f"Several ranks need MPI ({error}). Install it with: pip install mpi4py. {_ALONE}") from None
    ranks = Ranks()
    if ranks.size < least:
        raise ModelError(
            f"At least {least} tasks were started, but MPI has joined only {ranks.size}. Use the launcher of the MPI "
            f"that mpi4py loads, or give srun the matching --mpi option. {_ALONE}"
        )
    return ranks
