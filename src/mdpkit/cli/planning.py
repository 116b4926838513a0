"""`mdpkit solve` and `mdpkit evaluate`."""

import math
import os
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from mdpkit.cli import terminal
from mdpkit.cli.large import on_ranks
from mdpkit.cli.options import Atol, ModelOptions, ObjectiveOptions, Rtol, grouped, parse_columns, text_option
from mdpkit.cli.pictures import Plot, check_picture, draw
from mdpkit.cli.results import OutputOptions, summarise
from mdpkit.errors import ModelError

if TYPE_CHECKING:
    from mdpkit.large.checkpoint import Checkpoint
    from mdpkit.planning.solution import Solution

_POLICY = "A table of state, action and perhaps probability or step, such as the output of solve."


@grouped
@on_ranks
def solve(
    source: ModelOptions,
    aim: ObjectiveOptions,
    results: OutputOptions,
    plot: Plot = None,
    rtol: Rtol = 1e-6,
    atol: Atol = None,
    checkpoint: Annotated[str | None, text_option("FILE", "Save progress here, and resume from it.")] = None,
    checkpoint_every: Annotated[float, Option(metavar="SECONDS", help="The time between checkpoints.")] = 60,
) -> None:
    """Find the best policy, with proven bounds on its values.

    Try: mdpkit solve example:machine --discount 0.95
    """
    from mdpkit.planning.solve import solve

    aim.check()
    results.check(checkpoint, *source.files())
    check_picture(plot, checkpoint, *source.files())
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
    source: ModelOptions,
    aim: ObjectiveOptions,
    results: OutputOptions,
    policy: Annotated[str | None, Argument(metavar="POLICY", help=_POLICY, show_default=False)] = None,
    policy_file: Annotated[str | None, text_option("FILE", "The same as POLICY.", "--policy")] = None,
    policy_columns: Annotated[str | None, text_option("NAMES", "As --columns, for the policy.")] = None,
    policy_sheet: Annotated[str | None, text_option("NAME", "The sheet that holds the policy.")] = None,
    plot: Plot = None,
    rtol: Rtol = 1e-6,
    atol: Atol = None,
) -> None:
    """Find the values of a given policy, with proven bounds."""
    from mdpkit.formats.policy_table import read_policy
    from mdpkit.planning.solve import evaluate

    path = policy or policy_file
    if not path or (policy and policy_file):
        raise ModelError("Give one policy: mdpkit evaluate MODEL POLICY, and an objective.")
    if path == "-" and "-" in source.files():
        raise ModelError("Standard input can hold the model or the policy, but not both.")
    aim.check()
    results.check(path, *source.files())
    check_picture(plot, path, *source.files())
    started = perf_counter()
    model = source.load(need_rewards=not aim.reach)
    objective = aim.build(model)
    with terminal.Status(f"Reading {path}"):
        columns = parse_columns(policy_columns)
        given = read_policy(path, model, columns=columns, sheet=policy_sheet, encoding=source.encoding)
    if isinstance(given, list) and len(given) != (aim.horizon or (aim.horizon is not None)):
        raise ModelError(
            f"{path} has a policy for each of {len(given)} steps. Evaluate it with --horizon {len(given)}."
        )
    _report(
        lambda progress: evaluate(model, given, objective, rtol=rtol, atol=atol, progress=progress),
        "the policy's",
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
    results.deliver(solution)
    draw(solution, plot)
