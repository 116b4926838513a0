"""What every objective can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mdpkit.support.arrays import Flags, Floats
from mdpkit.support.errors import ModelError
from mdpkit.support.options import option

if TYPE_CHECKING:
    from mdpkit.model.choices import Choices
    from mdpkit.model.mdp import MDP
    from mdpkit.planning.solution import Solution
    from mdpkit.planning.task import Task


@dataclass(frozen=True, repr=False)
class Objective(ABC):
    """What the value of a state means. It is maximised, unless `minimize` is true.

    An episode earns its rewards, if they count, each multiplied by `discount` once for every step before it. It ends
    at the `horizon`, in a terminal state or in one of the `stopping_states`, and then earns its `ending_values` too.
    """

    _: KW_ONLY
    minimize: bool = False

    discount = 1.0
    counts_rewards: ClassVar[bool] = True
    is_per_step: ClassVar[bool] = False
    """Whether the value is the long-run mean of the rewards, and not their sum."""

    def __post_init__(self) -> None:
        if not (isinstance(self.minimize, int | np.bool_) and self.minimize in (0, 1)):
            raise ModelError(f"minimize is {self.minimize!r}. It must be True or False.")
        if not isinstance(self.discount, float | Real) or not 0 <= float(self.discount) <= 1:
            hint = " For an interest rate r, it is 1 / (1 + r)." if isinstance(self.discount, Real) else ""
            raise ModelError(f"The discount is {self.discount!r}. It must be a number from 0 to 1.{hint}")

    @abstractmethod
    def solve(self, task: Task) -> Solution:
        """Reduce `task` to problems that the driver solves, and shape the solution. Users call `mdpkit.solve`."""

    @property
    def horizon(self) -> int | None:
        """The number of steps, if it is fixed. The best policy then depends on the step."""
        return None

    @property
    def has_goal(self) -> bool:
        """Whether the objective names states of the model to stop at."""
        return False

    @property
    def is_plain_sum(self) -> bool:
        """Whether the value is just the sum of all rewards, perhaps discounted, as learners and the textbook need."""
        return not (self.has_goal or self.is_per_step) and self.horizon is None

    def goal_states(self, model: MDP) -> Flags:
        """The states of `model` that the process is meant to arrive at."""
        return np.zeros(len(model.states), bool)

    def stopping_states(self, model: MDP) -> Flags:
        """The states of `model` at which the objective stops the process."""
        return self.goal_states(model)

    def ending_values(self, model: MDP | Choices) -> Floats:
        """What an episode earns for ending in each state of `model`, in the user's sign."""
        return np.zeros(len(model.states))

    def require_sense(self, model: MDP) -> None:
        """Refuse to maximise the costs of `model`."""
        if model.costs and self.counts_rewards and not self.minimize:
            raise ModelError(f"The model holds costs, which must not be maximised. Add {option('minimize', True)}.")

    def __repr__(self) -> str:
        """The call that makes it, without the defaults."""
        ordered = sorted(fields(self), key=lambda field: field.name == "minimize")
        settings: list[tuple[str, Any, Any]] = [(f.name, getattr(self, f.name), f.default) for f in ordered]
        shown = [f"{name}={value!r}" for name, value, default in settings if value is not default]
        return f"{type(self).__name__}({', '.join(shown)})"


def require_objective(objective: object) -> None:
    """Raise `TypeError` unless `objective` is one."""
    if not isinstance(objective, Objective):
        choices = "Discounted(0.95), Total(), Reach(goal), Horizon(10) or Average()"
        raise TypeError(f"The objective is {objective!r}. It must be one such as {choices}.")
