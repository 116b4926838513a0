"""Estimate what a policy would have earned, from the log of another."""

from collections.abc import Iterable, Mapping
from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mdpkit.model.coding import encode
from mdpkit.support.arrays import Floats
from mdpkit.support.checks import ANY, FRACTION, POSITIVE_FRACTION, interval, number, require
from mdpkit.support.errors import ModelError

CANNOT = "The log cannot support this policy"

FEWEST_ROWS = 10
"""Fewer rewards than this say too little of their own range."""


class Estimate(NamedTuple):
    """A `value`, and the `lower` and `upper` ends of its confidence interval."""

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
    arms: Iterable[Any],
    rewards: ArrayLike,
    propensities: ArrayLike,
    confidence: float = 0.95,
    reward_range: tuple[float, float] = (-inf, inf),
) -> PolicyValue:
    """The mean reward of `policy`, from a log of the arms chosen, their rewards and the probabilities that they had.

    Args:
        policy: `{arm: probability}`, or for each row the probability that it would have chosen that row's arm.
        arms: The arm chosen in each row.
        rewards: What each row earned.
        propensities: The probability that each row's arm had.
        confidence: The level of the intervals.
        reward_range: The least and greatest rewards that are possible. By default they are 0 and 1 if the log has no
            others, and are otherwise judged from the log's own extremes.
    """
    confidence = number("confidence", confidence, FRACTION)
    names = arms.tolist() if isinstance(arms, np.ndarray) else list(arms)
    if not (rows := len(names)):
        raise ModelError("The log is empty.")
    possible = interval("reward_range", reward_range)
    earned = _column("reward", rewards, rows, (max(possible[0], ANY[0]), min(possible[1], ANY[1])))
    logged = _column("propensity", propensities, rows, POSITIVE_FRACTION)
    require(not isinstance(policy, str | int), policy, "a policy such as {arm: 1.0}")
    by_row = _by_row(policy, names) if isinstance(policy, Mapping) else policy
    wanted = _column("probability under the policy", by_row, rows, FRACTION)
    weights = wanted / logged
    _check_support(logged, wanted, weights)

    low, high = _limits(earned, possible)
    weighted, plain_ends, normalised_ends = weights * earned, possible, possible
    if low < high:
        corners = np.outer([weights.min(), weights.max()], [low, high])
        lower, upper = _bounds(weighted, np.ones(rows), corners.min(), corners.max(), confidence)
        plain_ends = min(max(lower, low), high), min(max(upper, low), high)
        normalised_ends = _bounds(earned, weights, low, high, confidence)
    plain = Estimate(float(weighted.mean()), *plain_ends)
    normalised = Estimate(float(weighted.sum() / weights.sum()), *normalised_ends)
    effective = float(weights.sum() ** 2 / np.square(weights).sum())
    return PolicyValue(plain, normalised, effective, float(weights.mean()), float(weights.max()), rows)


def _limits(rewards: Floats, given: tuple[float, float]) -> tuple[float, float]:
    """The least and greatest rewards to allow for. They are equal where the log is too poor to tell them."""
    if np.isfinite(given).all():
        return given
    seen, counts = np.unique(rewards, return_counts=True)
    low, high = seen[0], seen[-1]
    if np.isin(seen, FRACTION).all():
        low, high = FRACTION
    elif len(rewards) < FEWEST_ROWS or (len(seen) <= 3 and counts.min() == 1):
        return 0.0, 0.0
    else:
        # An extreme that came only once is unlikely to be the last word, and the less so among few distinct rewards.
        below, above = 6 * (high - low) / len(seen) * (counts[[0, -1]] == 1)
        floor, ceiling = 0 if low >= 0 else -inf, 1 if low >= 0 and high <= 1 else inf
        low, high = max(low - below, floor), min(high + above, ceiling)
    return max(low, given[0]), min(high, given[1])


def _bounds(values: Floats, weights: Floats, low: float, high: float, confidence: float) -> tuple[float, float]:
    """An interval for the weighted mean of `values`, which lie from `low` to `high`.

    Each end allows for one more row, with the largest weight and the most extreme value, that the log happened to
    miss. It is a quantile of the beta distribution that has the mean and variance of the estimate with that row.
    This follows Fay and Feuer's interval for weighted counts, and is Clopper and Pearson's for unweighted clicks.
    """
    from scipy.special import betaincinv

    weights = np.append(weights / weights.max(), 1.0)
    weights /= weights.sum()
    ends = []
    for extreme, level in (0.0, (1 - confidence) / 2), (1.0, (1 + confidence) / 2):
        shares = np.append((values - low) / (high - low), extreme)
        end = mean = float(weights @ shares)
        if 0 < mean < 1 and (shares[weights > 0] != extreme).any():
            size = mean * (1 - mean) / np.square(weights * (shares - mean)).sum()
            end = betaincinv(mean * size, (1 - mean) * size, level)
        ends.append(float(np.clip(low + end * (high - low), low, high)))
    return ends[0], ends[1]


def _column(name: str, numbers: ArrayLike, rows: int, limits: tuple[float, float]) -> Floats:
    require(numbers is not None, numbers, f"a {name} for each row")
    try:
        column = np.asarray(numbers, np.float64)
    except (TypeError, ValueError):
        raise ModelError(f"Each {name} must be a number.") from None
    if column.shape != (rows,):
        raise ModelError(f"The log has {rows:,} rows, and each needs one {name}; the shape given is {column.shape}.")
    if len(wrong := np.flatnonzero(~((limits[0] <= column) & (column <= limits[1])))):
        number(f"The {name} in row {wrong[0] + 1}", column[wrong[0]], limits)
    return column


def _by_row(policy: Mapping[Any, float], names: list[Any]) -> Floats:
    chances = {arm: number(f"The probability of {arm!r}", chance, FRACTION) for arm, chance in policy.items()}
    if abs((total := sum(chances.values())) - 1) > 1e-6:
        raise ModelError(f"The policy's probabilities add up to {total:.8g}, not 1.")
    logged, codes = encode(names)
    if missing := {arm for arm, chance in chances.items() if chance} - set(logged):
        raise ModelError(f"{CANNOT}: it never chose {min(missing, key=str)!r}.")
    return np.array([chances.get(arm, 0.0) for arm in logged])[codes]


def _check_support(logged: Floats, wanted: Floats, weights: Floats) -> None:
    if len(certain := np.flatnonzero((logged == 1) & (wanted < 1 - 1e-6))):
        raise ModelError(
            f"{CANNOT}: in {len(certain):,} of its rows, such as row {certain[0] + 1}, the propensity is 1, so the "
            "policy's other choices had no chance. Log a strategy that chooses at random, such as ε-greedy."
        )
    # With support the weights average 1. They are skewed, so only a gap far beyond their error is evidence.
    error = max(weights.std() / sqrt(len(weights)), weights.max() / len(weights))
    if weights.max() < 1 / ANY[1] or abs(weights.mean() - 1) > 0.05 + 5 * error:
        raise ModelError(
            f"{CANNOT}: the importance weights average {weights.mean():.3g}, not 1. Either the policy's choices had "
            "almost no chance in much of the log, or the propensities are wrong."
        )
