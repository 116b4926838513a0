"""The entrance to solving, which sends a model to the methods for tables or to those for large models."""

from typing import TYPE_CHECKING

from mdpkit.model.mdp import MDP
from mdpkit.planning.objectives import Objective, Reach
from mdpkit.planning.posing import check_types
from mdpkit.planning.promise import Promise
from mdpkit.planning.solution import Solution
from mdpkit.planning.solve import solve_table
from mdpkit.planning.tolerance import Progress
from mdpkit.support.errors import ModelError

if TYPE_CHECKING:
    from mdpkit.large.checkpoint import Checkpoint
    from mdpkit.support.files import PathLike


def solve(
    model: MDP,
    objective: Objective,
    *,
    rtol: float = 1e-6,
    atol: float | None = None,
    warm_start: Solution | None = None,
    progress: Progress | None = None,
    checkpoint: "Checkpoint | PathLike | None" = None,
) -> Solution:
    """Find the best policy, with proof of how close the values are.

    In every state, the optimal value and the policy's own both lie in `[lower, upper]`, rounding included, and
    `upper - lower <= atol + rtol * |value|`. Where that cannot be proven, `NotCertified` is raised. By default,
    `atol` is 1e-9 of a typical reward, and widens only where rounding allows no better.

    `warm_start`, a solution of a similar model, speeds up a discounted solve; states are matched by label.
    `progress(width, wanted)` is called as the bounds close. `checkpoint` is a file to save progress to, and to
    resume from.

    >>> import mdpkit as mk
    >>> model = mk.MDP.from_table([("well", "work", "well", 1, 2), ("well", "retire", "retired", 1, 15)])
    >>> solution = mk.solve(model, mk.Discounted(0.9))
    >>> solution.action("well"), round(solution.value("well"), 6)
    ('work', 20.0)
    """
    check_types(model, objective)
    if model.costs and not objective.minimize and not isinstance(objective, Reach):
        raise ModelError("The model holds costs, which must not be maximised. Add minimize=True (--minimize).")
    promise = Promise(model, objective, rtol, atol, progress)
    if checkpoint is None and model.stored:
        return solve_table(model, objective, promise, warm_start)
    from mdpkit.large.solve import solve_large

    return solve_large(model, objective, promise, warm_start, checkpoint)
