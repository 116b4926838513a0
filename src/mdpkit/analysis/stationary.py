"""The stationary distribution of a Markov chain: by elimination, which loses no digits, or else with a proven error."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.certify.elimination import LEAST_SAFE, factorise
from mdpkit.planning.certify.shares import eliminated_shares, normalised
from mdpkit.planning.methods.equations.krylov import System, bicgstab
from mdpkit.planning.methods.ordering import elimination_orders
from mdpkit.planning.objectives.total import solve_ending
from mdpkit.planning.operators.chain import chain_of
from mdpkit.planning.operators.interface import step_precision
from mdpkit.planning.operators.rows import row_expectations
from mdpkit.planning.problem import Problem
from mdpkit.planning.tolerance import Tolerance
from mdpkit.support.arrays import NONE, Flags, Floats, Indices, owners
from mdpkit.support.errors import NotCertified
from mdpkit.support.rounding import UNIT

LARGEST_ERROR = 1e-7
"""The most that the errors of all shares may add up to, where elimination cannot vouch for each."""

_QUICK, _DEAREST = 3e8, 5e10
"""The multiplications that elimination gets before iteration is tried, and after that has failed."""

_MOST_ITERATIONS = 400


def stationary_shares(chain: Problem, group: Indices, among: Flags | None = None) -> Floats:
    """Each state's share of the time within its closed class in `group`; or within the states `among` that class."""
    closed = group != NONE
    among = closed if among is None else among & closed
    chain, _ = chain.restricted(closed[chain.owner])
    rows = chain_of(chain, chain.first_pairs())
    least_work = chain.dynamics.n_pairs * chain.dynamics.mean_row_length**2
    with np.errstate(all="ignore"):
        for budget in _QUICK, _DEAREST:
            # A better order is dear to find, and of no use if rows of this length leave no room for filling in.
            for order in islice(elimination_orders(rows), 1 if 8 * least_work > budget else None):
                factor = factorise(rows, 1.0, order, budget)
                if factor is None or (shares := eliminated_shares(factor, group, among)) is None:
                    continue
                # What underflows is a flow of under 1e-300 for each operation.
                if factor.least > LEAST_SAFE or _is_close(chain, group, shares, np.full(len(group), 1e-280)):
                    return shares
            if budget == _QUICK and (found := _iterated(chain, group, among)) is not None:
                return found
    cause = "The chain is too large to eliminate, and mixes too slowly for its long-run shares to be found otherwise."
    raise NotCertified(cause, np.zeros(len(group)), np.ones(len(group)))


def _iterated(chain: Problem, group: Indices, among: Flags) -> Floats | None:
    """For a chain that mixes fast, though it fills in under elimination. None if the error cannot be shown small."""
    closed, (arrivals, leaving) = group != NONE, _reversed(chain)
    scaling = 1 / np.where(leaving > 0, leaving, 1)

    def balance(shares: Floats) -> Floats:
        return leaving * shares - row_expectations(arrivals, shares)

    degree = np.diff(arrivals.first_outcome) + chain.dynamics.longest_row() + chain.roundings + 8
    for solver in _by_bicgstab, _by_lgmres:  # The second is slower, and does not break down.
        shares = normalised(1.0 * closed, group, closed)
        for _ in range(4):  # The system is singular, so a correction may add any multiple of the answer.
            residual = -balance(shares)
            size, floor = np.square(residual).sum() ** 0.5, 4 * UNIT * np.square(shares).sum() ** 0.5
            if size > floor:
                correction = scaling * solver(lambda x: balance(scaling * x), residual, max(1e-6, floor / size))
                shares = normalised(np.maximum(shares + correction, 0), group, closed)
        doubt = np.abs(balance(shares)) + degree * UNIT * (row_expectations(arrivals, shares) + leaving * shares)
        scale = np.bincount(group[among], shares[among])[group[among]].min()
        if (doubt / scale).sum() <= 1e-3 and _is_close(chain, group, shares, doubt / scale):
            return normalised(shares, group, among)
    return None


def _reversed(chain: Problem) -> tuple[Dynamics, Floats]:
    """For each state, a row of the moves into it from the others; and its chance of leaving."""
    from scipy import sparse

    n, (first, successor, probability) = chain.dynamics.n_states, chain.dynamics.outcomes()
    first = first[chain.dynamics.first_pair]
    probability[owners(first) == successor] = 0
    moves = sparse.csr_array((probability, successor, first), (n, n))
    into, each = moves.tocsc(), np.arange(n + 1, dtype=np.uint32)
    arrivals = Dynamics(each, each[:-1], into.indptr.astype(np.uint32), into.indices.astype(np.uint32), into.data)
    return arrivals, np.asarray(moves @ np.ones(n))


def _by_bicgstab(matrix: Callable[[Floats], Floats], wanted: Floats, reduction: float) -> Floats:
    """Roughly, the x whose `matrix(x)` is `wanted`."""

    def multiply(given: Floats, step: Floats, image: Floats) -> None:
        step[:], image[:] = given, matrix(given)

    return bicgstab(System(wanted, multiply, 0.0), reduction, _MOST_ITERATIONS)[0]


def _by_lgmres(matrix: Callable[[Floats], Floats], wanted: Floats, reduction: float) -> Floats:
    from scipy.sparse.linalg import LinearOperator, lgmres

    operator = LinearOperator((len(wanted), len(wanted)), matrix, dtype=float)
    return np.asarray(lgmres(operator, wanted, rtol=reduction, maxiter=100)[0])


def _is_close(chain: Problem, group: Indices, shares: Floats, imbalance: Floats) -> bool:
    """Whether `shares` are near the truth, given a bound on how far the flows into and out of each state differ.

    A flow that is astray in a state adds to the error for as long as the chain takes from there to an anchor: the
    most visited state of its class. Those times have proven bounds.
    """
    rising = np.flatnonzero(group != NONE)[np.argsort(shares[group != NONE], kind="stable")]
    anchors = np.full(len(group), NONE, np.uint32)
    anchors[group[rising]] = rising
    going, _ = chain.restricted(~np.isin(chain.owner, anchors))
    return bool(2 * np.bincount(group[rising], (imbalance * _most_steps(going))[rising]).max() <= LARGEST_ERROR)


def _most_steps(chain: Problem) -> Floats:
    """An upper bound on the expected steps until `chain` ends.

    Any guess that is not negative, and is expected to fall by at least 1/2 in each step, is at least half of that.
    """
    dynamics, going = chain.dynamics, ~chain.terminal

    def fall(steps: Floats) -> Floats:
        result = steps.copy()
        result[going] -= row_expectations(dynamics, steps)[dynamics.row]
        return result

    guess = np.maximum(_by_bicgstab(fall, going.astype(float), 0.4 / len(going) ** 0.5), 0)
    rounding = 2 * step_precision(dynamics.longest_row(), chain.roundings) * guess.max()
    if (fall(guess)[going] >= 0.5 + rounding).all():
        return 2 * guess
    counting = Problem(dynamics, np.ones(dynamics.n_pairs), 1.0, None, chain.roundings)
    return solve_ending(counting, Tolerance(0.5, 0.5)).upper
