"""Long-run average reward: find each end component's gain, then choose between the components as a total reward."""

from dataclasses import replace

import numpy as np

from mdpkit.planning.bellman import row_expectations
from mdpkit.planning.enclosure import converge
from mdpkit.planning.gains import component_gains
from mdpkit.planning.loops import Collapse, EndComponents, Graph
from mdpkit.planning.methods.search import Search
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.tolerance import Tolerance
from mdpkit.planning.total import solve_ending
from mdpkit.support.arrays import NONE, Flags, Floats, Indices
from mdpkit.support.rounding import UNIT


def solve_average(problem: Problem, tolerance: Tolerance) -> tuple[Answer, Floats]:
    """The certified gain, and relative values that go with it."""
    graph = Graph(problem.dynamics)
    ends = graph.end_components(graph.every_pair)
    if ends.number == 1 and ends.inside.all() and not ends.component.any():  # There is no component to choose.
        gains = component_gains(problem, ends, tolerance.tightened(0.9))
        return gains._replace(values=(gains.lower + gains.upper) / 2), gains.values
    zeros = np.zeros(problem.dynamics.n_states)
    # Gains of both signs may cancel in a state that leads to both, and then need absolute precision.
    for within in tolerance.tightened(0.2), replace(tolerance, rtol=0.0).tightened(0.2):
        gains = (
            component_gains(problem, ends, within)
            if ends.number
            else Answer(zeros, zeros, zeros, problem.first_pairs())
        )
        answer = _choose_component(problem, graph, ends, gains, tolerance)
        if tolerance.worst_excess(answer.lower, answer.upper) <= 1:
            break

    # Many policies may share the best gain. Stay wherever that is as good, and get there by the way that earns most.
    staying = (ends.component != NONE) & (tolerance.excess(gains.lower, answer.upper) <= 0.8)
    staying |= (ends.component != NONE) & ~graph.routes(
        answer.policy != gains.policy, ends.inside, zeros.astype(np.uint32)
    )
    passing = ~staying & ~problem.terminal
    relative, lower = np.where(staying, gains.values, 0), np.where(staying, gains.lower, 0)
    policy = np.where(staying, gains.policy, answer.policy)
    if passing.any():
        relative, policy = _on_the_way(problem, answer._replace(policy=policy), relative, passing, tolerance)
        lower = _final_gain(problem.following(np.where(passing, policy, np.uint32(NONE))), lower, tolerance)
    if tolerance.worst_excess(lower, answer.upper) <= 1:
        answer = answer.with_policy(policy, lower)
    return answer, relative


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
    answer = solve_ending(problem, tolerance)
    for array in answer[:3]:
        np.clip(array, least, most, out=array)
    return answer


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
    way, kept = replace(problem, reward=problem.reward - answer.values[problem.owner]).restricted(keep)
    paid, source = _paying_on_arrival(way, relative)
    search = Search(paid, ending=Graph(paid.dynamics).ending_policy(paid.terminal))
    converge(search, np.full(len(search.values), 1e-4 * tolerance.atol), 1e-4 * tolerance.rtol, tolerance)
    values, chosen = search.candidate()
    policy = answer.policy.copy()
    policy[passing] = kept[source[chosen[:-1][passing]]]
    return values[:-1], policy
