"""The learner for expensive samples: count what happens, solve the model that the counts suggest, and act."""

from dataclasses import dataclass
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from mdpkit.learning.learners import Estimate, Learner
from mdpkit.learning.rules import UNDECIDED, Move
from mdpkit.learning.schedules import Decay, Schedule, curve
from mdpkit.learning.table import Settings, Table, explore, store
from mdpkit.learning.tally import Tally, record
from mdpkit.learning.world import World
from mdpkit.model.assemble import Draft, assemble
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.planning.objectives.discounted import Discounted
from mdpkit.solving import solve
from mdpkit.support.arrays import NONE, Floats, Indices, looked_up, offsets
from mdpkit.support.checks import POSITIVE, as_call, settle
from mdpkit.support.compiler import inlined

GROWTH = 0.04
"""A new plan is made once the samples have grown by this share, so there are only hundreds in a million steps."""

_RARELY = Decay(0.1, 0, half_life=100)


class Plan(NamedTuple):
    tally: Tally
    discount: float
    prize: float
    """A value far above any that is known, which the imagined outcomes earn."""
    imagined: float
    """How many each pair has. It grows with the samples, so that no pair is given up for good after bad luck."""
    expires: int


@inlined
def back_up(table: Table, plan: Plan, settings: Settings, move: Move, rng: Any) -> int:
    """Between plans, keep the pair that was just tried up to date."""
    state, pair, reward, after, _ = move
    tally = plan.tally
    record(tally, state, pair, reward, after)
    total, entry = plan.imagined * plan.prize, tally.head[pair]
    while entry:
        total += tally.seen[entry] * (tally.reward[entry] + plan.discount * table.value[tally.successor[entry]])
        entry = tally.link[entry]
    store(table, state, pair, total / (plan.imagined + table.tries[pair]))
    return UNDECIDED


@dataclass(frozen=True, kw_only=True)
class Planner(Learner):
    """Learns a model, and acts on the solution of a hopeful version of it. It spends time to save samples.

    Beside its real outcomes, each pair is imagined to have won a large prize `optimism` · (20 + n) times, where n is
    the mean number of samples of a pair. So plans lead to whatever is promising and little known. The learned policy
    and values rest on the real outcomes alone. `epsilon` is the chance of a random action.
    """

    optimism: float = 0.001
    epsilon: Schedule = _RARELY

    __repr__ = as_call
    _rules = explore, back_up

    def __post_init__(self) -> None:
        settle(self, optimism=POSITIVE)
        curve("epsilon", self.epsilon)

    def _settings(self, discount: float, horizon: float, caution: float) -> Settings:
        settings = super()._settings(min(discount, 1 - 1e-6), horizon, caution)
        return settings._replace(epsilon=curve("epsilon", self.epsilon))

    def _initial_value(self, sign: float) -> float:
        return 1.0

    def _memory(self, world: World, table: Table) -> Plan:
        return Plan(Tally.open(world), 0.0, 1.0, self.optimism, 1)

    def _ready(self, world: World, table: Table, own: Any, settings: Settings, steps: int) -> tuple[Any, int]:
        now = int(table.clock[0])
        if now >= own.expires:
            counts = _Counts(world, table, own.tally)
            known = np.concatenate([counts.solved(settings.discount)[1], counts.reward, [0.0]])
            prize = known.max() + 10 * (np.ptp(known) or 1.0)
            imagined = self.optimism * (20 + now / int(own.tally.sizes[1]))
            # With too much patience, any safe loop would win the prize in the end, and nothing would be worth a trip.
            discount = min(settings.discount, 1 - 1 / (100 + sqrt(now)))
            table.adopt(world, counts.solved(discount, imagined, prize)[2])
            own = Plan(own.tally, discount, float(prize), imagined, now + max(min(now, 8), int(GROWTH * now)))
        steps = min(steps, own.expires - now)
        return own._replace(tally=own.tally.with_room(world, steps)), steps

    def _estimate(self, world: World, table: Table, own: Any, settings: Settings) -> Estimate:
        pairs, values, q = _Counts(world, table, own.tally).steadied().solved(settings.discount)
        untried = (pairs == NONE) & world.layout.acting
        policy = Policy.from_pairs(world.layout.choices, np.where(untried, table.leader, pairs).astype(np.uint32))
        return Estimate(policy, np.where(untried & ~world.ends, np.nan, values), q)


class _Counts:
    """The tally as arrays, with an entry for each outcome seen."""

    def __init__(self, world: World, table: Table, tally: Tally) -> None:
        used = slice(1, tally.sizes[0] + 1)
        self.pair, self.successor = (np.asarray(column[used], np.uint32) for column in (tally.pair, tally.successor))
        self.seen, self.reward, self.tries = map(np.asarray, (tally.seen[used], tally.reward[used], table.tries))
        self.first, self.q = world.layout.dynamics.first_pair, np.asarray(table.q)
        self.playable = (self.q > -np.inf) & ~world.ends[world.layout.choices.owner]

    def steadied(self) -> "_Counts":
        """Shrink each pair's counts towards their mean, as far as chance could explain their differences.

        This is the James-Stein estimate. It fades as 1 / n, and adds no outcome that was not seen. A pair that has an
        outcome seen only once is left alone: it has a long tail, which shrinking would inflate.
        """

        def summed(terms: Floats) -> Floats:
            return np.asarray(np.bincount(self.pair, terms)[self.pair], float)

        tries = self.tries[self.pair]
        excess = self.seen - tries / summed(np.ones(len(tries)))
        noise, spread = summed(self.seen * (tries - self.seen)) / np.maximum(tries - 1, 1), summed(excess**2)
        noise[summed(1.0 * (self.seen == 1)) > 0] = 0
        self.seen = self.seen - excess * np.minimum(noise, spread) / np.maximum(spread, 1e-300)
        return self

    def solved(self, discount: float, imagined: float = 0.0, prize: float = 0.0) -> tuple[Indices, Floats, Floats]:
        """The best pairs, the values and q, had each pair `imagined` more outcomes that ended with the `prize`.

        A pair with no outcomes is left out, and its q is NaN.
        """
        n_states, totals = len(self.first) - 1, self.tries + imagined * self.playable
        hoped = np.flatnonzero(self.playable & (imagined > 0))
        pair = np.append(self.pair, hoped)
        successor = np.append(self.successor, np.full(len(hoped), n_states, np.uint32))
        chance = np.append(self.seen, np.full(len(hoped), imagined)) / totals[pair]
        rewards = np.bincount(pair, chance * np.append(self.reward, np.full(len(hoped), prize)), len(totals))

        kept, order = totals > 0, np.argsort(pair, kind="stable")
        first_pair, source = offsets(kept)[np.append(self.first, self.first[-1])], np.flatnonzero(kept)
        states, actions = Labels(range(n_states + 1)), Labels(range(len(totals)))
        outcomes = offsets(np.bincount(pair, minlength=len(totals))[kept]), successor[order], chance[order]
        solution = solve(
            MDP(assemble(Draft(states, actions, first_pair, source, *outcomes, rewards[kept]))), Discounted(discount)
        )
        ahead = np.bincount(pair, chance * solution.values[successor], len(totals))
        q = np.where(kept, rewards + discount * ahead, np.where(self.playable, np.nan, self.q))
        return (
            looked_up(source.astype(np.uint32), solution.to_policy().pairs(solution.model.choices)[:-1]),
            solution.values[:-1],
            q,
        )
