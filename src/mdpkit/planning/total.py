"""Total reward. Free loops are collapsed and infinite values set aside, until every loop that is left loses."""

import numpy as np

from mdpkit.planning.components import strong_components
from mdpkit.planning.enclosure import closer, enclose
from mdpkit.planning.gains import component_gains
from mdpkit.planning.graph import count_pairs, reaching, self_loops, staying_within
from mdpkit.planning.loops import Collapse, Graph
from mdpkit.planning.methods.search import Search
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.shortest import shortest_paths
from mdpkit.planning.steering import steered_policy
from mdpkit.planning.tolerance import Tolerance
from mdpkit.support.arrays import NONE, Flags, Floats, Indices, gather, looked_up, offsets


class NoTotal(Exception):
    """The total reward from `state` is undefined. `cause` says why, with a place for the state's label."""

    def __init__(self, state: int, cause: str) -> None:
        self.state, self.cause = state, cause


def solve_total(problem: Problem, tolerance: Tolerance) -> Answer:
    """The best total of any policy, also of one that never ends."""
    if answer := shortest_paths(problem, problem.terminal, tolerance):
        return answer
    moves = (problem.reward != 0) | ~self_loops(problem.dynamics)
    resting = (count_pairs(problem.dynamics.first_pair, moves) == 0) & ~problem.terminal
    if resting.any():  # In a model from arrays, these stand for terminal states.
        going, source = problem.restricted(~gather(resting, problem.owner))
        return _with_values(solve_total(going, tolerance), source, resting, 0.0, problem.first_pairs())
    return _collapsed(problem, Graph(problem.dynamics), tolerance, may_stay=True)


def solve_until(problem: Problem, goal: Flags, tolerance: Tolerance) -> Answer:
    """The best total of the policies that are sure to enter `goal`, whose states must be terminal."""
    if answer := shortest_paths(problem, goal, tolerance):
        return answer
    graph = Graph(problem.dynamics)
    if not graph.endless.any() and np.array_equal(problem.terminal, goal):
        return solve_ending(problem, tolerance)
    distance, safe = graph.sure_routes(goal)
    lost = distance == NONE
    if not lost.any():
        return _collapsed(problem, graph, tolerance, may_stay=False)
    sure, source = problem.restricted(safe)
    answer = _collapsed(sure, Graph(sure.dynamics), tolerance, may_stay=False)
    return _with_values(answer, source, lost, -np.inf, problem.first_pairs())


def solve_ending(problem: Problem, tolerance: Tolerance, graph: Graph | None = None) -> Answer:
    """Solve a problem in which every state can end, and every policy that does not end loses without limit.

    The `graph` is needed only if there are such policies.
    """
    answer = _enclosed(problem, tolerance, graph)
    policy = steered_policy(problem, answer)
    if policy is None or not reaching((chain := problem.following(policy)).dynamics, problem.terminal).all():
        return answer
    lower = _enclosed(chain, tolerance.tightened(0.1), None).lower
    if tolerance.worst_excess(lower, answer.upper) > 1:
        return answer
    return answer.with_policy(policy, lower)


def _enclosed(problem: Problem, tolerance: Tolerance, graph: Graph | None) -> Answer:
    search = Search(problem, ending=graph.ending_policy(problem.terminal) if graph else None)
    answer = enclose(search, tolerance)
    if not problem.has_choices or tolerance.worst_excess(answer.lower, answer.upper) <= 1:
        return answer
    answer = answer._replace(upper=np.minimum(answer.upper, _plateau_ceiling(problem, answer, tolerance)))
    if graph is None and tolerance.worst_excess(answer.lower, answer.upper) > 1:
        # Among tied policies, the search may have settled on one that dawdles.
        return closer(answer, _enclosed(problem, tolerance, Graph(problem.dynamics)), tolerance)
    return answer


def _plateau_ceiling(problem: Problem, answer: Answer, tolerance: Tolerance) -> Floats:
    """An upper bound for when some tied policy can dawdle for so long that no margin per step is small enough.

    Letting a policy move at will within any set of states can only help it, so merge those that are level.
    """
    dynamics, values = problem.dynamics, answer.values
    order = np.argsort(values)
    level = np.empty(len(values), np.uint32)
    level[order] = offsets(np.diff(values[order]) > 1e-4 * tolerance.at(values[order][1:]))
    free = (problem.reward == 0) & (problem.reward_error is None or problem.reward_error == 0)
    component, _, count = strong_components(dynamics, allowed=free & staying_within(dynamics, level))
    if count == len(values):
        return answer.upper
    merged, _ = problem.merged(component, count, ~(free & staying_within(dynamics, component)))
    try:
        return gather(
            _collapsed(merged, Graph(merged.dynamics), tolerance.tightened(0.5), may_stay=False).upper, component
        )
    except NoTotal:
        return answer.upper


def _collapsed(problem: Problem, graph: Graph, tolerance: Tolerance, *, may_stay: bool) -> Answer:
    endless = graph.endless
    if not endless.any():
        return solve_ending(problem, tolerance)
    free = graph.end_components(endless & (problem.reward == 0))
    if not free.number:
        return _without_free_loops(problem, graph, tolerance, may_stay)
    collapse = Collapse(problem, graph, free, np.zeros(free.number) if may_stay else None)
    graph = Graph(collapse.problem.dynamics)
    try:
        answer = _without_free_loops(collapse.problem, graph, tolerance, may_stay)
    except NoTotal as error:
        error.state = int(np.argmax(collapse.node == error.state))
        raise
    return collapse.expand(answer)


def _without_free_loops(problem: Problem, graph: Graph, tolerance: Tolerance, may_stay: bool) -> Answer:
    policy, endless = problem.first_pairs(), graph.endless
    gaining = _gaining_states(problem, graph, policy, tolerance)
    if gaining.any() and not may_stay:
        cause = "A loop through state {} gains without limit on the way to the goal, so no policy is best."
        raise NoTotal(int(gaining.argmax()), f"{cause} Drop the goal, or use a discount.")
    if not (may_stay and endless.any()):
        return solve_ending(problem, tolerance, graph if endless.any() else None)

    distance, safe = graph.sure_routes(gaining | problem.terminal)
    infinite = distance == NONE
    rich = graph.routes(gaining, safe, policy) if gaining.any() else gaining
    if gaining.any() and (mixed := graph.routes(gaining, graph.every_pair, policy.copy()) & ~rich).any():
        cause = "From state {}, a loop that gains for ever can be reached only by risking one that loses for ever"
        raise NoTotal(int(mixed.argmax()), f"{cause}, so the total is undefined. Use a discount, or the average.")
    infinite |= rich
    if not infinite.any():
        return solve_ending(problem, tolerance, graph)
    finite, source = problem.restricted(safe & ~gather(infinite, problem.owner))
    answer = solve_ending(finite, tolerance, Graph(finite.dynamics))
    return _with_values(answer, source, infinite, np.where(rich, np.inf, -np.inf)[infinite], policy)


def _gaining_states(problem: Problem, graph: Graph, policy: Indices, tolerance: Tolerance) -> Flags:
    """States of loops that gain without limit, enough to reach from every such loop. Sets `policy` to stay in them."""
    gaining, endless = np.zeros(len(policy), bool), graph.endless
    if not (problem.reward[endless] > 0).any():
        return gaining
    # A loop that never loses must gain, now that the free ones are gone; however rarely, which numbers could miss.
    sure = graph.end_components(endless & (problem.reward >= 0))
    earning = np.flatnonzero(sure.inside & (problem.reward > 0))
    gaining[problem.owner[earning]], policy[problem.owner[earning]] = True, earning
    gaining = graph.routes(gaining, sure.inside, policy)

    ends = graph.end_components(endless)
    unsettled = np.zeros(ends.number + 1, bool)
    unsettled[ends.component[problem.owner[ends.inside & (problem.reward > 0)]]] = True
    unsettled[ends.component[gaining]] = False
    ends = graph.end_components(ends.inside & gather(unsettled, ends.component[problem.owner]))
    if ends.number:
        gains, members = component_gains(problem, ends, Tolerance(1.0, 0.0, tolerance.progress)), ends.component != NONE
        if (level := members & (gains.lower <= 0) & (gains.upper >= 0)).any():
            cause = "The rewards on a loop through state {} cancel out, so their sum never settles."
            raise NoTotal(int(level.argmax()), f"{cause} Use a discount, a horizon or the average.")
        np.copyto(policy, gains.policy, where=gains.lower > 0)
        gaining |= gains.lower > 0
    return gaining


def _with_values(answer: Answer, source: Indices, states: Flags, values: Floats | float, policy: Indices) -> Answer:
    """The answer to a problem restricted to the `source` pairs, completed with `states` of known `values`."""
    for array in answer[:3]:
        array[states] = values
    return answer._replace(policy=np.where(states, policy, looked_up(source, answer.policy)))
