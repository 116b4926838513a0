"""A good policy within the limits that never chooses at random. The best one is NP-hard to find (Feinberg, 2000)."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product

import numpy as np

from mdpkit.analysis.limits.generation import Generation, Optimum, Unreachable
from mdpkit.analysis.limits.mixing import candidates, random_sites
from mdpkit.analysis.limits.occupancy import Column, Occupancy
from mdpkit.model.policies.decision_rules import DecisionRule
from mdpkit.support.arrays import NONE, Floats

_MOST_WORK = 2e6
"""What each stage may spend on trying rules, as the sum of the `work` of their columns."""
_LEAST_TRIES, _MOST_TIGHTENINGS = 4, 6


def best_deterministic(
    search: Generation, optimum: Optimum, floors: Floats, allowed: Floats, occupancy: Occupancy
) -> Column | None:
    """Round the best random policy, under higher floors if need be, and then try changing one choice at a time."""
    tries = max(_LEAST_TRIES, int(_MOST_WORK / occupancy.work))

    def shortfall(column: Column) -> Floats:
        return np.asarray(np.maximum(floors - 0.01 * allowed[1:] - column.totals[1:], 0))

    def rank(column: Column) -> tuple[float, float]:
        return float((shortfall(column) / np.maximum(allowed[1:], 1e-100)).sum()), -column.totals[0]

    best, raised = min(search.columns, key=rank), floors
    with suppress(Unreachable):
        for turn in range(_MOST_TIGHTENINGS):
            rule = next(candidates(optimum, raised, allowed, occupancy))
            rounded = min(map(occupancy.column, islice(_roundings(rule), tries)), key=rank)
            best = min(best, rounded, *search.columns, key=rank)
            if not shortfall(rounded).any() or not np.isfinite(rounded.totals).all():
                break
            raised = raised + 2**turn * shortfall(rounded)
            optimum = search.optimum(raised)

    while tries > 0:
        before = best
        for rule in islice(_changes(before, occupancy), tries):
            best, tries = min(best, occupancy.column(rule), key=rank), tries - 1
        if best is before:
            break
    return None if shortfall(best).any() else best


def _roundings(rule: DecisionRule) -> Iterator[DecisionRule]:
    sites = random_sites(rule)
    for chosen in product(*(rule.options(site)[0] for site in sites.tolist())):
        action = rule.action.copy()
        action[sites] = chosen
        yield DecisionRule(action)


def _changes(column: Column, occupancy: Occupancy) -> Iterator[DecisionRule]:
    """The rules that differ at one site where the policy goes, the most visited first."""
    sites = np.flatnonzero((column.presence > 0) & (column.rule.action != NONE))
    for site in sites[np.argsort(-column.presence[sites], kind="stable")]:
        for code in occupancy.actions(int(site)):
            if code != column.rule.action[site]:
                action = column.rule.action.copy()
                action[site] = code
                yield DecisionRule(action)
