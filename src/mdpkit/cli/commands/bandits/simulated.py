"""`mdpkit bandits compare` and `study`, which take the same options."""

from __future__ import annotations

from math import floor, isnan, log10
from typing import Annotated, Any

import typer
from typer import Option

from mdpkit import bandits
from mdpkit.cli import terminal
from mdpkit.cli.commands.bandits import shared
from mdpkit.cli.counts import count_option
from mdpkit.cli.pictures import save_picture
from mdpkit.cli.results import OutputOptions
from mdpkit.cli.sampling import check_outputs
from mdpkit.support.errors import ModelError
from mdpkit.support.wording import counted

_COMPARISON = ["greedy", "epsilon-greedy:0.01,0.1", "greedy:initial_value=5,step_size=0.1", "ucb:2"]
_STUDY = [
    "epsilon-greedy:0.008,0.016,0.03,0.06,0.125,0.25",
    "gradient:0.03,0.06,0.125,0.25,0.5,1,2",
    "ucb:0.06,0.125,0.25,0.5,1,2,4",
    "greedy:initial_value=0.25,0.5,1,2,4,step_size=0.1",
]


def run(
    context: typer.Context,
    strategies: Annotated[list[str] | None, typer.Argument(help=shared.STRATEGIES)] = None,
    bernoulli: Annotated[bool, Option("--bernoulli", help="Rewards of 0 or 1, rather than normal ones.")] = False,
    arms: Annotated[int | None, count_option("How many arms have random means.  [default: 10]")] = None,
    means: Annotated[str | None, Option(help="The arms' true means, such as 0.1,0.15,0.3.")] = None,
    mean: Annotated[float | None, Option(help="The centre of the random means.  [default: 0]")] = None,
    spread: Annotated[float | None, Option(help="The deviation of the random means.  [default: 1]")] = None,
    noise: Annotated[float | None, Option(help="The deviation of a reward.  [default: 1]")] = None,
    drift: Annotated[float, Option(help="The deviation of each mean's move at each step.")] = 0.0,
    change_every: Annotated[int | None, count_option("Shuffle the means after this many steps.")] = None,
    steps: Annotated[int, count_option("The length of a run.")] = 1000,
    runs: Annotated[int, count_option("How many runs to average.")] = 2000,
    last: Annotated[int | None, count_option("Score only this many final steps.")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same result.")] = 0,
    plot: Annotated[str | None, Option(metavar="FILE", help="Draw the result to a .png, .svg or .pdf file.")] = None,
    curves: Annotated[str | None, Option(metavar="FILE", help="Write every step to a table (compare only).")] = None,
    format: shared.FormatOption = shared.Format.table,
) -> None:
    """Simulate the strategies: side by side, or as a study if the command's name is that."""
    is_study = context.info_name == "study"
    normal = {"mean": mean, "spread": spread, "noise": noise}
    normal = {key: value for key, value in normal.items() if value is not None}
    for key in normal:
        if bernoulli or (means and key != "noise"):
            raise ModelError(f"--{key} has no meaning with {'--bernoulli' if bernoulli else '--means'}.")
    if is_study and curves:
        raise ModelError("A study has no curves. Give the same strategies to `mdpkit bandits compare`.")
    check_outputs(OutputOptions(), [curves], plot)
    given = [shared.number(word, means) for word in means.split(",")] if means else None
    kind: Any = bandits.Bernoulli if bernoulli else bandits.Gaussian
    testbed = kind(arms, means=given, drift=drift, change_every=change_every, **normal)

    with terminal.Status("Starting") as status:
        options: dict[str, Any] = {"steps": steps, "runs": runs, "seed": seed, "last": last}
        options["progress"] = lambda done: setattr(status, "text", f"{done:,} of {runs:,} runs")
        if is_study:
            table = bandits.study(dict(map(_family, strategies or _STUDY)), testbed, **options)
            header, rows = table.columns, table.rows()
        else:
            named = {label: each for text in strategies or _COMPARISON for label, _, each in shared.strategies(text)}
            result = bandits.compare(named, testbed, **options)
            header, rows = ["strategy", *bandits.Score._fields], [(key, *row) for key, row in result.scores.items()]

    if format is shared.Format.table:
        scored = f"the last {last:,}" if last else "all"
        terminal.note(f"{testbed.arms:,} {kind.__name__} arms, {counted(runs, 'run')} of {counted(steps, 'step')}.")
        terminal.note(f"Reward per step, optimal pulls and total regret over {scored} steps, ± one standard error.")
        _show_scores(header, rows)
    else:
        shared.show(format, header, rows, names=["strategy"])
    if curves:
        OutputOptions(output=curves).deliver_frame(result.to_frame(), {"runs": runs})
    save_picture(plot, lambda plots: plots.study(table) if is_study else plots.comparison(result))


def _family(text: str) -> tuple[str, dict[float, bandits.Strategy]]:
    found = shared.strategies(text)
    label, varied, _ = found[0]
    if len(varied) != 1:
        raise ModelError(f"{text!r} must give several values of exactly one setting, as in ucb:c=0.5,1,2.")
    ((setting, first),) = varied.items()
    return label.replace(f"{setting}={first:.15g}", setting), {values[setting]: each for _, values, each in found}


def _show_scores(header: list[str], rows: list[tuple[Any, ...]]) -> None:
    def column(means: list[float], errors: list[float], unit: str = "") -> list[str]:
        """To the second digit of the largest error."""
        scale = max(errors) if max(errors) > 0 else max(map(abs, means)) / 100 or 1
        places = max(0, 1 - floor(log10(scale)))
        margins = ["" if isnan(error) else f" ± {error:.{places}f}{unit}" for error in errors]  # One run has none.
        return [f"{mean:.{places}f}{unit}{margin}" for mean, margin in zip(means, margins, strict=True)]

    *labels, reward, reward_error, optimal, optimal_error, regret, regret_error = map(list, zip(*rows, strict=True))
    percent = column([100 * share for share in optimal], [100 * error for error in optimal_error], "%")
    cells = zip(*labels, column(reward, reward_error), percent, column(regret, regret_error), strict=True)
    measures = ["reward", "optimal", "regret"]
    terminal.show_table([*header[: len(labels)], *measures], cells, right=measures)
