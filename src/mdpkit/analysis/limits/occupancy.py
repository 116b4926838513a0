"""How often a policy decides in each state. All criteria are linear in that, so policies can be mixed by it.

A *site* is a state or, over a horizon, a state at a step: step·n + state. A rule here has a choice for each site.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpkit.analysis.limits.criteria import Criteria, tables_of
from mdpkit.analysis.limits.visits import VisitCounter, move
from mdpkit.analysis.stationary import stationary_shares
from mdpkit.model.policies.decision_rules import DecisionRule, Mixture
from mdpkit.model.policies.policy import Policy
from mdpkit.model.table import Table
from mdpkit.planning.graph.strong_components import closed_classes
from mdpkit.planning.graph.structure import reachable
from mdpkit.planning.operators.chain import chain_of
from mdpkit.planning.problem import Problem
from mdpkit.planning.task import Task
from mdpkit.support.arrays import NONE, Flags, Floats
from mdpkit.support.memory import require_memory


class Column(NamedTuple):
    """A policy, with unproven figures.

    Attributes:
        totals: The criteria at the start. They are -inf if any is infinite.
        decisions: How often the policy decides at each site, weighted as the criteria are.
        uncounted: The same where it goes but nothing counts: at rest, or on its way into the long run.
        price: That of the first limit at which the policy was the best, if it came from a solve.
    """

    rule: DecisionRule
    totals: Floats
    decisions: Floats
    uncounted: Floats | None = None
    price: float = np.nan

    @property
    def presence(self) -> Floats:
        """Positive at the sites where the policy goes."""
        return self.decisions if self.uncounted is None else self.decisions + self.uncounted


class _Step(NamedTuple):
    problem: Problem
    speeds: Floats | None
    rewards: list[Floats]


class Occupancy:
    """Makes columns of the policies for some `criteria`."""

    def __init__(self, criteria: Criteria) -> None:
        self._criteria, self._model, self._summing = criteria, criteria.measured, criteria.summing
        self._count = VisitCounter()
        self._tables, self._steps = tables_of(self._model), dict[Table, _Step]()
        steps, n = self._summing.horizon or 1, len(self._model.states)
        require_memory(200 * n * steps, f"A limit over {steps:,} steps")
        self.work = steps * (self._step(0).problem.sweep_work + 2000)
        """Roughly what a column costs, in sweeps' multiplications."""

    def rule(self, policy: Policy) -> DecisionRule:
        """The rule of a deterministic `policy`."""
        return DecisionRule(np.concatenate([policy.rule(step).action for step in range(policy.steps or 1)]))

    def policy(self, rule: DecisionRule) -> Policy:
        """The policy of a `rule`."""
        model, steps = self._model, self._summing.horizon
        rules = rule if steps is None else [_at_step(rule, step, len(model.states)) for step in range(steps)]
        return Policy(model.states, model.action_labels, rules)

    def actions(self, site: int) -> list[int]:
        """The actions that can be taken at a `site`."""
        step, state = divmod(site, len(self._model.states))
        choices = self._model.at(step).choices
        return choices.action[choices.first_pair[state] : choices.first_pair[state + 1]].tolist()  # type: ignore[no-any-return]

    def column(self, rule: DecisionRule) -> Column:
        """The figures of a `rule`."""
        policy, start = self.policy(rule), self._criteria.start
        if policy.steps is not None:
            return self._over_horizon(rule, policy)
        chain, rewards, pace = self._following(policy, 0)
        uncounted, largest = None, np.abs(rewards).max(axis=1)

        def precision(visits: Floats) -> float:
            """A flow that goes astray may earn the largest reward for as long as the process runs."""
            shares = self._criteria.allowed(_summed(rewards, visits)) / (largest * visits.sum())
            return 1e-12 if self._summing.is_per_step else min(1e-8, 0.01 * float(np.nanmin(shares)))

        if chain.discount < 1:
            visits = self._count(chain, start, precision)
        else:
            group, reached = closed_classes(chain.dynamics), reachable(chain.dynamics, start > 0)
            closed = (group != NONE) & reached
            passing, _ = chain.restricted((reached & ~closed)[chain.owner])
            arrivals = np.where(reached, np.maximum(self._count(passing, start, precision), 1e-250), 0.0)
            visits, uncounted = arrivals * ~closed, 1.0 * closed
            if self._summing.is_per_step:
                shares = stationary_shares(chain, np.where(closed, group, np.uint32(NONE)))
                shares[closed] *= np.bincount(group[closed], arrivals[closed])[group[closed]]
                visits, uncounted = np.where(closed, np.maximum(shares, 1e-250), 0.0), visits * pace
            elif rewards[:, closed].any() or (self._summing.has_goal and (closed & ~self._goal()).any()):
                return Column(rule, np.full(len(rewards), -np.inf), visits, uncounted)
        return Column(rule, _summed(rewards, visits) + self._criteria.offsets, visits * pace, uncounted)

    def _goal(self) -> Flags:
        return self._summing.goal_states(self._model)

    def _over_horizon(self, rule: DecisionRule, policy: Policy) -> Column:
        present, totals = self._criteria.start, self._criteria.offsets.copy()
        decisions = np.empty((policy.steps or 0, len(present)))
        for step, visits in enumerate(decisions):
            chain, rewards, _ = self._following(policy, step)
            visits[:], present = present, np.zeros(len(present))
            totals += _summed(rewards, visits)
            move(chain_of(chain, chain.first_pairs()), chain.discount, visits, present)
        for place, final in self._criteria.finals.items():
            totals[place] += final @ present
        return Column(rule, totals, decisions.ravel())

    def _following(self, policy: Policy, step: int) -> tuple[Problem, Floats, Floats | float]:
        """The policy's chain; what each state earns of each criterion; and its decisions in a step of that chain."""
        (problem, speeds, rewards), choices = self._step(step), self._model.at(step).choices
        states, codes, shares = policy.rule(step).entries()
        states, codes, shares = (each[codes != NONE] for each in (states, codes, shares))
        pairs, n = choices.find_pairs(states, codes), len(choices.states)
        pace: Floats | float = 1.0
        if speeds is not None:
            shares = shares / speeds[pairs]
            pace = 1 / np.maximum(np.bincount(states, shares, n), 1e-200)
            shares, pace = shares * pace[states], np.where(choices.acting, pace, 1.0)
        earned = np.array([np.bincount(states, shares * each.take(pairs), n) for each in rewards], float)
        return problem.under(policy, choices, step, speeds), earned * self._criteria.signs[:, None], pace

    def _step(self, step: int) -> _Step:
        table = self._tables[step if self._model.steps else 0]
        if table not in self._steps:
            summings = (replace(self._summing, of=name) for name in table.metrics)
            rewards = [Task(self._model, summing, 0, 0).problem(step).reward for summing in summings]
            problem, speeds = Problem(table.dynamics, rewards[0], float(self._summing.discount)), None
            if table.timing:
                problem, speeds = self._summing.in_steps(problem, table.timing)
            self._steps[table] = _Step(problem, speeds, rewards)
        return self._steps[table]


def mixed(columns: Sequence[Column], weights: Floats) -> DecisionRule:
    """The rule whose occupancy is the weighted sum of those of `columns`. Where none goes, it is the heaviest."""
    is_counted = np.logical_or.reduce([column.decisions > 0 for column in columns])
    is_visited = np.logical_or.reduce([column.presence > 0 for column in columns])
    parts = []
    for place, (column, weight) in enumerate(zip(columns, weights, strict=True)):
        amount = weight * np.where(is_counted, column.decisions, column.presence)
        amount[~is_visited] = place == weights.argmax()
        sites, codes, chances = column.rule.entries()
        parts.append((sites, codes, np.where(codes == NONE, 0.0, chances * amount[sites])))
    sites, codes, amounts = map(np.concatenate, zip(*parts, strict=True))
    amounts = amounts / np.maximum(np.bincount(sites, amounts), 1e-300)[sites]
    return DecisionRule.from_entries(len(is_counted), sites, codes, amounts)


def _summed(rewards: Floats, visits: Floats) -> Floats:
    return np.asarray(np.einsum("ks,s->k", rewards, visits))  # The threads of BLAS would compete with ours.


def _at_step(rule: DecisionRule, step: int, n: int) -> DecisionRule:
    action = rule.action[step * n : (step + 1) * n]
    if rule.mixture is None or np.diff(first := rule.mixture.first[step * n : (step + 1) * n + 1]).max() <= 1:
        return DecisionRule(action)
    own = slice(first[0], first[-1])
    return DecisionRule(action, Mixture(first - first[0], rule.mixture.action[own], rule.mixture.probability[own]))
