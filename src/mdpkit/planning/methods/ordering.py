"""Orders of the states: for sweeps, along the way that value flows; and for elimination, so that little fills in."""

from collections.abc import Iterator

import numpy as np

from mdpkit.planning.graph.strong_components import components_of, strong_components
from mdpkit.planning.methods.marching import Guess, march
from mdpkit.planning.operators.chain import Chain
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import NONE, Indices, gather, inverse, looked_up, offsets, owners, ranges
from mdpkit.support.threads import side_by_side


class Renumbering:
    """The states of `problem`, numbered in `order`. It serves any problem with those states."""

    def __init__(self, problem: Problem, order: Indices) -> None:
        self.order, self.number, self._given = order, inverse(order), problem
        self.problem, self._old_pair = problem.merged(self.number, len(order))

    def applied(self, problem: Problem, policy: Indices) -> tuple[Problem, Indices, Indices]:
        """`problem` and its `policy` in the new numbers, and the old number of each new pair."""
        if problem is self._given:
            new, old_pair = self.problem, self._old_pair
        elif problem.dynamics is self._given.dynamics:
            reward, old_pair = gather(problem.reward, self._old_pair), self._old_pair
            new = Problem(self.problem.dynamics, reward, problem.discount, None, problem.roundings)
        else:
            new, old_pair = problem.merged(self.number, len(self.order))
        policy = gather(policy, self.order)
        shift = new.dynamics.first_pair[:-1] - gather(problem.dynamics.first_pair, self.order)
        np.add(policy, shift, out=policy, where=policy != NONE)
        return new, policy, old_pair

    def restored_policy(self, policy: Indices, old_pair: Indices) -> Indices:
        """A policy for a renumbered problem, in the old numbers."""
        return looked_up(old_pair, gather(policy, self.number))


def by_value(problem: Problem) -> Guess:
    """A first guess, whose order goes by strong component, and within each from the most valuable state down."""
    dynamics = problem.dynamics
    guess, components = side_by_side(lambda: march(problem), lambda: strong_components(dynamics), dynamics.work)
    if components.number == 1:
        return guess
    return guess._replace(order=guess.order[np.argsort(gather(components.component, guess.order), kind="stable")])


def elimination_orders(chain: Chain) -> Iterator[Indices]:
    """Orders to try: depth first, which is quick to find, and then by minimum degree within each strong component."""
    components = components_of(chain.first, chain.last, chain.successor)
    yield components.order
    yield np.lexsort((minimum_degree_places(chain), components.component)).astype(np.uint32)


def minimum_degree_places(chain: Chain) -> Indices:
    """Each state's place in a minimum-degree order, in which a grid fills in far less than depth first."""
    from scipy import sparse
    from scipy.sparse.linalg import spilu

    n, lengths = len(chain.pair), chain.last - chain.first
    places = ranges(chain.first, lengths)
    ends = owners(offsets(lengths)).astype(np.int32), chain.successor[places].astype(np.int32)
    moves = sparse.csc_array((chain.probability[places], ends), (n, n))
    # SciPy gives the order only with a factorisation, so ask for one that drops everything.
    matrix, options = 2 * sparse.eye_array(n, format="csc") - moves, {"SymmetricMode": True}
    return spilu(matrix, drop_tol=1, fill_factor=1, diag_pivot_thresh=0, options=options).perm_c.astype(np.uint32)
