"""MPI ranks. Importing this starts MPI."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5
from numpy.typing import NDArray

from mdpkit.support.arrays import Flags, Floats
from mdpkit.support.communicator import Communicator, Thing
from mdpkit.support.errors import ModelError
from mdpkit.support.threads import thread_count


class Ranks(Communicator):
    """All the processes of this MPI job. Arrays go through `pkl5`, since MPI's own counts may end at 2^31."""

    def __init__(self) -> None:
        self._world = pkl5.Intracomm(MPI.COMM_WORLD)
        self.rank, self.size = self._world.rank, self._world.size
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        nearby = MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED).allgather(cores)
        self.neighbours = len(nearby)
        # Ranks that were not given cores of their own divide them, or their threads would fight.
        os.environ.setdefault("MDPKIT_THREADS", str(max(1, thread_count() // nearby.count(cores))))
        thread_count.cache_clear()

    def allgather(self, thing: Thing) -> list[Thing]:
        if MPI.Is_finalized():
            raise ModelError("The ranks serve one solve. Put the file's own under `if __name__ == '__main__':`.")
        return list(self._world.allgather(thing))

    def gather(self, own: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate(self._world.gather(own) or [own[:0]])

    def scatter(self, parts: list[Thing] | None) -> Any:
        return self._world.scatter(parts)

    def exchanger(self, needed: Flags, owned: list[range]) -> Callable[[Floats], Floats]:
        own = owned[self.rank]
        wanted = [np.flatnonzero(needed[states.start : states.stop] & (states != own)) for states in owned]
        asked = self._world.alltoall(wanted)
        whole = np.zeros(owned[-1].stop)  # The system gives memory only to the pages that are touched.

        def exchange(values: Floats) -> Floats:
            whole[own.start : own.stop] = values
            received = self._world.alltoall([values.take(places) for places in asked])
            for states, places, found in zip(owned, wanted, received, strict=True):
                whole[states.start :][places] = found
            return whole

        return exchange

    def finish(self) -> None:
        MPI.Finalize()

    def abort(self, status: int) -> None:
        """End every rank, which may otherwise wait for this one for ever."""
        if not MPI.Is_finalized():
            self._world.Abort(status)
