"""Renumber the states so that value flows from low numbers to high ones."""

from typing import NamedTuple

import numpy as np

from mdpkit.arrays import NONE, Floats, Indices
from mdpkit.planning.graph import strong_components
from mdpkit.planning.methods.marching import march
from mdpkit.planning.problem import Problem


class Arrangement(NamedTuple):
    """A renumbered problem, each old state's new number, each new pair's old number, and a first guess."""

    problem: Problem
    node: Indices
    source: Indices
    values: Floats
    policy: Indices


def arrange(problem: Problem) -> Arrangement:
    """Order by strongly connected component, and within each from the most valuable state down."""
    n = problem.dynamics.n_states
    component, count = strong_components(problem.dynamics)
    guess = march(problem)
    order = guess.order if count == 1 else guess.order[np.argsort(component[guess.order], kind="stable")]
    node = np.empty(n, np.uint32)
    node[order] = np.arange(n, dtype=np.uint32)
    arranged, source = problem.merged(node, n)
    shift = arranged.dynamics.first_pair[:-1] - problem.dynamics.first_pair[order]
    policy = guess.policy[order]
    np.add(policy, shift, out=policy, where=policy != NONE)
    return Arrangement(arranged, node, source, guess.values[order], policy)
