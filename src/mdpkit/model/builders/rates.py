"""A draft in continuous time becomes its jump chain: where each jump goes, and how long it takes to come."""

from dataclasses import replace

import numpy as np

from mdpkit.model.draft import Draft, find_faults
from mdpkit.model.metrics import Metric
from mdpkit.model.timing import Timing, metric_of
from mdpkit.support.arrays import Floats, offsets, owners
from mdpkit.support.checks import HUGE
from mdpkit.support.errors import Problems


def jump_chain(draft: Draft) -> tuple[Draft, Timing]:
    """The `draft`, whose rates now count as frequencies and whose flows go by pair; and the times between jumps."""
    pair_of, n_pairs = owners(draft.first_outcome), len(draft.action)
    draft = replace(draft, probability=_without_diagonal(draft), counts=True)
    problems = Problems()
    find_faults(draft, problems)
    problems.check()
    flows = {name: _flow(draft, name, problems) for name in draft.by_outcome if metric_of(name)[1]}
    by_outcome = [name for name in draft.by_outcome if name not in flows]
    draft = replace(draft, amounts={**draft.amounts, **flows}, by_outcome=by_outcome)

    total = np.bincount(pair_of, np.maximum(draft.probability, 0), n_pairs).astype(float)
    limits = f"That must be 0, or from {1 / HUGE:g} to {HUGE:g}."
    problems.add(
        np.flatnonzero((total > HUGE) | ((total > 0) & (total < 1 / HUGE))),
        lambda pair: draft.fault(pair, draft.first_outcome[pair], f"the rates sum to {total[pair]:g}. {limits}"),
    )
    problems.check()
    if (still := total == 0).any():
        draft, total = _with_idle_jumps(draft, np.flatnonzero(still)), total + still
    return draft, Timing(Metric(1 / total), draft.probability[draft.probability > 0])


def _without_diagonal(draft: Draft) -> Floats:
    """The diagonal of a generator matrix is minus the sum of the other rates, and so tells nothing new."""
    rates = draft.probability
    if not (rates < 0).any():
        return rates
    pair_of = owners(draft.first_outcome)
    balance = np.bincount(pair_of, rates)[pair_of]
    is_diagonal = draft.successor == owners(draft.first_pair)[pair_of]
    return np.where(is_diagonal & (np.abs(balance) < -1e-6 * rates), 0.0, rates)


def _flow(draft: Draft, name: str, problems: Problems) -> Floats:
    """What accrues while waiting cannot depend on which jump will come."""
    amounts, pair_of = draft.amounts[name], owners(draft.first_outcome)
    flow = np.zeros(len(draft.action))
    flow[pair_of[::-1]] = amounts[::-1]
    remedy = f"It accrues while waiting, so write it alike on all. What a jump pays is lump_{metric_of(name)[0]}."

    def fault(k: int) -> str:
        cause = f"the {name} is {amounts[k]:g} here, and {flow[pair_of[k]]:g} for another outcome."
        return draft.fault(pair_of[k], k, f"{cause} {remedy}")

    problems.add(np.flatnonzero(amounts != flow[pair_of]), fault)
    return flow


def _with_idle_jumps(draft: Draft, pairs: np.ndarray) -> Draft:
    """Waiting for ever is the same as jumping to the same state now and then, for nothing."""
    places, lengths = draft.first_outcome[pairs].astype(np.intp), np.diff(draft.first_outcome)
    lengths[pairs] += 1
    amounts = dict(draft.amounts)
    for name, given in draft.amounts.items():
        if name in draft.by_outcome:
            amounts[name] = np.insert(given, places, 0.0)
        elif not metric_of(name)[1]:
            amounts[name] = given.copy()
            amounts[name][pairs] = 0
    successor = np.insert(draft.successor, places, owners(draft.first_pair)[pairs])
    rates = np.insert(draft.probability, places, 1.0)
    return replace(draft, first_outcome=offsets(lengths), successor=successor, probability=rates, amounts=amounts)
