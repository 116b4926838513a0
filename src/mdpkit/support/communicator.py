"""The processes that share some work. Mostly there is just one; `scale/mpi/ranks.py` has several."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from numpy.typing import NDArray

from mdpkit.support.arrays import Flags, Floats

Thing = TypeVar("Thing")


class RankFinished(BaseException):
    """Raised on every rank but the first, once it has handed in its results."""


class Communicator:
    """A single process. Where there are several, each owns a range of indices, and all make the same calls in turn."""

    rank, size = 0, 1
    neighbours = 1
    """The ranks that share this machine's memory, this one included."""

    def allgather(self, thing: Thing) -> list[Thing]:
        """Each rank's `thing`."""
        return [thing]

    def max(self, number: Any) -> float:
        """The greatest of the ranks' numbers."""
        return max(self.allgather(float(number)))

    def sum(self, number: Any) -> float:
        """The sum of the ranks' numbers."""
        return sum(self.allgather(float(number)))

    def gather(self, own: NDArray[Any]) -> NDArray[Any]:
        """On the first rank, the ranks' arrays end to end. The others get an empty one."""
        return own

    def scatter(self, parts: list[Thing] | None) -> Thing:
        """This rank's entry in the first rank's list."""
        assert parts is not None
        return parts[0]

    def exchanger(self, needed: Flags, owned: list[range]) -> Callable[[Floats], Floats]:
        """A function from this rank's part of an array to the whole, in which the `needed` entries are right."""
        return lambda own: own

    def finish(self) -> None:
        """Part for good, so that nothing that befalls the others can interrupt the first rank's output."""


ALONE = Communicator()

current_communicator = ContextVar("current_communicator", default=ALONE)
"""The ranks that a model is shared among as it is built."""
