"""The expected visits x to the states of a chain solve x = start + γ·Pᵀx. They only propose, so they need no proof."""

from collections.abc import Callable, Iterator

import numpy as np

from mdpkit.planning.certify.elimination import EXACT, Dropping, Factor, Rows, factorise
from mdpkit.planning.methods import tuning
from mdpkit.planning.methods.equations.krylov import System, bicgstab
from mdpkit.planning.methods.ordering import elimination_orders
from mdpkit.planning.operators.chain import Chain, chain_of, empty_chain, follow
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import Floats, Indices, unsigned
from mdpkit.support.compiler import kernel

Precision = Callable[[Floats], float]
"""Given visits that are roughly right, the most that the residuals may add up to."""

_PATIENCE = 40
"""The iterations in which BiCGSTAB must gain three digits."""


class VisitCounter:
    """Counts the visits of one chain after another, by the cheapest method that worked for those before."""

    def __init__(self) -> None:
        self._level = 0
        self._last: Floats | None = None

    def __call__(self, problem: Problem, start: Floats, precision: Precision) -> Floats:
        """For a `problem` with no choices. Without a discount, it must be sure to end."""
        chain = chain_of(problem, problem.first_pairs())
        visits = start if self._last is None else self._last
        for factor in self._factors(problem, chain):
            if factor is not None and factor.least:
                visits = _solved(factor, start)
                break
            visits, has_converged = _iterated(problem, factor, start, visits, precision)
            if has_converged:
                break
        self._last = visits = np.maximum(visits, 0)
        return visits

    def _factors(self, problem: Problem, chain: Chain) -> Iterator[Factor | None]:
        """Exact if little fills in; then none; then ever finer ones. Asking for the next gives up on the last."""
        sweep, natural = problem.sweep_work, np.arange(len(chain.pair), dtype=np.uint32)
        while self._level <= 5:
            if self._level == 0:
                order, budget, dropping = next(elimination_orders(chain)), 20 * sweep + 2e5, EXACT
            elif self._level == 1:
                yield None
            elif self._level < 5:
                order, budget, dropping = natural, 400 * sweep, Dropping(*tuning.DROPPING[self._level - 1])
            else:
                order, budget, dropping = list(elimination_orders(chain))[1], 10 * tuning.DEAREST_ELIMINATION, EXACT
            if self._level != 1 and (factor := factorise(chain, problem.discount, order, budget, dropping)):
                yield factor
            self._level += 1
        self._level = 1


def _iterated(
    problem: Problem, factor: Factor | None, start: Floats, visits: Floats, precision: Precision
) -> tuple[Floats, bool]:
    """Better `visits`, by BiCGSTAB with any `factor` as its preconditioner; and whether they will do."""
    chain, before = empty_chain(problem.dynamics), np.inf
    follow(chain, problem.dynamics, problem.reward, problem.first_pairs())

    def multiply(x: Floats, step: Floats, image: Floats) -> None:
        image[:] = step[:] = x if factor is None else _solved(factor, x)
        move(chain, -problem.discount, step, image)

    while True:
        residual = start - visits
        move(chain, problem.discount, visits, residual)
        astray, goal = np.abs(residual).sum(), max(precision(visits), 4e-15 * np.abs(visits).sum())
        if astray <= goal or not astray < 1e-3 * before:
            return visits, bool(astray <= 10 * goal)
        reduction = min(0.3 * goal / astray, 1e-4 if before < np.inf else 1e-3)
        correction, reached, _ = bicgstab(System(residual, multiply, 0.0), reduction, _PATIENCE)
        visits, before = visits + correction if reached < 1 else visits, astray


@kernel
def move(chain: Chain, factor: float, visits: Floats, arrivals: Floats) -> None:
    """Add to `arrivals` where the `visits` lead in one step, times `factor`."""
    for state in range(unsigned(len(visits))):
        amount = factor * visits[state]
        if amount != 0:
            for k in range(chain.first[state], chain.last[state]):
                arrivals[chain.successor[k]] += amount * chain.probability[k]


def _solved(factor: Factor, start: Floats) -> Floats:
    visits = np.empty(len(start))
    _substitute_transposed(factor.order, factor.rows, start.take(factor.order), visits)
    return visits


@kernel
def _substitute_transposed(order: Indices, rows: Rows, by_place: Floats, visits: Floats) -> None:
    """The substitution that finds values, with every step reversed."""
    stop = len(order)
    for start in range(len(order) - 1, -1, -1):
        if start and not rows.closes[start - 1]:
            continue
        for i in range(unsigned(start), unsigned(stop)):
            amount = by_place[i]
            for k in range(rows.middle[i], rows.first[i + unsigned(1)]):
                by_place[rows.place[k]] += rows.weight[k] * amount
        for j in range(stop - 1, start - 1, -1):
            visits[order[j]] = amount = by_place[j] / max(rows.pivot[j], 1e-300)
            for k in range(rows.first[j], rows.middle[j]):
                by_place[rows.place[k]] += rows.weight[k] * amount
        stop = start
