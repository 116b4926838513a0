"""A finite horizon, by backward induction. The only error is rounding, which is added up step by step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import isqrt
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from mdpkit.model.decision_rules import DecisionRule
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.planning.bellman import Bellman, Step, plain_step, q_values
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.tolerance import Tolerance, atol_needed
from mdpkit.support.arrays import NONE, Floats, Indices, Integers, unsigned
from mdpkit.support.compiler import inlined, kernel
from mdpkit.support.memory import require_memory
from mdpkit.support.rounding import TINY, UNIT
from mdpkit.support.threads import in_blocks

Thing = TypeVar("Thing")


class Always(Generic[Thing]):
    """The same thing at every step. Unlike a lambda, it lets a solution be pickled."""

    def __init__(self, thing: Thing) -> None:
        self._thing = thing

    def __call__(self, step: int) -> Thing:
        return self._thing


@inlined
def _carried(error: Any, swept: Step, discount: float) -> Any:
    return (discount * error + swept.error) * (1 + 4 * UNIT)


class Stage(NamedTuple):
    values: Floats
    error: Floats | float

    def before(self, swept: Step, discount: float) -> "Stage":
        """The stage one step earlier, given the step that was applied to this one's values."""
        return Stage(swept.backed_up, _carried(self.error, swept, discount))


class Schedule(Sequence[Answer]):
    """The answer at each step, and last the terminal values.

    Of the policy it stores each action's place within its state, mostly a byte. Of the values it stores only every
    √N-th step, and works out the others again when they are asked for. `atol_needed` is the least
    `atol` that every step meets, and `largest` the largest |value| among the steps that it was needed for.
    """

    def __init__(self, problem_at: Callable[[int], Problem], steps: int, final: Floats, tolerance: Tolerance) -> None:
        self._problem_at, first = problem_at, problem_at(0)
        self._make_room(steps, first.first_pairs(), int(first.dynamics.action_counts().max()))
        if isinstance(problem_at, Always) and self._in_strides(first, final, tolerance):
            return
        for by_state in False, True:
            self._begin(final, by_state=by_state)
            for step, stage, policy in self._backwards(steps, 0):
                self._record(step, stage, policy, tolerance)
            if self.atol_needed <= tolerance.atol:
                break

    def _in_strides(self, problem: Problem, final: Floats, tolerance: Tolerance) -> bool:
        """Where a call costs more than a step, go from one kept step to the next in one. Returns whether that does."""
        if problem.dynamics.work > 15_000 or problem.dynamics.shares_rows or problem.reward_error is not None:
            return False
        self._begin(final, by_state=False)
        given, policy, last = (problem.dynamics, problem.reward, problem.discount), problem.first_pairs(), self._steps
        for first in range(0, last, self._stride)[::-1]:
            places = self._places[first:last]
            values, error, worst = _stride(*given, *self._kept[last], policy, self._first_pairs, places)
            if worst > tolerance.atol / 2.5:
                return False
            self._kept[first], last = Stage(values, error), first
            tolerance.report(np.inf, tolerance.atol)
        return True

    def _make_room(self, steps: int, first_pairs: Indices, most_actions: int) -> None:
        self._steps, self._stride, self._first_pairs = steps, max(1, isqrt(steps)), first_pairs
        n, place = len(first_pairs), np.min_scalar_type(most_actions)
        require_memory(n * (steps * place.itemsize + 16.0 * self._stride), f"A policy for {steps:,} steps")
        self._places = np.zeros((steps, n), place)
        self._recent: dict[int, Stage] = {}

    def _begin(self, final: Floats, *, by_state: bool) -> None:
        self._by_state, self._kept = by_state, {self._steps: Stage(final, 0.0)}
        self.atol_needed = self.largest = 0.0

    def _record(self, step: int, stage: Stage, policy: Indices, tolerance: Tolerance) -> None:
        in_blocks(_store, len(policy), len(policy), policy, self._first_pairs, self._places[step])
        if step % self._stride == 0:
            self._kept[step] = stage._replace(values=stage.values.copy())
        if self._by_state or stage.error > tolerance.atol / 2.5:
            self.atol_needed = max(self.atol_needed, atol_needed(*self._bounds(stage), tolerance.rtol))
            self.largest = max(self.largest, np.abs(stage.values).max())
        tolerance.report(np.inf, tolerance.atol)

    def __len__(self) -> int:
        return self._steps + 1

    def __getitem__(self, step: Any) -> Any:
        step = range(len(self))[step]
        stage = self._kept.get(step) or self._recent.get(step)
        if stage is None:
            first = step - step % self._stride
            stages = self._backwards(min(first + self._stride, self._steps), first + 1)
            self._recent = recent = {at: Stage(found.values.copy(), found.error) for at, found, _ in stages}
            stage = recent[step]
        return Answer(stage.values, *self._bounds(stage), self.pairs(step))

    def _bounds(self, stage: Stage) -> tuple[Floats, Floats]:
        slack = (stage.error + 2 * UNIT * np.abs(stage.values)) * (self._first_pairs != NONE)
        return stage.values - slack, stage.values + slack

    def pairs(self, step: int) -> Indices:
        return self._first_pairs + self._places[step] if step < self._steps else np.full_like(self._first_pairs, NONE)

    def policy(self, model: MDP, codes: Callable[[Indices], Indices]) -> Policy:
        rules = [DecisionRule(codes(self.pairs(step))) for step in range(self._steps)]
        return Policy(model.states, model.action_labels, rules)

    def _backwards(self, start: int, stop: int) -> Iterator[tuple[int, Stage, Indices]]:
        """The stages before the kept step `start`, down to `stop`. Each one's arrays are soon reused."""
        stage, bellman = self._kept[start], None
        # A repeat must start from the same choices, or it might round otherwise.
        policy = self._first_pairs + self._places[start] if start < self._steps else self._first_pairs.copy()
        buffers = np.empty((2, len(policy)))
        for step in range(start - 1, stop - 1, -1):
            problem = self._problem_at(step)
            if bellman is None or bellman.problem is not problem:
                bellman = Bellman(problem, start - stop if bellman is None else 1)
            swept = bellman.step(stage.values, policy, out=buffers[step % 2])
            if self._by_state:
                stage = Stage(swept.backed_up, _error_by_state(bellman, stage, swept.backed_up))
            else:
                stage = stage.before(swept, problem.discount)
            yield step, stage, policy


@kernel
def _store(start: int, stop: int, policy: Indices, first_pairs: Indices, places: Integers) -> None:
    for state in range(unsigned(start), unsigned(stop)):
        places[state] = policy[state] - first_pairs[state]


@kernel
def _stride(
    dynamics: Dynamics,
    reward: Floats,
    discount: float,
    values: Floats,
    error: Any,
    policy: Indices,
    first_pairs: Indices,
    places: Integers,
) -> tuple[Floats, float, float]:
    """Fill `places` from the last row up. Returns the values and the error then, and the worst error on the way."""
    worst = 0.0
    for step in range(len(places) - 1, -1, -1):
        swept = plain_step(dynamics, reward, discount, values, policy)
        values, error = swept.backed_up, _carried(error, swept, discount)
        worst = max(worst, error)
        _store(0, len(policy), policy, first_pairs, places[step])
    return values, error, worst


def _error_by_state(bellman: Bellman, ahead: Stage, values: Floats) -> Floats:
    """Slower than one error for all states, but a huge value then blurs only the states that lead to it."""
    problem = bellman.problem
    rounding = bellman.precision * np.abs(problem.reward) + (
        0 if problem.reward_error is None else problem.reward_error
    )
    blur = ahead.error + bellman.precision * np.abs(ahead.values) + TINY * (ahead.values != 0)
    q_error = q_values(replace(problem, reward=rounding), blur) * (1 + bellman.precision)
    error = np.zeros(len(values))
    np.maximum.at(error, problem.owner, q_values(problem, ahead.values) - values[problem.owner] + q_error)
    return error
