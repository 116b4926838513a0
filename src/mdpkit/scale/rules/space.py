"""The states of a rule, or its after-states: all the combinations of some ranges."""

from collections.abc import Mapping
from math import prod
from typing import Any

from mdpkit.model.box import Box
from mdpkit.model.labels import Labels
from mdpkit.support.arrays import NONE
from mdpkit.support.errors import ModelError

Ranges = range | Mapping[str, range]


class Space:
    """Those of the `ranges` that a user gave as the argument `name`.

    Attributes:
        variables: The number of integers in a state, or None if it is one integer and no tuple.
    """

    def __init__(self, ranges: Ranges, name: str = "ranges") -> None:
        self._named = _checked(ranges, name)
        self.box = Box(self._named)
        self.variables = None if isinstance(ranges, range) else len(self._named)
        self.labels = Labels(ranges) if isinstance(ranges, range) else self.box

    def plain(self, state: Any) -> Any:
        """`state`, made of Python's own integers."""
        return int(state) if self.variables is None else tuple(map(int, state))

    def position(self, state: Any) -> int:
        """That of `state`, or NONE."""
        position = self.labels.find(self.plain(state))
        return NONE if position is None else position

    def excess(self, state: Any) -> str | None:
        """In words, the part of `state` that is outside its range, if one is."""
        parts = [state] if self.variables is None else state
        for part, (name, allowed) in zip(map(int, parts), self._named.items(), strict=True):
            if part not in allowed:
                return f"{name} is {part}, outside {allowed}"
        return None


def _checked(ranges: Any, argument: str) -> dict[str, range]:
    named = {"the state": ranges} if isinstance(ranges, range) else ranges
    if not (isinstance(named, Mapping) and named):
        raise ModelError(f"{argument} is {ranges!r}. Give a range, or one for each variable: {{'stock': range(10)}}.")
    for name, allowed in named.items():
        if not (isinstance(allowed, range) and allowed and allowed.step == 1):
            raise ModelError(f"The range of {name} is {allowed!r}. It must be a range with a step of 1, and not empty.")
    if (count := prod(allowed.stop - allowed.start for allowed in named.values())) >= NONE:
        raise ModelError(f"The {argument} make {count:,} states; at most {NONE - 1:,} fit.")
    return dict(named)
