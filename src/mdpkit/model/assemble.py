"""The gate that every builder passes through: validate once, and store in the one layout."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdpkit.arrays import NONE, Floats, Indices, Integers, offsets, ranges
from mdpkit.errors import ModelError
from mdpkit.model import rows
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.labels import Labels
from mdpkit.threads import in_blocks

LARGEST_REWARD = 1e250
"""Leaves room for values, and for the exact products of the certificate, below the largest float."""


@dataclass(frozen=True)
class Draft:
    """A model as a builder lays it out, not yet checked: pairs sorted by state, and a row for each pair.

    `rewards` has an entry for each outcome if `rewards_by_outcome`, and otherwise for each pair. The outcome arrays
    are copied if they are `borrowed` from the caller; all other arrays become the model's own. `locate` names the
    place of an outcome in its source, such as "model.csv, line 7".
    """

    states: Labels
    actions: Labels
    first_pair: Indices
    action: Integers
    first_outcome: Indices
    successor: Indices
    probability: Floats
    rewards: Floats
    rewards_by_outcome: bool = False
    borrowed: bool = False
    rescale: bool = False
    locate: Callable[[int], str] | None = None

    def error(self, pair: int, outcome: int, cause: str) -> ModelError:
        state = self.states[int(np.searchsorted(self.first_pair, pair, "right")) - 1]
        source = f"{self.locate(outcome)}: " if self.locate else ""
        return ModelError(f"{source}state {state!r}, action {self.actions[self.action[pair]]!r}: {cause}")


class Stored(NamedTuple):
    dynamics: Dynamics
    rewards: Floats
    outcome_rewards: Floats | None


def assemble(draft: Draft) -> Stored:
    """Check `draft` and store it, in time linear in its size."""
    if len(draft.action) == 0:
        raise ModelError("The model has no transitions. Give at least one state an action.")
    if len(draft.probability) >= NONE:
        raise ModelError(f"The model has {len(draft.probability):,} transitions; at most {NONE - 1:,} fit.")
    rewards, outcome_rewards = _expected_rewards(draft)
    return Stored(_dynamics(draft), rewards, outcome_rewards)


def _expected_rewards(draft: Draft) -> tuple[Floats, Floats | None]:
    given = draft.rewards
    if given.size and not (given.min() >= -LARGEST_REWARD and given.max() <= LARGEST_REWARD):
        raise _reward_error(draft, int(np.argmin(np.abs(given) <= LARGEST_REWARD)))
    if not draft.rewards_by_outcome:
        return given, None
    means = np.empty(len(draft.action))
    varied = in_blocks(rows.average_rows, len(means), len(given), draft.first_outcome, draft.probability, given, means)
    return means, given[draft.probability > 0] if any(varied) else None


def _reward_error(draft: Draft, place: int) -> ModelError:
    if draft.rewards_by_outcome:
        pair, outcome = int(np.searchsorted(draft.first_outcome, place, "right")) - 1, place
    else:
        pair, outcome = place, int(draft.first_outcome[place])
    remedy = f"Rewards must be finite, and at most {LARGEST_REWARD:g} in size; to forbid an action, leave it out."
    return draft.error(pair, outcome, f"the reward is {draft.rewards[place]}. {remedy}")


def _dynamics(draft: Draft) -> Dynamics:
    first_outcome, successor, probability = draft.first_outcome, draft.successor, draft.probability
    row, source = _distinct_rows(draft)
    if len(source) < len(row):
        lengths = first_outcome[source + 1] - first_outcome[source]
        places = ranges(first_outcome[source], lengths)
        first_outcome, successor, probability = offsets(lengths), successor[places], probability[places]
    stored = successor, probability
    if draft.borrowed and len(source) == len(row):
        first_outcome, stored = first_outcome.copy(), (np.empty_like(successor), np.empty_like(probability))

    given = first_outcome, successor, probability, len(draft.states), draft.rescale
    faults, zeros = zip(*in_blocks(rows.normalise_rows, len(source), len(successor), *given, *stored), strict=True)
    if min(faults) != NONE:
        raise _row_error(draft, int(source[min(faults)]))
    successor, probability = stored
    if any(zeros):
        kept = probability > 0
        first_outcome, successor, probability = (
            offsets(kept)[first_outcome],
            successor[kept],
            probability[kept],
        )
    return Dynamics(draft.first_pair, row, first_outcome, successor, probability)


def _distinct_rows(draft: Draft) -> tuple[Indices, Indices]:
    """Each pair's row, and a pair for each row. Rows are shared only where that leaves at most an eighth."""
    n_pairs = len(draft.action)
    if n_pairs >= 1000:
        row, source = np.empty(n_pairs, np.uint32), np.empty(n_pairs // 8, np.uint32)
        slots = np.full(2 << len(source).bit_length(), NONE, np.uint32)
        if count := rows.share_rows(draft.first_outcome, draft.successor, draft.probability, slots, row, source):
            return row, source[:count]
    row = np.arange(n_pairs, dtype=np.uint32)
    return row, row


def _row_error(draft: Draft, pair: int) -> ModelError:
    outcomes = range(draft.first_outcome[pair], draft.first_outcome[pair + 1])
    for outcome in outcomes:
        if draft.successor[outcome] >= len(draft.states):
            cause = f"the next state {draft.successor[outcome]} is not among the {len(draft.states):,} states."
            return draft.error(pair, outcome, cause)
        if not 0 <= (chance := draft.probability[outcome]) < np.inf:
            cause = f"the probability of moving to {draft.states[draft.successor[outcome]]!r} is {chance}."
            return draft.error(pair, outcome, f"{cause} It must be a number from 0 to 1.")
    total = draft.probability[outcomes.start : outcomes.stop].sum()
    cause = f"the probabilities sum to {total:.12g}, not 1. Correct them, or add the missing outcome."
    return draft.error(pair, outcomes.start, cause)
