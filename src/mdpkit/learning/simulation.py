"""Play a policy for many episodes, and see the spread of what it earns."""

from __future__ import annotations

import warnings
from functools import cached_property, partial
from math import ceil, log
from secrets import randbits
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mdpkit.learning.learned import Progress
from mdpkit.learning.rollouts import PolicyTable, Steps, roll_out
from mdpkit.learning.samplers.environment import EnvironmentSampler
from mdpkit.learning.samplers.model import ModelSampler, absorbing_states, start_of
from mdpkit.learning.samplers.sampler import Sampler
from mdpkit.model.mdp import MDP
from mdpkit.model.policies.forms import policy_to_follow
from mdpkit.model.policies.policy import Policy
from mdpkit.planning.objectives.objective import Objective, require_objective
from mdpkit.support.arrays import Flags, Floats, Integers, read_only
from mdpkit.support.checks import FRACTION, number, whole
from mdpkit.support.errors import ModelError
from mdpkit.support.memory import require_memory
from mdpkit.support.options import option
from mdpkit.support.wording import counted

if TYPE_CHECKING:
    import polars as pl

MOST_EPISODES = LONGEST_EPISODE = 10**9

NEGLIGIBLE = 1e-9
"""By default, a discounted episode is cut short once the future weighs this little."""

UNDISCOUNTED = 100_000
"""The default length at which an undiscounted episode is cut short."""

AVERAGED = 10_000
"""The default length of an episode for `Average`."""


class Simulation:
    """Episodes of one policy, as `simulate` returns them.

    Attributes:
        objective: What they were scored by.
        costs: Whether the returns are costs.
        returns: Each episode's score.
        lengths: Each one's steps.
        truncated: Whether each was cut short.
    """

    def __init__(
        self, sampler: Sampler, policy: Policy, objective: Objective, scores: tuple[Floats, Integers, Flags], log: Any
    ) -> None:
        """`log` is a list of the steps, or a function that plays so many episodes again into a list."""
        self.objective, self.costs, self._choices = objective, sampler.costs, sampler.choices
        self.returns, self.lengths, self.truncated = read_only(scores[0]), read_only(scores[1]), read_only(scores[2])
        self._policy, self._log = policy, log

    @property
    def mean(self) -> float:
        """The mean return."""
        return float(self.returns.mean())

    def to_policy(self) -> Policy:
        """The policy that was given."""
        return self._policy

    @cached_property
    def variance(self) -> float:
        """Of one episode's return. It is NaN for a single episode, or if a return is infinite."""
        known = len(self.returns) > 1 and np.isfinite(self.returns).all()
        return float(self.returns.var(ddof=1)) if known else np.nan

    @property
    def standard_error(self) -> float:
        """Of the mean."""
        return float(np.sqrt(self.variance / len(self.returns)))

    def quantile(self, share: ArrayLike) -> Any:
        """The least return that at least this `share` of the episodes do not exceed; or several, for a list."""
        for each in (shares := np.asarray(share, float)).flat:
            number("A quantile's share", each, FRACTION)
        return np.quantile(self.returns, shares, method="inverted_cdf").tolist()

    def to_frame(self, episodes: int | None = None) -> pl.DataFrame:
        """A polars table of the steps of the first `episodes`, by default all. `MDP.from_experience` can read it."""
        import polars as pl

        lengths = self.lengths[: None if episodes is None else whole("episodes", episodes)]
        total, choices, kept = int(lengths.sum()), self._choices, self._log
        require_memory(150 * total, f"A table of {total:,} steps")
        if callable(kept):
            self._log(len(lengths), kept := [])
        pairs, rewards, afters = (np.concatenate(part)[:total] for part in zip(*kept, strict=True))
        episode, ends = np.repeat(np.arange(len(lengths)), lengths), np.cumsum(lengths)
        last, states = np.arange(total) == ends[episode] - 1, choices.states.column()
        return pl.DataFrame(
            {
                "episode": episode,
                "step": np.arange(total) - (ends - lengths)[episode],
                "state": states.gather(choices.owner[pairs]),
                "action": choices.action_labels.column().gather(choices.action[pairs]),
                "cost" if self.costs else "reward": rewards,
                "next_state": states.gather(afters),
                "terminated": last & ~self.truncated[episode],
                "truncated": last & self.truncated[episode],
            }
        )

    def __repr__(self) -> str:
        mean = f"mean {self.mean:.6g} ± {self.standard_error:.2g}"
        return f"<Simulation: {counted(len(self.returns), 'episode')}, {self.objective}, {mean}>"


def simulate(
    source: Any,
    policy: Any,
    objective: Objective,
    *,
    episodes: int = 1000,
    seed: int | None = 0,
    start: Any = None,
    max_steps: int | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """Play a policy for many episodes.

    Args:
        source: An `MDP` or a Gymnasium environment.
        policy: In any form that `mdpkit.as_policy` takes.
        objective: What each episode is scored by.
        episodes: How many to play.
        seed: The same seed gives the same episodes, and None fresh ones.
        start: Where a model's episodes start: a state, a list of states, or `{state: probability}`.
        max_steps: Cut episodes short at this length. By default that is where the discount leaves 1e-9 of the future;
            or 10,000 steps for `Average`; or else 100,000, with a warning if it happens.
        progress: Is told now and then how many episodes are done.

    >>> import mdpkit as mk
    >>> model = mk.MDP.from_table([("table", "bet", "home", 0.5, 10), ("table", "bet", "home", 0.5, -2)])
    >>> mk.simulate(model, {"table": "bet"}, mk.Total(), start="table").quantile([0.1, 0.9])
    [-2.0, 10.0]
    """
    episodes = whole("episodes", episodes, most=MOST_EPISODES)
    require_memory(60 * episodes, f"A simulation of {episodes:,} episodes")
    require_objective(objective)
    sampler, limit = _sampler(source, objective, start), _limit(objective, max_steps)
    ending_values = objective.ending_values(source if isinstance(source, MDP) else sampler.choices)
    policy, discount = policy_to_follow(sampler.choices, policy, ~sampler.ends, objective.horizon), objective.discount
    seed = randbits(64) if seed is None else whole("seed", seed, 0)
    play = partial(roll_out, sampler, PolicyTable.of(policy, sampler, limit), float(discount), limit, seed)

    # A model's steps can be played again from the seed, and an environment's must be kept.
    kept: list[Steps] | None = [] if sampler.is_live else None
    returns, lengths, last_states = play(episodes, kept, progress)
    truncated = ~sampler.ends[last_states]
    finished = ~truncated | (lengths == objective.horizon)
    returns += float(discount) ** lengths * np.where(finished, ending_values[last_states], 0.0)
    if objective.is_per_step:
        returns = np.where(truncated, returns / np.maximum(lengths, 1), 0.0)
    intended = max_steps or objective.is_per_step or float(discount) ** limit <= 2 * NEGLIGIBLE
    if not intended and (unfinished := np.count_nonzero(~finished & (lengths == limit))):
        cause = f"{unfinished:,} of {episodes:,} episodes had not ended after {limit:,} steps"
        warnings.warn(f"{cause}, so their returns are incomplete. Set {option('max_steps')}.", stacklevel=2)
    return Simulation(sampler, policy, objective, (returns, lengths, truncated), kept or play)


def _sampler(source: Any, objective: Objective, start: Any) -> Sampler:
    if not isinstance(source, MDP):
        sampler = EnvironmentSampler(source, start)
        if objective.has_goal:
            raise ModelError("A goal needs a model. For an environment, use Total(), a discount or a horizon.")
        return sampler
    distribution, ends = start_of(source, start), objective.stopping_states(source) | ~source.acting
    if objective.has_goal:
        ends |= absorbing_states(source, ends, rewarded=False)
    elif objective.horizon is None:
        ends |= absorbing_states(source, distribution > 0)
    return ModelSampler(source, distribution, ends, rewarded=objective.counts_rewards)


def _limit(objective: Objective, max_steps: int | None) -> int:
    given = None if max_steps is None else whole("max_steps", max_steps, most=LONGEST_EPISODE)
    if objective.horizon is not None:
        return min(objective.horizon, given or objective.horizon)
    if objective.discount < 1:
        return given or min(ceil(log(NEGLIGIBLE) / log(max(objective.discount, NEGLIGIBLE))), 100 * UNDISCOUNTED)
    return given or (AVERAGED if objective.is_per_step else UNDISCOUNTED)
