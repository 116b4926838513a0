"""What `solve` and `evaluate` return."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.planning.objectives import Average, Horizon, Objective, Reach
from mdpkit.planning.problem import Answer
from mdpkit.support.arrays import NONE, Floats, read_only
from mdpkit.support.errors import ModelError
from mdpkit.support.rounding import UNIT
from mdpkit.support.wording import counted, html_table

if TYPE_CHECKING:
    from collections.abc import Sequence

    import polars as pl


class Solution:
    """Values with proven bounds, and a policy. Arrays follow the order of `model.states`.

    In every state, the policy's own value lies in `[lower, upper]`, and so does the optimal value if this came from
    `solve`. For `Horizon`, the arrays are those of the first step, and the methods take the `step`.
    """

    def __init__(
        self,
        model: MDP,
        objective: Objective,
        answers: Sequence[Answer],
        policy: Policy,
        relative_values: Floats | None = None,
    ) -> None:
        """`answers` are in terms of maximising: one for each step and the end for `Horizon`, and else just one."""
        self.model, self.objective = model, objective
        self._answers, self._policy, self._relative_values = answers, policy, relative_values
        self._recent: dict[int, Answer] = {}
        self._sign = -1.0 if objective.minimize else 1.0
        values, lower, upper, _ = self._answer(0)
        self.values, self.lower, self.upper = read_only(values), read_only(lower), read_only(upper)

    @cached_property
    def policy(self) -> NDArray[Any]:
        """Each state's action (the likeliest, for a stochastic policy), or None where the process has stopped."""
        return self._policy.to_array()

    @property
    def start_value(self) -> float:
        """The mean value over the model's start distribution."""
        if (start := self.model.start) is None:
            raise ModelError("The model has no start distribution. Ask for the value of a state instead.")
        values = self.values[start > 0]
        if np.inf in values and -np.inf in values:
            raise ModelError("The start distribution mixes values of inf and -inf, so it has no mean.")
        return float(start[start > 0] @ values)

    @property
    def relative_values(self) -> Floats:
        """For `Average`, h: how much more each state earns in all than the gain accounts for. Not certified."""
        if self._relative_values is None:
            raise AttributeError("Only a solution for Average() has relative values.")
        return read_only(0.0 + self._sign * self._relative_values)

    def value(self, state: Hashable, step: int = 0) -> float:
        values = self.values if step == 0 else self._answer(self._checked(step)).values
        return values.item(self.model.states.position(state))

    def action(self, state: Hashable, step: int = 0) -> Any:
        return self._policy.action(state, self._checked(step))

    def to_policy(self) -> Policy:
        return self._policy

    def q(self, state: Hashable, step: int = 0) -> dict[Any, float]:
        """The value of taking each action once and then following the policy. For `Average`, r - gain + Σ p·h."""
        if self._pair(state, step) == NONE:
            return {}
        if self._relative_values is None:
            q = self._rewards(state) + self._expected(state, self._ahead(step).values)[0]
        else:
            q = self._rewards(state) - self.value(state) + self._sign * self._expected(state, self._relative_values)[0]
        return dict(zip(self.model.actions(state), q.tolist(), strict=True))

    def best_actions(self, state: Hashable, step: int = 0) -> list[Any]:
        """The actions that the bounds cannot prove worse than the policy.

        Without a discount, they may include actions that only delay.
        """
        if self._pair(state, step) == NONE:
            return []
        now, ahead, position = self._answer(self._checked(step)), self._ahead(step), self.model.states.position(state)
        assured, hoped = (now.upper, ahead.lower) if self.objective.minimize else (now.lower, ahead.upper)
        rewards = self._rewards(state) * (not isinstance(self.objective, Average))
        mean, size = self._expected(state, hoped)
        slack = (len(self.model.source.rows(position).successor) + 12) * UNIT * (np.abs(rewards) + size)
        possible = self._sign * (rewards + mean) + slack >= self._sign * assured[position]
        actions = self.model.actions(state)
        possible[actions.index(self.action(state, step))] = True
        return [action for action, stays in zip(actions, possible, strict=True) if stays]

    def to_frame(self) -> pl.DataFrame:
        """A polars table of `state, action, value, lower, upper`; for `Horizon`, with a first column `step`."""

        steps = range(max(1, self.objective.steps) if isinstance(self.objective, Horizon) else 1)
        policy = self._policy
        if isinstance(self.objective, Horizon) and policy.steps is None:
            policy = Policy(policy.states, policy.action_labels, [policy.rule()] * len(steps))
        values, lower, upper = zip(*(self._answer(step)[:3] for step in steps), strict=True)
        return policy.to_frame(value=values, lower=lower, upper=upper)

    def __repr__(self) -> str:
        finite = np.isfinite(self.values)
        width = (self.upper[finite] - self.lower[finite]).max(initial=0)
        return f"<Solution: {self.objective}, {counted(len(self.values), 'state')}, bounds at most {width:.2g} wide>"

    def _repr_html_(self) -> str:
        rows = zip(self.model.states, self.policy, self.values, self.lower, self.upper, strict=True)
        return html_table(repr(self), ["state", "action", "value", "lower", "upper"], rows)

    def _checked(self, step: int) -> int:
        if isinstance(self.objective, Horizon):
            if not (isinstance(step, Integral) and 0 <= step < max(1, self.objective.steps)):
                raise ModelError(f"The step is {step!r}. It counts the steps taken, 0 to {self.objective.steps - 1}.")
            return int(step)
        return 0

    def _answer(self, step: int) -> Answer:
        """The answer at `step`, in the user's sign."""
        if (answer := self._recent.get(step)) is None:
            answer = self._answers[step].negated() if self.objective.minimize else self._answers[step]
            self._recent = {**self._recent, step: answer} if len(self._recent) < 3 else {step: answer}
        return answer

    def _pair(self, state: Hashable, step: int) -> int:
        return self._policy.rule(self._checked(step)).action.item(self.model.states.position(state))

    def _ahead(self, step: int) -> Answer:
        return self._answer(step + 1 if isinstance(self.objective, Horizon) else 0)

    def _rewards(self, state: Hashable) -> Floats:
        if isinstance(self.objective, Reach):
            return np.zeros(len(self.model.choices.pairs(state)))
        return self.model.source.rewards(self.model.states.position(state))[0]

    def _expected(self, state: Hashable, values: Floats) -> tuple[Floats, Floats]:
        """The discounted mean of `values` after each action, and that of their finite sizes.

        The mean is not a number where inf and -inf mix.
        """
        _, starts, successors, probabilities = self.model.source.rows(self.model.states.position(state))
        terms, discount = probabilities * values[successors], float(getattr(self.objective, "discount", 1))
        sizes = np.abs(terms)
        sizes[sizes == np.inf] = 0
        with np.errstate(invalid="ignore"):
            return np.add.reduceat(terms, starts[:-1]) * discount, np.add.reduceat(sizes, starts[:-1]) * discount
