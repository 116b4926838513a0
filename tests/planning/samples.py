"""Seeded models of 100 to 5,000 states, which between them lead the search through every method."""

import numpy as np

from benchmarks import families, hard
from benchmarks.families import every_pair, pairs


def ending(model, last=None):
    """The model with no discount, and no pairs in its `last` state."""
    kept = model.states != (model.transitions.shape[1] - 1 if last is None else last)
    return families.Pairs(model.transitions[kept], model.rewards[kept], model.states[kept], model.actions[kept], 1)


def leaking(seed):
    """Random moves with a small chance of ending, which is one slow mode."""
    rng, (s, a) = np.random.default_rng(seed), every_pair(400, 3)
    successors = np.c_[rng.integers(399, size=(len(s), 4)), np.full(len(s), 399)]
    chances = np.c_[rng.dirichlet(np.ones(4), len(s)) * 0.999, np.full(len(s), 0.001)]
    return ending(pairs(successors, chances, rng.random(len(s)), s, a, 1))._replace(discount=0.9999)


def roads(seed):
    rng, (s, a) = np.random.default_rng(seed), every_pair(300, 3)
    successors = np.where(a == 0, np.minimum(s + 1, 299), rng.integers(300, size=len(s)))
    return ending(pairs(successors[:, None], np.ones((len(s), 1)), -rng.random(len(s)), s, a, 1))


def corridor(seed):
    rng, (s, a) = np.random.default_rng(seed), every_pair(200, 2)
    forwards = rng.uniform(0.5, 0.7, len(s))
    successors = np.clip(s[:, None] + [1, -1], 0, 199)
    return ending(pairs(successors, np.c_[forwards, 1 - forwards], rng.normal(size=len(s)), s, a, 1))


SAMPLES = {
    "small": lambda seed: families.dense(0.01, seed),
    "garnet": lambda seed: families.garnet(0.005, seed),
    "dense": lambda seed: families.dense(0.04, seed),
    "shared rows": lambda seed: families.inventory(0.2, seed),
    "quantities": lambda seed: families.savings(0.3, seed),
    "leaking": leaking,
    "acyclic": lambda seed: families.project(0.04, seed),
    "maze": lambda seed: families.maze(0.04, seed),
    "queue": lambda seed: families.queue(0.02, seed),
    "clusters": lambda seed: hard.clusters(2000, seed=seed)._replace(discount=0.99999),
    "floor": lambda seed: families.warehouse(0.04, seed)._replace(discount=0.8),
    "roads": roads,
    "corridor": corridor,
    "acyclic total": lambda seed: ending(families.project(0.01, seed)),
    "cube total": lambda seed: ending(families.drone(0.02, seed)),
}
