"""Where a fixed policy spends its time, and how long it takes to end."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.model.mdp import MDP
from mdpkit.model.policy_forms import policy_to_follow
from mdpkit.model.table import Metric, Table
from mdpkit.planning.loops import Graph
from mdpkit.planning.objectives import Total
from mdpkit.planning.problem import Problem
from mdpkit.planning.solution import Solution
from mdpkit.planning.solve import evaluate
from mdpkit.support.arrays import NONE, Flags, Floats, offsets
from mdpkit.support.errors import ModelError

if TYPE_CHECKING:
    from scipy import sparse

_MOST_MULTIPLICATIONS = 2e10
_NO_START: Any = object()


def expected_steps(model: MDP, policy: Any, *, until: Any = None, rtol: float = 1e-6) -> Solution:
    """The expected number of steps that `policy` takes to a terminal state, or to `until`, with proven bounds.

    It is infinite where the policy may never get there.
    """
    ends = model.terminal_states if until is None else until
    acting = model.acting & ~model.members(ends)
    counting = MDP(
        Table(model.choices, model.dynamics, Metric("cost", np.ones(model.n_pairs))),
        start=model.start,
        sets=model.set_positions,
    )
    return evaluate(counting, policy_to_follow(model.choices, policy, acting), Total(ends, minimize=True), rtol=rtol)


def long_run_distribution(model: MDP, policy: Any, *, start: Hashable = _NO_START) -> Floats:
    """The share of all time that `policy` spends in each state, in the order of `model.states`.

    A terminal state keeps the process for ever. The answer may depend on where the process begins: at `start`, or
    else by the model's start distribution. The result is checked to balance, but has no proven bounds.
    """
    from scipy import sparse

    n, problem = len(model.states), Problem(model.dynamics, np.zeros(model.n_pairs), 1.0)
    chain = problem.under(policy_to_follow(model.choices, policy), model.choices)
    first_outcome, successor, probability = chain.dynamics.outcomes()
    moves = sparse.csr_array((probability, successor, first_outcome[chain.dynamics.first_pair]), shape=(n, n))
    graph = Graph(chain.dynamics)
    ends = graph.end_components(graph.every_pair)
    group = np.where(chain.terminal, ends.number + offsets(chain.terminal)[:-1], ends.component)
    closed = group != NONE

    arrival = model.start if start is _NO_START else 1.0 * (np.arange(n) == model.states.position(start))
    if group[closed].max() == 0:
        shares: Floats = np.ones(1)
    elif arrival is None:
        raise ModelError("The long-run distribution depends on where the process begins. Give start=STATE.")
    else:
        arrival = arrival + _visits(moves, ~closed, arrival) @ moves
        shares = np.bincount(group[closed], arrival[closed]).astype(float)
    visits = _stationary(moves, closed, group[closed])[closed]
    distribution = np.zeros(n)
    distribution[closed] = visits * (shares / np.bincount(group[closed], visits))[group[closed]]
    return np.asarray(distribution / distribution.sum())


def _stationary(moves: "sparse.csr_array", closed: Flags, group: Any) -> Floats:
    """Visits to each state between two visits to an anchor of its closed class."""
    states, weight = np.flatnonzero(closed), 1.0 * closed
    for _ in range(200):  # An anchor that is hardly ever visited would make the counts overflow.
        weight = (weight + weight @ moves) / 2
    rising = np.argsort(weight[states], kind="stable")
    anchors, anchor = np.empty(group.max() + 1, int), np.zeros(len(closed), bool)
    anchors[group[rising]] = states[rising]
    anchor[anchors] = True
    return np.asarray(anchor + _visits(moves, closed & ~anchor, (1.0 * anchor) @ moves))


def _visits(moves: "sparse.csr_array", among: Flags, entries: Floats) -> Floats:
    """The expected visits to each state `among` some, after `entries` into them and before leaving them."""
    from scipy import sparse
    from scipy.sparse.linalg import lgmres, spsolve

    visits = np.zeros(len(among))
    if not entries[among].any():
        return visits
    moves = moves - sparse.diags_array(moves.diagonal())
    balance = (sparse.diags_array(moves.sum(axis=1)) - moves).tocsr()[among][:, among].T.tocsr()
    if _is_affordable(balance):
        found = spsolve(balance, entries[among])
    else:
        scaling = sparse.diags_array(1 / balance.diagonal())
        found = lgmres(balance, entries[among], rtol=1e-11, M=scaling, maxiter=300)[0]
    imbalance = np.abs(balance @ found - entries[among]).sum()
    if not (imbalance <= 1e-7 * entries[among].sum() and found.min() >= -1e-9 * found.max()):
        raise ModelError("The chain mixes too slowly for its long-run distribution to be found in floating point.")
    visits[among] = np.maximum(found, 0)
    return visits


def _is_affordable(moves: "sparse.csr_array") -> bool:
    """Whether elimination within the envelope of a Cuthill–McKee order, which SuperLU beats, is affordable."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    order = reverse_cuthill_mckee(moves, symmetric_mode=False)
    place = np.argsort(order)
    rows, columns = (place[ends] for ends in moves.nonzero())
    reach = np.zeros(len(order))
    np.maximum.at(reach, np.maximum(rows, columns), np.abs(rows - columns))
    return bool(reach @ reach <= _MOST_MULTIPLICATIONS)
