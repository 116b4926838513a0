"""A team of MPI ranks. Importing this starts MPI."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from mdpkit.large.team import Team, Thing
from mdpkit.support.arrays import Flags, Floats
from mdpkit.support.errors import ModelError
from mdpkit.support.threads import thread_count


class Ranks(Team):
    def __init__(self) -> None:
        self._world = MPI.COMM_WORLD
        self.rank, self.size = self._world.rank, self._world.size
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        nearby = self._world.Split_type(MPI.COMM_TYPE_SHARED).allgather(cores)
        self.neighbours = len(nearby)
        # Ranks that were not given cores of their own divide them, or their threads would fight.
        os.environ.setdefault("MDPKIT_THREADS", str(max(1, thread_count() // nearby.count(cores))))
        thread_count.cache_clear()

    def from_all(self, thing: Thing) -> list[Thing]:
        if MPI.Is_finalized():
            raise ModelError("The ranks serve one solve. Put the file's own under `if __name__ == '__main__':`.")
        return self._world.allgather(thing)

    def gathered(self, own: NDArray[Any], shares: list[range]) -> NDArray[Any]:
        whole = np.empty(0 if self.rank else shares[-1].stop, own.dtype)
        self._world.Gatherv(own, None if self.rank else (whole, list(map(len, shares))))
        return whole

    def scattered(self, whole: Floats | None, shares: list[range]) -> Floats:
        own = np.empty(len(shares[self.rank]))
        self._world.Scatterv(None if whole is None else (whole, list(map(len, shares))), own)
        return own

    def exchanger(self, needed: Flags, shares: list[range]) -> Callable[[Floats], None]:
        wanted = np.flatnonzero(needed)
        wanted = wanted[(wanted < shares[self.rank].start) | (wanted >= shares[self.rank].stop)]
        incoming = np.diff(np.searchsorted(wanted, [0, *(share.stop for share in shares)])).tolist()
        outgoing = self._world.alltoall(incoming)
        asked = np.empty(sum(outgoing), wanted.dtype)
        self._world.Alltoallv((wanted, incoming), (asked, outgoing))
        received = np.empty(len(wanted))

        def exchange(values: Floats) -> None:
            self._world.Alltoallv((values.take(asked), outgoing), (received, incoming))
            values[wanted] = received

        return exchange

    def disband(self) -> None:
        MPI.Finalize()

    def abort(self, status: int) -> None:
        """End every rank, which may otherwise wait for this one for ever."""
        if not MPI.Is_finalized():
            self._world.Abort(status)
