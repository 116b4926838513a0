"""The stationary distribution of a Markov chain: by elimination, which loses no digits, or else with a proven error."""

import numpy as np

from mdpkit.planning.certify.elimination import LEAST_SAFE, factorise
from mdpkit.planning.certify.shares import eliminated_shares, normalised
from mdpkit.planning.methods.ordering import elimination_orders
from mdpkit.planning.objectives.total import solve_ending
from mdpkit.planning.operators.chain import chain_of
from mdpkit.planning.problem import Problem
from mdpkit.planning.tolerance import Tolerance
from mdpkit.support.arrays import NONE, Flags, Floats, Indices, owners
from mdpkit.support.errors import NotCertified
from mdpkit.support.rounding import UNIT

LARGEST_ERROR = 1e-7
"""The most that the errors of all shares may add up to, where elimination cannot vouch for each."""

_QUICK, _DEAREST = 3e8, 5e10
"""The multiplications that elimination gets before iteration is tried, and after that has failed."""


def stationary_shares(chain: Problem, group: Indices, among: Flags | None = None) -> Floats:
    """Each state's share of the time within its closed class in `group`; or within the states `among` that class."""
    closed = group != NONE
    among = closed if among is None else among & closed
    chain, _ = chain.restricted(closed[chain.owner])
    rows = chain_of(chain, chain.first_pairs())
    with np.errstate(all="ignore"):
        for budget in _QUICK, _DEAREST:
            for order in elimination_orders(rows):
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
    from scipy import sparse
    from scipy.sparse.linalg import lgmres

    n, closed = len(group), group != NONE
    first, successor, probability = chain.dynamics.outcomes()
    source = chain.owner[owners(first)]
    moves = sparse.csr_array((probability * (source != successor), (successor, source)), (n, n))
    leaving = np.bincount(source, probability * (source != successor), n)
    balance, scaling = sparse.diags_array(leaving) - moves, sparse.diags_array(1 / np.where(leaving > 0, leaving, 1))
    shares = normalised(1.0 * closed, group, closed)
    for _ in range(4):  # The system is singular, so a correction may add any multiple of the answer.
        correction = lgmres(balance, -(balance @ shares), rtol=1e-6, atol=4 * UNIT / n**0.5, M=scaling, maxiter=100)[0]
        shares = normalised(np.maximum(shares + correction, 0), group, closed)
    degree = np.diff(moves.indptr) + chain.dynamics.longest_row() + chain.roundings + 8
    doubt = np.abs(balance @ shares) + degree * UNIT * (moves @ shares + leaving * shares)
    scale = np.bincount(group[among], shares[among])[group[among]].min()
    return normalised(shares, group, among) if _is_close(chain, group, shares, doubt / scale) else None


def _is_close(chain: Problem, group: Indices, shares: Floats, imbalance: Floats) -> bool:
    """Whether `shares` are near the truth, given a bound on how far the flows into and out of each state differ.

    A flow that is astray in a state adds to the error for as long as the chain takes from there to an anchor: the
    most visited state of its class. Those times have proven bounds.
    """
    rising = np.flatnonzero(group != NONE)[np.argsort(shares[group != NONE], kind="stable")]
    anchors = np.full(len(group), NONE, np.uint32)
    anchors[group[rising]] = rising
    going, _ = chain.restricted(~np.isin(chain.owner, anchors))
    counting = Problem(going.dynamics, np.ones(going.dynamics.n_pairs), 1.0, None, going.roundings)
    times = solve_ending(counting, Tolerance(0.5, 0.5)).upper
    return bool(2 * np.bincount(group[rising], (imbalance * times)[rising]).max() <= LARGEST_ERROR)
