"""What `mdpkit.solve` does when the table is not stored, or when there is a checkpoint."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdpkit.large.blocks import Block
from mdpkit.large.checkpoint import Checkpoint, Keeper
from mdpkit.large.gpu_sweeper import GpuSweeper
from mdpkit.large.iteration import Iteration
from mdpkit.large.model import Blockwise, Share, table_share
from mdpkit.large.schedule import BlockwiseSchedule
from mdpkit.large.steering import certified_and_steered
from mdpkit.large.sweeper import Sweeper
from mdpkit.large.team import ALONE, Dismissed
from mdpkit.model.decision_rules import DecisionRule
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.planning.discounted import solve_discounted
from mdpkit.planning.objectives import Average, Discounted, Horizon, Objective
from mdpkit.planning.posing import final_values, problem_of, start_values
from mdpkit.planning.problem import Answer
from mdpkit.planning.promise import Promise
from mdpkit.planning.solution import Solution
from mdpkit.support.arrays import Floats
from mdpkit.support.errors import ModelError, NotCertified
from mdpkit.support.files import PathLike


@np.errstate(all="ignore")
def solve_large(
    model: MDP,
    objective: Objective,
    promise: Promise,
    warm_start: Solution | None,
    checkpoint: Checkpoint | PathLike | None,
) -> Solution:
    discount, is_horizon = float(getattr(objective, "discount", 1)), isinstance(objective, Horizon)
    if not (is_horizon or isinstance(objective, Average) or discount < 1):
        lack = "With a checkpoint" if model.stored else "Without the whole table in one process"
        raise ModelError(
            f"{lack}, the objective must be a discount below 1, a horizon or the average: not {objective}."
        )
    if checkpoint is not None and not isinstance(checkpoint, Checkpoint):
        checkpoint = Checkpoint(checkpoint)
    share = model.source.share if isinstance(model.source, Blockwise) else _share_of(model)
    task, tolerance = f"the {'least' if objective.minimize else 'greatest'} {objective}", promise.tolerance
    new_sweeper = partial(GpuSweeper if share.gpu else Sweeper, share, discount, objective.minimize)

    if isinstance(objective, Horizon):
        if share.team.size > 1:
            raise ModelError("On several ranks, the objective must be --discount or --average. Run --horizon on one.")
        final = final_values(model, objective)
        task += f" to rtol={tolerance.rtol:g} and atol={tolerance.atol:g}, with{'' if model.stored else 'out'} a table"
        keeper = Keeper(checkpoint, share, task, final)
        schedule = BlockwiseSchedule(new_sweeper(), objective.steps, final, tolerance, keeper)
        return promise.kept(schedule, schedule.policy(model, model.choices.codes if model.stored else np.copy))

    keeper = Keeper(checkpoint, share, task)
    start = keeper.kept_values()
    given = start_values(model, objective, warm_start) if isinstance(objective, Discounted) else None
    if start is None and given is not None:
        start = given[share.own.start : share.own.stop]
    if start is not None:
        start = np.where(share.acting & np.isfinite(start), start, 0.0)
    if model.stored and isinstance(objective, Discounted):
        answer = solve_discounted(problem_of(model, objective), replace(tolerance, keep=keeper.keep_values), start)
        keeper.keep_values(lambda: answer.values, last=True)
        return promise.kept([answer], Policy.from_pairs(model.choices, answer.policy))
    return _stationary(model, new_sweeper(), objective, promise, keeper, start)


def _share_of(model: MDP) -> Share:
    everything = range(len(model.states))
    rows = Block(everything, model.dynamics, model.rewards, model.choices.action)
    return replace(table_share(rows, model.states, ALONE, [everything]), first_pair=model.dynamics.first_pair[:-1])


def _stationary(
    model: MDP, sweeper: Sweeper, objective: Objective, promise: Promise, keeper: Keeper, start: Floats | None
) -> Solution:
    share, tolerance, is_average = sweeper.share, promise.tolerance, isinstance(objective, Average)
    if start is not None:
        sweeper.own[:] = start
    iteration = Iteration(sweeper, lambda: keeper.keep_values(lambda: sweeper.fetched().own))
    own = iteration.certified(tolerance) if is_average else certified_and_steered(sweeper, iteration, tolerance)
    keeper.keep_values(lambda: sweeper.own, last=True)
    answer = Answer(*(share.team.gathered(array, share.shares) for array in own))
    relative = share.team.gathered(sweeper.own, share.shares) if is_average else None
    share.team.disband()
    if share.team.rank:
        raise Dismissed
    if iteration.has_stalled and tolerance.worst_excess(answer.lower, answer.upper) > 1:
        raise _stalled(answer.negated() if objective.minimize else answer, iteration.patience, is_average)
    return promise.kept(
        [answer],
        Policy.from_pairs(model.choices, answer.policy)
        if model.stored
        else Policy(model.states, model.action_labels, DecisionRule(answer.policy)),
        relative,
    )


def _stalled(answer: Answer, sweeps: int, is_average: bool) -> NotCertified:
    cause = "The gain may differ between states, or the" if is_average else "The"
    return NotCertified(
        f"The bounds are still {(answer.upper - answer.lower).max():.2g} wide, and {sweeps:,} sweeps hardly close "
        f"them. {cause} process mixes too slowly for sweeps. The methods for a stored table (store=True, in one "
        f"process{', with no checkpoint' * is_average}) handle that.",
        answer.lower,
        answer.upper,
    )
