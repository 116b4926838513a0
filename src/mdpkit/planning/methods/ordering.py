"""Renumber the states so that value flows from low numbers to high ones."""

from typing import NamedTuple

import numpy as np

from mdpkit.planning.components import strong_components
from mdpkit.planning.methods.marching import march
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import NONE, Floats, Indices, gather, inverse
from mdpkit.support.threads import side_by_side


class Arrangement(NamedTuple):
    """A renumbered problem, each old state's new number, each new pair's old number, and a first guess."""

    problem: Problem
    node: Indices
    source: Indices
    values: Floats
    policy: Indices


def arrange(problem: Problem) -> Arrangement:
    """Order by strongly connected component, and within each from the most valuable state down."""
    dynamics = problem.dynamics
    guess, components = side_by_side(lambda: march(problem), lambda: strong_components(dynamics), dynamics.work)
    order = (
        guess.order
        if components.number == 1
        else guess.order[np.argsort(gather(components.component, guess.order), kind="stable")]
    )
    return renumber(problem, order, guess.values, guess.policy)


def renumber(problem: Problem, order: Indices, values: Floats, policy: Indices) -> Arrangement:
    node = inverse(order)
    arranged, source = problem.merged(node, len(node))
    policy = gather(policy, order)
    shift = arranged.dynamics.first_pair[:-1] - gather(problem.dynamics.first_pair, order)
    np.add(policy, shift, out=policy, where=policy != NONE)
    return Arrangement(arranged, node, source, gather(values, order), policy)
