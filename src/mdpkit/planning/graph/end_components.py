"""Where a process can stay for ever (end components), and from where it can be sure to leave."""

from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.graph.reachability import (
    Predecessors,
    avoiding,
    count_pairs,
    distances,
    head_for,
    predecessors,
    seal_off,
    self_loops,
    staying_within,
)
from mdpkit.planning.graph.strong_components import strong_components
from mdpkit.planning.problem import Answer, Problem
from mdpkit.support.arrays import NONE, Flags, Floats, Indices, gather


class EndComponents(NamedTuple):
    """The largest sets within which a policy can stay for ever and get from any state to any other.

    `component` numbers them for each state (NONE outside), and `inside` marks the pairs that stay in theirs.
    """

    component: Indices
    number: int
    inside: Flags


class Graph:
    """The loops and sure routes of some dynamics."""

    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics = dynamics
        self.every_pair = np.ones(dynamics.n_pairs, bool)

    @cached_property
    def backward(self) -> Predecessors:
        return predecessors(self.dynamics)

    @cached_property
    def _self_loops(self) -> Flags:
        # Searches leave these out: they would keep each state of a chain alive for one more round.
        return self_loops(self.dynamics)

    @cached_property
    def endless(self) -> Flags:
        """The pairs with which a policy can go on for ever."""
        return self.endless_pairs(self.every_pair)

    def _without_pairs(self, allowed: Flags) -> Flags:
        return np.equal(count_pairs(self.dynamics.first_pair, allowed), 0)

    def _seal_small_sets(self, turn: int, allowed: Flags, targets: Flags) -> None:
        """Where whole passes keep peeling off a few states each, finish the job with local searches."""
        if turn >= 8 and turn.bit_count() == 1:  # At each power of two.
            seal_off(self.dynamics, self.backward, allowed, targets, 2 * turn)

    def endless_pairs(self, allowed: Flags) -> Flags:
        """The `allowed` pairs with which a policy can go on for ever."""
        stuck = self._without_pairs(allowed)
        return avoiding(self.dynamics, self.backward, stuck, allowed)[0] if stuck.any() and not stuck.all() else allowed

    def end_components(self, allowed: Flags) -> EndComponents:
        """The maximal end components that use only `allowed` pairs."""
        n = self.dynamics.n_states
        if not allowed.any():
            return EndComponents(np.full(n, NONE, np.uint32), 0, allowed)
        moving, group = allowed & ~self._self_loops, np.arange(n, dtype=np.uint32)
        for turn in count(1):
            if not (moving := self.endless_pairs(moving)).any():
                break
            found = strong_components(self.dynamics, allowed=moving).component
            stays = staying_within(self.dynamics, found)
            if stays[moving].all():
                group = found
                break
            moving &= stays
            self._seal_small_sets(turn, moving, np.zeros(n, bool))
        inside = moving | (allowed & self._self_loops)
        member, used = ~self._without_pairs(inside), np.zeros(n, bool)
        used[group[member]] = True
        number = np.cumsum(used, dtype=np.uint32)
        return EndComponents(np.where(member, number[group] - 1, np.uint32(NONE)), int(number[-1]), inside)

    def sure_routes(self, targets: Flags, distance: Indices | None = None) -> tuple[Indices, Flags]:
        """How far `targets` are, from where some policy enters them with probability 1; and the pairs that keep so.

        `distance`, by any pairs, saves a search if it is known.
        """
        owner = self.backward.owner
        distance = distances(self.backward, targets) if distance is None else distance
        if (distance != NONE).all():
            return distance, self.every_pair
        allowed, n_lost, turn = ~self._self_loops & ~gather(targets, owner), 0, 0
        while np.count_nonzero(lost := distance == NONE) > n_lost:
            self._seal_small_sets(turn := turn + 1, allowed, targets)
            allowed, lost = avoiding(self.dynamics, self.backward, lost, allowed)
            distance, n_lost = distances(self.backward, targets, allowed), int(np.count_nonzero(lost))
        return distance, allowed | (self._self_loops & ~gather(lost, owner))

    def ending_policy(self, terminal: Flags) -> Indices:
        """A policy that is sure to reach a `terminal` state, given that every state can."""
        policy = np.full(len(terminal), NONE, np.uint32)
        self.routes(terminal, self.every_pair, policy)
        return policy

    def routes(self, targets: Flags, allowed: Flags, policy: Indices) -> Flags:
        """Point `policy` at `targets` wherever `allowed` pairs may lead there. Returns those states, with `targets`."""
        distance = distances(self.backward, targets, allowed)
        head_for(self.dynamics, distance, allowed, policy)
        return np.not_equal(distance, NONE)


class Collapse:
    """A problem with each end component made one state, whose pairs are those that leave it.

    Given `stay`, each component also gets a pair that earns its entry and stops, standing for staying for ever.
    """

    def __init__(
        self, problem: Problem, graph: Graph, ends: EndComponents, stay: Floats | None, stay_error: Floats | None = None
    ) -> None:
        self._graph, self._ends = graph, ends
        outside = ends.component == NONE
        self.node = np.where(outside, np.cumsum(outside) + (ends.number - 1), ends.component).astype(np.uint32)
        node, n_nodes, keep = self.node, ends.number + int(np.count_nonzero(outside)), ~ends.inside
        if stay is not None:
            problem = problem.with_exits(stay, stay_error)
            node = np.concatenate([node, np.arange(ends.number), [n_nodes]]).astype(np.uint32)
            n_nodes, keep = n_nodes + 1, np.append(keep, np.ones(ends.number, bool))
        self.problem, self._source = problem.merged(node, n_nodes, keep)

    def expand(self, answer: Answer, staying: Indices | None = None) -> Answer:
        """The answer for the original states: walk to the chosen way out, or else stay, by `staying` if given."""
        answer, owner = answer.lifted(self.node, self._source), self._graph.backward.owner
        policy, member = answer.policy, self._ends.component != NONE
        doors = np.zeros(len(policy), bool)
        doors[owner[policy[member & (policy < len(owner))]]] = True
        if staying is None:
            staying, inside = policy.copy(), np.flatnonzero(self._ends.inside)[::-1]
            staying[owner[inside]] = inside
        np.copyto(policy, staying, where=member & ~doors)
        self._graph.routes(doors, self._ends.inside, policy)
        return answer
