"""`learn` and `compare`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from mdpkit.learning.exact_values import ExactValues
from mdpkit.learning.learned import MOST_STEPS, Checkpoints, Learned, Progress, advance
from mdpkit.learning.learners import Learner, names_of
from mdpkit.learning.run import Run
from mdpkit.learning.samplers.environment import EnvironmentSampler, require_plain_reward
from mdpkit.learning.samplers.model import ModelSampler, absorbing_states, start_of
from mdpkit.learning.samplers.sampler import Sampler
from mdpkit.model.mdp import MDP, require_model
from mdpkit.planning.objectives.objective import Objective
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
    """Learn a policy, or a policy's values, from samples.

    Args:
        source: An `MDP` or a Gymnasium environment.
        learner: Such as `QLearning()`.
        objective: `Discounted` or `Total()`.
        steps: How many samples to take.
        seed: The same seed gives the same run, and None a fresh one.
        start: Where a model's episodes start: a state, a list of states, or `{state: probability}`.
        max_steps: Cut episodes short at this length. An environment is otherwise left to end its own, and a model's
            are cut at a length that grows with its states and the discount, so that no trap holds the learner for good.
        model: The model behind an environment, for exact values. The learner does not see its transitions.
        checkpoints: How many rows `history()` is to have, or the steps at which to take them.
        progress: Is told now and then how many steps are done.

    >>> import mdpkit as mk
    >>> model = mk.MDP.from_table([("well", "work", "well", 1, 2), ("well", "retire", "retired", 1, 15)])
    >>> learned = mk.learn(model, mk.QLearning(), mk.Discounted(0.9), steps=1000, start="well")
    >>> learned.policy, learned.gap
    ({'well': 'work'}, 0.0)
    """
    (learned,) = _begin(source, [(learner, seed)], objective, start, max_steps, model)
    return learned.learn(steps, checkpoints=checkpoints, progress=progress)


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
    """Run each learner with each seed, and list the runs by its name. Each is exactly what `learn` gives for its seed.

    Args:
        source: An `MDP`, on which the seeds run in parallel, or a Gymnasium environment.
        learners: `{name: learner}`, a list of learners, or one.
        objective: `Discounted` or `Total()`.
        steps: How many samples each run takes.
        seeds: A list of seeds, or how many from 0.
        start: As for `learn`.
        max_steps: As for `learn`.
        model: As for `learn`.
        checkpoints: As for `learn`.
        progress: Is told now and then how many steps are done in all.
    """
    if not isinstance(learners, Mapping):
        listed = list(learners) if isinstance(learners, Iterable) else [learners]
        learners = dict(zip(names_of(listed), listed, strict=True))
    seeds = list(islice(seeds if isinstance(seeds, Iterable) else range(whole("seeds", seeds)), MOST_SEEDS + 1))
    if len(seeds) > MOST_SEEDS:
        raise ModelError(f"There are too many seeds. The limit is {MOST_SEEDS:,}.")
    if not learners or not seeds:
        raise ModelError("There is nothing to compare. Give at least one learner and one seed.")
    whole("The number of steps in all", whole("steps", steps) * len(seeds) * len(learners), most=MOST_STEPS)
    checkpoints = list(checkpoints) if isinstance(checkpoints, Iterable) else checkpoints
    wanted = [(learner, seed) for learner in learners.values() for seed in seeds]
    runs = _begin(source, wanted, objective, start, max_steps, model)

    def report(_: int) -> None:
        if progress:
            progress(sum(each.steps for each in runs))

    together = len(seeds) if isinstance(source, MDP) else 1
    for first in range(0, len(runs), together):
        advance(runs[first : first + together], steps, checkpoints, report)
    return {name: runs[place * len(seeds) : (place + 1) * len(seeds)] for place, name in enumerate(learners)}


def _begin(
    source: Any, wanted: list[Any], objective: Objective, start: Any, max_steps: int | None, model: MDP | None
) -> list[Learned]:
    """A run with no steps yet for each `wanted` pair of a learner and a seed."""
    if not (isinstance(objective, Objective) and objective.is_plain_sum):
        raise ModelError(f"The objective is {objective!r}, and the learners take only a discount or the plain total.")
    if isinstance(source, MDP) and model not in (None, source):
        raise ModelError("model= is for an environment. This source is a model already.")
    max_steps = 0 if max_steps is None else whole("max_steps", max_steps)
    sampler: Sampler
    if isinstance(source, MDP):
        if source.time != "steps":
            raise ModelError(f"The learners go by whole steps, and the model has {source.time}.")
        distribution, measured = start_of(source, start), objective.measured(source)
        ends = absorbing_states(measured, distribution > 0)
        if not distribution[~ends].any():
            raise ModelError("Episodes start in a terminal state, so there is nothing to learn. Change the start.")
        model, sampler = source, ModelSampler(measured, distribution * ~ends, ends)
        # Long enough to reach any state, and to see most of the discounted future.
        max_steps = max_steps or max(4 * len(ends), round(10 / max(1 - objective.discount, 0.001)))
    else:
        sampler = EnvironmentSampler(source, start)
        require_plain_reward(objective)
        if model is not None:
            require_model(model)
            if model.states != sampler.choices.states or {*model.action_labels} - {*sampler.choices.action_labels}:
                raise ModelError("model= must have the environment's states and actions, as from_gymnasium gives.")
    require_memory(50 * sampler.choices.n_pairs * len(wanted), "A table for every learner and seed")
    exact = None if model is None else ExactValues(model, objective, start_of(model, start))

    runs = []
    for learner, seed in wanted:
        require(isinstance(learner, Learner), learner, "a learner, such as QLearning()")
        if not isinstance(source, MDP):  # Each run finds the masks for itself.
            sampler = EnvironmentSampler(source, start, model.choices if model else None)
        elif not learner.predicts:
            objective.require_sense(source)
        aim = replace(objective, minimize=True) if sampler.costs else objective
        run = Run(sampler, learner, aim, max_steps, None if seed is None else whole("seed", seed, 0))
        runs.append(Learned(run, aim, exact))
    return runs
