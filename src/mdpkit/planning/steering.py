"""Far from the prize, values fall below any tolerance and all actions look alike. The graph still knows the way."""

import numpy as np

from mdpkit.arrays import NONE, Flags, Floats, Indices, gather
from mdpkit.compiler import kernel
from mdpkit.planning.bellman import q_values
from mdpkit.planning.graph import distances, head_for, predecessors
from mdpkit.planning.problem import Answer, Problem
from mdpkit.rounding import UNIT


def steered_policy(problem: Problem, answer: Answer) -> Indices | None:
    """The answer's policy, redirected where its value cannot be told from never arriving. None if nothing changes.

    Never arriving means earning the present reward for ever. From such states, the actions that the bounds do not
    rule out are searched backwards from the states that are proven to be better off.
    """
    lost = np.empty(len(answer.policy), bool)
    if problem.discount == 0 or not _find_lost(problem.reward, problem.discount, answer, lost):
        return None

    idle = gather(problem.reward, answer.policy) / (1 - problem.discount)
    local, pairs = problem.restricted(gather(lost, problem.owner))
    owner = local.owner
    hope = q_values(local, answer.upper)
    allowed = hope + 64 * UNIT * (np.abs(hope) + np.abs(local.reward)) >= answer.lower[owner]
    backward, steered = predecessors(local.dynamics), np.full(len(lost), NONE, np.uint32)
    # Regions may idle at different rewards. Each heads for what beats its own level, the highest level first.
    for level in np.unique(idle[lost])[::-1][:8]:
        waiting = allowed & (steered[owner] == NONE) & (idle[owner] <= level)
        distance = distances(backward, (answer.lower > level) | (steered != NONE), waiting)
        head_for(local.dynamics, distance, waiting, steered)
    states = np.flatnonzero(steered != NONE)
    policy = answer.policy.copy()
    policy[states] = pairs[steered[states]]
    return None if np.array_equal(policy, answer.policy) else policy


@kernel
def _find_lost(reward: Floats, discount: float, answer: Answer, lost: Flags) -> bool:
    found = False
    for state, pair in enumerate(answer.policy):
        lost[state] = pair != NONE and answer.lower[state] <= reward[pair] / (1 - discount) <= answer.upper[state]
        found |= lost[state]
    return found
