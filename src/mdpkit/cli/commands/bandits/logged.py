"""`mdpkit bandits estimate`."""

from math import inf
from typing import Annotated, Any

from typer import Argument, Option

from mdpkit import bandits
from mdpkit.cli import terminal
from mdpkit.cli.commands.bandits import shared
from mdpkit.cli.options import parse_columns
from mdpkit.support.errors import ModelError

_POLICY = (
    "An arm that is always chosen; ARM=PROBABILITY, once for each arm; or uniform, over the arms in the log. "
    "Without it, the log's target column gives the policy's probability of each row's arm."
)
_RANGE = "The least and greatest possible rewards. [default: 0 1 for clicks, and otherwise judged from the log]"


def estimate(
    log: Annotated[str, Argument(help="A table with the columns arm, reward and propensity.")],
    policy: Annotated[list[str] | None, Option(help=_POLICY)] = None,
    confidence: Annotated[float, Option(help="The level of the intervals.")] = 0.95,
    reward_range: Annotated[tuple[float, float], Option(help=_RANGE, show_default=False)] = (-inf, inf),
    columns: shared.ColumnsOption = None,
    sheet: shared.SheetOption = None,
    encoding: shared.EncodingOption = None,
    format: shared.FormatOption = shared.Format.table,
) -> None:
    """Estimate a policy's mean reward from the log of another.

    Try: mdpkit bandits estimate log.csv --policy red=0.9 --policy blue=0.1
    """
    past = bandits.read_log(log, columns=parse_columns(columns), sheet=sheet, encoding=encoding)
    if past.propensities is None:
        raise ModelError(f"{log} has no propensity column. Name it with --columns propensity=HEADING.")
    arms = {str(arm): arm for arm in set(past.arms)}
    target = _policy(policy, arms) if policy else past.targets
    if target is None:
        raise ModelError("Say which policy to judge, as in --policy uniform, or add a target column to the log.")
    value = bandits.estimate_value(
        target,
        arms=past.arms,
        rewards=past.rewards,
        propensities=past.propensities,
        confidence=confidence,
        reward_range=reward_range,
    )
    terminal.note(
        f"{value.rows:,} rows, {len(arms):,} arms. The weights average {value.mean_weight:.4g}, "
        f"and reach {value.largest_weight:.4g}. The intervals are at {100 * confidence:g}%."
    )
    estimates = {"inverse propensity": value.inverse_propensity, "self-normalised": value.self_normalised}
    rows = [(method, *each, value.effective_sample_size) for method, each in estimates.items()]
    shared.show(format, ["method", "value", "lower", "upper", "effective_sample_size"], rows, names=["method"])


def _policy(texts: list[str], arms: dict[str, Any]) -> dict[Any, float]:
    if texts == ["uniform"] and "uniform" not in arms:
        return dict.fromkeys(arms.values(), 1 / len(arms))
    policy: dict[Any, float] = {}
    for text in texts:
        name, chance = (text, "1") if text in arms or "=" not in text else text.rsplit("=", 1)
        if (arm := arms.get(name, name)) in policy:
            raise ModelError(f"The policy names {name!r} twice.")
        policy[arm] = shared.number(chance, text)
    return policy
