"""What `learn` returns."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mdpkit.learning.exact_values import ExactValues
from mdpkit.learning.learners import Beliefs
from mdpkit.learning.planner import Planner
from mdpkit.learning.q_table import FAINT_HOPE
from mdpkit.learning.run import Run
from mdpkit.model.labels import Labels
from mdpkit.model.policies.policy import Policy
from mdpkit.planning.objectives.objective import Objective
from mdpkit.support.arrays import NONE, Floats, read_only
from mdpkit.support.checks import whole
from mdpkit.support.errors import ModelError
from mdpkit.support.threads import on_threads
from mdpkit.support.wording import counted, html_table

if TYPE_CHECKING:
    import polars as pl

Progress = Callable[[int], object]
Checkpoints = int | Iterable[int] | None

MOST_STEPS, MOST_CHECKPOINTS = 10**12, 10**6


class Learned:
    """A run of learning so far: its policy, its estimates, and, where a model is known, how good they really are.

    `learn` and `compare` return these.

    Attributes:
        learner: The learner.
        objective: What the values mean.
        costs: Whether they are costs.
    """

    def __init__(self, run: Run, objective: Objective, exact: ExactValues | None) -> None:
        self.learner, self.objective, self.costs = run.learner, objective, run.sampler.costs
        self._run, self._choices, self._exact = run, run.sampler.choices, exact
        self._checkpoints: list[tuple[dict[str, Any], Any]] = []
        self._counted = run.episode
        self._belief: tuple[int, Beliefs] | None = None

    def learn(self, steps: int, *, checkpoints: Checkpoints = None, progress: Progress | None = None) -> Self:
        """Go on for `steps` more steps. On a model, the result is that of one longer run.

        `checkpoints` and `progress` are as for `mdpkit.learn`.
        """
        advance([self], steps, checkpoints, progress)
        return self

    @property
    def steps(self) -> int:
        """How many samples have been taken."""
        return self._run.steps

    @property
    def episodes(self) -> int:
        """How many have ended or been cut short."""
        return self._run.episode.finished

    @property
    def states(self) -> Labels:
        """The labels of the states, in the order of `values`."""
        return self._choices.states

    @property
    def policy(self) -> dict[Any, Any]:
        """`{state: action}`, greedy in the estimates. Where nothing has been learned, it is the first action."""
        policy = self.to_policy()
        if policy.rule().mixture:
            return {state: choice for state, choice in policy.items() if choice is not None}
        acting = np.flatnonzero(policy.rule().action != NONE)
        return dict(zip(self.states.take(acting).tolist(), policy.to_array()[acting].tolist(), strict=True))

    def to_policy(self) -> Policy:
        """The learned policy, or in prediction the given one, as a `Policy`."""
        return self._beliefs.policy

    @property
    def values(self) -> Floats:
        """The learner's own estimates, in the order of `states`. They carry no guarantee."""
        return read_only(self._shown(self._beliefs.values))

    def action(self, state: Hashable) -> Any:
        """The policy's action in `state`: the likeliest if it is random, and None if there is none."""
        return self.to_policy().action(state)

    def value(self, state: Hashable) -> float:
        """The estimated value of `state`, or NaN if the learner has no estimate."""
        return float(self._shown(self._beliefs.values[self._choices.states.position(state)]))

    def q(self, state: Hashable) -> dict[Any, float]:
        """The estimated value of each action in `state`."""
        return self._by_action(state, self._shown(self._beliefs.q[self._choices.pairs(state)]).tolist())

    def tries(self, state: Hashable) -> dict[Any, int]:
        """How often each action has been taken in `state`."""
        return self._by_action(state, [int(self._run.table.tries[pair]) for pair in self._choices.pairs(state)])

    @property
    def optimum(self) -> float:
        """The exact optimal value of the start."""
        return self._known_exact.optimum

    @property
    def exact_value(self) -> float:
        """The exact value of the start under the learned policy."""
        return self._known_exact.value(self._beliefs.policy)

    @property
    def gap(self) -> float:
        """How far `exact_value` is from `optimum`; in prediction, how far the estimate is from `exact_value`."""
        return self._gap(self._known_exact.at_start(self.values), self.exact_value)

    def history(self) -> pl.DataFrame:
        """A row for each checkpoint: `step`, `episodes` so far, and the mean undiscounted `episode_reward` since the
        row before. With a model, also the start's `estimate`, its `exact_value`, and the `gap`."""
        import polars as pl

        for row, policy in self._checkpoints:
            if self._exact and "gap" not in row:
                row["exact_value"] = self._exact.value(policy)
                row["gap"] = self._gap(row["estimate"], row["exact_value"])
        return pl.DataFrame([row for row, _ in self._checkpoints])

    def to_frame(self) -> pl.DataFrame:
        """A polars table of `state, action, value, visits`."""
        visits = np.asarray(self._run.table.visits, np.int64)
        return self.to_policy().to_frame(value=[self.values], visits=[visits]).fill_nan(None)

    def __repr__(self) -> str:
        return f"<Learned by {type(self.learner).__name__} in {counted(self.steps, 'step')}: {self.objective}>"

    def _repr_html_(self) -> str:
        rows = zip(self.states, map(self.action, self.states), self.values, strict=True)
        return html_table(repr(self), ["state", "action", "estimate"], rows)

    @property
    def _beliefs(self) -> Beliefs:
        if self._belief is None or self._belief[0] != self.steps:
            self._belief = self.steps, self._run.beliefs()
        return self._belief[1]

    @property
    def _known_exact(self) -> ExactValues:
        if self._exact is None:
            raise ModelError("Exact values need a model. If there is one behind the environment, give it as model=.")
        return self._exact

    def _gap(self, estimate: float, exact: float) -> float:
        return abs(estimate - exact) if self.learner.predicts else self._known_exact.gap(exact)

    def _shown(self, values: Any) -> Floats:
        return np.where(np.abs(values) <= FAINT_HOPE, 0.0, self._run.sign * values)

    def _by_action(self, state: Hashable, numbers: list[Any]) -> dict[Any, Any]:
        rows = zip(self._choices.actions(state), self._choices.pairs(state), numbers, strict=True)
        return {action: number for action, pair, number in rows if self._run.table.q[pair] > -np.inf}

    def _mark(self) -> None:
        before, now = self._counted, self._run.episode
        mean = (now.finished_reward - before.finished_reward) / (now.finished - before.finished or np.nan)
        row = {"step": self.steps, "episodes": now.finished, "episode_reward": mean}
        if self._exact:
            row["estimate"] = self._exact.at_start(self.values)
        self._checkpoints.append((row, self.to_policy() if self._exact else None))
        self._counted = now


def advance(group: Sequence[Learned], steps: int, checkpoints: Checkpoints, progress: Progress | None) -> None:
    """Take a `group` of one learner's runs, which are equally far on, `steps` further.

    `checkpoints` and `progress` are as for `learn`.
    """
    runs, steps = [learned._run for learned in group], whole("steps", steps, most=MOST_STEPS)
    run = runs[0]
    begun, loop = run.steps, run.loop(steps * len(group))
    marks = _marks(begun, steps, checkpoints, run.sampler.choices.n_pairs)
    for each in runs:
        each.resume()
    for mark in marks:
        while run.steps < mark:
            stride = min(mark - run.steps, run.sampler.stride)
            work = 0 if isinstance(run.learner, Planner) else 5 * stride * len(group)  # Planning holds the GIL.
            on_threads(partial(Run.advance, loop=loop, until=run.steps + stride), runs, work)
            if progress:
                progress((run.steps - begun) * len(group))
        for learned in group:
            learned._mark()


def _marks(begun: int, steps: int, checkpoints: Checkpoints, n_pairs: int) -> list[int]:
    """Evenly spaced on a logarithmic axis. By default, few enough that they cost less than learning."""
    end = begun + steps
    if isinstance(checkpoints, Iterable):
        wanted = [whole("A checkpoint", step) for step in checkpoints]
    else:
        usual = min(50, 1 + 4 * steps // max(n_pairs, 400))
        count = whole("checkpoints", usual if checkpoints is None else checkpoints, most=MOST_CHECKPOINTS)
        wanted = [round(step) for step in np.geomspace(end, max(begun + 1, min(100, end / 10)), min(count, steps))]
    return sorted({end, *(int(step) for step in wanted if begun < step < end)})
