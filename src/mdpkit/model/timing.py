"""Real time: how long transitions take, and the headings that say so."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mdpkit.model.metrics import Metric
from mdpkit.support.arrays import Floats
from mdpkit.support.errors import ModelError

Time = Literal["steps", "durations", "rates"]

DURATION = "duration"


@dataclass(frozen=True, eq=False)
class Timing:
    """The `durations` of the transitions. If there are `rates`, those are the means of exponential waits.

    A metric comes at the beginning of a fixed duration. With rates, it accrues during the wait or comes at its end.
    """

    durations: Metric
    rates: Floats | None = None

    def discounts(self, durations: Floats, interest: float) -> tuple[Floats, Floats]:
        """The expected discount over each of `durations`, at this continuous `interest` rate; and 1 minus that."""
        exponent = np.minimum(interest * durations, 1e300)
        if self.rates is None:
            return np.exp(-exponent), -np.expm1(-exponent)
        return 1 / (1 + exponent), exponent / (1 + exponent)


def time_of(headings: Collection[str], *, rates: bool) -> Time:
    """How a model keeps time whose amounts have these `headings`. Raises `ModelError` if they do not fit together."""
    if rates and DURATION in headings:
        raise ModelError("The model has both rates and durations. Rates say how long everything takes, so drop one.")
    if rates:
        for heading in headings:
            metric_of(heading)
        return "rates"
    for heading in {"reward_rate", "cost_rate", "lump_reward", "lump_cost"}.intersection(headings):
        remedy = "Give rates in place of probabilities, or else give the amount for each transition."
        raise ModelError(f"{heading!r} is for continuous time. {remedy}")
    return "durations" if DURATION in headings else "steps"


def metric_of(heading: str) -> tuple[str, bool]:
    """In continuous time, the metric that `heading` is a part of; and whether that part accrues, or is a lump sum."""
    if heading.endswith("_rate") == heading.startswith("lump_"):
        raise ModelError(
            f"With rates, {heading!r} could accrue for each unit of time, or be paid at the transition. Call it "
            f"{heading + '_rate'!r} for the first, or {'lump_' + heading!r} for the second."
        )
    return (
        (heading.removesuffix("_rate"), True) if heading.endswith("_rate") else (heading.removeprefix("lump_"), False)
    )
