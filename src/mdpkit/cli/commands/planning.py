"""`mdpkit solve` and `mdpkit evaluate`."""

import math
import os
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from mdpkit.cli import terminal
from mdpkit.cli.large import on_ranks
from mdpkit.cli.options import Atol, ModelOptions, ObjectiveOptions, Rtol, grouped, text_option
from mdpkit.cli.pictures import Plot, check_picture, draw
from mdpkit.cli.policies import PolicyOptions
from mdpkit.cli.results import OutputOptions, summarise
from mdpkit.support.errors import ModelError
from mdpkit.support.files import require_distinct

if TYPE_CHECKING:
    from mdpkit.large.checkpoint import Checkpoint
    from mdpkit.planning.solution import Solution

_GIVEN = "the policy's"
_POLICY = "A table of state, action and perhaps probability or step, such as the output of solve; or uniform."


@grouped
@on_ranks
def solve(
    aim: ObjectiveOptions,
    results: OutputOptions,
    source: ModelOptions,
    plot: Plot = None,
    rtol: Rtol = 1e-6,
    atol: Atol = None,
    checkpoint: Annotated[str | None, text_option("FILE", "Save progress here, and resume from it.")] = None,
    checkpoint_every: Annotated[float, Option(metavar="SECONDS", help="The time between checkpoints.")] = 60,
) -> None:
    """Find the best policy, with proven bounds on its values.

    Try: mdpkit solve example:machine --discount 0.95
    """
    from mdpkit.solving import solve

    aim.check()
    results.check(*source.files())
    check_picture(plot, *source.files())
    require_distinct(results.path, plot, checkpoint)
    saving = _checkpoint(checkpoint, checkpoint_every)
    started = perf_counter()
    model = source.load_shared(need_rewards=not aim.reach)
    objective = aim.build(model)
    _report(
        lambda progress: solve(model, objective, rtol=rtol, atol=atol, progress=progress, checkpoint=saving),
        "least" if aim.minimize else "greatest",
        started,
        results,
        plot,
    )


@grouped
def evaluate(
    aim: ObjectiveOptions,
    results: OutputOptions,
    source: ModelOptions,
    reading: PolicyOptions,
    policy: Annotated[str | None, Argument(metavar="POLICY", help=_POLICY, show_default=False)] = None,
    policy_file: Annotated[str | None, text_option("FILE", "The same as POLICY.", "--policy")] = None,
    plot: Plot = None,
    rtol: Rtol = 1e-6,
    atol: Atol = None,
) -> None:
    """Find the values of a given policy, with proven bounds.

    Try: mdpkit evaluate example:machine uniform --discount 0.95
    """
    from mdpkit.planning.solve import evaluate

    path = policy or policy_file
    if not path or (policy and policy_file):
        raise ModelError("Give one policy: mdpkit evaluate MODEL POLICY, and an objective.")
    aim.check()
    results.check(path, *source.files())
    check_picture(plot, path, *source.files())
    require_distinct(results.path, plot)
    started = perf_counter()
    model = source.load(need_rewards=not aim.reach)
    objective = aim.build(model)
    given = reading.read(path, model, source)
    if given.steps not in (None, max(aim.horizon, 1) if aim.horizon is not None else None):
        raise ModelError(
            f"{path} has a policy for each of {given.steps} steps. Evaluate it with --horizon {given.steps}."
        )
    _report(
        lambda progress: evaluate(model, given, objective, rtol=rtol, atol=atol, progress=progress),
        _GIVEN,
        started,
        results,
        plot,
    )


def _checkpoint(path: str | None, every: float) -> "Checkpoint | None":
    if path is None:
        return None
    from mdpkit.large.checkpoint import Checkpoint
    from mdpkit.large.team import current_team

    if os.path.isfile(path) and current_team.get().rank == 0:
        terminal.note(f"Resuming from {path}.")
    return Checkpoint(path, every=every)


def _report(
    work: Callable[[Callable[[float, float], None]], "Solution"],
    aim: str,
    started: float,
    results: OutputOptions,
    plot: str | None,
) -> None:
    read = perf_counter()
    with terminal.Status("Solving") as status:

        def progress(width: float, wanted: float) -> None:
            if math.isfinite(width):
                status.text = f"Solving: the bounds are {width:.1e} wide, closing to {wanted:.1e}"

        solution = work(progress)
    summarise(solution, aim, f"{read - started:.2f} s to read, {perf_counter() - read:.2f} s to solve")
    results.deliver(solution, optimal=aim != _GIVEN)
    draw(solution, plot)
