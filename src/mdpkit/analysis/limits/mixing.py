"""Turn a mixture of policies into one policy, which is random at no more sites than there are limits."""

from collections.abc import Iterator

import numpy as np

from mdpkit.analysis.limits.generation import Optimum
from mdpkit.analysis.limits.master import linear_program
from mdpkit.analysis.limits.occupancy import Column, Occupancy, mixed
from mdpkit.model.policies.decision_rules import DecisionRule
from mdpkit.support.arrays import NONE, Floats, Integers

_BATCH = 40
"""The random sites that one small linear program settles."""
_MOST_WORK = 5e8
"""The most that those programs may cost, as the sum of the `work` of their columns."""
_RARELY = 1e-8, 1e-11
"""The shares of the time that a policy may spend on getting from one of its classes to another."""


def candidates(optimum: Optimum, floors: Floats, allowed: Floats, occupancy: Occupancy) -> Iterator[DecisionRule]:
    """Rules that should do as well as the `optimum`, to within what is `allowed` of each criterion; simplest first."""
    columns, weights = optimum.columns, optimum.weights
    least = np.append(optimum.upper - 0.7 * allowed[0], floors - 0.01 * allowed[1:])
    if len(columns) == 2:
        columns, weights = neighbours(optimum, floors, allowed, occupancy)
    yield from (column.rule for column in columns if (column.totals >= least).all())
    if len(columns) > 1:
        yield at_vertex(mixed(columns, weights), floors, allowed, occupancy)
    if len(columns) == 2:
        yield at_vertex(mixed(optimum.columns, optimum.weights), floors, allowed, occupancy)
    yield mixed(optimum.columns, optimum.weights)


def wandering(optimum: Optimum, occupancy: Occupancy, uniform: DecisionRule) -> Iterator[DecisionRule]:
    """Under `Average`, the mixture with a trace of a policy that goes everywhere, which joins its classes."""
    evenly = [column._replace(decisions=np.ones(len(uniform.action))) for column in optimum.columns]
    for rule in mixed(evenly, np.ones(len(evenly))), uniform:
        everywhere = occupancy.column(rule)
        yield from (mixed([*optimum.columns, everywhere], np.append(optimum.weights, share)) for share in _RARELY)


def neighbours(optimum: Optimum, floors: Floats, allowed: Floats, occupancy: Occupancy) -> tuple[list[Column], Floats]:
    """For a mixture of two policies, two between them that differ at one site and still straddle the tight limit."""
    limit = int(np.argmin(np.abs(optimum.totals[1:] - floors) / allowed[1:] + np.isclose(_spread(optimum), 0) * 1e300))
    floor, place = floors[limit], limit + 1
    below, above = sorted(optimum.columns, key=lambda column: column.totals[place])
    if not below.totals[place] < floor <= above.totals[place]:
        return optimum.columns, optimum.weights
    while True:
        share = (floor - below.totals[place]) / (above.totals[place] - below.totals[place])
        presence = np.minimum(below.presence, above.presence)
        sites = np.flatnonzero((below.rule.action != above.rule.action) & (presence > 0))
        if len(sites) <= 1 or above.totals[place] - below.totals[place] <= 0.01 * allowed[place]:
            break
        sites = sites[np.argsort(-presence[sites], kind="stable")]
        passed = np.cumsum(presence[sites])
        aim = np.clip(0.5, 1.3 * share - 0.32, 1.3 * share + 0.02)  # Overshoot, to drop the farther policy.
        count = np.clip(np.searchsorted(passed, aim * passed[-1]), 1, len(sites) - 1)
        action = np.where(below.presence > 0, below.rule.action, above.rule.action)
        action[sites[:count]] = above.rule.action[sites[:count]]
        below = below._replace(rule=DecisionRule(np.where(below.presence > 0, below.rule.action, action)))
        above = above._replace(rule=DecisionRule(np.where(above.presence > 0, above.rule.action, action)))
        between = occupancy.column(DecisionRule(action))
        if not np.isfinite(between.totals).all():
            break
        below, above = (between, above) if between.totals[place] < floor else (below, between)
    return [below, above], np.array([1 - share, share])


def random_sites(rule: DecisionRule) -> Integers:
    """Where `rule` has several actions."""
    return np.flatnonzero(np.diff(rule.mixture.first) > 1) if rule.mixture else np.empty(0, int)


def at_vertex(rule: DecisionRule, floors: Floats, allowed: Floats, occupancy: Occupancy) -> DecisionRule:
    """A rule that does as well with fewer random choices, unless finding it is too dear."""
    while (extra := _extra_choices(rule)) > len(floors) and extra * occupancy.work <= _MOST_WORK:
        simpler = _settled(rule, random_sites(rule)[: _BATCH + len(floors)], floors, allowed, occupancy)
        if _extra_choices(simpler) >= extra:
            break
        rule = simpler
    return rule


def _extra_choices(rule: DecisionRule) -> int:
    return len(rule.mixture.action) - int(np.count_nonzero(rule.action != NONE)) if rule.mixture else 0


def _spread(optimum: Optimum) -> Floats:
    """How much the limited criteria differ between the columns, as a share of their size."""
    totals = np.array([column.totals[1:] for column in optimum.columns])
    return np.asarray(np.ptp(totals, axis=0) / (np.abs(totals).max(axis=0) + 1e-300))


def _settled(
    rule: DecisionRule, batch: Integers, floors: Floats, allowed: Floats, occupancy: Occupancy
) -> DecisionRule:
    """Choose anew among the rule's actions at the sites in `batch`.

    How often the likeliest are taken there, and every criterion, is an affine function of how often the others are.
    One column for each of those gives the function, and a vertex has no more of them in use than there are limits.
    """
    sites, codes, chances = rule.entries()
    entries = np.flatnonzero(np.isin(sites, batch))
    is_other = codes[entries] != rule.action[sites[entries]]

    def with_chances(own: Floats) -> DecisionRule:
        changed = np.nan_to_num(chances)
        changed[entries] = own
        return DecisionRule.from_entries(len(rule.action), sites, codes, changed)

    column = occupancy.column(rule)
    scale = np.maximum(column.presence[sites[entries]], 1e-300)

    def figures(own: Floats) -> Floats:
        found = occupancy.column(with_chances(own))
        return np.append(own * found.presence[sites[entries]] / scale, found.totals)

    base, before = chances[entries], np.append(chances[entries], column.totals)
    tilts = (np.where(sites[entries] == sites[one], (base + (entries == one)) / 2, base) for one in entries[is_other])
    changes = np.column_stack([figures(tilted) - before for tilted in tilts])
    if not np.isfinite(changes).all():
        return rule
    slopes = changes @ np.linalg.pinv(changes[: len(entries)][is_other])
    at_zero = before - slopes @ base[is_other]
    at_zero[len(entries) + 1 :] -= np.minimum(floors, column.totals[1:])
    units = np.append(
        np.ones(len(entries)), np.maximum(1e5 * allowed, 1e-6 * np.abs(slopes[len(entries) :]).max(axis=1))
    )
    slopes, at_zero, kept = (
        slopes / units[:, None],
        at_zero / units,
        np.r_[~is_other, False, np.ones(len(floors), bool)],
    )
    if not (found := linear_program(-slopes[len(entries)], -slopes[kept], at_zero[kept])):
        return rule
    flows = (at_zero + slopes @ found.x)[: len(entries)]
    flows[flows < 1e-11] = 0
    is_left = np.bincount(sites[entries], flows)[sites[entries]] == 0
    return with_chances(np.where(is_left, ~is_other, flows))
