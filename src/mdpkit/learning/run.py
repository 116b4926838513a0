"""One learner on one sampler, and the loop that drives it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mdpkit.learning.learners import Beliefs, Learner
from mdpkit.learning.q_table import QTable, Settings, rank_actions
from mdpkit.learning.rules import UNDECIDED
from mdpkit.learning.samplers.sampler import Sampler
from mdpkit.planning.objectives.objective import Objective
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
    stochastic: bool = False
    """Whether a pair has been seen to lead to two states."""


def _loop(reset: Any, step: Any, choose: Any, update: Any) -> Callable[..., Any]:
    def learn(parts: Any, table: QTable, memory: Any, settings: Settings, episode: Any, rng: Any, terms: Any) -> Any:
        state, pair, length, earned, finished, finished_reward, terminated, due, held, stochastic = episode
        steps, max_steps, sign = terms
        clock, visits, tries = table.clock, table.visits, table.tries
        due, watching = due if settings.streaks else np.inf, settings.watching and not stochastic
        for _ in range(steps):
            if not length:
                state, pair, earned = reset(parts, rng), UNDECIDED, 0.0
            if clock[0] >= due:
                pair = table.first[state] + int(held * (table.first[state + 1] - table.first[state]))
                pair = pair if table.q[pair] > -np.inf else UNDECIDED
                if (clock[0] + 1) % _PERIOD == 0:
                    due, held = clock[0] + 1 + _PERIOD - _LONGEST_STREAK ** rng.random(), rng.random()
            if pair < 0:
                pair = choose(table, memory, settings, state, rng)
            after, reward, over = step(parts, pair, rng)
            if watching:
                stochastic = tries[pair] > 0 and table.scratch[pair] != after
                table.scratch[pair], watching = float(after), not stochastic
            visits[state] += 1.0
            tries[pair] += 1.0
            length += 1
            earned += reward
            if over or length == max_steps:
                over, length = True, 0
                finished += 1
                finished_reward += earned
                terminated += table.ends[after]
            pair = update(table, memory, settings, (state, pair, sign * reward, after, over), rng)
            state = after
            clock[0] += 1.0
        return state, pair, length, earned, finished, finished_reward, terminated, due, held, stochastic

    return learn


class Run:
    """The state of learning.

    Args:
        sampler: Where the samples come from.
        learner: The rules and their settings.
        objective: Gives the discount, and whether to minimise.
        max_steps: Episodes are cut short at this length, unless it is 0.
        seed: For the run's generator.
    """

    def __init__(self, sampler: Sampler, learner: Learner, objective: Objective, max_steps: int, seed: Any) -> None:
        self.sampler, self.learner, self.max_steps = sampler, learner, max_steps
        self.sign = -1.0 if objective.minimize else 1.0
        self.settings = learner._settings(min(float(objective.discount), learner._largest_discount), 1.0, 1.0)
        self._review = 0
        self.table = QTable.empty(sampler, learner._initial_value(self.sign))
        if sampler.masks:
            sampler.masks.obey = self._obey
        self.memory = learner._memory(sampler, self.table)
        self.episode, self.rng = Episode(), sampler.generator(seed)

    @property
    def steps(self) -> int:
        """How many samples have been taken."""
        return int(self.table.clock[0])

    def loop(self, steps: int) -> Callable[..., Any]:
        """The learner's loop, in the quickest form for so many `steps`."""
        return self.sampler.bind(_loop, *self.learner._rules, steps=steps)

    def advance(self, loop: Callable[..., Any], until: int) -> None:
        """Run `loop` `until` that step. How the steps are split between calls changes nothing."""
        while self.steps < until:
            if self.steps == self._review:
                self._revise()
            steps = min(until, self._review) - self.steps
            self.memory, steps = self.learner._ready(self.sampler, self.table, self.memory, self.settings, steps)
            terms = steps, self.max_steps, self.sign
            ending = loop(self.sampler.parts, self.table, self.memory, self.settings, self.episode, self.rng, terms)
            self.episode = Episode(*(each.item() if isinstance(each, np.generic) else each for each in ending))

    def _revise(self) -> None:
        """Fit the default step size to what has been seen, each time that the steps have doubled."""
        discount, endings = self.settings.discount, (self.episode.terminated + 1) / (self.steps + 100)
        choices = self.sampler.choices
        caution = max(4, choices.n_pairs / int(choices.acting.sum())) if self.episode.stochastic else 1.0
        if self.episode.stochastic and self.settings.rehearsals:
            # Rehearsals repeat the luck of the first samples. So they share one careful step, and begin afresh.
            caution *= 1 + self.settings.rehearsals
            if self.settings.watching:
                fresh = QTable.empty(self.sampler, self.learner._initial_value(self.sign))
                self.table.adopt(self.sampler, np.where(np.isneginf(self.table.q), -np.inf, fresh.q))
                self.table.updates[:] = fresh.updates
        self.settings = self.learner._settings(discount, 1 / (1 - discount + endings), caution)
        self._review = max(125, 2 * self.steps)

    def _obey(self, state: int, allowed: Flags) -> None:
        for pair in (self.table.first[state] + np.flatnonzero(~allowed)).tolist():
            self.table.q[pair] = -np.inf
            self.learner._forbid(self.memory, pair)
        rank_actions(self.table, state)

    def resume(self) -> None:
        """Prepare to go on. Somebody else may have used a live environment, so its episode is given up."""
        if self.sampler.is_live:
            self.table.backlog[0] = 0
            self.episode = self.episode._replace(length=0)

    def beliefs(self) -> Beliefs:
        """What has been learned so far."""
        found = self.learner._beliefs(self.sampler, self.table, self.memory, self.settings)
        masks = self.sampler.masks
        return found._replace(policy=masks.applied(found.policy, learned=not self.learner.predicts)) if masks else found
