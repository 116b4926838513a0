"""Newton's method for logit choice, which is policy iteration among random policies.

Each round solves for a correction: the value of the last step's policy, with the residual for its reward. So the
rounding of one round is mended by the next. It goes on until only rounding is left, whatever the tolerance, since an
error e in the values is one of about e / temperature in the logarithm of a probability.
"""

from typing import Any

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.certify.elimination import factorise, solve
from mdpkit.planning.certify.span import certify, span_offsets
from mdpkit.planning.graph.strong_components import components_of
from mdpkit.planning.methods import howard, tuning
from mdpkit.planning.methods.howard import solve_densely
from mdpkit.planning.methods.search import Search
from mdpkit.planning.methods.targets import Span
from mdpkit.planning.monitor import record, report
from mdpkit.planning.operators.chain import chain_of
from mdpkit.planning.operators.interface import Step
from mdpkit.planning.operators.logit import LogitOperator, soften
from mdpkit.planning.operators.table import TableOperator
from mdpkit.planning.problem import Problem
from mdpkit.planning.tolerance import Tolerance
from mdpkit.support.arrays import NONE, ONE, Floats, Indices, signed, unsigned
from mdpkit.support.compiler import allocating, inlined, kernel
from mdpkit.support.rounding import TINY, UNIT

_LEAST_CHANCE = 1e-40
"""Every pair keeps this much in the equations, so that all rounds have one graph, and what suited one suits all."""


def newton(operator: LogitOperator, values: Floats) -> None:
    """Bring `values` as near to the fixed point as floating point allows."""
    problem, temperature, discount = operator.table, operator.temperature, operator.discount
    if len(values) <= tuning.MOST_DENSE_STATES:
        rounds = _dense_newton(tuning.SLOW_NEWTON_ROUNDS, values, *operator.arguments)
        record("dense Newton's method", rounds * (operator.work + howard.work(problem.dynamics)), rounds)
        if rounds < tuning.SLOW_NEWTON_ROUNDS:
            return
    equations, policy, spare = _Equations(operator), np.empty(len(values), np.uint32), np.empty_like(values)
    least_excess, moved, idle_rounds = np.inf, np.inf, 0
    for number in range(tuning.MOST_NEWTON_ROUNDS):
        if number == tuning.SLOW_NEWTON_ROUNDS:  # Value has far to travel. The plain optimum is a floor that knows how.
            plain = Search(problem).run(problem, Span(Tolerance(1e-9, 1e-3 * temperature)))
            np.maximum(values, certify(TableOperator(problem), plain.values, plain.policy).lower, out=values)
        step = operator.step(values, policy, spare)
        record("logit policy improvement", operator.work)
        below, above = span_offsets(step, discount)
        report(above - below, 4 * step.error / (1 - discount))
        excess = _excess(operator.residual, operator.errors, values, temperature)
        if excess <= 1 and (least_excess <= 1 or _is_linear(moved, step.size, temperature, discount)):
            return
        is_blurred = max(-step.low, step.high) <= 8 * (step.error + UNIT * temperature)
        idle_rounds = idle_rounds + 1 if is_blurred and excess > least_excess / 2 else 0
        if idle_rounds == tuning.IDLE_NEWTON_ROUNDS or not step.size < np.inf:
            return
        least_excess, moved = min(least_excess, excess), _add(values, equations.correction(step))


class _Equations:
    """The linear equations of the operator's steps: by elimination if that is cheap, and otherwise by a search."""

    def __init__(self, operator: LogitOperator) -> None:
        self._operator, self._mixed = operator, _mixed_rows(*operator.table.dynamics[:4])
        self._problem = Problem(Dynamics(*self._mixed[:5]), np.zeros(len(self._mixed[1])), operator.discount)
        self._chain = chain = chain_of(self._problem, self._problem.first_pairs())
        self._order = components_of(chain.first, chain.last, chain.successor).order
        self._search: Search | None = None

    def correction(self, step: Step) -> Floats:
        """What to add to the values that `step` was taken from."""
        operator, problem = self._operator, self._problem
        _mix(*operator.table.dynamics[:5], operator.chances, *self._mixed[2:])
        record("mixing rows", operator.table.dynamics.work)
        budget = tuning.ELIMINATION_ALLOWANCE * problem.sweep_work + tuning.CHEAP_ELIMINATION
        factor = None if self._search else factorise(self._chain, problem.discount, self._order, budget)
        if factor and (exact := solve(factor, operator.residual)) is not None:
            record("elimination", factor.work)
            return exact
        dynamics = problem.dynamics._replace(probability=problem.dynamics.probability.copy())  # A search may keep it.
        problem, span = Problem(dynamics, operator.residual[operator.acting], problem.discount), step.high - step.low
        self._search = self._search or Search(problem)
        reduction = min(max(span / operator.temperature, tuning.FINEST_NEWTON), tuning.ROUGHEST_NEWTON)
        found = self._search.run(problem, Span(Tolerance(0, 0), max(reduction * span, UNIT * step.error, TINY)))
        return certify(TableOperator(problem), found.values, found.policy).values  # A search leaves a constant out.


@allocating
def _dense_newton(most: int, values: Floats, *arguments: Any) -> int:
    """The rounds in one call, where calls cost more than the work. Returns their number, the `most` if it is stuck.

    The `arguments` are those of a `LogitOperator`.
    """
    first_pair, row, first_outcome, successor, probability = arguments[:5]
    discount, _, temperature, _, chances, _, residual, errors = arguments[8:]
    n, moved, least_excess = len(values), np.inf, np.inf
    policy, spare = np.empty(n, np.uint32), np.empty(n)
    for rounds in range(most):
        size = soften(0, n, values, policy, spare, *arguments)[3]
        excess = _excess(residual, errors, values, temperature)
        if excess <= 1 and (least_excess <= 1 or _is_linear(moved, size, temperature, discount)):
            return rounds
        # Restarts mostly lead to the first states, so less fills in if the order is reversed.
        system, correction = np.eye(n), residual[::-1].copy()
        backwards = system[::-1, ::-1]
        for state in range(unsigned(n)):
            for pair in range(first_pair[state], first_pair[state + ONE]):
                for k in range(first_outcome[row[pair]], first_outcome[row[pair] + ONE]):
                    backwards[state, successor[k]] -= discount * chances[pair] * probability[k]
        solve_densely(system, correction)
        least_excess, moved = min(least_excess, excess), _add(values, correction[::-1].copy())
    return most


@allocating
def _mixed_rows(
    first_pair: Indices, row: Indices, first_outcome: Indices, successor: Indices
) -> tuple[Indices, Indices, Indices, Indices, Floats, Floats]:
    """The arrays of `Dynamics` with one pair in each acting state, with all its successors; and `sums` for `_mix`."""
    n, room = len(first_pair) - 1, 0
    for pair in range(len(row)):
        room += signed(first_outcome[row[pair] + ONE] - first_outcome[row[pair]])
    pairs, first, seen = np.zeros(n + 1, np.uint32), np.zeros(n + 1, np.uint32), np.full(n, NONE, np.uint32)
    listed, size, done = np.empty(min(room, n * n), np.uint32), unsigned(0), unsigned(0)
    for state in range(unsigned(n)):
        for pair in range(first_pair[state], first_pair[state + ONE]):
            for k in range(first_outcome[row[pair]], first_outcome[row[pair] + ONE]):
                if seen[successor[k]] != state:
                    seen[successor[k]], listed[size], size = state, successor[k], size + ONE
        done += unsigned(first_pair[state] < first_pair[state + ONE])
        pairs[state + ONE], first[done] = done, size
    return pairs, np.arange(n, dtype=np.uint32)[:done], first[: done + ONE], listed[:size], np.empty(size), np.zeros(n)


@kernel
def _mix(
    first_pair: Indices,
    row: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    chances: Floats,
    mixed_first: Indices,
    mixed_successor: Indices,
    mixed_probability: Floats,
    sums: Floats,
) -> None:
    """Add up each acting state's rows by their `chances`. The `sums` are 0 before and after."""
    done = unsigned(0)
    for state in range(unsigned(len(sums))):
        for pair in range(first_pair[state], first_pair[state + ONE]):
            chance = max(chances[pair], _LEAST_CHANCE)
            for k in range(first_outcome[row[pair]], first_outcome[row[pair] + ONE]):
                sums[successor[k]] += chance * probability[k]
        if first_pair[state] < first_pair[state + ONE]:
            for k in range(mixed_first[done], mixed_first[done + ONE]):
                mixed_probability[k], sums[mixed_successor[k]] = max(sums[mixed_successor[k]], TINY), 0.0
            done += ONE


@kernel
def _excess(residual: Floats, errors: Floats, values: Floats, temperature: float) -> float:
    """How many times larger the residual is than rounding explains, in the state where that is worst."""
    excess = 0.0
    for state in range(len(values)):
        noise = errors[state] + 2 * UNIT * (abs(values[state]) + temperature) + TINY
        excess = max(excess, abs(residual[state]) / noise)
    return excess


@inlined
def _is_linear(moved: float, size: float, temperature: float, discount: float) -> bool:
    """Whether the last correction was exact. Rounding may hide a residual that still adds up over many steps."""
    return moved * moved <= 8 * temperature * UNIT * size * (1 - discount)


@kernel
def _add(values: Floats, correction: Floats) -> float:
    """Correct `values`, and return the span of the `correction`."""
    low, high = np.inf, -np.inf
    for state in range(len(values)):
        values[state] += correction[state]
        low, high = min(low, correction[state]), max(high, correction[state])
    return high - low
