"""The update rules of Sutton and Barto's "Reinforcement Learning: An Introduction", chapters 5, 6 and 8.

Each is compiled into the loop over a model, and called as it stands over a live environment. It takes the `table`, the
learner's own memory, the `settings`, one `step` and a generator `rng`, and returns the next pair if it has already
chosen one. A state that ends an episode is worth 0 and any other keeps its value, so an episode that is merely cut
short is not mistaken for one that has ended.
"""

from math import inf
from typing import Any, NamedTuple

from mdpkit.bandits.exploration import greedy
from mdpkit.learning.outcome_counts import OutcomeCounts, recall, record
from mdpkit.learning.q_table import QTable, Settings, explore, moved, store
from mdpkit.learning.rollouts import PolicyTable
from mdpkit.learning.samplers.alias import sample
from mdpkit.learning.schedules import scheduled
from mdpkit.support.compiler import inlined

Transition = tuple[int, int, float, int, bool]
"""The state, the pair, the reward, the next state, and whether the episode is over."""

UNDECIDED = -1

LARGEST_DISCOUNT = 1 - 1e-9
"""With no discount at all, an action that only wastes time ties with the best, and a greedy policy may never arrive."""


class DoubleQ(NamedTuple):
    """Two estimates of every q, and their numbers of updates: all the first, and then all the second."""

    q: Any
    updates: Any


class Trajectory(NamedTuple):
    """The steps of the episode that have not yet been learned from. The table's `backlog` counts them."""

    states: Any
    pairs: Any
    rewards: Any
    first_visit: Any
    """By pair: where it first occurs among them, if it does."""


class Following(NamedTuple):
    """The policy whose values are being learned, the updates of each state's, and for Monte Carlo the episode."""

    policy: PolicyTable
    updates: Any
    trajectory: Trajectory


@inlined
def _stepped(q: Any, updates: Any, at: int, ahead: float, step: Transition, settings: Settings, clock: Any) -> float:
    """`q[at]` after a move towards the step's reward and then the value `ahead`.

    Without a discount, a step that stays put for nothing would copy its state's value, and so keep any overestimate
    of it alive for ever. Such a step is followed by its own q instead, which leaves the best values the same.
    """
    state, _, reward, after, _ = step
    if settings.discount == LARGEST_DISCOUNT and state == after and reward == 0:
        ahead = q[at]
    return moved(q, updates, at, reward + settings.discount * ahead, settings, clock)


@inlined
def q_learning(table: QTable, memory: Any, settings: Settings, step: Transition, rng: Any) -> int:
    """Look ahead by the best action."""
    state, pair, _, after, _ = step
    store(table, state, pair, _stepped(table.q, table.updates, pair, table.value[after], step, settings, table.clock))
    return UNDECIDED


@inlined
def double_q_learning(table: QTable, both: DoubleQ, settings: Settings, step: Transition, rng: Any) -> int:
    """One estimate picks the next action, and the other values it. Choices follow their mean."""
    state, pair, _, after, _ = step
    picker = len(table.q) if rng.random() < 0.5 else 0
    valuer, ahead = len(table.q) - picker, 0.0
    if not table.ends[after]:
        best = greedy(both.q, picker + table.first[after], picker + table.first[after + 1], rng.random())[0]
        ahead = both.q[best - picker + valuer]
    both.q[picker + pair] = _stepped(both.q, both.updates, picker + pair, ahead, step, settings, table.clock)
    store(table, state, pair, 0.5 * (both.q[picker + pair] + both.q[valuer + pair]))
    return UNDECIDED


@inlined
def sarsa(table: QTable, memory: Any, settings: Settings, step: Transition, rng: Any) -> int:
    """Look ahead by the action that will be taken."""
    state, pair, _, after, _ = step
    upcoming, ahead = UNDECIDED, 0.0
    if not table.ends[after]:
        upcoming = explore(table, memory, settings, after, rng)
        ahead = table.q[upcoming]
    store(table, state, pair, _stepped(table.q, table.updates, pair, ahead, step, settings, table.clock))
    return upcoming


@inlined
def expected_sarsa(table: QTable, memory: Any, settings: Settings, step: Transition, rng: Any) -> int:
    """Look ahead by the mean over the actions that may be taken."""
    state, pair, _, after, _ = step
    ahead = _expected(table, settings, after)
    store(table, state, pair, _stepped(table.q, table.updates, pair, ahead, step, settings, table.clock))
    return UNDECIDED


@inlined
def _expected(table: QTable, settings: Settings, state: int) -> float:
    """The mean q of an ε-greedy choice."""
    best, shortfall, allowed = table.value[state], 0.0, 0
    for pair in range(table.first[state], table.first[state + 1]):
        if table.q[pair] > -inf:
            shortfall += best - table.q[pair]
            allowed += 1
    epsilon = scheduled(settings.epsilon, table.visits[state], table.clock)
    return float(best - epsilon * shortfall / max(allowed, 1))


@inlined
def monte_carlo(table: QTable, trajectory: Trajectory, settings: Settings, step: Transition, rng: Any) -> int:
    """At the end of an episode, move each pair towards the return after its first visit."""
    states, pairs, rewards, first_visit = trajectory
    _, taken, _, after, _ = step
    if first_visit[taken] >= table.backlog[0] or pairs[first_visit[taken]] != taken:
        first_visit[taken] = table.backlog[0]
    due = _extend(table, trajectory, step)
    if due:
        target = _expected(table, settings, after)
        for at in range(due - 1, -1, -1):
            pair, target = pairs[at], rewards[at] + settings.discount * target
            if first_visit[pair] == at:
                store(table, states[at], pair, moved(table.q, table.updates, pair, target, settings, table.clock))
    return UNDECIDED


@inlined
def _extend(table: QTable, trajectory: Trajectory, step: Transition) -> int:
    """Add a step. If the episode is over or the trajectory full, returns how many steps are due to be learned from."""
    at: int = table.backlog[0]
    trajectory.states[at], trajectory.pairs[at], trajectory.rewards[at], _, over = step
    due = at + 1 if over or at + 1 == len(trajectory.states) else 0
    table.backlog[0] = at + 1 - due
    return due


@inlined
def dyna_q(table: QTable, counts: OutcomeCounts, settings: Settings, step: Transition, rng: Any) -> int:
    """Remembered outcomes are drawn as often as they were seen, so that chance is learned truly."""
    state, pair, reward, after, _ = step
    record(counts, state, pair, reward, after)
    for rehearsal in range(settings.rehearsals + 1):
        if rehearsal:
            at = int(rng.random() * counts.sizes[1])
            state, pair = counts.tried_in[at], counts.tried[at]
            entry = recall(counts, pair, rng.random() * table.tries[pair])
            reward, after = counts.reward[entry], counts.successor[entry]
        q_learning(table, counts, settings, (state, pair, reward, after, False), rng)
    return UNDECIDED


@inlined
def follow(table: QTable, following: Following, settings: Settings, state: int, rng: Any) -> Any:
    """Choose a pair in `state` by the given policy."""
    return following.policy.pairs[sample(following.policy.alias, state, rng)]


@inlined
def td_prediction(table: QTable, following: Following, settings: Settings, step: Transition, rng: Any) -> int:
    """Look ahead by the next state's value."""
    state, _, reward, after, _ = step
    target = reward + settings.discount * table.value[after]
    table.value[state] = moved(table.value, following.updates, state, target, settings, table.clock)
    return UNDECIDED


@inlined
def monte_carlo_prediction(table: QTable, following: Following, settings: Settings, step: Transition, rng: Any) -> int:
    """At the end of an episode, move each state towards the return after every visit."""
    trajectory, target = following.trajectory, table.value[step[3]]
    for at in range(_extend(table, trajectory, step) - 1, -1, -1):
        state, target = trajectory.states[at], trajectory.rewards[at] + settings.discount * target
        table.value[state] = moved(table.value, following.updates, state, target, settings, table.clock)
    return UNDECIDED
