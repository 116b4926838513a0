"""Policy iteration on SciPy's sparse LU, for models of some thousand states. It shares no code with mdpkit."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

import mdpkit as mk


def build(model):
    return mk.MDP.from_pairs(*model[:4])


def rows_of(model, policy):
    return np.flatnonzero(model.actions == policy[model.states])


def policy_values(model, policy, discount):
    """States with no pairs are worth 0."""
    rows, n = rows_of(model, policy), model.transitions.shape[1]
    placed = sparse.csr_matrix((np.ones(len(rows)), (model.states[rows], np.arange(len(rows)))), (n, len(rows)))
    system = sparse.identity(n) - discount * placed @ model.transitions[rows]
    return spsolve(system.tocsc(), placed @ model.rewards[rows])


def best_q(model, values, discount):
    best = np.where(np.isin(np.arange(len(values)), model.states), -np.inf, 0.0)
    np.maximum.at(best, model.states, model.rewards + discount * (model.transitions @ values))
    return best


def optimal_values(model, policy, discount):
    """From any `policy` that ends, if there is no discount."""
    policy = np.array(policy)
    while True:
        values = policy_values(model, policy, discount)
        q = model.rewards + discount * (model.transitions @ values)
        better = (q == best_q(model, values, discount)[model.states]) & (
            q > values[model.states] + 1e-12 * np.abs(values).max()
        )
        if not better.any():
            return values
        policy[model.states[better]] = model.actions[better]


def assert_true_bounds(model, discount, bounds, policy):
    """`bounds` has a `lower` and an `upper`, which enclose the optimum and the value of `policy`."""
    for values in policy_values(model, policy, discount), optimal_values(model, policy, discount):
        slack = 2e-11 * np.abs(values).max()
        assert (bounds.lower - slack <= values).all()
        assert (values <= bounds.upper + slack).all()
