"""The exceptions that mdpkit raises on purpose."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mdpkit.support.wording import shortened

if TYPE_CHECKING:
    from mdpkit.support.arrays import Floats, Integers


class ModelError(ValueError):
    """A model, policy or objective makes no sense. The message names the place, the cause and the remedy."""

    problems: Sequence[str] = ()
    """The messages for all the faults that were found together, if there are several."""

    def __init__(self, message: str = "") -> None:
        super().__init__(shortened(message))


class Infeasible(ModelError):
    """No policy meets the limits. `best` has, for each limit, the nearest that any policy gets to it alone."""

    best: Mapping[Any, float] = {}


class Problems:
    """Gathers the faults of one input, so that they can be mended in one go."""

    MOST_OF_A_KIND = 100

    def __init__(self) -> None:
        self.messages: list[str] = []
        self.count = 0

    def add(self, places: Sequence[Any] | Integers, describe: Callable[[Any], str]) -> None:
        """Note a fault of one kind at each of `places`, which `describe` puts into words."""
        self.messages += (shortened(describe(place)) for place in places[: self.MOST_OF_A_KIND])
        if len(places) > self.MOST_OF_A_KIND:
            self.messages.append(f"... and {len(places) - self.MOST_OF_A_KIND:,} more like this.")
        self.count += len(places)

    def check(self) -> None:
        """Raise a `ModelError` for the first fault, if there is one."""
        if self.count == 1:
            raise ModelError(self.messages[0])
        if self.count > 1:
            error = ModelError(f"{self.messages[0]} (This is the first of {self.count:,} problems.)")
            error.problems = self.messages
            raise error


class NotCertified(ArithmeticError):
    """The bounds could not be closed to the tolerance.

    `lower` and `upper` are the best bounds that were proven, in the order of `model.states`.
    """

    def __init__(self, message: str, lower: Floats, upper: Floats) -> None:
        super().__init__(message, lower, upper)
        self.lower = lower
        self.upper = upper

    def __str__(self) -> str:
        return str(self.args[0])
