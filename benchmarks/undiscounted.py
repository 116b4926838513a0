"""The undiscounted models of `hard.py`, each at two sizes a factor of ten apart; and SciPy's policy iteration."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

import mdpkit as mk
from benchmarks import hard, harness

CASES = [
    (hard.lake, (100,), (316,)),
    (hard.open_grid, (22,), (47,)),
    (hard.open_grid, (100, 2, 0.1), (316, 2, 0.1)),
    (hard.tandem, (100,), (316,)),
    (hard.clusters, (1200,), (12_000,)),
    (hard.two_wells, (2001,), (20_001,)),
    (hard.river, (20_000,), (200_000,)),
]


def policy_iteration(pairs):
    """The gain by Howard's method and sparse LU, for a model whose policies each have one closed class."""
    n = pairs.transitions.shape[1]
    first = policy = np.searchsorted(pairs.states, np.arange(n))
    while True:
        system = sparse.hstack([np.ones((n, 1)), (sparse.eye_array(n) - pairs.transitions[policy]).tocsc()[:, 1:]])
        gain, *relative = spsolve(system.tocsc(), pairs.rewards[policy])
        q = pairs.rewards + pairs.transitions @ np.r_[0, relative]
        best = np.maximum.reduceat(q, first)
        if not (better := best > q[policy] + 1e-9).any():
            return gain
        winners = np.flatnonzero(q == best[pairs.states])
        policy = np.where(better, winners[np.searchsorted(winners, first)], policy)


def seconds(make, arguments):
    pairs = make(*arguments)
    model = mk.MDP.from_pairs(*pairs[:4])
    objective = mk.Reach(len(model.states) - 1) if make in (hard.lake, hard.open_grid) else mk.Average()
    return harness.best_time(lambda: mk.solve(model, objective).values[0], within=3)


def main():
    harness.print_header(["scipy"], ["model", "s", "ten times the states, s", "growth"])
    for make, smaller, larger in CASES:
        short, long = seconds(make, smaller)[0], seconds(make, larger)[0]
        harness.print_row(f"`{make.__name__}({', '.join(map(str, smaller))})`", short, long, f"{long / short:.0f}x")
    clusters = hard.clusters()
    (ours, gain), (theirs, expected) = seconds(hard.clusters, ()), harness.best_time(lambda: policy_iteration(clusters))
    assert abs(gain - expected) < 1e-6
    print(f"\nOn clusters(), SciPy's policy iteration takes {theirs:.3g} s, which is {theirs / ours:.1f}x as long.")


if __name__ == "__main__":
    main()
