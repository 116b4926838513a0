"""Newton's method for logit choice, which is policy iteration among random policies.

Each round solves for a correction: the value of the last step's policy, with the residual for its reward. So the
rounding of one round is mended by the next. It goes on until only rounding is left, whatever the tolerance, since an
error e in the values is one of about e / temperature in the logarithm of a probability.
"""

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.certify.span import certify, span_offsets
from mdpkit.planning.methods import howard, tuning
from mdpkit.planning.methods.search import Search
from mdpkit.planning.methods.targets import Span
from mdpkit.planning.monitor import record, report
from mdpkit.planning.operators.chain import chain_of
from mdpkit.planning.operators.interface import Step
from mdpkit.planning.operators.logit import LogitOperator
from mdpkit.planning.operators.table import TableOperator
from mdpkit.planning.problem import Problem
from mdpkit.planning.tolerance import Tolerance
from mdpkit.support.arrays import ONE, Floats, Indices, offsets, unsigned
from mdpkit.support.compiler import kernel
from mdpkit.support.rounding import TINY, UNIT

_LEAST_CHANCE = 1e-40
"""Every pair keeps this much in the equations, so that all rounds have one graph, and what suited one suits all."""


def newton(operator: LogitOperator, values: Floats) -> Floats:
    """Bring `values` as near to the fixed point as floating point allows, in place."""
    problem, temperature, equations = operator.table, operator.temperature, _Equations(operator)
    policy, spare = np.empty(len(values), np.uint32), np.empty_like(values)
    least_excess, moved, idle_rounds = np.inf, np.inf, 0
    for number in range(tuning.MOST_NEWTON_ROUNDS):
        if number == tuning.SLOW_NEWTON_ROUNDS:  # Value has far to travel. The plain optimum is a floor that knows how.
            plain = Search(problem).run(problem, Span(Tolerance(1e-9, 1e-3 * temperature)))
            np.maximum(values, certify(TableOperator(problem), plain.values, plain.policy).lower, out=values)
        step = operator.step(values, policy, spare)
        record("logit policy improvement", operator.work)
        below, above = span_offsets(step, problem.discount)
        report(above - below, 4 * step.error / (1 - problem.discount))
        excess = _excess(operator.residual, operator.errors, values, temperature)
        # Rounding can hide a residual that adds up over many steps, unless the last correction left none.
        is_last = moved * moved <= 8 * temperature * UNIT * step.size * (1 - problem.discount) or least_excess <= 1
        is_blurred = max(-step.low, step.high) <= 8 * (step.error + UNIT * temperature)
        idle_rounds = idle_rounds + 1 if is_blurred and excess > least_excess / 2 else 0
        if (excess <= 1 and is_last) or idle_rounds == tuning.IDLE_NEWTON_ROUNDS or not step.size < np.inf:
            break
        least_excess, moved = min(least_excess, excess), _add(values, equations.correction(step))
    return values


class _Equations:
    """The linear equations of the operator's last step, with one pair in each state, and what solves them."""

    def __init__(self, operator: LogitOperator) -> None:
        self._operator, dynamics = operator, operator.table.dynamics
        first_pair = offsets(operator.acting)
        n, size = first_pair.item(-1), len(dynamics.successor)
        if dynamics.n_rows < dynamics.n_pairs:
            size = min(int(dynamics.outcome_counts().sum()), n * dynamics.n_states)
        self._structure = first_pair, np.arange(n, dtype=np.uint32), np.zeros(n + 1, np.uint32)
        self._outcomes, self._reward = (np.empty(size, np.uint32), np.empty(size)), np.empty(n)
        self._slot, self._policy = np.zeros(dynamics.n_states, np.uint32), np.empty(dynamics.n_states, np.uint32)
        self._search: Search | None = None
        self._eliminates = True

    def correction(self, step: Step) -> Floats:
        """What to add to the values that `step` was taken from."""
        operator, correction = self._operator, np.zeros(len(self._slot))
        mixed = *self._structure, *self._outcomes
        given = *operator.table.dynamics[:5], operator.chances, operator.residual
        size = _mix(*given, *mixed[2:], self._reward, self._slot)
        if len(correction) <= tuning.MOST_DENSE_STATES:
            howard.policy_iteration(*mixed, False, self._reward, operator.discount, correction, self._policy)
            record("dense elimination", size + len(correction) ** 3 / 3)
            return correction
        record("mixing rows", operator.table.dynamics.work)
        dynamics = Dynamics(*self._structure, self._outcomes[0][:size], self._outcomes[1][:size])
        problem = Problem(dynamics, self._reward, operator.discount)
        if self._search is None:
            self._search = Search(problem)
            self._search.evaluator.eliminates = True  # Many rounds gain if that is cheap, so it is worth one try.
        if self._eliminates:
            chain = chain_of(problem, problem.first_pairs())
            if self._search.evaluator.eliminate(problem, chain, correction) is not None:
                return correction
            self._eliminates = False
        span = step.high - step.low
        reduction = min(max(span / operator.temperature, tuning.FINEST_NEWTON), tuning.ROUGHEST_NEWTON)
        found = self._search.run(problem, Span(Tolerance(0, 0), max(reduction * span, UNIT * step.error, TINY)))
        return certify(TableOperator(problem), found.values, found.policy).values  # A search leaves a constant out.


@kernel
def _mix(
    first_pair: Indices,
    row: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    chances: Floats,
    residual: Floats,
    mixed_first: Indices,
    mixed_successor: Indices,
    mixed_probability: Floats,
    reward: Floats,
    slot: Indices,
) -> int:
    """Add up each acting state's rows by their `chances`, with one outcome for each successor. Returns how many."""
    size = done = unsigned(0)
    for state in range(unsigned(len(slot))):
        start = size
        for pair in range(first_pair[state], first_pair[state + ONE]):
            chance = max(chances[pair], _LEAST_CHANCE)
            for k in range(first_outcome[row[pair]], first_outcome[row[pair] + ONE]):
                target = successor[k]
                at = unsigned(slot[target])
                if not (start <= at < size and mixed_successor[at] == target):
                    at, size = size, size + ONE
                    slot[target], mixed_successor[at], mixed_probability[at] = at, target, 0.0
                mixed_probability[at] += max(chance * probability[k], TINY)
        if size > start:
            reward[done], mixed_first[done + ONE] = residual[state], size
            done += ONE
    return int(size)


@kernel
def _excess(residual: Floats, errors: Floats, values: Floats, temperature: float) -> float:
    """How many times larger the residual is than rounding explains, in the state where that is worst."""
    excess = 0.0
    for state in range(len(values)):
        noise = errors[state] + 2 * UNIT * (abs(values[state]) + temperature) + TINY
        excess = max(excess, abs(residual[state]) / noise)
    return excess


@kernel
def _add(values: Floats, correction: Floats) -> float:
    """Correct `values`, and return the span of the `correction`."""
    low, high = np.inf, -np.inf
    for state in range(len(values)):
        values[state] += correction[state]
        low, high = min(low, correction[state]), max(high, correction[state])
    return high - low
