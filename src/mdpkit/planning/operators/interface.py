"""What methods and the certificate may ask of a Bellman operator, Tv = max(r + discount·Pv).

An operator must be monotone, and adding a constant to v must add the discount times that constant to Tv.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from mdpkit.planning.problem import Answer, Decisions, Problem
from mdpkit.support.arrays import Flags, Floats, Indices, Integers
from mdpkit.support.communicator import ALONE, Communicator
from mdpkit.support.compiler import inlined
from mdpkit.support.rounding import TINY, UNIT

Residuals = tuple[float, float, int, float]
"""The `low`, `high`, `switched` and `size` of a `Step`, for some of the states."""

PolicySweeps = Callable[[Floats, Floats, int, float], list[float]]
"""`sweeps(values, spare, times, goal)` applies T_π from `values` to `spare` and back, so many `times` or until the
changes span at most `goal`. It returns their span in each sweep."""


class Step(NamedTuple):
    """One application of T to v, which also improved a policy π.

    `low` is the least of T_π v - v and `high` the greatest of Tv - v. These and `backed_up`, which is Tv, are
    each within `error` of the truth. `switched` counts the states where π changed; `size` is the largest |v|.
    """

    backed_up: Floats
    low: float
    high: float
    error: float
    switched: int
    size: float


class Operator(ABC):
    """The Bellman operator of one problem, wherever its rows and its arrays are kept.

    Values and policies are arrays over this rank's states. Only the operator knows what a policy's entries mean.

    Attributes:
        discount: At most 1.
        own: This rank's states.
        acting: Which of them have an action. The others must have the value 0.
        n_states: The states of all ranks.
        work: Roughly, the multiplications in a step on all ranks.
        sweep_work: The same for a sweep of one policy.
        table: The problem, if all its rows are at hand. The stronger methods need that.
    """

    discount: float
    own: range
    acting: Flags
    n_states: int
    work: float
    sweep_work: float
    table: Problem | None = None
    communicator: Communicator = ALONE

    @abstractmethod
    def step(self, values: Floats, policy: Decisions, out: Floats, threshold: float = 0.0) -> Step:
        """Put Tv in `out`, and change `policy` where that gains more than the share `threshold` of the value.

        The certificate relies on this. An entry of `policy` that is not a choice of its state is replaced by one.
        """

    @abstractmethod
    def following(self, policy: Decisions) -> Operator:
        """The operator of the problem that has only the choices of `policy`, which it may repair as `step` does."""

    @abstractmethod
    def first_policy(self) -> Decisions:
        """A policy to start from."""

    @abstractmethod
    def policy_sweeps(self, policy: Decisions) -> PolicySweeps:
        """A quick way to apply T_π, which proves nothing. It is valid until another is asked for."""

    @abstractmethod
    def places(self, policy: Decisions) -> Integers:
        """Each acting state's choice as its place among the state's pairs or, with no table, among the labels."""

    @abstractmethod
    def idle_part(self, answer: Answer) -> tuple[Problem, Answer, Callable[[Indices], Decisions]] | None:
        """A table with at least the states where `answer` cannot be told from idling for ever, or None if none can.

        With it come the answer in that table's terms, and a function from a policy for it to one for this operator.
        """

    def stored_policy(self, policy: Decisions) -> Problem | None:
        """Without a `table`: one for all ranks' states with just the pairs of `policy`, if there is memory for it."""
        return None

    def shortcuts(self) -> list[Operator]:
        """Quicker operators that are only roughly this one, for a search to try first. They prove nothing."""
        return []

    def to_device(self, array: Any) -> Any:
        """`array`, where `step` needs it to be."""
        return array

    def to_host(self, array: Any) -> Any:
        """`array`, in main memory."""
        return array


@inlined
def step_precision(longest_row: int, roundings: int = 1) -> float:
    """The most that rounding changes a q by, as a share of the size of its terms."""
    return (longest_row + roundings + 12) * UNIT


@inlined
def as_step(residuals: Residuals, out: Floats, precision: float, reward_error: float) -> Step:
    """The step with these residuals in all states. Rewards are no larger than `size` and the residuals imply."""
    low, high, switched, size = residuals
    error = precision * (size + max(-low, high)) + reward_error + (TINY if size else 0.0)
    return Step(out, float(low), float(high), float(error), switched, float(size))


def joined(parts: Iterable[Residuals]) -> Residuals:
    """The residuals of several sets of states together."""
    low, high, switched, size = np.inf, -np.inf, 0, 0.0
    for part in parts:
        low, high, switched, size = min(low, part[0]), max(high, part[1]), switched + part[2], max(size, part[3])
    return low, high, switched, size
