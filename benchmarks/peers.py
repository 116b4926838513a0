"""Contestants for models given as `families.Pairs`. Each returns the values, or for the average the policy."""

from itertools import pairwise

import numpy as np
from scipy.sparse import linalg

import mdpkit as mk


def ours(objective, read=lambda solution: solution.values, **tolerance):
    def solve(built):
        model, discount = built
        solution = mk.solve(model, objective(discount), **tolerance)
        assert len(solution.policy) == len(model.states)
        return read(solution)

    return lambda pairs: pairs, lambda pairs: (mk.MDP.from_pairs(*pairs[:4]), pairs.discount), solve


def quantecon(solve, *, dense=False):
    from quantecon.markov import DiscreteDP

    def prepare(pairs):
        return pairs._replace(transitions=pairs.transitions.toarray()) if dense else pairs

    return prepare, lambda p: DiscreteDP(p.rewards, p.transitions, p.discount, p.states, p.actions), solve


def suits_dense_arrays(pairs):
    return bool(pairs.transitions.nnz > 0.04 * np.prod(pairs.transitions.shape, dtype=float))


def mdpsolver(read, **options):
    import mdpsolver

    def prepare(pairs):
        matrix = pairs.transitions
        states = list(pairwise(np.searchsorted(pairs.states, np.arange(matrix.shape[1] + 1)).tolist()))

        def by_state(by_pair):
            return [by_pair[first:last] for first, last in states]

        def nested(by_outcome):
            return by_state([by_outcome[first:last] for first, last in pairwise(matrix.indptr.tolist())])

        return {
            "discount": pairs.discount,
            "rewards": by_state(pairs.rewards.tolist()),
            "tranMatProbs": nested(matrix.data.tolist()),
            "tranMatColumns": nested(matrix.indices.tolist()),
        }

    def build(arguments):
        model = mdpsolver.model()
        model.mdp(**arguments)
        return model

    def solve(model):
        model.solve(**options)
        return np.array(read(model))

    return prepare, build, solve


def krylov_policy_iteration(m, width):
    """Inexact policy iteration with BiCGSTAB, the method of madupite, on SciPy."""
    n = m.transitions.shape[1]
    first, values, horizon = np.searchsorted(m.states, np.arange(n)), np.zeros(n), m.discount / (1 - m.discount)
    while True:
        q = m.rewards + m.discount * (m.transitions @ values)
        best = np.maximum.reduceat(q, first)
        change = best - values
        if horizon * np.ptp(change) <= width:
            return best + horizon * (change.min() + change.max()) / 2
        winners = np.flatnonzero(q == best[m.states])
        chain = m.discount * m.transitions[winners[np.searchsorted(winners, first)]]
        system = linalg.LinearOperator((n, n), lambda x, chain=chain: x - chain @ x, dtype=float)
        size = np.abs(change).max()
        step = size * linalg.bicgstab(system, change / size, rtol=0.02, maxiter=500)[0]
        values = values + step if np.isfinite(step).all() else best
