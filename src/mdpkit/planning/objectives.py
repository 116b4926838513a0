"""What a policy is judged by. Each objective is maximised, unless it is given `minimize=True`."""

from collections.abc import Hashable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Real
from typing import Any

from numpy.typing import ArrayLike

from mdpkit.support.checks import whole
from mdpkit.support.errors import ModelError


@dataclass(frozen=True, repr=False)
class Objective:
    _: KW_ONLY
    minimize: bool = False

    def __repr__(self) -> str:
        """The call that makes it, without the defaults."""
        ordered = sorted(fields(self), key=lambda field: field.name == "minimize")
        settings = [(field.name, getattr(self, field.name), field.default) for field in ordered]
        shown = [f"{name}={value!r}" for name, value, default in settings if value is not default]
        return f"{type(self).__name__}({', '.join(shown)})"


def _check_discount(discount: Any) -> None:
    if not isinstance(discount, (float, Real)) or not 0 <= float(discount) <= 1:
        hint = " For an interest rate r, it is 1 / (1 + r)." if isinstance(discount, Real) else ""
        raise ModelError(f"The discount is {discount!r}. It must be a number from 0 to 1.{hint}")


@dataclass(frozen=True, repr=False)
class Discounted(Objective):
    """The expected sum of rewards, each multiplied by `discount` once for every step before it.

    A discount of 1 means `Total()`.
    """

    discount: float

    def __post_init__(self) -> None:
        _check_discount(self.discount)

    def __str__(self) -> str:
        return f"discounted reward (discount {self.discount})"


@dataclass(frozen=True, repr=False)
class Total(Objective):
    """The expected sum of rewards, which may be infinite.

    With `until` (the name of a set, a state, or a list of states), the sum stops at the first of those states, and
    only policies that get there with probability 1 compete. Where none does, the value is the worst infinity.
    """

    until: Any = None

    def __str__(self) -> str:
        return "total reward" if self.until is None else f"total reward until {self.until}"


@dataclass(frozen=True, repr=False)
class Reach(Objective):
    """The probability of entering `goal` before `avoid`. Each is the name of a set, a state, or a list of states."""

    goal: Any
    avoid: Any = None

    def __str__(self) -> str:
        return f"probability of reaching {self.goal}" + ("" if self.avoid is None else f", avoiding {self.avoid}")


@dataclass(frozen=True, repr=False)
class Horizon(Objective):
    """The expected reward of `steps` steps, plus the `terminal_values` of the state that they end in.

    Those are `{state: value}` or an array in the order of `model.states`. Terminal states are always worth 0.
    """

    steps: int
    discount: float = 1
    terminal_values: Mapping[Hashable, float] | ArrayLike | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", whole("The horizon", self.steps, 0))
        _check_discount(self.discount)

    def __str__(self) -> str:
        return f"reward over {self.steps:,} steps" + ("" if self.discount == 1 else f" (discount {self.discount})")


@dataclass(frozen=True, repr=False)
class Average(Objective):
    """The long-run reward per step (the gain), which may differ from state to state."""

    def __str__(self) -> str:
        return "long-run average reward"
