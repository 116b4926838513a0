"""One learner's life in one world, and the loop that drives it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mdpkit.learning.learners import Estimate, Learner, Prediction
from mdpkit.learning.live import Live
from mdpkit.learning.rules import LARGEST_DISCOUNT, UNDECIDED
from mdpkit.learning.table import Settings, Table, rank_actions
from mdpkit.learning.world import World
from mdpkit.support.arrays import Flags

_PERIOD, _LONGEST_STREAK = 2500, 1000.0


class Episode(NamedTuple):
    """The episode in progress, of which none is if its `length` is 0; and the count and reward of those before it."""

    state: int = 0
    pair: int = UNDECIDED
    length: int = 0
    reward: float = 0.0
    finished: int = 0
    finished_reward: float = 0.0
    terminated: int = 0
    due: float = _PERIOD - 1.0
    """From this step to the end of the period is a streak, in which the one draw `held` picks the action."""
    held: float = 0.0
    chancy: bool = False
    """Whether a pair has been seen to lead to two states."""


def _loop(reset: Any, step: Any, choose: Any, update: Any) -> Callable[..., Any]:
    def learn(
        world: Any,
        table: Table,
        own: Any,
        settings: Settings,
        episode: Episode,
        rng: Any,
        terms: tuple[int, int, float],
    ) -> tuple[Any, ...]:
        state, pair, length, earned, finished, finished_reward, terminated, due, held, chancy = episode
        steps, max_steps, sign = terms
        clock, visits, tries = table.clock, table.visits, table.tries
        due, watching = due if settings.streaks else np.inf, settings.watching and not chancy
        for _ in range(steps):
            if not length:
                state, pair, earned = reset(world, rng), UNDECIDED, 0.0
            if clock[0] >= due:
                pair = table.first[state] + int(held * (table.first[state + 1] - table.first[state]))
                pair = pair if table.q[pair] > -np.inf else UNDECIDED
                if (clock[0] + 1) % _PERIOD == 0:
                    due, held = clock[0] + 1 + _PERIOD - _LONGEST_STREAK ** rng.random(), rng.random()
            if pair < 0:
                pair = choose(table, own, settings, state, rng)
            after, reward, over = step(world, pair, rng)
            if watching:
                chancy = tries[pair] > 0 and table.scratch[pair] != after
                table.scratch[pair], watching = float(after), not chancy
            visits[state] += 1.0
            tries[pair] += 1.0
            length += 1
            earned += reward
            if over or length == max_steps:
                over, length = True, 0
                finished += 1
                finished_reward += earned
                terminated += table.ends[after]
            pair = update(table, own, settings, (state, pair, sign * reward, after, over), rng)
            state = after
            clock[0] += 1.0
        return state, pair, length, earned, finished, finished_reward, terminated, due, held, chancy

    return learn


class Run:
    """Episodes are cut short after `max_steps` steps, unless that is 0. `sign` is -1 to minimise."""

    def __init__(
        self, world: World, learner: Learner, discount: float, sign: float, max_steps: int, seed: int | None
    ) -> None:
        self.world, self.learner, self.sign, self.max_steps = world, learner, sign, max_steps
        self.settings = learner._settings(min(discount, LARGEST_DISCOUNT), 1.0, 1.0)
        self._review = 0
        self.table = Table.open(world, learner._initial_value(sign))
        if isinstance(world, Live):
            world.on_mask = self._obey
        self.own = learner._memory(world, self.table)
        self.episode, self.rng = Episode(), world.generator(seed)

    @property
    def steps(self) -> int:
        return int(self.table.clock[0])

    def loop(self, steps: int) -> Callable[..., Any]:
        return self.world.bind(_loop, *self.learner._rules, steps=steps)

    def advance(self, loop: Callable[..., Any], until: int) -> None:
        """How the steps are split between calls changes nothing."""
        while self.steps < until:
            if self.steps == self._review:
                self._revise()
            steps = min(until, self._review) - self.steps
            self.own, steps = self.learner._ready(self.world, self.table, self.own, self.settings, steps)
            table, settings = self.world.record(self.table), self.world.record(self.settings)
            terms = steps, self.max_steps, self.sign
            ending = loop(self.world.parts, table, self.own, settings, self.episode, self.rng, terms)
            self.episode = Episode(*(each.item() if isinstance(each, np.generic) else each for each in ending))

    def _revise(self) -> None:
        discount, endings = self.settings.discount, (self.episode.terminated + 1) / (self.steps + 100)
        layout = self.world.layout
        caution = max(4, layout.n_pairs / int(layout.acting.sum())) if self.episode.chancy else 1.0
        if self.episode.chancy and self.learner.rehearsals:
            # Rehearsals repeat the luck of the first samples. So they share one careful step, and begin afresh.
            caution *= 1 + self.learner.rehearsals
            if self.settings.watching:
                fresh = Table.open(self.world, self.learner._initial_value(self.sign))
                self.table.adopt(self.world, np.where(np.isneginf(self.table.q), -np.inf, fresh.q))
                self.table.updates[:] = fresh.updates
        self.settings = self.learner._settings(discount, 1 / (1 - discount + endings), caution)
        self._review = max(125, 2 * self.steps)

    def _obey(self, state: int, allowed: Flags) -> None:
        for pair in (self.table.first[state] + np.flatnonzero(~allowed)).tolist():
            self.table.q[pair] = -np.inf
            self.learner._forbid(self.own, pair)
        rank_actions(self.table, state)

    def abandon_episode(self) -> None:
        self.learner._interrupt(self.own)
        self.episode = self.episode._replace(length=0)

    def estimate(self) -> Estimate:
        found = self.learner._estimate(self.world, self.table, self.own, self.settings)
        return found._replace(policy=self.world.obeying(found.policy, learned=not isinstance(self.learner, Prediction)))
