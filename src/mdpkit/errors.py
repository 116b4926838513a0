"""The exceptions that mdpkit raises on purpose."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mdpkit.arrays import Floats


class ModelError(ValueError):
    """A model, policy or objective makes no sense. The message names the place, the cause and the remedy."""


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
