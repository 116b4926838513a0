"""The processes that share a solve. Mostly there is just one; `ranks.py` has the team of several."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from numpy.typing import NDArray

from mdpkit.support.arrays import Flags, Floats

Thing = TypeVar("Thing")


def _keep(values: Floats) -> None:
    """Unlike a lambda, this lets a solution be pickled."""


class Dismissed(BaseException):
    """Raised on every member but the first, once it has handed in its results."""


class Team:
    """A team of one. In a larger one, each member owns a range of states, and all make the same calls in turn."""

    rank, size = 0, 1
    neighbours = 1
    """The members that share this machine's memory, this one included."""

    def from_all(self, thing: Thing) -> list[Thing]:
        """Each member's `thing`."""
        return [thing]

    def gathered(self, own: NDArray[Any], shares: list[range]) -> NDArray[Any]:
        """On the first member, the members' arrays end to end. The others get an empty one."""
        return own

    def scattered(self, whole: Floats | None, shares: list[range]) -> Floats:
        """This member's share of the first one's array."""
        assert whole is not None
        return whole

    def exchanger(self, needed: Flags, shares: list[range]) -> Callable[[Floats], None]:
        """A function that fills in the `needed` entries of an array from the members that own them."""
        return _keep

    def disband(self) -> None:
        """Part for good, so that nothing that befalls the others can interrupt the first member's output."""


ALONE = Team()

current_team = ContextVar("current_team", default=ALONE)
"""The team that a model is shared among as it is built."""
