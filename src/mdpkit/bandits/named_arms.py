"""An agent's arms by name."""

import reprlib
from collections.abc import Iterable
from numbers import Integral

from mdpkit.bandits.state import Name
from mdpkit.bandits.strategy import Arms
from mdpkit.support.errors import ModelError


class NamedArms:
    """The `arms` as a strategy sees them, with their `names` in order and the `positions` of those."""

    def __init__(self) -> None:
        self.names: list[Name] = []
        self.positions: dict[Name, int] = {}
        self.arms = Arms([], [], [], [], [], [0.0] * 3)

    def add(self, name: Name, value: float, count: int = 0, memory: float = 0.0) -> None:
        """Add the arm `name`, whose estimate is `value` after `count` rewards, with the strategy's `memory` of it."""
        is_text = isinstance(name, str) and name.encode(errors="replace").decode() == name  # So JSON can hold it.
        if isinstance(name, bool) or not (is_text or isinstance(name, Integral)):
            raise ModelError(f"An arm's name must be a string or an integer, not {name!r}.")
        name = str(name) if is_text else int(name)
        if name in self.positions:
            raise ModelError(f"There is already an arm {name!r}.")
        self.positions[name] = len(self.names)
        self.names.append(name)
        for field, start in zip(self.arms[:5], (value, count, count, memory, 0), strict=True):
            field.append(float(start))
        self.arms.cache[:] = [0.0] * 3

    def remove(self, name: Name) -> None:
        """Remove the arm `name`."""
        removed = self.position(name)
        self.arms = self.arms.take([position for position in range(len(self.names)) if position != removed])
        del self.names[removed]
        self.positions = {kept: position for position, kept in enumerate(self.names)}

    def position(self, name: Name) -> int:
        """The position of the arm `name`. Raises `ModelError` if there is none."""
        if name not in self.positions:
            raise ModelError(f"There is no arm {name!r}. The arms are {reprlib.repr(self.names)}.")
        return self.positions[name]

    def among(self, offered: list[Name] | None) -> tuple[Arms, list[Name]]:
        """A copy of the `offered` arms, or of all, and their names. Neither order nor repeats in the offer matter."""
        if not (positions := sorted(set(map(self.position, self.names if offered is None else offered)))):
            raise ModelError("There are no arms to choose from.")
        return self.arms.take(positions), [self.names[position] for position in positions]


def listed(names: Iterable[Name]) -> list[Name]:
    """`names` as a list. One string is refused, since it would be taken for its letters."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise ModelError(f"Give a list of the arms' names, not {names!r}.")
    return list(names)
