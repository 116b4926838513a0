"""Long-run average reward: find each end component's gain, then choose between the components as a total reward."""

from dataclasses import replace

import numpy as np

from mdpkit.arrays import NONE, Flags, Floats, Indices
from mdpkit.planning.bellman import row_expectations
from mdpkit.planning.enclosure import converge
from mdpkit.planning.gains import component_gains
from mdpkit.planning.loops import Collapse, EndComponents, Graph
from mdpkit.planning.methods.search import Search
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.tolerance import Tolerance
from mdpkit.planning.total import solve_ending
from mdpkit.rounding import UNIT


def solve_average(problem: Problem, tolerance: Tolerance) -> tuple[Answer, Floats]:
    """The certified gain, and relative values that go with it."""
    graph = Graph(problem.dynamics)
    ends = graph.end_components(graph.every_pair)
    # Gains of both signs may cancel in a state that leads to both, and then need absolute precision.
    for within in tolerance.tightened(0.2), replace(tolerance, rtol=0.0).tightened(0.2):
        zeros = np.zeros(problem.dynamics.n_states)
        gains = (
            component_gains(problem, ends, within)
            if ends.number
            else Answer(zeros, zeros, zeros, problem.first_pairs())
        )
        answer = _choose_component(problem, graph, ends, gains, tolerance)
        if tolerance.excess(answer.lower, answer.upper).max() <= 1:
            break

    staying = (ends.component != NONE) & (answer.policy == gains.policy)
    staying &= ~graph.routes(~staying, ends.inside, answer.policy.copy())
    passing = ~staying & ~problem.terminal
    if not passing.any():
        return answer, gains.values
    relative, policy = _on_the_way(problem, answer, np.where(staying, gains.values, 0), passing, tolerance)
    # The gain alone does not care how a state is left, so take the way that earns most, if it is proven as good.
    chain = problem.following(np.where(passing, policy, np.uint32(NONE)))
    lower = _final_gain(chain, np.where(staying, gains.lower, 0), tolerance)
    if tolerance.excess(lower, answer.upper).max() <= 1:
        return Answer(np.maximum(answer.values, lower), lower, answer.upper, policy), relative
    chosen = problem.following(answer.policy)
    followed = answer._replace(policy=chosen.first_pairs())
    return answer, _on_the_way(chosen, followed, np.where(staying, gains.values, 0), passing, tolerance)[0]


def _choose_component(
    problem: Problem, graph: Graph, ends: EndComponents, gains: Answer, tolerance: Tolerance
) -> Answer:
    members = ends.component != NONE
    lower, upper = np.zeros((2, ends.number))
    lower[ends.component[members]], upper[ends.component[members]] = gains.lower[members], gains.upper[members]
    middle = (lower + upper) / 2
    unpaid = replace(problem, reward=np.zeros(problem.dynamics.n_pairs), reward_error=None)
    collapse = Collapse(unpaid, graph, ends, middle, np.maximum(upper - middle, middle - lower) * (1 + 4 * UNIT))
    final = members | problem.terminal
    policy = collapse.problem.first_pairs()
    policy[: ends.number] = collapse.problem.dynamics.first_pair[1 : ends.number + 1] - 1
    answer = _mean_of(collapse.problem, gains.lower[final].min(), gains.upper[final].max(), policy, tolerance)
    answer = collapse.expand(answer, gains.policy)
    for array in answer[:3]:
        array[problem.terminal] = 0
    return answer


def _mean_of(problem: Problem, least: float, most: float, policy: Indices, tolerance: Tolerance) -> Answer:
    """Solve a problem whose policies all earn from `least` to `most`. If those are close, any `policy` will do."""
    lower, upper = np.full(len(policy), least), np.full(len(policy), most)
    if tolerance.excess(lower[:1], upper[:1])[0] <= 1:
        return Answer((lower + upper) / 2, lower, upper, policy)
    return solve_ending(problem, tolerance)


def _paying_on_arrival(problem: Problem, payment: Floats) -> tuple[Problem, Indices]:
    """The problem with one more state, to which every terminal state moves, earning its `payment`."""
    terminal = np.flatnonzero(problem.terminal)
    node = np.concatenate([np.arange(len(payment)), terminal, [len(payment)]]).astype(np.uint32)
    return problem.with_exits(payment[terminal]).merged(node, len(payment) + 1)


def _final_gain(chain: Problem, gain: Floats, tolerance: Tolerance) -> Floats:
    """A lower bound on the expected `gain` of the state where `chain` stops."""
    paid, _ = _paying_on_arrival(replace(chain, reward=np.zeros(len(chain.reward)), reward_error=None), gain)
    final = gain[chain.terminal]
    lower = _mean_of(paid, final.min(), final.max(), paid.first_pairs(), tolerance.tightened(0.2)).lower[:-1]
    return np.where(chain.terminal, gain, lower)


def _on_the_way(
    problem: Problem, answer: Answer, relative: Floats, passing: Flags, tolerance: Tolerance
) -> tuple[Floats, Indices]:
    """Extend `relative` and the policy to the `passing` states, by the best of the pairs that keep the gain."""
    ahead = row_expectations(problem.dynamics, answer.upper)[problem.dynamics.row]
    keep = ahead + 64 * UNIT * np.abs(ahead) >= answer.lower[problem.owner]
    keep[answer.policy[passing]] = True
    keep &= passing[problem.owner]
    way = replace(problem, reward=problem.reward - answer.values[problem.owner]).restricted(keep)
    paid, source = _paying_on_arrival(way, relative)
    search = Search(paid, may_loop=True)
    converge(search, tolerance.tightened(1e-4).at, tolerance)
    found = search.restored(Answer(search.values, search.values, search.values, search.policy))
    policy = answer.policy.copy()
    policy[passing] = np.flatnonzero(keep)[source[found.policy[:-1][passing]]]
    return found.values[:-1], policy
