"""A stronger preconditioner: elimination that drops its small entries."""

from typing import NamedTuple

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.certify.elimination import Dropping, Rows, factorise
from mdpkit.planning.graph.strong_components import components_of
from mdpkit.planning.methods import tuning
from mdpkit.planning.methods.equations.krylov import System
from mdpkit.planning.monitor import record
from mdpkit.planning.operators.chain import Chain, sweep
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import Flags, Floats, Indices, gather, unsigned
from mdpkit.support.compiler import kernel


class _Substitution(NamedTuple):
    """Multiply by `scale`, and then add to each `target` its `source` times its `weight`, in turn.

    Unlike rows of uneven length, such a list leaves the processor no branch to guess wrong.
    """

    scale: Floats
    target: Indices
    source: Indices
    weight: Floats


def incomplete_system(
    problem: Problem, chain: Chain, residual: Floats, scale: Floats | None, dropping: Dropping, budget: float
) -> System | None:
    """The equations for the correction that removes `residual`, both in units of `scale`; or None if over `budget`.

    The preconditioner turns each residual into a rough error. Judged by its residual, a state that is seldom left
    would look right long before it is.
    """
    if (found := _eliminated(problem, chain, dropping, budget)) is None:
        return None
    (substitution, price), n = found, len(residual)
    unpaid, work = chain._replace(reward=np.zeros(n)), np.empty(n + 1)
    is_centred = scale is None and not problem.terminal.any()

    def precondition(residual: Floats) -> None:
        np.subtract(residual, residual.mean() if is_centred else 0.0, out=work[:n])
        _substitute(substitution, work)
        if scale is None:
            np.subtract(work[:n], work[:n].mean() if is_centred else 0.0, out=residual)
        else:
            np.divide(work[:n], scale, out=residual)

    def multiply(x: Floats, step: Floats, image: Floats) -> None:
        step[:] = x
        x = x if scale is None else x * scale
        sweep(unpaid, problem.discount, x, image, problem.sweep_work)
        precondition(np.subtract(x, image, out=image))

    residual = residual.copy() if scale is None else residual * scale
    precondition(residual)
    return System(
        residual, multiply, 1.5 * problem.sweep_work + 3 * len(substitution.weight) + 9 * n, price, is_centred
    )


def _restart_states(dynamics: Dynamics) -> Flags:
    """The few states that very many lead to, as after a replacement. They would fill in everywhere."""
    places = np.arange(20_000) * 0.6180339887498949 % 1 * len(dynamics.successor)  # An even sample with no period.
    entries = np.bincount(dynamics.successor[places.astype(int)], minlength=dynamics.n_states)
    return entries > 10 + tuning.RESTART_SHARE * len(places) / dynamics.n_states


def _eliminated(
    problem: Problem, chain: Chain, dropping: Dropping, budget: float
) -> tuple[_Substitution, float] | None:
    """Moves to restart states go to one more, terminal, state.

    That is a change of low rank, which costs BiCGSTAB a few iterations, and it may split the chain into components.
    """
    n, order = len(chain.pair), np.arange(len(chain.pair) + 1, dtype=np.uint32)
    restarts = _restart_states(problem.dynamics) & (chain.last - chain.first > 1)
    chain = chain._replace(first=np.append(chain.first, np.uint32(0)), last=np.append(chain.last, np.uint32(0)))
    if restarts.any():
        chain = chain._replace(successor=gather(np.where(restarts, order[n], order[:n]), chain.successor))
        component = components_of(chain.first, chain.last, chain.successor).component
        order = np.sort(component.astype(np.uint64) << 32 | order).astype(np.uint32)
    if (factor := factorise(chain, problem.discount, order, budget, dropping)) is None:
        return None
    record("incomplete elimination", factor.work)
    size = int(factor.rows.first[-1])
    found = _Substitution(np.empty(n + 1), np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size))
    _lay_out(order, factor.rows, found)
    return found, factor.work + 30 * n


@kernel
def _lay_out(order: Indices, rows: Rows, found: _Substitution) -> None:
    """In the order of a substitution: forwards until a row closes, and then back."""
    start, done = 0, unsigned(0)
    for i in range(len(order)):
        found.scale[order[i]] = scale = 1 / max(rows.pivot[i], 1e-300)
        for k in range(rows.first[i], rows.middle[i]):
            found.target[done], found.source[done] = order[i], order[rows.place[k]]
            found.weight[done], done = rows.weight[k] * scale, done + unsigned(1)
        if rows.closes[i]:
            for j in range(i, start - 1, -1):
                for k in range(rows.middle[j], rows.first[j + 1]):
                    found.target[done], found.source[done] = order[j], order[rows.place[k]]
                    found.weight[done], done = rows.weight[k], done + unsigned(1)
            start = i + 1


@kernel
def _substitute(steps: _Substitution, values: Floats) -> None:
    values[-1] = 0.0
    for state in range(unsigned(len(values))):
        values[state] *= steps.scale[state]
    for k in range(unsigned(len(steps.target))):
        values[steps.target[k]] += steps.weight[k] * values[steps.source[k]]
