"""The learner for expensive samples: count what happens, solve the model that the counts suggest, and act."""

from dataclasses import dataclass
from math import log, sqrt
from typing import Any, NamedTuple

import numpy as np

from mdpkit.arrays import Floats, offsets, owners
from mdpkit.bandits.checks import POSITIVE, settle
from mdpkit.compiler import inlined
from mdpkit.learning.learners import Estimate, Learner
from mdpkit.learning.rules import UNDECIDED, Move
from mdpkit.learning.table import Settings, Table, explore, leaders, store
from mdpkit.learning.tally import Tally, record
from mdpkit.learning.world import World
from mdpkit.model.assemble import Draft
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.planning.objectives import Discounted
from mdpkit.planning.solve import solve

GROWTH = 0.04
"""A new plan is made once the samples have grown by this share, so there are only hundreds in a million steps."""


class Plan(NamedTuple):
    tally: Tally
    optimism: float
    """The learner's, times sqrt(ln steps), so that no pair is given up for good after bad luck."""
    prize: float
    """A value above any that is known, which the imagined outcomes earn."""
    expires: int


@inlined
def _imagined(optimism: float, tries: Any) -> Any:
    """The weight of a pair's imagined outcome, beside a weight of 1 for each real one."""
    return optimism * tries**0.5


@inlined
def back_up(table: Table, plan: Plan, settings: Settings, move: Move, rng: Any) -> int:
    """Between plans, keep the pair that was just tried up to date."""
    state, pair, reward, after, _ = move
    tally = plan.tally
    record(tally, state, pair, reward, after)
    weight = _imagined(plan.optimism, table.tries[pair])
    total, entry = weight * plan.prize, tally.head[pair]
    while entry:
        total += tally.seen[entry] * (tally.reward[entry] + settings.discount * table.value[tally.successor[entry]])
        entry = tally.link[entry]
    store(table, state, pair, total / (weight + table.tries[pair]))
    return UNDECIDED


@dataclass(frozen=True, kw_only=True)
class Planner(Learner):
    """Learns a model, and acts on the solution of a hopeful version of it. It spends time to save samples.

    Beside its n real outcomes, each pair is imagined to have won a prize `optimism` · sqrt(n ln steps) times, so plans
    lead to whatever is promising and little known. The learned policy and values rest on the real outcomes alone.
    """

    optimism: float = 0.06

    _rules = explore, back_up

    def __post_init__(self) -> None:
        settle(self, optimism=POSITIVE)

    def _initial_value(self, sign: float) -> float:
        return 1.0

    def _memory(self, world: World, table: Table) -> Plan:
        return Plan(Tally.open(world), self.optimism, 1.0, 1)

    def _ready(self, world: World, table: Table, own: Any, settings: Settings, steps: int) -> tuple[Any, int]:
        now = int(table.clock[0])
        if now >= own.expires:
            counts = _Counts(world, table, own.tally, settings.discount)
            known = counts.solved(np.zeros(len(counts.tries)), 0.0)
            known = known[np.isfinite(known)]
            prize = max(known.max(), 0.0) + (max(np.abs(known).max(), np.abs(counts.reward).max()) or 1.0)
            optimism = self.optimism * sqrt(log(now + 2))
            q = counts.solved(np.where(counts.tries > 0, _imagined(optimism, counts.tries), 1.0), prize)
            _adopt(world, table, q)
            own = Plan(own.tally, optimism, float(prize), now + max(min(now, 8), int(GROWTH * now)))
        steps = min(steps, own.expires - now)
        return own._replace(tally=own.tally.with_room(world, steps)), steps

    def _estimate(self, world: World, table: Table, own: Any, settings: Settings) -> Estimate:
        q = _Counts(world, table, own.tally, settings.discount).solved(np.zeros(len(table.q)), 0.0)
        pairs, values = leaders(world.layout._dynamics.first_pair, q)
        return Estimate(Policy(pairs), *(np.where(np.isfinite(each), each, np.nan) for each in (values, q)))


def _adopt(world: World, table: Table, q: Floats) -> None:
    first = world.layout._dynamics.first_pair
    leader, value = leaders(first, q)
    ties = np.bincount(owners(first), q == value[owners(first)], len(value)).astype(np.uint32)
    table.q[:], table.leader[:], table.ties[:] = world.hold(q), world.hold(leader), world.hold(ties)
    table.value[:] = table.rival[:] = world.hold(value)


class _Counts:
    """The tally as arrays, with an entry for each outcome seen."""

    def __init__(self, world: World, table: Table, tally: Tally, discount: float) -> None:
        used = slice(1, tally.sizes[0] + 1)
        self.pair, self.successor = (np.asarray(column[used], np.uint32) for column in (tally.pair, tally.successor))
        self.seen, self.reward, self.tries = map(np.asarray, (tally.seen[used], tally.reward[used], table.tries))
        self.first, self.discount = world.layout._dynamics.first_pair, min(discount, 1 - 1e-6)

    def solved(self, imagined: Floats, prize: float) -> Floats:
        """Each pair's q if `imagined` more of its outcomes had ended with the `prize`; -inf if it has no outcomes."""
        n_states, hoped, totals = len(self.first) - 1, np.flatnonzero(imagined), self.tries + imagined
        pair = np.append(self.pair, hoped)
        successor = np.append(self.successor, np.full(len(hoped), n_states, np.uint32))
        chance = np.append(self.seen, imagined[hoped]) / totals[pair]
        rewards = np.bincount(pair, chance * np.append(self.reward, np.full(len(hoped), prize)), len(totals))

        kept, order = totals > 0, np.argsort(pair, kind="stable")
        first_pair = offsets(kept)[np.append(self.first, self.first[-1])]
        states, actions = Labels(range(n_states + 1)), Labels(range(len(totals)))
        outcomes = offsets(np.bincount(pair, minlength=len(totals))[kept]), successor[order], chance[order]
        model = MDP(Draft(states, actions, first_pair, np.flatnonzero(kept), *outcomes, rewards[kept]))
        values = solve(model, Discounted(self.discount)).values
        ahead = np.bincount(pair, chance * values[successor], len(totals))
        return np.where(kept, rewards + self.discount * ahead, -np.inf)
