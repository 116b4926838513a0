"""The update rules of Sutton and Barto's "Reinforcement Learning: An Introduction", chapters 5, 6 and 8.

Each is compiled into the loop over a model, and called as it stands over a live environment. It takes the table, the
learner's own memory and one move, and returns the next pair if it has already chosen one. A terminal state is worth
0 and any other keeps its value, so an episode that is merely cut short is not mistaken for one that has ended.
"""

from math import inf
from typing import Any, NamedTuple

from mdpkit.bandits.exploration import greedy
from mdpkit.learning.dice import roll
from mdpkit.learning.episodes import Playbook
from mdpkit.learning.schedules import scheduled
from mdpkit.learning.table import Settings, Table, explore, moved, store
from mdpkit.learning.tally import Tally, recall, record
from mdpkit.support.compiler import inlined

Move = tuple[int, int, float, int, bool]
"""The state, the pair, the reward, the next state, and whether the episode is over."""

UNDECIDED = -1

LARGEST_DISCOUNT = 1 - 1e-9
"""With no discount at all, an action that only wastes time ties with the best, and a greedy policy may never arrive."""


class Twins(NamedTuple):
    """Two estimates of every q, and their numbers of updates: all the first, and then all the second."""

    q: Any
    updates: Any


class Trail(NamedTuple):
    """The moves of the episode that have not yet been learned from."""

    length: Any
    states: Any
    pairs: Any
    rewards: Any


class Firsts(NamedTuple):
    trail: Trail
    first_at: Any
    """By pair: where it first occurs in the trail, if it does."""


class Replay(NamedTuple):
    tally: Tally
    rehearsals: int


class Following(NamedTuple):
    book: Playbook
    updates: Any
    """By state."""
    trail: Trail


@inlined
def _stepped(q: Any, updates: Any, at: int, ahead: float, move: Move, settings: Settings, clock: Any) -> float:
    """`q[at]` after a step towards the move's reward and then the value `ahead`.

    Without a discount, a move that stays put for nothing would copy its state's value, and so keep any overestimate
    of it alive for ever. Such a move is followed by its own q instead, which leaves the best values the same.
    """
    if settings.discount == LARGEST_DISCOUNT and move[0] == move[3] and move[2] == 0:
        ahead = q[at]
    return moved(q, updates, at, move[2] + settings.discount * ahead, settings, clock)


@inlined
def q_learning(table: Table, own: Any, settings: Settings, move: Move, rng: Any) -> int:
    state, pair, _, after, _ = move
    store(table, state, pair, _stepped(table.q, table.updates, pair, table.value[after], move, settings, table.clock))
    return UNDECIDED


@inlined
def double_q_learning(table: Table, twins: Twins, settings: Settings, move: Move, rng: Any) -> int:
    """One estimate picks the next action, and the other values it. Choices follow their mean."""
    state, pair, _, after, _ = move
    picker = len(table.q) if rng.random() < 0.5 else 0
    valuer = len(table.q) - picker
    start, stop, ahead = table.first[after], table.first[after + 1], 0.0
    if not table.ends[after]:
        best = greedy(twins.q, picker + start, picker + stop, rng.random())[0]
        ahead = twins.q[best - picker + valuer]
    twins.q[picker + pair] = _stepped(twins.q, twins.updates, picker + pair, ahead, move, settings, table.clock)
    store(table, state, pair, 0.5 * (twins.q[picker + pair] + twins.q[valuer + pair]))
    return UNDECIDED


@inlined
def sarsa(table: Table, own: Any, settings: Settings, move: Move, rng: Any) -> int:
    state, pair, _, after, _ = move
    upcoming, ahead = UNDECIDED, 0.0
    if not table.ends[after]:
        upcoming = explore(table, own, settings, after, rng)
        ahead = table.q[upcoming]
    store(table, state, pair, _stepped(table.q, table.updates, pair, ahead, move, settings, table.clock))
    return upcoming


@inlined
def expected_sarsa(table: Table, own: Any, settings: Settings, move: Move, rng: Any) -> int:
    state, pair, _, after, _ = move
    ahead = _expected(table, settings, after)
    store(table, state, pair, _stepped(table.q, table.updates, pair, ahead, move, settings, table.clock))
    return UNDECIDED


@inlined
def _expected(table: Table, settings: Settings, state: int) -> float:
    """The mean q of an ε-greedy choice."""
    start, stop, best = table.first[state], table.first[state + 1], table.value[state]
    shortfall, allowed = 0.0, 0
    for pair in range(start, stop):
        if table.q[pair] > -inf:
            shortfall += best - table.q[pair]
            allowed += 1
    epsilon = scheduled(settings.epsilon, table.visits[state], table.clock)
    return float(best - epsilon * shortfall / max(allowed, 1))


@inlined
def monte_carlo(table: Table, own: Firsts, settings: Settings, move: Move, rng: Any) -> int:
    trail, first_at = own
    taken = move[1]
    if first_at[taken] >= trail.length[0] or trail.pairs[first_at[taken]] != taken:
        first_at[taken] = trail.length[0]
    due = _extend(trail, move)
    if due:
        target = _expected(table, settings, move[3])
        for at in range(due - 1, -1, -1):
            target = trail.rewards[at] + settings.discount * target
            pair = trail.pairs[at]
            if first_at[pair] == at:
                store(table, trail.states[at], pair, moved(table.q, table.updates, pair, target, settings, table.clock))
    return UNDECIDED


@inlined
def _extend(trail: Trail, move: Move) -> int:
    """Add a move. If the episode is over or the trail full, returns how many moves are due to be learned from."""
    at: int = trail.length[0]
    trail.states[at], trail.pairs[at], trail.rewards[at], _, over = move
    due = at + 1 if over or at + 1 == len(trail.states) else 0
    trail.length[0] = at + 1 - due
    return due


@inlined
def dyna_q(table: Table, replay: Replay, settings: Settings, move: Move, rng: Any) -> int:
    """Remembered outcomes are drawn as often as they were seen, so a world that has chance in it is learned truly."""
    state, pair, reward, after, _ = move
    tally = replay.tally
    record(tally, state, pair, reward, after)
    for rehearsal in range(replay.rehearsals + 1):
        if rehearsal:
            at = int(rng.random() * tally.sizes[1])
            state, pair = tally.tried_in[at], tally.tried[at]
            entry = recall(tally, pair, rng.random() * table.tries[pair])
            reward, after = tally.reward[entry], tally.successor[entry]
        q_learning(table, replay, settings, (state, pair, reward, after, False), rng)
    return UNDECIDED


@inlined
def follow(table: Table, following: Following, settings: Settings, state: int, rng: Any) -> int:
    pair: int = following.book.pairs[roll(following.book.dice, state, rng)]
    return pair


@inlined
def td_prediction(table: Table, following: Following, settings: Settings, move: Move, rng: Any) -> int:
    state, _, reward, after, _ = move
    _predict(table, following, settings, state, reward + settings.discount * table.value[after])
    return UNDECIDED


@inlined
def monte_carlo_prediction(table: Table, following: Following, settings: Settings, move: Move, rng: Any) -> int:
    trail, target = following.trail, table.value[move[3]]
    for at in range(_extend(trail, move) - 1, -1, -1):
        target = trail.rewards[at] + settings.discount * target
        _predict(table, following, settings, trail.states[at], target)
    return UNDECIDED


@inlined
def _predict(table: Table, following: Following, settings: Settings, state: int, target: float) -> None:
    table.value[state] = moved(table.value, following.updates, state, target, settings, table.clock)
