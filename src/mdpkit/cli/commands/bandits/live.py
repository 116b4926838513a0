"""The commands that keep an agent in a state file. Each prints its answer only once the change has been saved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from math import inf
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mdpkit import bandits
from mdpkit.cli import terminal
from mdpkit.cli.commands.bandits import shared
from mdpkit.cli.counts import count_option
from mdpkit.cli.options import parse_columns
from mdpkit.support.errors import ModelError

MOST_DECISIONS = 1_000_000

State = Annotated[Path, Argument(metavar="STATE.json", help="The agent's file.")]
Arms = Annotated[list[str], Argument(help="The arms' names.")]
Id = Annotated[int, Argument(help="The decision's id, as printed by choose.")]


def new(
    state: State,
    arms: Arms,
    strategy: Annotated[str, Option(help=shared.STRATEGIES)] = "epsilon-greedy",
    seed: Annotated[int | None, Option(help="Makes the decisions repeatable.")] = None,
    reward_range: Annotated[tuple[float, float] | None, Option(help="Refuse rewards outside these limits.")] = None,
    log: Annotated[str | None, Option(help="Learn first from this table of arms and rewards.")] = None,
    columns: shared.ColumnsOption = None,
    sheet: shared.SheetOption = None,
    encoding: shared.EncodingOption = None,
) -> None:
    """Start an agent in a new file.

    Try: mdpkit bandits new agent.json red green blue --strategy ucb:c=1
    """
    from mdpkit.bandits.state import locked

    (_, _, rule), *others = shared.strategies(strategy)
    if others:
        raise ModelError(f"{strategy!r} gives a setting several values. An agent needs one.")
    agent = bandits.Agent(rule, arms, seed=seed, reward_range=reward_range or (-inf, inf))
    if log:
        past = bandits.read_log(log, columns=parse_columns(columns), sheet=sheet, encoding=encoding)
        agent.warm_start(zip(map(str, past.arms), past.rewards.tolist(), strict=True))
    with locked(state):
        if state.exists():
            raise ModelError(f"{state} already exists. Choose another name, or delete it first.")
        agent.save(state)
    terminal.note(f"Started {rule!r} in {state}.")


def choose(
    state: State,
    available: Annotated[list[str] | None, Argument(help="Choose among these arms only.")] = None,
    count: Annotated[int, count_option(f"How many decisions to make, up to {MOST_DECISIONS:,}.")] = 1,
    format: shared.FormatOption = shared.Format.table,
) -> None:
    """Make a decision, and print its id, arm and probability.

    Try: mdpkit bandits choose agent.json --count 2
    """
    if count > MOST_DECISIONS:
        raise ModelError(f"--count is {count:,}. The limit is {MOST_DECISIONS:,}.")
    with bandits.Agent.editing(state) as agent:
        offered = _as_named(agent, available) if available else None
        decisions = [agent.choose(offered) for _ in range(count)]
    rows = [(decision.id, decision.arm, decision.probability) for decision in decisions]
    shared.show(format, ["id", "arm", "probability"], rows, names=["arm"])


def update(state: State, id: Id, reward: Annotated[float, Argument(help="What it earned.")]) -> None:
    """Report the reward of a decision.

    Try: mdpkit bandits update agent.json 1 0.75
    """
    with bandits.Agent.editing(state) as agent:
        agent.update(id, reward)


def cancel(state: State, id: Id) -> None:
    """Withdraw a decision that was never carried out.

    One that earned nothing, as when nobody clicked, needs an update with 0.

    Try: mdpkit bandits cancel agent.json 2
    """
    with bandits.Agent.editing(state) as agent:
        agent.cancel(id)


def add(state: State, arms: Arms) -> None:
    """Add arms.

    Try: mdpkit bandits add agent.json yellow
    """
    with bandits.Agent.editing(state) as agent:
        for name in _as_named(agent, arms):
            agent.add_arm(name)


def retire(state: State, arms: Arms) -> None:
    """Remove arms, with what was learned about them.

    Try: mdpkit bandits retire agent.json green
    """
    with bandits.Agent.editing(state) as agent:
        for name in _as_named(agent, arms):
            agent.retire_arm(name)


def status(
    state: State,
    pending: Annotated[bool, Option("--pending", help="List the decisions that await a reward instead.")] = False,
    format: shared.FormatOption = shared.Format.table,
) -> None:
    """Show each arm's estimate, count and chance of being chosen.

    Try: mdpkit bandits status agent.json
    """
    agent = bandits.Agent.load(state)
    if pending:
        shared.show(format, ["id", "arm"], list(agent.pending.items()), names=["arm"])
        return
    estimates, counts, awaited = agent.estimates, agent.counts, Counter(agent.pending.values())
    rows = [
        (arm, estimates[arm] if counts[arm] else None, counts[arm], awaited[arm], chance)
        for arm, chance in (agent.probabilities() if counts else {}).items()
    ]
    if format is shared.Format.table:
        terminal.note(agent.strategy)
    shared.show(format, ["arm", "estimate", "count", "pending", "probability"], rows, names=["arm"])


def _as_named(agent: bandits.Agent, texts: Iterable[str]) -> list[Any]:
    """An agent made in Python may have integers for names."""
    names = {str(name): name for name in agent.arms}
    return [names.get(text, text) for text in texts]
