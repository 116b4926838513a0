"""What `learn` returns."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from mdpkit.learning.judge import Judge
from mdpkit.learning.learners import Estimate, Prediction
from mdpkit.learning.live import Live
from mdpkit.learning.planner import Planner
from mdpkit.learning.run import Run
from mdpkit.learning.table import TRACE
from mdpkit.model.labels import Labels
from mdpkit.model.policy import Policy
from mdpkit.planning.objectives.objective import Objective
from mdpkit.support.arrays import NONE, Floats, read_only
from mdpkit.support.checks import whole
from mdpkit.support.errors import ModelError
from mdpkit.support.threads import in_blocks
from mdpkit.support.wording import counted, html_table

if TYPE_CHECKING:
    import polars as pl

Progress = Callable[[int], object]
Checkpoints = int | Iterable[int] | None

MOST_STEPS, MOST_CHECKPOINTS = 10**12, 10**6


class _Checkpoint(NamedTuple):
    step: int
    episodes: int
    episode_reward: float
    estimate: float
    policy: Policy | None


class Learned:
    """A run of learning so far: its policy, its estimates, and, where a model is known, how good they really are."""

    def __init__(self, run: Run, objective: Objective, judge: Judge | None) -> None:
        self.learner, self.objective = run.learner, objective
        self._run, self._layout, self._judge = run, run.world.layout, judge
        self._checkpoints: list[_Checkpoint] = []
        self._counted = run.episode
        self._belief: tuple[int, Estimate] | None = None

    def learn(self, steps: int, *, checkpoints: Checkpoints = None, progress: Progress | None = None) -> Self:
        """Go on for `steps` more steps. On a model, the result is that of one longer run."""
        advance([self], steps, checkpoints, progress)
        return self

    @property
    def steps(self) -> int:
        return self._run.steps

    @property
    def episodes(self) -> int:
        """How many have ended or been cut short."""
        return self._run.episode.finished

    @property
    def states(self) -> Labels:
        return self._layout.states

    @property
    def policy(self) -> dict[Any, Any]:
        """`{state: action}`, greedy in the estimates. Where nothing has been learned, it is the first action."""
        policy = self.to_policy()
        states = self.states.take(np.flatnonzero(policy.rule().action != NONE)).tolist()
        if policy.rule().mixture:
            return {state: policy[state] for state in states}
        return dict(zip(states, policy.to_array()[policy.rule().action != NONE].tolist(), strict=True))

    def to_policy(self) -> Policy:
        """The same as a `Policy`."""
        return self._estimate.policy

    @property
    def values(self) -> Floats:
        """The learner's own estimates, in the order of `states`. They carry no guarantee."""
        return read_only(self._shown(self._estimate.values))

    def action(self, state: Hashable) -> Any:
        return self.to_policy().action(state)

    def value(self, state: Hashable) -> float:
        return float(self._shown(self._estimate.values[self._layout.states.position(state)]))

    def q(self, state: Hashable) -> dict[Any, float]:
        return self._by_action(state, self._shown(self._estimate.q[self._layout.choices.pairs(state)]).tolist())

    def tries(self, state: Hashable) -> dict[Any, int]:
        """How often each action has been taken."""
        return self._by_action(state, [int(self._run.table.tries[pair]) for pair in self._layout.choices.pairs(state)])

    @property
    def optimum(self) -> float:
        """The exact optimal value of the start."""
        return self._judged.optimum

    @property
    def exact_value(self) -> float:
        """The exact value of the start under the learned policy."""
        return self._judged.value(self._estimate.policy)

    @property
    def gap(self) -> float:
        """How far `exact_value` is from `optimum`; in prediction, how far the estimate is from `exact_value`."""
        return self._gap(self._judged.at_start(self.values), self.exact_value)

    def history(self) -> pl.DataFrame:
        """A row for each checkpoint: `step`, `episodes` so far, and the mean undiscounted `episode_reward` since the
        row before. With a model, also the start's `estimate`, its `exact_value`, and the `gap`."""
        import polars as pl

        rows = [row._asdict() for row in self._checkpoints]
        for row in rows:
            estimate, policy = row.pop("estimate"), row.pop("policy")
            if self._judge:
                exact = self._judge.value(policy)
                row |= {"estimate": estimate, "exact_value": exact, "gap": self._gap(estimate, exact)}
        return pl.DataFrame(rows)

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
    def _estimate(self) -> Estimate:
        if self._belief is None or self._belief[0] != self.steps:
            self._belief = self.steps, self._run.estimate()
        return self._belief[1]

    @property
    def _judged(self) -> Judge:
        if self._judge is None:
            raise ModelError("Exact values need a model. If there is one behind the environment, give it as model=.")
        return self._judge

    def _gap(self, estimate: float, exact: float) -> float:
        return abs(estimate - exact) if isinstance(self.learner, Prediction) else self._judged.gap(exact)

    def _shown(self, values: Any) -> Floats:
        return np.where(np.abs(values) <= TRACE, 0.0, self._run.sign * values)

    def _by_action(self, state: Hashable, numbers: list[Any]) -> dict[Any, Any]:
        rows = zip(self._layout.actions(state), self._layout.choices.pairs(state), numbers, strict=True)
        return {action: number for action, pair, number in rows if self._run.table.q[pair] > -np.inf}

    def _mark(self) -> None:
        before, now = self._counted, self._run.episode
        mean = (now.finished_reward - before.finished_reward) / (now.finished - before.finished or np.nan)
        judged = (self._judge.at_start(self.values), self._estimate.policy) if self._judge else (np.nan, None)
        self._checkpoints.append(_Checkpoint(self.steps, now.finished, mean, *judged))
        self._counted = now


def advance(group: Sequence[Learned], steps: int, checkpoints: Checkpoints, progress: Progress | None) -> None:
    """Take runs of one learner, which are equally far on, `steps` further."""
    run, steps = group[0]._run, whole("steps", steps, most=MOST_STEPS)
    begun, loop = run.steps, run.loop(steps * len(group))
    marks = _marks(begun, steps, checkpoints, run.world.layout.n_pairs)
    for each in group:
        if isinstance(each._run.world, Live):  # Somebody else may have used the environment in the meantime.
            each._run.abandon_episode()

    def go(start: int, stop: int, until: int) -> None:
        for each in group[start:stop]:
            each._run.advance(loop, until)

    for mark in marks:
        while run.steps < mark:
            stride = min(mark - run.steps, run.world.stride)
            work = 0 if isinstance(run.learner, Planner) else 5 * stride * len(group)  # Planning holds the GIL.
            in_blocks(go, len(group), work, run.steps + stride)
            if progress:
                progress((run.steps - begun) * len(group))
        for each in group:
            each._mark()


def _marks(begun: int, steps: int, checkpoints: Checkpoints, n_pairs: int) -> list[int]:
    """Evenly spaced on a logarithmic axis. By default, few enough that they cost less than learning."""
    end = begun + steps
    if isinstance(checkpoints, Iterable):
        wanted = [whole("A checkpoint", step) for step in checkpoints]
    else:
        count = (
            min(50, 1 + 4 * steps // max(n_pairs, 400))
            if checkpoints is None
            else whole("checkpoints", checkpoints, most=MOST_CHECKPOINTS)
        )
        wanted = [round(step) for step in np.geomspace(end, max(begun + 1, min(100, end / 10)), min(count, steps))]
    return sorted({end, *(int(step) for step in wanted if begun < step < end)})
