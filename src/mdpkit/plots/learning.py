"""Curves of learning, and the spread of simulated returns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mdpkit.learning.learned import Learned
from mdpkit.learning.learners import names_of
from mdpkit.learning.simulation import Simulation
from mdpkit.plots import style
from mdpkit.support.checks import require
from mdpkit.support.errors import ModelError

Runs = Learned | Sequence[Learned]

_TITLES = {
    "gap": "Gap to the optimum",
    "exact_value": "Exact value of the greedy policy",
    "estimate": "Estimated value of the start",
    "episode_reward": "Reward per episode while learning",
}
_MARKED = {0.05: "5%", 0.5: "median", 0.95: "95%"}


def learning_curves(runs: Runs | Mapping[str, Runs], measures: Sequence[str] | None = None) -> Figure:
    """A panel for each measure in `history()`, against the steps: by default the exact gap, where there is a model.

    Each line is the median over a learner's seeds, in a band that holds the middle 80% of them.

    Args:
        runs: The result of `learn` or `learning.compare`, or a list of runs.
        measures: Among "gap", "exact_value", "estimate" and "episode_reward".
    """
    groups = _grouped(runs)
    histories = {name: [each.history() for each in group] for name, group in groups.items()}
    known = {name: title for name, title in _TITLES.items() if all(name in group[0] for group in histories.values())}
    first = next(iter(groups.values()))[0]
    figure, row = style.measure_panels(list(known)[:1] if measures is None else measures, known, "Steps", (4.4, 3.8))
    for measure, axes in row.items():
        lines = []
        for series, (name, frames) in enumerate(histories.items()):
            steps = frames[0]["step"].to_numpy()
            if not all(np.array_equal(each["step"], steps) for each in frames):
                raise ModelError(f"The runs of {name!r} have different checkpoints, so they have no median.")
            table = np.array([each[measure].to_numpy() for each in frames])
            shown = ~np.isnan(table).all(axis=0)
            with np.errstate(invalid="ignore"):  # What is infinite is not drawn.
                low, middle, high = np.nanquantile(table[:, shown], [0.1, 0.5, 0.9], axis=0).reshape(3, -1)
            lines.append(style.line(axes, steps[shown], middle, series=series, marker="o" if len(steps) < 5 else ""))
            axes.fill_between(steps[shown], low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
        if steps[-1] > 20 * steps[0]:
            axes.set_xscale("log")
        if measure == "gap":
            axes.set_ylim(bottom=-0.02 * axes.get_ylim()[1])
            error = "Error in the value of the start"
            axes.set_title(error if first.learner.predicts else f"{_TITLES[measure]} of {first.optimum:.4g}")
        elif measure == "episode_reward" and first.costs:
            axes.set_title("Cost per episode while learning")
    style.legend(figure, lines, list(groups))
    return figure


def _grouped(runs: Any) -> dict[str, Sequence[Learned]]:
    """Runs of different learners must not pass for the seeds of one."""
    if runs and isinstance(runs, Mapping):
        return {name: _listed(group) for name, group in runs.items()}
    names = names_of([each.learner for each in _listed(runs)])
    return {name: [each for each, own in zip(_listed(runs), names, strict=True) if own == name] for name in names}


def _listed(runs: Runs) -> Sequence[Learned]:
    each = runs if isinstance(runs, Sequence) else [runs]
    require(len(each) > 0 and isinstance(each[0], Learned), runs, "the result of learn or of learning.compare")
    return each


def returns(simulation: Simulation) -> Figure:
    """The share of episodes with each return, with the mean and three quantiles marked.

    Args:
        simulation: The result of `simulate`.
    """
    require(isinstance(simulation, Simulation), simulation, "the result of simulate(model, policy, objective)")
    finite = simulation.returns[np.isfinite(simulation.returns)]
    figure, (axes,) = style.panels(size=(7.6, 3.8))
    left_out = len(simulation.returns) - len(finite)
    title = f"{len(simulation.returns):,} episodes" + (f", of which {left_out:,} are infinite" if left_out else "")
    phrase = simulation.phrase
    axes.set(title=title, ylabel="Share of episodes")
    axes.set_xlabel(style.plain(phrase[0].upper() + phrase[1:]), **style.PLAIN)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    distinct, counts = np.unique(finite, return_counts=True)
    if len(distinct) <= 60:
        axes.vlines(distinct, 0, counts / len(simulation.returns), color=style.PALETTE[0], linewidth=5)
    else:
        axes.hist(finite, 60, weights=np.full(len(finite), 1 / len(simulation.returns)), color=style.PALETTE[0])
    axes.set_ylim(bottom=0)
    marks = {"mean": simulation.mean} | dict(zip(_MARKED.values(), simulation.quantile(list(_MARKED)), strict=True))
    lines = [
        axes.axvline(at if np.isfinite(at) else np.nan, color=colour, linewidth=1.2, linestyle=dashes)
        for at, colour, dashes in zip(marks.values(), style.PALETTE[1:], ("-", ":", "--", ":"), strict=False)
    ]
    style.legend(figure, lines, [f"{name}: {at:.4g}" for name, at in marks.items()])
    return figure
