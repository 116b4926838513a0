"""The probability of entering a goal: the graph finds where it is 0 or 1, and the rest is a total reward."""

import numpy as np

from mdpkit.planning.graph import avoiding, distances, head_for
from mdpkit.planning.loops import Graph
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.tolerance import Tolerance
from mdpkit.planning.total import solve_ending, solve_total
from mdpkit.support.arrays import NONE, Flags, gather, offsets


def solve_reach(problem: Problem, goal: Flags, prize: float, tolerance: Tolerance) -> Answer:
    """Maximise `prize` (1 or -1) times the probability. The goal must be terminal, and all rewards 0."""
    graph, policy = Graph(problem.dynamics), problem.first_pairs()
    if prize > 0:
        distance = distances(graph.backward, goal)
        never = distance == NONE
        distance, safe = graph.sure_routes(goal, distance)
        surely = distance != NONE
        head_for(problem.dynamics, distance, safe, policy)
    else:
        away, exposed = avoiding(problem.dynamics, graph.backward, goal, graph.every_pair)
        never, escapes = ~exposed, np.flatnonzero(away)[::-1]
        surely = distances(graph.backward, never) == NONE
        policy[problem.owner[escapes]] = escapes

    maybe = ~(never | surely)
    if not maybe.any():
        values = np.where(surely, prize, 0.0)
        return Answer(values, values.copy(), values.copy(), policy)
    # Node 0 is terminal, and node 1 pays the prize on its way there.
    node = (offsets(maybe)[1:] + np.uint32(1)) * maybe + surely
    keep = np.append(gather(maybe, problem.owner), True)
    nodes = np.concatenate([node, np.array([1, 0], np.uint32)])
    reduced, source = problem.with_exits(np.array([prize])).merged(nodes, int(node.max()) + 1, keep)
    answer = (solve_total if prize > 0 else solve_ending)(reduced, tolerance)
    for array in answer[:3]:
        np.clip(array, min(prize, 0), max(prize, 0), out=array)
        array[1] = prize
    answer = answer.lifted(node, source)
    return answer._replace(policy=np.where(maybe, answer.policy, policy))
