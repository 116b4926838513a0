"""An agent's arms by name."""

import reprlib
from collections.abc import Iterable
from numbers import Integral

from mdpkit.bandits.state import Name, SavedArm
from mdpkit.bandits.strategy import Arms
from mdpkit.support.errors import ModelError


class Roster:
    def __init__(self) -> None:
        self.names: list[Name] = []
        self.positions: dict[Name, int] = {}
        self.arms = Arms([], [], [], [], [], [0.0] * 3)

    def add(self, name: Name, value: float) -> None:
        if isinstance(name, bool) or not isinstance(name, str | Integral):
            raise ModelError(f"An arm's name must be a string or an integer, not {name!r}.")
        name = name.encode().decode() if isinstance(name, str) else int(name)  # Plain, and fit for JSON.
        if name in self.positions:
            raise ModelError(f"There is already an arm {name!r}.")
        self.positions[name] = len(self.names)
        self.names.append(name)
        for field, start in zip(self.arms[:5], (value, 0, 0, 0, 0), strict=True):
            field.append(float(start))
        self.arms.cache[:] = [0.0] * 3

    def restore(self, saved: list[SavedArm]) -> None:
        self.names, counts = [arm.name for arm in saved], [float(arm.count) for arm in saved]
        self.positions = dict(zip(self.names, range(len(saved)), strict=True))
        if len(self.positions) < len(saved):
            raise ModelError("Two of its arms have the same name.")
        values, memory = [arm.estimate for arm in saved], [arm.memory for arm in saved]
        self.arms = Arms(values, counts, counts[:], memory, [0.0] * len(saved), [0.0] * 3)

    def remove(self, name: Name) -> None:
        removed = self.position(name)
        self.arms = self.arms.take([position for position in range(len(self.names)) if position != removed])
        del self.names[removed]
        self.positions = {kept: position for position, kept in enumerate(self.names)}

    def position(self, name: Name) -> int:
        if name not in self.positions:
            raise ModelError(f"There is no arm {name!r}. The arms are {reprlib.repr(self.names)}.")
        return self.positions[name]

    def remaining(self, names: list[Name]) -> list[int]:
        """The positions of those `names` that have not been removed."""
        return [self.positions[name] for name in names if name in self.positions]

    def among(self, offered: list[Name] | None) -> tuple[Arms, list[Name]]:
        """A copy of the offered arms, or of all, and their names. Neither order nor repeats in `offered` matter."""
        if not (positions := sorted(set(map(self.position, self.names if offered is None else offered)))):
            raise ModelError("There are no arms to choose from.")
        return self.arms.take(positions), [self.names[position] for position in positions]


def listed(names: Iterable[Name]) -> list[Name]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise ModelError(f"Give a list of the arms' names, not {names!r}.")
    return list(names)
