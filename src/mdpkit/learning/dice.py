"""Draw from any of many distributions in constant time, by Walker's alias method."""

from typing import Any, NamedTuple

import numpy as np

from mdpkit.support.arrays import Flags, Floats, Indices, signed
from mdpkit.support.compiler import inlined, kernel


class Dice(NamedTuple):
    """Die d has the faces `first[d]:first[d + 1]`. Each stands with its `chance`, or else gives way to its `alias`."""

    first: Any
    chance: Any
    alias: Any

    @classmethod
    def weighted(cls, first: Indices, weights: Floats) -> "Dice":
        """The weights of each die sum to 1."""
        dice = cls(first, weights.astype(float), np.arange(len(weights), dtype=np.uint32))
        _balance(dice.first, dice.chance, dice.alias)
        return dice

    def restrict(self, die: int, allowed: Flags) -> bool:
        """Share the weight of a die among its `allowed` faces. Returns False if they have none."""
        own = slice(self.first[die], self.first[die + 1])
        chance, alias = np.minimum(self.chance[own], 1), np.subtract(self.alias[own], own.start)
        weights = allowed * (chance + np.bincount(alias, 1 - chance, len(chance)))
        if not weights.any():
            return False
        _, chance, alias = Dice.weighted(np.array([0, len(weights)], np.uint32), weights / weights.sum())
        self.chance[own], self.alias[own] = chance.tolist(), (own.start + alias).tolist()
        return True


@inlined
def roll(dice: Dice, die: int, rng: Any) -> int:
    """A face of `die`."""
    start: int = dice.first[die]
    if dice.first[die + 1] - start == 1:
        return start
    spot = rng.random() * (dice.first[die + 1] - start)
    whole = int(spot)
    face: int = start + whole
    alias: int = dice.alias[face]
    return face if spot - whole < dice.chance[face] else alias


@kernel
def _balance(first: Indices, chance: Floats, alias: Indices) -> None:
    """Fill up each light face from a heavy one, which may become light in its turn."""
    for die in range(len(first) - 1):
        start, stop = signed(first[die]), signed(first[die + 1])
        for face in range(start, stop):
            chance[face] *= stop - start
        heavy = start
        for face in range(start, stop):
            light = face
            while light <= face and chance[light] < 1 and alias[light] == light:
                while heavy < stop and chance[heavy] < 1:
                    heavy += 1
                if heavy == stop:  # What is missing is only rounding.
                    break
                alias[light] = heavy
                chance[heavy] -= 1 - chance[light]
                light = heavy
