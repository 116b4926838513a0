"""What the algorithms yield, and when they must stop."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.model.policy import Policy
from mdpkit.planning.operators.table import q_values
from mdpkit.planning.solution import Solution
from mdpkit.support.arrays import Floats
from mdpkit.support.checks import whole
from mdpkit.support.errors import ModelError
from mdpkit.support.wording import counted, html_table
from mdpkit.textbook.choices import ROUNDING, greedy
from mdpkit.textbook.endless import give_up
from mdpkit.textbook.task import Task

USED_UP = "There are no sweeps. An algorithm's sweeps can be used only once: run it again, or keep them in a list."


class ActionValues(Mapping[Any, dict[Any, float]]):
    """q, as `{state: {action: value}}`. `array` holds the same numbers, state after state."""

    def __init__(self, task: Task, q: Floats) -> None:
        self._task, self._q, self.array = task, q, task.signed(q)

    def __getitem__(self, state: Hashable) -> dict[Any, float]:
        if state not in self._task.model.states:
            raise KeyError(state)
        return self(state)

    def __call__(self, state: Hashable) -> dict[Any, float]:
        """So that `sweep.q(state)` reads like `solution.q(state)`."""
        model = self._task.model
        return dict(zip(model.actions(state), self.array[model.choices.pairs(state)].tolist(), strict=True))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._task.model.states)

    def __len__(self) -> int:
        return len(self._task.model.states)

    def __repr__(self) -> str:
        return repr(dict(self)) if len(self.array) <= 100 else f"<ActionValues of {len(self.array):,} pairs>"


class Sweep:
    """The state of an algorithm after one pass over the states. Arrays follow the order of `model.states`.

    Attributes:
        number: The sweeps so far, from 1.
        values: v, which later sweeps leave as it is.
        change: The largest change that this sweep made to any v or, in the algorithms on q, to any q.
        improvements: How often policy iteration had changed its policy before this sweep.
    """

    def __init__(
        self,
        task: Task,
        number: int,
        values: Floats,
        change: float,
        policy: Policy | None = None,
        q: Floats | None = None,
        improvements: int = 0,
    ) -> None:
        self.model, self.objective = task.model, task.objective
        self.number, self.values, self.change, self.improvements = number, task.signed(values), change, improvements
        self._task, self._values, self._policy, self._given_q = task, values, policy, q

    @cached_property
    def policy(self) -> NDArray[Any]:
        """The actions being evaluated (the likeliest, for a stochastic policy); in value iteration, the greedy ones."""
        return self.to_policy().to_array()

    @cached_property
    def q(self) -> ActionValues:
        q = q_values(self._task.problem, self._values) if self._given_q is None else self._given_q
        return ActionValues(self._task, q)

    @property
    def certified(self) -> Solution:
        """The answer that the algorithm is heading for, from `mdpkit.solve` or `mdpkit.evaluate`."""
        return self._task.certified

    @cached_property
    def error(self) -> float:
        """The largest distance of `values` from the `certified` ones. It can be far more than `change`."""
        return float(np.abs(self.values - self.certified.values).max())

    def value(self, state: Hashable) -> float:
        return float(self.values[self.model.states.position(state)])

    def action(self, state: Hashable) -> Any:
        return self.policy.item(self.model.states.position(state))

    def best_actions(self, state: Hashable) -> list[Any]:
        """The actions whose q is within theta of the best."""
        q = {action: self._task.sign * value for action, value in self.q(state).items()}
        best = max(q.values(), default=0)
        return [action for action in q if q[action] >= best - ROUNDING * abs(best) - self._task.theta]

    def __repr__(self) -> str:
        return f"<Sweep {self.number:,}: {counted(len(self.values), 'state')}, largest change {self.change:.3g}>"

    def _repr_html_(self) -> str:
        rows = zip(self.model.states, self.policy, self.values, strict=True)
        return html_table(repr(self), ["state", "action", "value"], rows)

    def to_policy(self) -> Policy:
        """The policy being evaluated or, in value iteration, the greedy one."""
        if self._policy is None:
            self._policy = greedy(self._task, self.q._q)
        return self._policy


def last(sweeps: Iterable[Sweep]) -> Sweep:
    """Run an algorithm to its end, keeping only the final sweep."""
    if not (final := deque(sweeps, maxlen=1)):
        raise ModelError(USED_UP)
    return final.pop()


def numbered(task: Task, max_sweeps: int) -> Iterator[int]:
    """1, 2, 3 and so on, where asking for more than `max_sweeps` is an error."""
    theta = task.theta
    if not theta:
        raise ModelError("theta is 0. It must be a number above 0.")
    max_sweeps = whole("max_sweeps", max_sweeps)
    yield from range(1, max_sweeps + 1)
    remedy = "Allow more with max_sweeps (--max-sweeps), use a larger theta, or use mdpkit solve."
    give_up(task, f"The values have not settled to theta={theta:g} in {counted(max_sweeps, 'sweep')}. {remedy}")
