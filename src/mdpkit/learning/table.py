"""What every learner keeps, and how it chooses. Values are always maximised: costs come in negated."""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from mdpkit.bandits.exploration import epsilon_greedy, rank, ucb
from mdpkit.learning.schedules import Curve, scheduled
from mdpkit.learning.world import World
from mdpkit.support.arrays import Floats
from mdpkit.support.compiler import inlined

TRACE = 1e-100
"""The default initial value. Any real reward outweighs it, whatever the units. Until one is found, discounting wears
it down along the ways already taken, so that the search is systematic and not a random walk."""


class Settings(NamedTuple):
    discount: float
    epsilon: Curve
    step_size: Curve
    ucb: float
    """UCB's c, or 0 for ε-greedy choices."""
    streaks: bool = False
    """Whether to repeat one random action now and then, which goes where single ones almost never do."""
    watching: bool = False
    """Whether to look out for chance in the transitions."""


class Table(NamedTuple):
    """Arrays over a model, and lists over a live environment. State s has the pairs `first[s]:first[s + 1]`."""

    first: Any
    clock: Any
    """One number: the steps taken."""

    # By pair.
    q: Any
    """-inf where the action is masked."""
    tries: Any
    updates: Any
    scratch: Any
    """UCB's bounds or, while `watching`, the last next state."""

    # By state.
    ends: Any
    """Whether it ends an episode, and so is worth 0."""
    value: Any
    """The largest q, and 0 in a terminal state. In prediction, the estimate itself."""
    visits: Any
    leader: Any
    """The first pair with the largest q."""
    ties: Any
    rival: Any
    """At least as large as any q but the leader's, which spares most updates a search."""

    @classmethod
    def open(cls, world: World, initial_value: float) -> "Table":
        dynamics = world.layout.dynamics
        first, counts = dynamics.first_pair.astype(np.int64), dynamics.action_counts().astype(np.int64)
        value = np.where(world.ends, 0.0, initial_value)
        by_pair = np.repeat(value, counts), *np.zeros((3, dynamics.n_pairs))
        by_state = world.ends, value, np.zeros(len(value)), first[:-1].copy(), counts, value.copy()
        return cls(*map(world.hold, (first, np.zeros(1), *by_pair, *by_state)))

    def adopt(self, world: World, q: Floats) -> None:
        """Replace every q, and rank each state's actions afresh."""
        choices = world.layout.choices
        value, leader = np.zeros(len(self.value)), np.zeros(len(self.value), np.int64)
        value[choices.acting] = np.maximum.reduceat(q, choices.first_pair[:-1][choices.acting])
        best = np.flatnonzero(q == value[choices.owner])[::-1]
        leader[choices.owner[best]] = best
        self.q[:], self.leader[:] = world.hold(q), world.hold(leader)
        self.value[:] = self.rival[:] = world.hold(value)
        self.ties[:] = world.hold(np.bincount(choices.owner[best], minlength=len(value)))


@inlined
def rank_actions(table: Table, state: int) -> None:
    """Find a state's leader, ties, rival and value from its q."""
    leader, table.ties[state], table.rival[state] = rank(table.q, table.first[state], table.first[state + 1])
    table.leader[state], table.value[state] = leader, table.q[leader]


@inlined
def store(table: Table, state: int, pair: int, q: float) -> None:
    """Set a pair's q, and keep its state's ranking true."""
    table.q[pair] = q
    if pair == table.leader[state]:
        if q > table.rival[state]:
            table.value[state], table.ties[state] = q, 1
            return
    elif q < table.value[state] and table.ties[state] == 1:
        if q > table.rival[state]:
            table.rival[state] = q
        return
    rank_actions(table, state)


@inlined
def moved(estimates: Any, updates: Any, at: int, target: float, settings: Settings, clock: Any) -> float:
    """An estimate after one more update, which is counted."""
    estimate: float = estimates[at]
    # The first news of a prize restarts the count. It would otherwise fade away along a long route.
    earlier = 0.0 if 0.0 < estimate <= TRACE < target else updates[at]
    updates[at] = earlier + 1.0
    return estimate + scheduled(settings.step_size, earlier, clock) * (target - estimate)


@inlined
def explore(table: Table, own: Any, settings: Settings, state: int, rng: Any) -> int:
    """Choose a pair as a bandit would, with the state's actions as its arms."""
    visits, draw = table.visits[state], rng.random()
    if settings.ucb:
        start, stop = table.first[state], table.first[state + 1]
        return ucb(table.q, table.tries, start, stop, settings.ucb, visits + 1.0, table.scratch, draw)[0]
    epsilon = scheduled(settings.epsilon, visits, table.clock)
    leader: int = table.leader[state]
    if draw >= epsilon and table.ties[state] == 1:
        return leader
    start, stop = table.first[state], table.first[state + 1]
    pair = epsilon_greedy(table.q, start, stop, leader, table.ties[state], epsilon, draw)[0]
    while table.q[pair] == -inf:
        pair = start + int(rng.random() * (stop - start))
    return pair
