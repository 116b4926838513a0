"""Several objectives that are summed in one way, so that any weighted sum of them is an ordinary objective."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mdpkit.analysis.limits.finite import FiniteTotals
from mdpkit.analysis.limits.reaching import entering_metrics
from mdpkit.model.mdp import MDP
from mdpkit.model.metrics import Metric, default_metric, in_words
from mdpkit.model.policies.policy import Policy
from mdpkit.model.steps import Steps
from mdpkit.model.table import Table
from mdpkit.planning.monitor import Effort
from mdpkit.planning.objectives.objective import Objective
from mdpkit.planning.objectives.total import Total
from mdpkit.planning.solution import Solution
from mdpkit.planning.task import Task
from mdpkit.support.arrays import Floats
from mdpkit.support.errors import ModelError, NotCertified
from mdpkit.support.options import option
from mdpkit.support.rounding import UNIT

_COARSEST, _FINEST = 1e-3, 1e-13
"""The range of the `rtol` of a solve."""


class Criteria:
    """Some `objectives` of one `model`, at its start. In here each is multiplied by its sign, so that more is better.

    Attributes:
        measured: The model whose metrics "0", "1", ... are what the objectives sum.
        summing: How all of them sum it.
        offsets: What each earns before the first step, which is the chance of starting in a set to reach.
        finals: What each earns at a horizon, by state.
        finite: Under `Total`, the model that is solved in place of `measured`.
    """

    def __init__(self, model: MDP, objectives: Sequence[Objective], rtol: float, atol: float | None) -> None:
        if not model.stored:
            remedy = "Build the model with store=True, in one process."
            raise ModelError(f"Limits and frontiers need the model's whole table, which is not stored. {remedy}")
        if model.start is None:
            raise ModelError(
                f"Limits and frontiers are about the start, and the model has none. Give {option('start')}."
            )
        if any(each.temperature for each in objectives):
            raise ModelError(f"Limits and frontiers do not go with {option('temperature')}.")
        self.model, self.objectives, self.start, self.rtol, self.atol = model, objectives, model.start, rtol, atol
        self.summing = summing = _common_summing(objectives)
        self.signs = np.array([-1.0 if each.minimize else 1.0 for each in objectives])
        self.measured = _with_metrics(model, objectives, summing)
        self.names = [_name(each, model) for each in objectives]
        reached = [0.0 if each.counts_rewards else self.start[each.goal_states(model)].sum() for each in objectives]
        self.offsets: Floats = self.signs * reached
        self.finals = {
            place: self.signs[place] * each.ending_values(model)
            for place, each in enumerate(objectives)
            if each.counts_rewards and each.horizon and each.ending_values(model).any()
        }
        self.atols = np.array([max(self.task(place).tolerance.atol, 1e-300) for place in range(len(objectives))])
        self.statistics: dict[str, Effort] = {}
        is_total = summing.discount == 1 and summing.horizon is None and not summing.is_per_step
        self.finite = FiniteTotals(self.measured, summing, self.signs, self.names) if is_total else None
        self._last: Solution | None = None

    def allowed(self, values: Floats) -> Floats:
        """The tolerance of each criterion at its entry of `values`."""
        return np.asarray(self.atols + self.rtol * np.abs(values))

    def task(self, place: int) -> Task:
        """To solve for one criterion alone."""
        final = {"terminal_values": self.signs[place] * self.finals[place]} if place in self.finals else {}
        changes: dict[str, Any] = {"of": str(place), "minimize": bool(self.signs[place] < 0), **final}
        return Task(self.measured, replace(self.summing, **changes), self.rtol, self.atol)

    def best(self, weights: Floats, width: float, size: float) -> tuple[Policy, float]:
        """A policy within about `width` of the best weighted sum, which has roughly this `size`; and an upper bound."""
        terms = {str(place): float(weight) for place, weight in enumerate(weights * self.signs) if weight}
        name, sign = next(iter(terms.items())) if [*map(abs, terms.values())] == [1] else (None, 1.0)
        changes: dict[str, Any] = {"of": name or terms, "minimize": sign < 0}  # One metric alone needs no copy.
        rounded = np.abs(weights) @ np.abs(self.offsets) * np.count_nonzero(self.start)
        if finals := [weights[place] * final for place, final in self.finals.items()]:
            changes["terminal_values"] = sign * sum(finals)
            rounded += sum(np.abs(each).max() for each in finals)
        model, summing = (self.finite.model, self.finite.total) if self.finite else (self.measured, self.summing)
        task = Task(model, replace(summing, **changes), 0, 0, warm_start=None if name else self._last)
        found = self._closely(task, width, size)
        self._last = found if summing.discount < 1 and len(terms) > 1 else None  # One criterion alone is a poor guide.
        policy = self.finite.policy(found) if self.finite else found.to_policy()
        upper = max(sign * bound for bound in found.start_bounds)
        return policy, float(upper + weights @ self.offsets + (len(weights) + 3) * UNIT * (rounded + abs(upper)))

    def bounds(self, policy: Policy, place: int, width: float, size: float) -> Floats:
        """What `policy` makes of one criterion of roughly this `size`: a lower bound, the value and an upper bound."""
        found = self._closely(replace(self.task(place), policy=policy), width, size)
        error = (np.count_nonzero(self.start) + 2) * UNIT if self.offsets[place] else 0.0
        signed = np.sort(self.signs[place] * np.array([found.start_value, *found.start_bounds]))
        return np.asarray(signed + self.offsets[place] + [-error, 0.0, error])

    def solution(self, policy: Policy, width: float, size: float) -> Solution:
        """`policy` under the first objective, with the user's tolerance in every state and `width` at the start."""
        task = Task(self.model, self.objectives[0], 0.1 * self.rtol, self.atol and 0.1 * self.atol, policy)
        try:
            found = task.solution()
        except NotCertified:
            found = replace(task, rtol=self.rtol, atol=self.atol).solution()
        self._count(found)
        if found.gap > width:
            closer = self._closely(task, min(width, self.atols[0]), max(size, width / (self.rtol + _FINEST)))
            return closer if closer.atol_needed(self.rtol)[0] <= self.atols[0] else found
        return found

    def _closely(self, task: Task, width: float, size: float) -> Solution:
        """Answer `task` to about `width` at the start, or as closely as rounding allows."""
        rtol, atol = float(np.clip(0.5 * width / max(size, width), _FINEST, _COARSEST)), 0.5 * float(width)
        while True:
            try:
                found = replace(task, rtol=rtol, atol=atol).solution()
                break
            except NotCertified as refusal:
                if rtol >= _COARSEST:
                    raise
                sizes = np.abs(refusal.lower[np.isfinite(refusal.lower)])
                rtol, atol = 30 * rtol, max(30 * atol, _FINEST * sizes.max(initial=0))
        self._count(found)
        return found

    def _count(self, solution: Solution) -> None:
        for method, effort in solution.statistics.items():
            runs, work, seconds = self.statistics.get(method, (0, 0.0, 0.0))
            self.statistics[method] = Effort(runs + effort.runs, work + effort.work, seconds + effort.seconds)


def tables_of(model: MDP) -> Sequence[Table]:
    """The table of each step, or the one of all steps."""
    return model.source.tables if isinstance(model.source, Steps) else [model.table]


def _name(objective: Objective, model: MDP) -> str:
    return in_words(objective.of or str(default_metric(model.metrics))) if objective.counts_rewards else str(objective)


def _common_summing(objectives: Sequence[Objective]) -> Objective:
    """The way in which all `objectives` sum, with no metric or sense."""
    summings = []
    for each in objectives:
        if each.counts_rewards:
            changes: dict[str, Any] = {} if each.horizon is None else {"terminal_values": None}
            summings.append(replace(each, of=None, minimize=False, **changes))
    first = summings[0] if summings else Total()
    for other in summings[1:]:
        if repr(other) != repr(first) and other != first:
            raise ModelError(f"The objectives must be of one kind, and {first!r} differs from {other!r}.")
    if first.horizon == 0:
        raise ModelError("A horizon of 0 leaves nothing to choose, so limits and frontiers do not go with it.")
    if not objectives[0].counts_rewards and summings and (first.has_goal or objectives[0].horizon != first.horizon):
        raise ModelError(f"The {objectives[0]} does not stop where the {first} does. Make it the second objective.")
    for each in objectives:
        if not each.counts_rewards and (first.discount < 1 or first.is_per_step):
            remedy = "It goes only with the total, or with a horizon that has no discount."
            raise ModelError(f"The {each} does not go with the {first}. {remedy}")
        if not each.counts_rewards and each.horizon not in (None, first.horizon):
            raise ModelError(f"The {each} goes only with a reward over a horizon of as many steps.")
    return first


def _with_metrics(model: MDP, objectives: Sequence[Objective], summing: Objective) -> MDP:
    tables, metrics = tables_of(model), []
    for each in objectives:
        if each.counts_rewards:
            each.require_fit(model)
            metrics.append([_expected_only(table.metric) for table in tables_of(each.measured(model))])
        else:
            metrics.append(entering_metrics(model, tables, each, summing))
    found: dict[Table, Table] = {}
    for table, own in zip(tables, zip(*metrics, strict=True), strict=True):
        found.setdefault(table, replace(table, metrics={str(place): metric for place, metric in enumerate(own)}))
    return model.with_source(Steps([found[table] for table in tables]) if model.steps else found[tables[0]])


def _expected_only(metric: Metric) -> Metric:
    return replace(metric, by_outcome=None)
