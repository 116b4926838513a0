"""What `mdpkit learn` and `mdpkit simulate` share: where samples come from, and where tables go."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from mdpkit.cli import terminal
from mdpkit.cli.counts import count_option
from mdpkit.cli.options import ModelOptions, environment, states_named, text_option
from mdpkit.cli.pictures import check_picture
from mdpkit.cli.results import OutputOptions
from mdpkit.support.errors import ModelError
from mdpkit.support.files import require_distinct

if TYPE_CHECKING:
    from mdpkit.model.mdp import MDP


@dataclass(frozen=True)
class EpisodeOptions:
    start: Annotated[list[str] | None, text_option("STATE", "Where episodes start. Repeat it for several.")] = None
    anywhere: Annotated[bool, Option("--anywhere", help="Start in any state that has actions.")] = False
    max_steps: Annotated[int | None, count_option("Cut episodes short after N steps.")] = None
    live: Annotated[bool, Option("--live", help="Step a gym: environment itself, even if it has a table.")] = False
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same result.")] = 0

    def open(self, source: ModelOptions, *, need_rewards: bool = True) -> tuple[Any, "MDP", bool, dict[str, Any]]:
        """What to sample; a model that names its states and actions; whether its transitions are real; and settings."""
        if not source.source.startswith("gym:"):
            if self.live:
                raise ModelError(f"--live is for gym: environments, and {source.source} is not one.")
            model = source.load(need_rewards=need_rewards)
            return model, model, True, self._settings(model)
        from mdpkit.learning.live import Live
        from mdpkit.model.assemble import assemble
        from mdpkit.model.builders.environments import changing_wrapper, draft_from_gymnasium
        from mdpkit.model.mdp import MDP

        source.refuse_options()
        env = environment(source.source.removeprefix("gym:"))
        if not hasattr(env.unwrapped, "P") or changing_wrapper(env):
            return env, (layout := Live(env).layout), False, self._settings(layout)
        draft, start = draft_from_gymnasium(env, playing=True)
        model = MDP(assemble(draft), start=start)
        if limit := env.spec.max_episode_steps:
            terminal.note(f"Episodes end at the environment's limit of {limit:,} steps. Exact values have no limit.")
        return env if self.live else model, model, True, self._settings(model, limit)

    def _settings(self, model: "MDP", limit: int | None = None) -> dict[str, Any]:
        if self.anywhere and self.start:
            raise ModelError("Choose one of --start and --anywhere.")
        acting = model.acting.nonzero()[0]
        start = model.states.take(acting) if self.anywhere else states_named(model, self.start)
        return {"start": start, "max_steps": min(filter(None, [self.max_steps, limit]), default=None)}


def check_outputs(results: OutputOptions, tables: list[str | None], plot: str | None, *inputs: str | None) -> None:
    if "-" in tables:
        raise ModelError("Standard output is taken by the result. Give the name of a file.")
    for each in results, *(OutputOptions(output=path) for path in tables):
        each.check(*inputs)
    check_picture(plot, *inputs)
    require_distinct(results.path, *tables, plot)
