"""Build and solve many tiny models in a loop, beside QuantEcon."""

from time import perf_counter

import numpy as np
from quantecon.markov import DiscreteDP

import mdpkit as mk
from benchmarks import harness

DISCOUNT = 0.95


def ours(moves, rewards):
    return mk.solve(mk.MDP.from_arrays(moves, rewards, layout="state,action,next"), mk.Discounted(DISCOUNT)).values


def theirs(moves, rewards):
    return DiscreteDP(rewards, moves, DISCOUNT).solve("pi").v


def microseconds_each(solve, models):
    started = perf_counter()
    for model in models:
        solve(*model)
    return 1e6 * (perf_counter() - started) / len(models)


def main():
    harness.print_header(["quantecon"], ["states", "actions", "mdpkit µs", "QuantEcon µs", "ratio"])
    rng = np.random.default_rng(0)
    for n, actions, count in (10, 3, 2000), (50, 5, 300), (200, 10, 30):
        models = [(rng.dirichlet(np.ones(n), (n, actions)), rng.random((n, actions))) for _ in range(count)]
        assert all(np.allclose(ours(*model), theirs(*model), rtol=1e-6) for model in models)
        mine, peer = (min(microseconds_each(solve, models) for _ in range(3)) for solve in (ours, theirs))
        harness.print_row(n, actions, round(mine), round(peer), f"{peer / mine:.2f}x")


if __name__ == "__main__":
    main()
