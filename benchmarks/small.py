"""Build and solve many tiny models in a loop, beside QuantEcon."""

from time import perf_counter

import numpy as np
from quantecon.markov import DiscreteDP

import mdpkit as mk
from benchmarks import harness

DISCOUNT = 0.95
SIZES = (10, 3, 2000), (50, 5, 300), (100, 5, 100), (200, 10, 30), (500, 10, 5), (1000, 10, 2)
"""States, actions, and the number of models."""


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
    for n, actions, count in SIZES:
        models = [(rng.dirichlet(np.ones(n), (n, actions)), rng.random((n, actions))) for _ in range(count)]
        assert all(np.allclose(ours(*model), theirs(*model), rtol=1e-6) for model in models)
        mine, peer = (min(microseconds_each(solve, models) for _ in range(3)) for solve in (ours, theirs))
        harness.print_row(n, actions, round(mine), round(peer), f"{peer / mine:.2f}x")
    moves, rewards = rng.dirichlet(np.ones(10), (10, 3)), rng.random((10, 3))
    model = mk.MDP.from_arrays(moves, rewards, layout="state,action,next")
    seconds, _ = harness.best_time(lambda: mk.solve(model, mk.Horizon(10**6)))
    print(f"\nA horizon of a million steps on ten states takes {seconds:.2f} s.")


if __name__ == "__main__":
    main()
