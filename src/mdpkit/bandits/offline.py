"""Estimate what a policy would have earned, from the log of another."""

from collections.abc import Mapping
from itertools import repeat
from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mdpkit.support.arrays import Floats
from mdpkit.support.checks import ANY, FRACTION, POSITIVE_FRACTION, number, require

CANNOT = "The log cannot support this policy"


class Estimate(NamedTuple):
    value: float
    lower: float
    upper: float


class PolicyValue(NamedTuple):
    """Two estimates of a policy's mean reward, and how much of the log they rest on."""

    inverse_propensity: Estimate
    self_normalised: Estimate
    effective_sample_size: float
    mean_weight: float
    largest_weight: float
    rows: int


def estimate_value(
    policy: Mapping[Any, float] | ArrayLike,
    *,
    arms: ArrayLike,
    rewards: ArrayLike,
    propensities: ArrayLike,
    confidence: float = 0.95,
) -> PolicyValue:
    """The mean reward of `policy`, from a log of the arms chosen, their rewards and the probabilities that they had.

    `policy` is `{arm: probability}`, or for each row the probability that it would have chosen that row's arm.
    The intervals are approximate, and unbounded where the log shows no variation to build them on.
    """
    from scipy.special import stdtrit

    confidence = number("confidence", confidence, FRACTION)
    names = _as_list(arms)
    if not (rows := len(names)):
        raise ValueError("The log is empty.")
    earned = _column("reward", rewards, rows, ANY)
    logged = _column("propensity", propensities, rows, POSITIVE_FRACTION)
    require(not isinstance(policy, str | int), policy, "a policy such as {arm: 1.0}")
    by_row = _by_row(policy, names) if isinstance(policy, Mapping) else policy
    wanted = _column("probability under the policy", by_row, rows, FRACTION)
    weights = wanted / logged
    _check_support(logged, wanted, weights)

    effective = float(weights.sum() ** 2 / np.square(weights).sum())
    weighted = weights * earned
    plain, normalised = float(weighted.mean()), float(weighted.sum() / weights.sum())
    informative = effective >= 2 and np.ptp(earned[weights > 0]) > 0

    def estimate(value: float, influences: Floats) -> Estimate:
        if not informative:
            return Estimate(value, -inf, inf)
        margin = float(stdtrit(effective - 1, (1 + confidence) / 2) * influences.std(ddof=1)) / sqrt(rows)
        return Estimate(value, value - margin, value + margin)

    return PolicyValue(
        estimate(plain, weighted),
        estimate(normalised, weights * (earned - normalised) / weights.mean()),
        effective,
        float(weights.mean()),
        float(weights.max()),
        rows,
    )


def _as_list(names: Any) -> list[Any]:
    if isinstance(names, list):
        return names
    return names.to_list() if hasattr(names, "to_list") else names.tolist() if hasattr(names, "tolist") else list(names)


def _column(name: str, numbers: ArrayLike, rows: int, limits: tuple[float, float]) -> Floats:
    require(numbers is not None, numbers, f"a {name} for each row")
    column = np.asarray(numbers, np.float64)
    if column.shape != (rows,):
        raise ValueError(f"The log has {rows:,} rows, and each needs one {name}; the shape given is {column.shape}.")
    if len(wrong := np.flatnonzero(~((limits[0] <= column) & (column <= limits[1])))):
        number(f"The {name} in row {wrong[0] + 1}", column[wrong[0]], limits)
    return column


def _by_row(policy: Mapping[Any, float], names: list[Any]) -> Floats:
    chances = {arm: number(f"The probability of {arm!r}", chance, FRACTION) for arm, chance in policy.items()}
    if abs((total := sum(chances.values())) - 1) > 1e-6:
        raise ValueError(f"The policy's probabilities add up to {total:.8g}, not 1.")
    places = {arm: place for place, arm in enumerate(chances, 1)}
    codes = np.fromiter(map(places.get, names, repeat(0)), np.intp, len(names))
    rows = np.bincount(codes, minlength=len(places) + 1)
    if missing := [arm for arm, chance in chances.items() if chance and not rows[places[arm]]]:
        raise ValueError(f"{CANNOT}: it never chose {missing[0]!r}.")
    return np.array([0.0, *chances.values()]).take(codes)


def _check_support(logged: Floats, wanted: Floats, weights: Floats) -> None:
    if len(certain := np.flatnonzero((logged == 1) & (wanted < 1 - 1e-6))):
        raise ValueError(
            f"{CANNOT}: in {len(certain):,} of its rows, such as row {certain[0] + 1}, the propensity is 1, so the "
            "policy's other choices had no chance. Log a strategy that chooses at random, such as ε-greedy."
        )
    # With support the weights average 1. They are skewed, so only a gap far beyond their error is evidence.
    error = max(weights.std() / sqrt(len(weights)), weights.max() / len(weights))
    if weights.max() < 1 / ANY[1] or abs(weights.mean() - 1) > 0.05 + 5 * error:
        raise ValueError(
            f"{CANNOT}: the importance weights average {weights.mean():.3g}, not 1. Either the policy's choices had "
            "almost no chance in much of the log, or the propensities are wrong."
        )
