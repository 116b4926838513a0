"""The entrance to learning."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from mdpkit.learning.judge import Judge
from mdpkit.learning.learned import MOST_STEPS, Checkpoints, Learned, Progress, advance
from mdpkit.learning.learners import Learner, Prediction
from mdpkit.learning.live import Live
from mdpkit.learning.run import Run
from mdpkit.learning.world import Simulator, World, absorbing_states, start_of
from mdpkit.model.mdp import MDP
from mdpkit.planning.objectives.discounted import Discounted
from mdpkit.planning.objectives.objective import Objective
from mdpkit.planning.objectives.total import Total
from mdpkit.support.checks import require, whole
from mdpkit.support.errors import ModelError
from mdpkit.support.memory import require_memory

MOST_SEEDS = 100_000


def learn(
    source: Any,
    learner: Learner,
    objective: Objective,
    *,
    steps: int,
    seed: int | None = 0,
    start: Any = None,
    max_steps: int | None = None,
    model: MDP | None = None,
    checkpoints: Checkpoints = None,
    progress: Progress | None = None,
) -> Learned:
    """Learn from `steps` samples of `source`, which is an `MDP` or a Gymnasium environment.

    Args:
        objective: `Discounted` or `Total()`.
        start: Where a model's episodes start: a state, a list of states, or `{state: probability}`.
        max_steps: Cut episodes short at this length. An environment is otherwise left to end its own, and a model's
            are cut at a length that grows with its states and the discount, so that no trap holds the learner for good.
        model: The model behind an environment, for exact values. The learner does not see it.
        checkpoints: How many rows `history()` is to have, or the steps at which to take them.
        progress: Is told now and then how many steps are done.

    >>> import mdpkit as mk
    >>> model = mk.MDP.from_table([("well", "work", "well", 1, 2), ("well", "retire", "retired", 1, 15)])
    >>> learned = mk.learn(model, mk.QLearning(), mk.Discounted(0.9), steps=1000, start="well")
    >>> learned.policy, learned.gap
    ({'well': 'work'}, 0.0)
    """
    task = _Task(source, objective, start, max_steps, model)
    return task.begin(learner, seed).learn(steps, checkpoints=checkpoints, progress=progress)


def compare(
    source: Any,
    learners: Mapping[str, Learner] | Iterable[Learner] | Learner,
    objective: Objective,
    *,
    steps: int,
    seeds: int | Iterable[int] = 10,
    start: Any = None,
    max_steps: int | None = None,
    model: MDP | None = None,
    checkpoints: Checkpoints = None,
    progress: Progress | None = None,
) -> dict[str, list[Learned]]:
    """Run each learner with each of `seeds`, or with that many from 0. On a model, the seeds run in parallel.

    Each run is exactly what `learn` gives for its seed, and the options are the same. `progress` counts all the steps.
    """
    if not isinstance(learners, Mapping):
        listed = list(learners) if isinstance(learners, Iterable) else [learners]
        learners = dict(zip(names_of(listed), listed, strict=True))
    seeds = list(islice(seeds if isinstance(seeds, Iterable) else range(whole("seeds", seeds)), MOST_SEEDS + 1))
    if len(seeds) > MOST_SEEDS:
        raise ModelError(f"There are too many seeds. The limit is {MOST_SEEDS:,}.")
    if not learners or not seeds:
        raise ModelError("There is nothing to compare. Give at least one learner and one seed.")
    checkpoints = list(checkpoints) if isinstance(checkpoints, Iterable) else checkpoints
    whole("The number of steps in all", whole("steps", steps) * len(seeds) * len(learners), most=MOST_STEPS)
    task = _Task(source, objective, start, max_steps, model)
    require_memory(50 * task.world.layout.n_pairs * len(seeds) * len(learners), "A table for every learner and seed")
    runs = {name: [task.begin(learner, seed) for seed in seeds] for name, learner in learners.items()}

    def report(_: int) -> None:
        if progress:
            progress(sum(each.steps for group in runs.values() for each in group))

    for group in runs.values():
        for together in [group] if isinstance(source, MDP) else [[each] for each in group]:
            advance(together, steps, checkpoints, report)
    return runs


def names_of(learners: list[Learner]) -> list[str]:
    """Their kinds, with their settings if two of a kind differ."""
    in_full = [repr(each) for each in learners]
    return [type(each).__name__ for each in learners] if len({*map(type, learners)}) == len({*in_full}) else in_full


class _Task:
    """What all the runs share, checked once."""

    def __init__(self, source: Any, objective: Objective, start: Any, max_steps: int | None, model: MDP | None) -> None:
        if not (isinstance(objective, Discounted) or (isinstance(objective, Total) and objective.until is None)):
            choices = "Discounted(D) or Total() (--discount D or --total)"
            raise ModelError(f"The objective is {objective!r}, and the learners take only {choices}.")
        self.objective, self.discount = objective, float(getattr(objective, "discount", 1))
        self.max_steps = 0 if max_steps is None else whole("max_steps", max_steps)
        self.judge: Judge | None = None
        self.open_world: Callable[[], World]
        if isinstance(source, MDP):
            if model not in (None, source):
                raise ModelError("model= is for an environment. This source is a model already.")
            distribution = start_of(source, start)
            ends = absorbing_states(source, distribution > 0)
            if not distribution[~ends].any():
                raise ModelError("Episodes start in a terminal state, so there is nothing to learn. Change the start.")
            self.world: World = Simulator(source, distribution * ~ends, ends)
            self.open_world = lambda: self.world
            self.judge = Judge(source, objective, distribution)
            self.max_steps = self.max_steps or _usual_length(len(ends), self.discount)
        else:
            self.world = Live(source, start)
            self.open_world = lambda: Live(source, start, model)  # Each run finds the masks for itself.
            if model is not None:
                _require_same_pairs(model, self.world.layout)
                self.judge = Judge(model, objective, start_of(model, None))

    def begin(self, learner: Learner, seed: int | None) -> Learned:
        require(isinstance(learner, Learner), learner, "a learner, such as QLearning()")
        objective, world = self.objective, self.open_world()
        if world.layout.costs and not objective.minimize:
            if not isinstance(learner, Prediction):
                raise ModelError("The model holds costs, which must not be maximised. Add minimize=True (--minimize).")
            objective = replace(objective, minimize=True)
        seed, sign = None if seed is None else whole("seed", seed, 0), -1.0 if objective.minimize else 1.0
        return Learned(Run(world, learner, self.discount, sign, self.max_steps, seed), objective, self.judge)


def _usual_length(n_states: int, discount: float) -> int:
    """Long enough to reach any state, and to see most of the discounted future."""
    return max(4 * n_states, round(10 / max(1 - discount, 0.001)))


def _require_same_pairs(model: MDP, layout: MDP) -> None:
    if not (
        isinstance(model, MDP) and model.states == layout.states and {*model.action_labels} <= {*layout.action_labels}
    ):
        raise ModelError("model= must have the environment's states and actions, as MDP.from_gymnasium(env) has.")
