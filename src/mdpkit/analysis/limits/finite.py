"""Under `Total`, only policies whose totals are all finite compete.

Such a policy ends, or comes to rest in an end component where every metric is 0. With an action that stands for
resting, these are the policies that are sure to reach a goal, which `Total(until=)` chooses among.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdpkit.model.choices import Choices
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.model.metrics import Metric
from mdpkit.model.policies.decision_rules import DecisionRule
from mdpkit.model.policies.policy import Policy
from mdpkit.model.table import Table
from mdpkit.planning.graph.end_components import Graph
from mdpkit.planning.graph.reachability import count_pairs
from mdpkit.planning.graph.structure import reachable
from mdpkit.planning.objectives.objective import Objective
from mdpkit.planning.objectives.total import Total
from mdpkit.planning.problem import Problem
from mdpkit.planning.solution import Solution
from mdpkit.planning.task import Task
from mdpkit.support.arrays import NONE, Flags, Floats, Indices, gather, looked_up
from mdpkit.support.errors import ModelError


class FiniteTotals:
    """A `model` and a `total` whose solutions have finite totals of all the metrics of `measured`.

    A metric is the better the greater it is times its entry of `signs`. Messages call it by its entry of `names`.
    """

    def __init__(self, measured: MDP, summing: Objective, signs: Floats, names: Sequence[str]) -> None:
        self._choices, self._stopping = measured.choices, summing.stopping_states(measured)
        expected = [measured.measured(name).table.expected for name in measured.metrics]
        whole, owner = Problem(measured.dynamics, expected[0][0], 1.0), measured.choices.owner
        start, keep = np.asarray(measured.start), ~self._stopping[owner]
        ends = self._stopping if summing.has_goal else ~measured.acting

        self._graph = graph = Graph(whole.dynamics)
        endless, free = graph.endless_pairs(keep), np.logical_and.reduce([amounts == 0 for amounts, _ in expected])
        gaining = [endless & (sign * amounts > 0) for sign, (amounts, _) in zip(signs, expected, strict=True)]
        if np.any(gaining):  # A loop that the start cannot lead to does no harm.
            keep &= reachable(whole.restricted(keep)[0].dynamics, start > 0)[owner]
        self._rests = graph.end_components(endless & keep & free & (not summing.has_goal))
        keep &= ~self._closed(keep)[owner]
        resting = (self._rests.component != NONE) & (count_pairs(whole.dynamics.first_pair, keep) > 0)
        ends = ends | ((self._rests.component != NONE) & ~resting)

        problem, self._source = whole.restricted(keep)
        if count := np.count_nonzero(resting):
            node = np.concatenate([np.arange(len(ends)), np.flatnonzero(resting), [len(ends)]]).astype(np.uint32)
            problem, source = problem.with_exits(np.zeros(count)).merged(node, len(ends) + 1)
            self._source, ends, start = looked_up(self._source, source), np.append(ends, True), np.append(start, 0.0)
        first_pair = problem.dynamics.first_pair
        place = np.arange(len(self._source), dtype=np.uint32) - first_pair[problem.owner]
        choices = Choices(Labels(range(len(ends))), Labels(range(int(place.max(initial=0)) + 1)), first_pair, place)
        metrics = {
            name: Metric(self._kept(amounts), error=None if error is None else self._kept(error))
            for name, (amounts, error) in zip(measured.metrics, expected, strict=True)
        }
        sets = {"ends": np.flatnonzero(ends).astype(np.uint32)}
        self.model, self.total = MDP(Table(choices, problem.dynamics, metrics), start=start, sets=sets), Total("ends")
        if not len(self._source):  # The process is over before it starts.
            self.model, self.total = measured, replace(summing, of=None)  # type: ignore[assignment]
        self._listed, self._goal = ", ".join(dict.fromkeys(names)), " and reaches the goal" * summing.has_goal
        self.competing = (
            " that reaches the goal" if summing.has_goal else " with finite totals" * bool((endless & ~free).any())
        )
        """Words for the policies that compete, unless all do."""
        for name, shown, sign, pairs in zip(measured.metrics, names, signs, gaining, strict=True):
            if (pairs & keep).any():
                self._require_bounded(replace(self.total, of=name, minimize=bool(sign < 0)), shown)

    def policy(self, solution: Solution) -> Policy:
        """The policy of a `solution` of `model`, for the states and actions that the user gave."""
        if not np.isfinite(solution.start_value):
            cause = f"From the start, no policy keeps the totals of {self._listed} from being infinite{self._goal}."
            raise ModelError(f"{cause} Use a discount, a horizon or the average.")
        choices, component = self._choices, self._rests.component
        pairs = np.full(len(component), NONE, np.uint32)
        if len(self._source):
            pairs = looked_up(self._source, solution.to_policy().pairs(self.model.choices))[: len(component)]
        if self._rests.number:  # Where one state of an end component rests, all do.
            rests = np.isin(component, component[(pairs == NONE) & (component != NONE)])
            inside = np.flatnonzero(self._rests.inside & rests[choices.owner])[::-1]
            pairs[choices.owner[inside]] = inside
        idle = (pairs == NONE) & choices.acting & ~self._stopping
        pairs[idle] = choices.first_pair[:-1][idle]
        return Policy.from_pairs(choices, pairs)

    def resting_apart(self, rule: DecisionRule, resting: Flags, busy: Flags) -> DecisionRule:
        """`rule`, except that where it is `resting` it first walks away from the `busy` states, if there is room.

        It can then be mixed with policies that pass through those, and needs no memory of which it is following.
        """
        choices, component, graph = self._choices, self._rests.component, self._graph
        allowed = self._rests.inside & np.isin(component, component[resting & busy])[choices.owner]
        apart, pairs = graph.end_components(allowed & ~busy[choices.owner]), np.full(len(busy), NONE, np.uint32)
        pairs[choices.owner[apart.inside]] = np.flatnonzero(apart.inside)
        graph.routes(apart.component != NONE, allowed, pairs)
        return DecisionRule(np.where(pairs == NONE, rule.action, choices.codes(pairs)))

    def _closed(self, keep: Flags) -> Flags:
        """The states of the resting places that no pair in `keep` could do anything else in."""
        component = self._rests.component
        busy: Indices = component[self._choices.owner[keep & ~self._rests.inside]]
        return np.asarray((component != NONE) & ~np.isin(component, busy))

    def _kept(self, by_pair: Floats) -> Floats:
        return np.where(self._source == NONE, 0.0, gather(by_pair, self._source))

    def _require_bounded(self, alone: Objective, name: str) -> None:
        try:
            Task(self.model, alone, 1e-2, None).solution()
        except ModelError:
            cause = f"Some policy goes round a loop that makes the total of {name} infinite, or leaves it undefined."
            raise ModelError(f"{cause} Use a discount, a horizon or the average.") from None
