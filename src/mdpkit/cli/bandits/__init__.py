"""The `mdpkit bandits` commands."""

import typer

from mdpkit.cli.bandits import live, logged, simulated

app = typer.Typer(
    help="Compare bandit strategies, run one for real, and judge a policy from a log.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

app.command("compare", help="Simulate strategies side by side.")(simulated.run)
app.command("study", help="Score each value of a setting, as in ucb:c=0.5,1,2.")(simulated.run)
app.command()(live.new)
app.command()(live.choose)
app.command(context_settings={"ignore_unknown_options": True})(live.update)  # A reward may be -1.
for command in live.status, live.cancel, live.add, live.retire, logged.estimate:
    app.command()(command)
