"""Models with rates, beside the same models uniformised by hand."""

import numpy as np
from scipy import sparse

import mdpkit as mk
from benchmarks import harness
from benchmarks.families import every_pair, pairs

INTEREST = 0.01


def routing(side=300):
    """Send each arrival to one of two queues with unlike servers."""
    s, a = every_pair(side * side, 2)
    first, second = np.divmod(s, side)
    joined = np.where(a, s + (second < side - 1), s + side * (first < side - 1))
    successors = np.c_[joined, s - side * (first > 0), s - (second > 0)]
    return successors, np.c_[np.full(len(s), 2.6), 2.0 * (first > 0), 1.0 * (second > 0)], first + second, s, a


def service(length=100_000):
    """Choose among five speeds for one queue."""
    s, a = every_pair(length, 5)
    rates = np.c_[np.full(len(s), 3.0), (1.0 + a) * (s > 0)]
    return np.c_[np.minimum(s + 1, length - 1), np.maximum(s - 1, 0)], rates, np.minimum(s, 500) + a**2, s, a


def scattered(n=100_000):
    """Random successors, at rates that differ tenfold between pairs."""
    rng, (s, a) = np.random.default_rng(0), every_pair(n, 4)
    rates = rng.dirichlet(np.ones(6), len(s)) * rng.uniform(0.1, 1, (len(s), 1))
    return rng.integers(n, size=rates.shape), rates, rng.random(len(s)), s, a


def twins(successors, rates, costs, s, a):
    """The model with rates, and the one with a step for each tick of a clock that is as fast as its fastest pair."""
    clock, starts = rates.sum(axis=1).max(), np.arange(0, rates.size + 1, rates.shape[1])
    matrix = sparse.csr_array((rates.ravel(), successors.ravel(), starts), (len(s), s.max() + 1))
    timed = mk.MDP.from_pairs(matrix, {"cost_rate": costs}, s, a, rates=True)
    chances = np.c_[rates, np.maximum(clock - rates.sum(axis=1), 0)] / clock
    ticking = mk.MDP.from_pairs(pairs(np.c_[successors, s], chances, costs, s, a, 1).transitions, {"cost": costs}, s, a)
    yield (
        "discounted",
        (timed, mk.Discounted(rate=INTEREST, minimize=True)),
        (
            ticking.replace(rewards=costs / (clock + INTEREST)),
            mk.Discounted(clock / (clock + INTEREST), minimize=True),
        ),
    )
    yield "average", (timed, mk.Average(minimize=True)), (ticking, mk.Average(minimize=True))


def main():
    harness.print_header([], ["model", "objective", "with rates s", "by hand s", "times as long"])
    for make in routing, service, scattered:
        for objective, *both in twins(*make()):
            (ours, found), (twin, expected) = (
                harness.best_time(lambda task=task: mk.solve(*task).values, within=5) for task in both
            )
            assert np.allclose(found, expected, rtol=3e-6)
            harness.print_row(make.__name__, objective, ours, twin, f"{ours / twin:.2f}")


if __name__ == "__main__":
    main()
