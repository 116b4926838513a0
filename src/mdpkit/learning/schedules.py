"""Schedules for ε and the step size. A plain number is a schedule that stays constant."""

from dataclasses import dataclass
from typing import Any

from mdpkit.support.checks import FRACTION, POSITIVE, number, settle
from mdpkit.support.compiler import inlined

Curve = tuple[float, float, float, float]
"""Any schedule, as kernels take it: the final value, the drop to it, the half-life in visits, and 1 / its steps."""


@dataclass(frozen=True)
class Decay:
    """Falls with experience, as `end + (start - end) * half_life / (half_life + n)`.

    For ε, n counts the earlier visits to the state. For the step size, it counts the earlier updates of the estimate,
    so that `Decay(1, 0, half_life=1)` gives sample averages.

    Args:
        start: The value at first, from 0 to 1.
        end: The value that it tends to, from 0 to 1.
        half_life: The n at which it is half way.
    """

    start: float
    end: float
    half_life: float

    def __post_init__(self) -> None:
        settle(self, start=FRACTION, end=FRACTION, half_life=POSITIVE)


@dataclass(frozen=True)
class Linear:
    """Moves in a straight line over the first steps of learning, and then stays.

    Args:
        start: The value at first, from 0 to 1.
        end: The value at last, from 0 to 1.
        steps: How many steps that takes.
    """

    start: float
    end: float
    steps: float

    def __post_init__(self) -> None:
        settle(self, start=FRACTION, end=FRACTION, steps=POSITIVE)


Schedule = float | Decay | Linear


def curve(name: str, schedule: Schedule) -> Curve:
    """`schedule`, which is the setting called `name`, in the form that `scheduled` reads."""
    if isinstance(schedule, Decay):
        return schedule.end, schedule.start - schedule.end, schedule.half_life, 0.0
    if isinstance(schedule, Linear):
        return schedule.end, schedule.start - schedule.end, 0.0, 1 / schedule.steps
    return number(name, schedule, FRACTION), 0.0, 0.0, 0.0


@inlined
def scheduled(curve: Curve, visits: float, clock: Any) -> float:
    """The value of `curve` after so many `visits`, and `clock[0]` steps in all."""
    end, drop, half_life, rate = curve
    if half_life:
        return end + drop * half_life / (half_life + visits)
    return end + drop * max(0.0, 1.0 - clock[0] * rate) if rate else end
