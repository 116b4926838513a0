"""A finite horizon, by backward induction."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mdpkit.model.assemble import LARGEST_REWARD
from mdpkit.model.choices import Choices
from mdpkit.model.mdp import MDP
from mdpkit.model.policies.decision_rules import DecisionRule
from mdpkit.model.policies.policy import Policy
from mdpkit.planning.certify.induction import Induction, Stage
from mdpkit.planning.monitor import report
from mdpkit.planning.objectives.objective import Objective
from mdpkit.planning.problem import Answer
from mdpkit.planning.solution import Bounds, Solution
from mdpkit.planning.task import Task
from mdpkit.support.arrays import NONE, Flags, Floats, Integers
from mdpkit.support.checks import whole
from mdpkit.support.errors import ModelError

MOST_STEPS = 10_000_000


@dataclass(frozen=True, repr=False)
class Horizon(Objective):
    """The expected reward of so many steps, plus the terminal value of the state that they end in.

    Args:
        steps: From 0 to 10,000,000.
        discount: From 0 to 1.
        terminal_values: `{state: value}`, or an array in the order of `model.states`. A state with no actions is
            always worth 0, so another value for it is an error.
        minimize: Whether to seek the least value.
    """

    steps: int
    discount: float = 1
    terminal_values: Mapping[Hashable, float] | ArrayLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "steps", whole("The horizon", self.steps, 0))
        if self.steps > MOST_STEPS:
            raise ModelError(
                f"The horizon is {self.steps:,}, and the limit is {MOST_STEPS:,}. Use the long-run average."
            )

    @property
    def horizon(self) -> int:
        return self.steps

    def ending_values(self, model: MDP | Choices) -> Floats:
        given: Any = self.terminal_values
        values = np.zeros(len(model.states))
        if given is None:
            return values
        places: Any = slice(None)
        if hasattr(given, "keys"):  # A pandas Series goes by its labels too.
            places, given = model.states.positions(list(given.keys())), [value for _, value in given.items()]
        try:
            values[places] = np.reshape(given, values[places].shape) if np.ndim(given) else given
        except (TypeError, ValueError):
            raise ModelError(f"terminal_values must be {{state: number}}, or {len(values):,} numbers.") from None
        if (unsound := ~(np.abs(values) <= LARGEST_REWARD)).any():
            state, value = model.states[unsound.argmax()], values[unsound.argmax()]
            raise ModelError(f"The terminal value of state {state!r} is {value}. It must be finite.")
        if (unused := ~model.acting & (values != 0)).any():
            state, remedy = model.states[unused.argmax()], "Add the value to the reward for entering it"
            raise ModelError(f"State {state!r} is terminal, and so is always worth 0. {remedy}.")
        return values

    def solve(self, task: Task) -> Solution:
        if task.operator().communicator.size > 1:
            raise ModelError("On several ranks, the objective must be a discount or the average. Run a horizon on one.")
        model, tolerance = task.model, task.tolerance
        final = self.ending_values(model)
        final = 0.0 - final if self.minimize else final
        details = (
            f" to rtol={tolerance.rtol:g} and atol={tolerance.atol:g}, with{'' if model.stored else 'out'} a table"
        )
        saved = task.checkpoint.load(details, final) if task.checkpoint else None
        induction = self._induction(task, Stage(final, 0.0), saved)
        if induction.atol_needed > tolerance.atol and model.stored and not np.ndim(induction.kept[0].error):
            induction = self._induction(task, Stage(final, np.zeros(len(final))), None)
        return HorizonSolution(task, induction)

    def _induction(self, task: Task, last: Stage, saved: dict[str, Any] | None) -> Induction:
        model, varies = task.model, task.policy is not None and task.policy.steps is not None
        most_places = int(model.dynamics.action_counts().max()) if model.stored else len(model.action_labels)
        operator_at = replace(task, checkpoint=None, warm_start=None).operator  # The solution keeps this.
        induction = Induction(operator_at, varies, self.steps, last, model.acting, most_places)
        if saved:
            _restore(induction, saved)
        for step, stage in induction.run(task.tolerance):
            report(np.inf, task.tolerance.atol)
            if task.checkpoint:
                task.checkpoint.offer(partial(_snapshot, induction, step, stage), last=step == 0)
        return induction

    def __str__(self) -> str:
        return f"reward over {self.steps:,} steps" + ("" if self.discount == 1 else f" (discount {self.discount})")


def _snapshot(induction: Induction, step: int, stage: Stage) -> dict[str, Any]:
    stages = induction.kept | {step: stage}
    return {
        "steps": list(stages),
        "errors": [stage.error for stage in stages.values()],
        "places": induction.places[step:],
        "needs": [induction.atol_needed, induction.largest],
    } | {f"values_{at}": stage.values for at, stage in stages.items()}


def _restore(induction: Induction, saved: dict[str, Any]) -> None:
    for step, error in zip(saved["steps"].tolist(), saved["errors"], strict=True):
        induction.kept[step] = Stage(saved[f"values_{step}"], error)
    induction.places[min(induction.kept) :] = saved["places"]
    induction.atol_needed, induction.largest = saved["needs"].tolist()


class _RulesByStep(Sequence[DecisionRule]):
    """The decision rule for each row of `places`, made when it is asked for."""

    def __init__(self, places: Integers, acting: Flags, choices: Choices | None) -> None:
        self._places, self._acting, self._choices = places, acting, choices
        self._recent: dict[int, DecisionRule] = {}

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, step: Any) -> Any:
        if (rule := self._recent.get(step)) is None:
            codes = self._places[step]
            if self._choices:
                codes = self._choices.action.take(self._choices.first_pair[:-1] + codes, mode="clip")
            rule = DecisionRule(np.where(self._acting, codes, np.uint32(NONE)).astype(np.uint32, copy=False))
            self._recent = {step: rule}
        return rule


class HorizonSolution(Solution):
    """The arrays are those of the first step, and the methods take the `step`."""

    def __init__(self, task: Task, induction: Induction) -> None:
        model, self._induction = task.model, induction
        self._recent: dict[int, Bounds] = {}
        rules: Sequence[DecisionRule] = _RulesByStep(
            induction.places, model.acting, model.choices if model.stored else None
        )
        if task.policy is not None:
            rules = [task.policy.rule(step) for step in range(max(1, induction.steps))]
        policy = Policy(model.states, model.action_labels, rules)
        super().__init__(task, Answer(*induction.bounds(0), np.empty(0, np.uint32)), policy)

    def atol_needed(self, rtol: float) -> tuple[float, float]:
        needed, largest = super().atol_needed(rtol)
        return max(needed, self._induction.atol_needed), max(largest, self._induction.largest)

    def _step(self, step: int) -> int:
        if not (isinstance(step, Integral) and 0 <= step < max(1, self._induction.steps)):
            raise ModelError(f"The step is {step!r}. It counts the steps taken, 0 to {self._induction.steps - 1}.")
        return int(step)

    def _at(self, step: int) -> Bounds:
        if (bounds := self._recent.get(step)) is None:
            bounds = self._signed(*self._induction.bounds(step))
            self._recent = {**self._recent, step: bounds} if len(self._recent) < 3 else {step: bounds}
        return bounds

    def _after(self, step: int) -> Bounds:
        return self._at(step + 1)
