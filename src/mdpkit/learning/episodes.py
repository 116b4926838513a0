"""The episodes of a simulation. A model's can be played again from the seed, to log them or to sum another metric."""

from collections.abc import Callable
from math import ceil, log
from typing import Any, cast

import numpy as np

from mdpkit.learning.rollouts import PolicyTable, Scores, Steps, Terms, roll_out
from mdpkit.learning.samplers.environment import EnvironmentSampler, require_plain_reward
from mdpkit.learning.samplers.model import ModelSampler, absorbing_states, start_of
from mdpkit.learning.samplers.sampler import Sampler
from mdpkit.learning.samplers.timed import TimedSampler
from mdpkit.model.mdp import MDP
from mdpkit.model.policies.forms import policy_in, policy_to_follow
from mdpkit.model.policies.policy import Policy
from mdpkit.model.steps import Steps as Tables
from mdpkit.planning.objectives.objective import Objective
from mdpkit.support.arrays import Flags
from mdpkit.support.errors import ModelError

NEGLIGIBLE = 1e-9
"""By default, a discounted episode is cut short once the future weighs this little."""

UNDISCOUNTED = 100_000
"""The default length at which an undiscounted episode is cut short."""

AVERAGED = 10_000
"""The default length of an episode for `Average`."""


class Episodes:
    """What is played: a `policy` on a `source` from a `start`, under an `objective`, up to any `max_steps`.

    Attributes:
        model: The source, if it is a model.
        choices: The pairs that the steps refer to. If rows differ by step, each state occurs once for each step.
        ends: The states among those that end an episode.
    """

    def __init__(
        self, source: Any, policy: Any, objective: Objective, start: Any, max_steps: int | None, seed: int
    ) -> None:
        self.objective, self._seed, self._kept = objective, seed, list[Steps]()
        self.model = source if isinstance(source, MDP) else None
        self.terms = _terms(objective, max_steps, is_timed=bool(self.model and self.model.time != "steps"))
        if self.model is None:
            require_plain_reward(objective)
            if objective.has_goal:
                raise ModelError("A goal needs a model. For an environment, use Total(), a discount or a horizon.")
            self._environment = EnvironmentSampler(source, start)
            self.choices, self.ends = self._environment.choices, self._environment.ends
            self.policy = self._followed = policy_to_follow(self.choices, policy, ~self.ends, objective.horizon)
            return
        objective.require_fit(source)
        self._start, self.ends = start_of(source, start), objective.stopping_states(source) | ~source.acting
        if not source.stored:
            policy = policy_in(source, policy, self.ends, objective.horizon)
            source = source.with_rows_of(policy)
        if objective.horizon is None:
            self.ends |= self._absorbing(source)
        self.policy = self._followed = policy_in(source, policy, self.ends, objective.horizon)
        self._played = self._unrolled(source) if source.steps else source
        self.choices = self._played.choices

    def scores(
        self, objective: Objective, episodes: int, progress: Callable[[int], object] | None = None
    ) -> tuple[Scores, Flags]:
        """So many `episodes` with their returns under `objective`; and which were cut short."""
        scores = self._play(objective, episodes, None if self.model else self._kept, progress)
        returns, lengths, times, last_states = scores
        truncated, ending = ~self.ends[last_states], objective.ending_values(self.model or self.choices)
        finished = ~truncated | (lengths == objective.horizon)
        earned = np.where(finished, ending[last_states % len(ending)], 0.0)
        returns += np.where(np.isinf(earned), 1, self.terms.discount**times) * earned
        if objective.is_per_step:
            returns = np.where(truncated, returns / np.where(lengths, times, 1), 0.0)
        return scores._replace(returns=returns), truncated

    def steps(self, objective: Objective, episodes: int) -> Steps:
        """The steps of at least so many `episodes`, with the metric of `objective` for their rewards."""
        kept = self._kept
        if self.model:
            self._play(objective, episodes, kept := [], None)
        return tuple(np.concatenate(part) for part in zip(*kept, strict=True))

    def _play(self, objective: Objective, episodes: int, kept: list[Steps] | None, progress: Any) -> Scores:
        sampler = self._sampler(objective)
        policy = PolicyTable.of(self._followed, sampler, self.terms.limit)
        return roll_out(sampler, policy, self.terms, self._seed, episodes, kept, progress)

    def _sampler(self, objective: Objective) -> Sampler:
        if self.model is None:
            return self._environment
        measured, rewarded = objective.measured(self._played), objective.counts_rewards
        if timing := measured.table.timing:
            return TimedSampler(measured, timing, objective.interest, self._start, self.ends, rewarded=rewarded)
        return ModelSampler(measured, self._start, self.ends, rewarded=rewarded)

    def _absorbing(self, model: MDP) -> Flags:
        if self.objective.has_goal:
            return absorbing_states(model, self.ends, rewarded=False)
        return absorbing_states(model, self._start > 0) & absorbing_states(
            self.objective.measured(model), self._start > 0
        )

    def _unrolled(self, model: MDP) -> MDP:
        steps, n = self.objective.horizon or 0, len(model.states)
        table = cast("Tables", model.source).unrolled(steps)
        weights = [self.policy.weights(model.at(step).choices, step) for step in range(steps)]
        self._followed = Policy.from_weights(table.choices, np.concatenate(weights))
        self._start, self.ends = np.pad(self._start, (0, steps * n)), np.tile(self.ends, steps + 1)
        self.ends[:-n] |= ~table.acting[:-n]
        return MDP(table)


def _terms(objective: Objective, max_steps: int | None, *, is_timed: bool) -> Terms:
    discount = float(objective.discount)
    if objective.horizon is not None:
        return Terms(discount, min(objective.horizon, max_steps or objective.horizon), 0.0)
    if max_steps or discount == 1:
        return Terms(discount, max_steps or (AVERAGED if objective.is_per_step else UNDISCOUNTED), 0.0)
    if is_timed:
        return Terms(discount, 100 * UNDISCOUNTED, NEGLIGIBLE)
    return Terms(discount, min(ceil(log(NEGLIGIBLE) / log(max(discount, NEGLIGIBLE))), 100 * UNDISCOUNTED), 0.0)
