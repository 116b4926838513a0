"""`mdpkit learn`."""

import sys
from dataclasses import dataclass, fields
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from mdpkit.cli import terminal
from mdpkit.cli.counts import count_option
from mdpkit.cli.flags import as_flag
from mdpkit.cli.objectives import OfOption, parse_of
from mdpkit.cli.options import ModelOptions, grouped, text_option
from mdpkit.cli.pictures import save_picture
from mdpkit.cli.policies import PolicyOptions
from mdpkit.cli.results import OutputOptions
from mdpkit.cli.sampling import EpisodeOptions, check_outputs
from mdpkit.support.errors import ModelError
from mdpkit.support.wording import counted

if TYPE_CHECKING:
    from mdpkit.learning import Learned

_LEARNERS = {
    "q-learning": "QLearning",
    "double-q": "DoubleQLearning",
    "sarsa": "Sarsa",
    "expected-sarsa": "ExpectedSarsa",
    "monte-carlo": "MonteCarlo",
    "dyna-q": "DynaQ",
    "planner": "Planner",
    "td-prediction": "TDPrediction",
    "monte-carlo-prediction": "MonteCarloPrediction",
}
_SCHEDULES = "0.1, decay:START,END,HALF_LIFE or linear:START,END,STEPS"


@dataclass(frozen=True)
class LearnerOptions:
    """The learners, and their settings."""

    learner: Annotated[
        list[str] | None, text_option("NAME", f"{', '.join(_LEARNERS)}. Repeat it to compare. [default: q-learning]")
    ] = None
    epsilon: Annotated[str | None, text_option("X", f"The chance of a random action: {_SCHEDULES}.")] = None
    step_size: Annotated[str | None, text_option("X", "A number or a schedule, as for --epsilon.")] = None
    initial_value: Annotated[float | None, text_option("X", "What an untried action is thought to be worth.")] = None
    ucb: Annotated[float | None, text_option("C", "Explore by UCB with this constant, in place of --epsilon.")] = None
    rehearsals: Annotated[int | None, text_option("N", "For dyna-q: remembered steps to each real one.")] = None
    optimism: Annotated[float | None, text_option("X", "For planner: how much to explore. [default: 0.001]")] = None
    policy: Annotated[str | None, text_option("FILE", "For prediction: a table of the policy, or uniform.")] = None

    def build(self, policy: Any) -> dict[str, Any]:
        """The learners by name, which in prediction follow `policy`. Each setting goes to those that have it."""
        from mdpkit import learning

        given = {field.name: getattr(self, field.name) for field in fields(self)[1:]} | {"policy": policy}
        given |= {name: _schedule(name, given[name]) for name in ("epsilon", "step_size") if given[name] is not None}
        unused, learners = {name for name in given if given[name] is not None}, {}
        for name in self.learner or ["td-prediction" if self.policy else "q-learning"]:
            if name not in _LEARNERS:
                raise ModelError(f"There is no learner {name!r}. Choose from {', '.join(_LEARNERS)}.")
            if name.endswith("prediction") != (self.policy is not None):
                raise ModelError("--policy goes with td-prediction and monte-carlo-prediction, and they with it.")
            kind = getattr(learning, _LEARNERS[name])
            settings = {field.name: given[field.name] for field in fields(kind) if given[field.name] is not None}
            learners[name] = kind(**settings)
            unused -= settings.keys()
        if unused:
            raise ModelError(f"{as_flag(min(unused), ...)} has no meaning for {' or '.join(learners)}.")
        return learners


def _schedule(name: str, text: str) -> Any:
    from mdpkit.learning.schedules import Decay, Linear

    word, _, numbers = text.rpartition(":")
    try:
        kind: Any = {"": float, "decay": Decay, "linear": Linear}[word]
        values = [float(number) for number in numbers.split(",")]
        if len(values) != (3 if word else 1):
            raise ValueError
    except (KeyError, ValueError):
        raise ModelError(f"{as_flag(name, ...)} is {text!r}. Write {_SCHEDULES}.") from None
    return kind(*values)


@grouped
def learn(
    source: ModelOptions,
    choice: LearnerOptions,
    episodes: EpisodeOptions,
    reading: PolicyOptions,
    results: OutputOptions,
    discount: Annotated[float | None, text_option("D", "Discounted reward, with D from 0 to 1.")] = None,
    total: Annotated[bool, Option("--total", help="Total reward, with no discount.")] = False,
    minimize: Annotated[bool, Option("--minimize", "--minimise", help="Seek the least, as for costs.")] = False,
    of: OfOption = None,
    steps: Annotated[int, count_option("The samples that each run takes.")] = 1_000_000,
    seeds: Annotated[int | None, count_option("The runs of each learner. [default: 1, or 10 with --plot]")] = None,
    plot: Annotated[str | None, text_option("FILE", "Draw the gap against steps to a .png, .svg or .pdf.")] = None,
    history: Annotated[str | None, text_option("FILE", "Write every run's checkpoints to a table.")] = None,
) -> None:
    """Learn a policy from samples alone, and see how far from optimal it is.

    The result is the policy of the first learner and seed.

    Try: mdpkit learn gym:FrozenLake-v1 --discount 0.99 --plot gap.png
    """
    from mdpkit.learning.training import compare
    from mdpkit.planning.objectives.discounted import Discounted
    from mdpkit.planning.objectives.total import Total

    if total == (discount is not None):
        raise ModelError("Choose one objective: --discount D or --total.")
    common: dict[str, Any] = {"minimize": minimize, "of": parse_of(of)}
    objective = Total(**common) if discount is None else Discounted(discount, **common)
    check_outputs(results, [history], plot, choice.policy, *source.files())
    numbers = range(episodes.seed, episodes.seed + (seeds or (10 if plot else 1)))
    sampled, model, choices, settings = episodes.open(source, of=objective.of)
    exact = model is not None
    learners = choice.build(choice.policy and reading.read(choice.policy, choices, source))
    started, in_all = perf_counter(), steps * len(numbers) * len(learners)
    with terminal.Status("Starting") as status:
        runs = compare(
            sampled,
            learners,
            objective,
            steps=steps,
            seeds=numbers,
            model=model,
            checkpoints=None if plot or history or not exact else 1,
            progress=lambda done: setattr(status, "text", f"Learning: {done:,} of {in_all:,} steps"),
            **settings,
        )
        seconds, status.text = perf_counter() - started, "Finding the exact values"
        histories = {name: [each.history() for each in group] for name, group in runs.items()}

    first = next(iter(runs.values()))[0]
    terminal.note(f"{counted(len(numbers), 'run')} of {counted(steps, 'step')} for each learner, in {seconds:.2f} s.")
    _summarise(first, histories, exact)
    facts = {"objective": str(objective), "minimize": minimize, "steps": steps, "gap": first.gap if exact else None}
    results.deliver_frame(first.to_frame(), facts)
    if history:
        import polars as pl

        labelled = [
            frame.select(pl.lit(name).alias("learner"), pl.lit(seed, pl.Int64).alias("seed"), pl.all()).fill_nan(None)
            for name, frames in histories.items()
            for seed, frame in zip(numbers, frames, strict=True)
        ]
        OutputOptions(output=history).deliver_frame(pl.concat(labelled), {})
    save_picture(plot, lambda plots: plots.learning_curves(runs))


def _summarise(first: "Learned", histories: dict[str, list[Any]], exact: bool) -> None:
    import numpy as np

    several = max(map(len, histories.values())) > 1
    measures: dict[str, tuple[str, Any]] = {"reward per episode": ("episode_reward", np.median)}
    if exact:
        aim = "policy's exact value" if first.learner.predicts else "optimum"
        value = first.exact_value if first.learner.predicts else first.optimum
        terminal.note(f"The {aim} is {value:.7g} at the start, for {first.objective}.")
        measures = {name.replace("_", " "): (name, np.median) for name in ("estimate", "exact_value", "gap")}
        if several:
            measures["worst gap"] = "gap", np.max
    else:
        terminal.note("With no model, the gap is unknown. The reward is that of the last episodes, exploring included.")
    rows = []
    for name, frames in histories.items():
        with np.errstate(invalid="ignore"):
            figures = [summary([frame[column][-1] for frame in frames]) for column, summary in measures.values()]
        rows.append([name, *(f"{figure:.5g}" for figure in figures)])
    header = ["learner (median run)" if several else "learner", *measures]
    terminal.show_table(header, rows, right=measures, file=sys.stderr)
