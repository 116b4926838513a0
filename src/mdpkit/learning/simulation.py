"""Play a policy for many episodes, and see the spread of what it earns."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cached_property
from math import ceil, log
from secrets import randbits
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mdpkit.learning.episodes import Steps, play, playbook
from mdpkit.learning.learned import Progress
from mdpkit.learning.live import Live
from mdpkit.learning.world import Simulator, World, absorbing_states, start_of
from mdpkit.model.mdp import MDP
from mdpkit.model.policy_forms import policy_to_follow
from mdpkit.planning.objectives.objective import Objective, require_objective
from mdpkit.support.arrays import Flags, Floats, Integers, owners, read_only
from mdpkit.support.checks import FRACTION, number, whole
from mdpkit.support.errors import ModelError
from mdpkit.support.memory import require_memory
from mdpkit.support.wording import counted

if TYPE_CHECKING:
    import polars as pl

MOST_EPISODES = LONGEST_EPISODE = 10**9

NEGLIGIBLE = 1e-9
"""By default, a discounted episode is cut short once the future weighs this little."""

PATIENCE = 100_000
"""The default length at which an undiscounted episode is cut short."""

AVERAGED = 10_000
"""The default length of an episode for `Average`."""


class Simulation:
    """Episodes of one policy. `returns`, `lengths` and `truncated` have an entry for each."""

    def __init__(
        self, layout: MDP, objective: Objective, returns: Floats, lengths: Integers, truncated: Flags, replay: Replay
    ) -> None:
        self.objective, self._layout, self._replay = objective, layout, replay
        self.returns, self.lengths, self.truncated = read_only(returns), read_only(lengths), read_only(truncated)

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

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
        total, layout = int(lengths.sum()), self._layout
        require_memory(150 * total, f"A table of {total:,} steps")
        pairs, rewards, afters = (
            np.concatenate(part)[:total] for part in zip(*self._replay(len(lengths)), strict=True)
        )
        episode, ends = np.repeat(np.arange(len(lengths)), lengths), np.cumsum(lengths)
        last, states = np.arange(total) == ends[episode] - 1, layout.states.column()
        return pl.DataFrame(
            {
                "episode": episode,
                "step": np.arange(total) - (ends - lengths)[episode],
                "state": states.gather(owners(layout.dynamics.first_pair)[pairs]),
                "action": layout.action_labels.column().gather(layout.choices.action[pairs]),
                "cost" if layout.costs else "reward": rewards,
                "next_state": states.gather(afters),
                "terminated": last & ~self.truncated[episode],
                "truncated": last & self.truncated[episode],
            }
        )

    def __repr__(self) -> str:
        mean = f"mean {self.mean:.6g} ± {self.standard_error:.2g}"
        return f"<Simulation: {counted(len(self.returns), 'episode')}, {self.objective}, {mean}>"


Replay = Callable[[int], list[Steps]]
"""Gives at least the steps of so many episodes."""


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
    """Play `policy` on `source`, which is an `MDP` or a Gymnasium environment, and score each episode by `objective`.

    Args:
        policy: Anything that `evaluate` takes, what `learn` returned, a function of the state, or "uniform".
        start: Where a model's episodes start: a state, a list of states, or `{state: probability}`.
        max_steps: Cut episodes short at this length. By default that is where the discount leaves 1e-9 of the future;
            or 10,000 steps for `Average`; or else 100,000, with a warning if it happens.
        progress: Is told now and then how many episodes are done.

    >>> import mdpkit as mk
    >>> model = mk.MDP.from_table([("table", "bet", "home", 0.5, 10), ("table", "bet", "home", 0.5, -2)])
    >>> mk.simulate(model, {"table": "bet"}, mk.Total(), start="table").quantile([0.1, 0.9])
    [-2.0, 10.0]
    """
    episodes, seed = (
        whole("episodes", episodes, most=MOST_EPISODES),
        randbits(64) if seed is None else whole("seed", seed, 0),
    )
    require_memory(60 * episodes, f"A simulation of {episodes:,} episodes")
    require_objective(objective)
    world: World
    if isinstance(source, MDP):
        distribution, stops = start_of(source, start), objective.stopping_states(source) | ~source.acting
        if objective.has_goal:
            stops |= absorbing_states(source, stops, rewarded=False)
        elif objective.horizon is None:
            stops |= absorbing_states(source, distribution > 0)
        world = Simulator(source, distribution, stops, rewarded=objective.counts_rewards)
    else:
        world = Live(source, start)
        if objective.has_goal:
            raise ModelError("A goal needs a model. For an environment, use Total(), a discount or a horizon.")
    layout, limit, ending_values = world.layout, _limit(objective, max_steps), objective.ending_values(world.layout)
    followed = policy_to_follow(layout.choices, policy, ~world.ends, objective.horizon)
    book = playbook(world, followed, float(objective.discount), limit)

    kept: list[Steps] = []  # A model's steps can be played again from the seed, and an environment's cannot.
    returns, lengths, ends = play(world, book, episodes, seed, None if layout is source else kept, progress)

    def replay(count: int) -> list[Steps]:
        again: list[Steps] = []
        if not kept:
            play(world, book, count, seed, again, None)
        return kept or again

    truncated = ~world.ends[ends]
    returns += book.discount**lengths * np.where(~truncated | (lengths == objective.horizon), ending_values[ends], 0.0)
    if objective.is_per_step:
        returns = np.where(truncated, returns / np.maximum(lengths, 1), 0.0)
    is_negligible = book.discount**limit <= 2 * NEGLIGIBLE
    intended = max_steps or objective.horizon is not None or objective.is_per_step or is_negligible
    if not intended and (unfinished := np.count_nonzero(truncated & (lengths == limit))):
        cause = f"{unfinished:,} of {episodes:,} episodes had not ended after {limit:,} steps"
        warnings.warn(f"{cause}, so their returns are incomplete. Set max_steps (--max-steps).", stacklevel=2)
    return Simulation(layout, objective, returns, lengths, truncated, replay)


def _limit(objective: Objective, max_steps: int | None) -> int:
    given = None if max_steps is None else whole("max_steps", max_steps, most=LONGEST_EPISODE)
    if objective.horizon is not None:
        return min(objective.horizon, given or objective.horizon)
    if objective.discount < 1:
        return given or min(ceil(log(NEGLIGIBLE) / log(max(objective.discount, NEGLIGIBLE))), 100 * PATIENCE)
    return given or (AVERAGED if objective.is_per_step else PATIENCE)
