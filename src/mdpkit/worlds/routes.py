"""Where a policy leads in a maze."""

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.planning.graph.reachability import reaching
from mdpkit.planning.problem import Problem
from mdpkit.support.arrays import Flags, owners
from mdpkit.support.errors import ModelError
from mdpkit.worlds.cells import Cell

_TIE_BREAK = 1e-9
"""The cost of a step that goes as aimed: small beside that of a slip, but enough to prefer the shorter route."""

_LEAST_SLIP = 0.01


def start_of(model: MDP) -> Cell | None:
    """The start, if there is just one."""
    return None if model.start is None or model.start.max() < 1 else model.states[int(model.start.argmax())]


def chain_of(model: MDP, policy: Policy) -> Dynamics:
    return Problem(model.dynamics, model.rewards, 1.0).under(policy, model.choices).dynamics


def route(model: MDP, policy: Policy, start: Cell | None = None, to: object = "gate") -> list[Cell] | None:
    """The cells from `start` into the set `to` under `policy`, with as few slips as can be; None if there is no way.

    A random policy is taken at its likeliest actions. If it takes fewer slips to get lost for good, there is no route.
    """
    if (start := start or start_of(model)) is None:
        raise ModelError("The maze has no start. Draw an S, or give start=(row, column).")
    chain = Problem(model.dynamics, model.rewards, 1.0).following(policy.pairs(model.choices)).dynamics
    path = _likeliest_path(chain, model.states.position(start), model.members(to))
    return None if path is None else [model.states[position] for position in path]


def _likeliest_path(chain: Dynamics, origin: int, targets: Flags) -> list[int] | None:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    first_outcome, successor, probability = chain.outcomes()
    likeliest = np.maximum.reduceat(probability, first_outcome[:-1])[owners(first_outcome)]
    surprise = np.log(likeliest) - np.log(probability) + _TIE_BREAK
    steps = csr_array((surprise, successor, first_outcome[chain.first_pair]), shape=(chain.n_states, chain.n_states))
    (distance,), (previous,) = dijkstra(steps, indices=[origin], return_predecessors=True)
    path = [int(np.where(targets, distance, np.inf).argmin())]
    lost = ~reaching(chain, targets)
    if lost[origin] or (distance[lost] < distance[path[0]] - _LEAST_SLIP).any():
        return None
    while path[-1] != origin:
        path.append(int(previous[path[-1]]))
    return path[::-1]
