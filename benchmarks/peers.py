"""Contestants for models given as `families.Pairs`. Each returns the values, or for the average the policy."""

from itertools import pairwise

import numpy as np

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
