"""The gate that every builder passes through: validate once, and store in the one layout."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np

from mdpkit.model import rows
from mdpkit.model.choices import Choices
from mdpkit.model.dynamics import LONG_ROW, Dynamics
from mdpkit.model.labels import Labels, outline
from mdpkit.model.table import Metric, Table
from mdpkit.support.arrays import NONE, Flags, Floats, Indices, Integers, offsets, owners, ranges
from mdpkit.support.compiler import LARGEST_INTERPRETED_ARRAY
from mdpkit.support.errors import ModelError, Problems
from mdpkit.support.options import option
from mdpkit.support.threads import in_blocks

LARGEST_REWARD = 1e250
"""Leaves room for values, and for the exact products of the certificate, below the largest float."""


@dataclass(slots=True)
class Draft:
    """A model as a builder lays it out, not yet checked: pairs sorted by state, and a row for each pair.

    `rewards` has an entry for each outcome if `rewards_by_outcome`, and otherwise for each pair. The outcome arrays
    are copied if they are `borrowed` from the caller; all other arrays become the model's own. `locate` names the
    place of an outcome in its source, such as "model.csv, line 7".

    With `rescale`, a row may be rounded or in percent. If the probabilities are `counts`, it may have any sum.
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
    counts: bool = False

    def fault(self, pair: int, outcome: int, cause: str) -> str:
        """A message that puts `cause` at this `outcome` of this `pair`."""
        state = self.states[int(np.searchsorted(self.first_pair, pair, "right")) - 1]
        source = f"{self.locate(outcome)}: " if self.locate else ""
        return f"{source}state {state!r}, action {self.actions[self.action[pair]]!r}: {cause}"


def assemble(draft: Draft, *, costs: bool = False, unchosen: str | None = None) -> Table:
    """Check `draft` and store it, in linear time. Its rewards may be `costs`. For `unchosen`, see `Table`."""
    if len(draft.action) == 0:
        raise ModelError("The model has no transitions. Give at least one state an action.")
    if len(draft.probability) >= NONE:
        raise ModelError(f"The model has {len(draft.probability):,} transitions; at most {NONE - 1:,} fit.")
    if draft.rescale and not _sums(draft).fit.all():
        _refuse(draft)
    metric = Metric("cost" if costs else "reward", *_expected_rewards(draft))
    action = draft.action.astype(np.min_scalar_type(len(draft.actions)), copy=False)
    return Table(Choices(draft.states, draft.actions, draft.first_pair, action), _dynamics(draft), metric, unchosen)


def _expected_rewards(draft: Draft) -> tuple[Floats, Floats | None]:
    given = draft.rewards
    if not rows.all_within(given, LARGEST_REWARD):
        _refuse(draft)
    if not draft.rewards_by_outcome:
        return given, None
    means = np.empty(len(draft.action))
    varied = in_blocks(rows.average_rows, len(means), len(given), draft.first_outcome, draft.probability, given, means)
    if not any(varied):
        return means, None
    return means, given.copy() if draft.probability.min() > 0 else given[draft.probability > 0]


def _dynamics(draft: Draft) -> Dynamics:
    first_outcome, successor, probability = draft.first_outcome, draft.successor, draft.probability
    row, source = _distinct_rows(draft)
    if len(source) < len(row):
        lengths = first_outcome[source + 1] - first_outcome[source]
        places = ranges(first_outcome[source], lengths)
        first_outcome, successor, probability = offsets(lengths), successor[places], probability[places]
    given = first_outcome, successor, probability, len(draft.states), draft.rescale or draft.counts
    stored = successor, probability
    if draft.borrowed and len(source) == len(row):
        first_outcome = first_outcome.copy()
        stored = successor, probability = np.empty_like(successor), np.empty_like(probability)
    zeros = 0
    for fault, found in in_blocks(rows.normalise_rows, len(source), len(successor), *given, *stored):
        if fault != NONE:
            _refuse(draft)
        zeros += found
    if zeros:
        kept = probability > 0
        first_outcome, successor, probability = (
            offsets(kept)[first_outcome],
            successor[kept],
            probability[kept],
        )
    ascending = len(successor) > max(LARGEST_INTERPRETED_ARRAY, LONG_ROW * len(source)) and all(
        in_blocks(rows.all_ascend, len(source), len(successor) / 4, first_outcome, successor)
    )
    return Dynamics(draft.first_pair, row, first_outcome, successor, probability, ascending)


def _distinct_rows(draft: Draft) -> tuple[Indices, Indices]:
    """Each pair's row, and a pair for each row. Rows are shared only where that leaves at most an eighth."""
    n_pairs = len(draft.action)
    if n_pairs >= 1000:
        row, (source, follower) = np.empty(n_pairs, np.uint32), np.zeros((2, n_pairs // 8), np.uint32)
        slots, bits = np.full(2 << len(source).bit_length(), NONE, np.uint32), draft.probability.view(np.uint64)
        if count := rows.share_rows(draft.first_outcome, draft.successor, bits, slots, row, source, follower):
            return row, source[:count]
    row = np.arange(n_pairs, dtype=np.uint32)
    return row, row


def _refuse(draft: Draft) -> NoReturn:
    problems = Problems()
    find_faults(draft, problems)
    problems.check()
    raise ModelError("A pair's probabilities are only just too far from a sum of 1. Give them more digits.")


def find_faults(draft: Draft, problems: Problems, *, nan_is_known: bool = False) -> None:
    """Add all that is wrong with the numbers of `draft` to `problems`, which already has each NaN if `nan_is_known`.

    This is slower than the checks that find whether anything is wrong.
    """
    chance, successor, pair_of = draft.probability, draft.successor, owners(draft.first_outcome)

    def at_outcomes(faulty: Flags, cause: Callable[[int], str]) -> None:
        problems.add(np.flatnonzero(faulty), lambda k: draft.fault(pair_of[k], k, cause(k)))

    def at_pairs(faulty: Flags, cause: Callable[[int], str]) -> None:
        problems.add(np.flatnonzero(faulty), lambda pair: draft.fault(pair, draft.first_outcome[pair], cause(pair)))

    def known(numbers: Floats) -> Flags:
        return ~np.isfinite(numbers) & nan_is_known

    lost, sound = successor >= len(draft.states), (chance >= -rows.RESIDUE) & (chance < np.inf)
    at_outcomes(lost, lambda k: f"the next state {successor[k]} is not among the {len(draft.states):,} states.")
    at_outcomes(
        ~sound & ~lost & ~known(chance),
        lambda k: (
            f"the probability of moving to {draft.states[successor[k]]!r} is {chance[k]}. It must be from 0 to 1."
        ),
    )
    sums, unsound = _sums(draft), np.bincount(pair_of, ~sound, len(draft.action))
    at_pairs(
        ~sums.fit & (unsound == 0),
        lambda pair: f"the probabilities sum to {sums.total[pair]:.12g}, not 1. {_remedy(draft, pair, sums)}",
    )
    limits = f"Rewards must be finite, and at most {LARGEST_REWARD:g} in size; to forbid an action, leave it out."
    (at_outcomes if draft.rewards_by_outcome else at_pairs)(
        ~(np.abs(draft.rewards) <= LARGEST_REWARD) & ~known(draft.rewards),
        lambda place: f"the reward is {draft.rewards[place]}. {limits}",
    )


class _Sums(NamedTuple):
    total: Floats
    fit: Flags
    rescalable: Flags
    """Whether cutting each probability to two decimals, or to a whole percentage, can explain the total."""


def _sums(draft: Draft) -> _Sums:
    pair_of = owners(draft.first_outcome)
    total = np.bincount(pair_of, draft.probability, len(draft.action)).astype(float)
    outcomes = np.bincount(pair_of, draft.probability > 0, len(draft.action))
    rescalable = np.minimum(abs(total - 1), abs(total / 100 - 1)) <= np.minimum(0.01 * outcomes, 0.05) + 1e-12
    if draft.counts:
        return _Sums(total, (total > 0) & (total < np.inf), rescalable)
    near_one = abs(total - 1) <= np.minimum(5e-7 * outcomes, 1e-5) + 1e-15
    return _Sums(total, rescalable if draft.rescale else near_one, rescalable)


def _remedy(draft: Draft, pair: int, sums: _Sums) -> str:
    state = int(np.searchsorted(draft.first_pair, pair, "right")) - 1
    own = draft.actions[draft.action[pair]]
    for other in draft.actions.take(draft.action[draft.first_pair[state] : draft.first_pair[state + 1]][:1000]):
        if other != own and outline(str(other)) == outline(str(own)):
            return f"The state also has the action {other!r}; if they are one, spell them alike."
    if sums.rescalable[pair] and draft.locate:
        return f"Correct them or, if they are rounded or percentages, use {option('rescale', True)}."
    if draft.rescale:
        return "Only sums near 1 or 100 are rescaled. Frequencies go in a column 'count', and rates are not supported."
    return "Correct them, or add the missing outcome."
