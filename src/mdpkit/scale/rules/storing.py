"""Store the rows of a rule: all of them, or those of some pairs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpkit.model.assemble import assemble
from mdpkit.model.draft import Draft
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.labels import Labels
from mdpkit.model.metrics import Metric
from mdpkit.model.rows import average_rows, normalise_rows
from mdpkit.model.table import Table
from mdpkit.scale.blocks import CHUNK, within
from mdpkit.scale.rules.loops import Wanted
from mdpkit.scale.rules.rule import Rule
from mdpkit.scale.survey import Survey, combined
from mdpkit.support.arrays import NONE, Floats, Integers
from mdpkit.support.errors import ModelError
from mdpkit.support.memory import require_memory
from mdpkit.support.threads import in_blocks, on_threads, thread_count


class Rows(NamedTuple):
    """Rows as a rule gave them, laid end to end. Each of `amounts` goes by outcome if it `varies`, and else by pair."""

    dynamics: Dynamics
    action: Integers
    amounts: list[Floats]
    varies: list[bool]

    def metrics(self) -> list[Metric]:
        """One for each of the amounts. It must be asked for before the rows are normalised."""
        rows, found = self.dynamics, []
        for given, varies in zip(self.amounts, self.varies, strict=True):
            means = np.empty(rows.n_pairs) if varies else given
            if varies:
                in_blocks(average_rows, len(means), len(given), rows.first_outcome, rows.probability, given, means)
            found.append(Metric(means, given if varies else None))
        return found

    def normalise(self, n_states: int) -> None:
        """Divide each row by its sum, where it lies."""
        _, row, first_outcome, successor, probability, _ = self.dynamics
        given = first_outcome, successor, probability, n_states, False, successor, probability
        if any(fault != NONE for fault, _ in in_blocks(normalise_rows, len(row), len(successor), *given)):
            raise ModelError(_RANDOM)


_RANDOM = "The rule gave other outcomes the second time. It must not draw random numbers."


def bytes_to_store(survey: Survey) -> int:
    """Roughly, what the surveyed rows take."""
    varying = int(survey.varies.sum())
    return (12 + 8 * varying) * survey.transitions + (16 + 8 * len(survey.varies)) * survey.pairs


def require_room(size: float, transitions: int, what: str) -> None:
    """Raise `ModelError`, naming `what`, unless so many `transitions` can be stored in `size` bytes."""
    require_memory(size, what)
    if transitions >= NONE:
        raise ModelError(f"{what} would have {transitions:,} transitions, and at most {NONE - 1:,} fit.")


def wanted_rows(rule: Rule, wanted: Wanted, what: str) -> Rows:
    """The checked rows of the `wanted` pairs. If they do not fit, the error names them as `what`."""
    chunks = even_chunks(len(rule.states))
    surveys = on_threads(lambda chunk: combined([survey for _, survey in rule.inspect(chunk, wanted)]), chunks)
    whole = combined(surveys)
    require_room(2 * bytes_to_store(whole), whole.transitions, what)
    return laid_out(rule, chunks, surveys, wanted)


def even_chunks(n_states: int) -> list[range]:
    """For work that is much the same in every state."""
    length = min(CHUNK, max(1000, n_states // (4 * thread_count()) + 1))
    return [range(start, min(start + length, n_states)) for start in range(0, n_states, length)]


def laid_out(
    rule: Rule, chunks: Sequence[range], surveys: list[Survey], wanted: Wanted | None = None, *, checked: bool = False
) -> Rows:
    """The drafts, or the `checked` blocks. The surveys say where each chunk goes, so threads can fill in any order."""
    own, sizes = range(chunks[0].start, chunks[-1].stop), [(survey.pairs, survey.transitions) for survey in surveys]
    edges = [*(chunk.start for chunk in chunks), own.stop]
    places = dict(zip(edges, np.cumsum([(0, 0), *sizes], axis=0).tolist(), strict=True))
    pairs, outcomes = places[own.stop]
    first_pair, first_outcome = np.zeros(len(own) + 1, np.uint32), np.zeros(pairs + 1, np.uint32)
    successor, probability, action = np.empty(outcomes, np.uint32), np.empty(outcomes), np.empty(pairs, np.int64)
    varies = (np.any([survey.varies for survey in surveys], axis=0) & (not checked)).tolist()
    amounts = [np.empty(outcomes if by_outcome else pairs) for by_outcome in varies]

    def fill(chunk: range) -> None:
        (pair, k), (last_pair, last_k) = places[chunk.start], places[chunk.stop]
        for block in (rule.blocks if checked else rule.drafts)(chunk, wanted):
            rows = block.dynamics
            own_pairs, own_outcomes = slice(pair, pair := pair + rows.n_pairs), slice(k, k := k + len(rows.successor))
            if pair > last_pair or k > last_k:
                break
            first_pair[1:][within(block.states, own)] = rows.first_pair[1:] + own_pairs.start
            first_outcome[1:][own_pairs], action[own_pairs] = rows.first_outcome[1:] + own_outcomes.start, block.action
            successor[own_outcomes], probability[own_outcomes] = rows.successor, rows.probability
            for stored, given, by_outcome in zip(amounts, block.reward, varies, strict=True):
                stored[own_outcomes if by_outcome else own_pairs] = (
                    given if by_outcome or checked else given[rows.first_outcome[:-1]]
                )
        if (pair, k) != (last_pair, last_k):
            raise ModelError(_RANDOM)

    on_threads(fill, chunks)
    dynamics = Dynamics(first_pair, np.arange(pairs, dtype=np.uint32), first_outcome, successor, probability)
    return Rows(dynamics, action, amounts, varies)


def as_table(rule: Rule, rows: Rows, labels: Labels, actions: Integers) -> Table:
    """The `rows` of a `rule`, through the gate of every model. `labels` are those of its sorted `actions`."""
    first_pair, _, first_outcome, successor, probability, _ = rows.dynamics
    amounts = dict(zip(rule.headings, rows.amounts, strict=True))
    codes = np.searchsorted(actions, rows.action)
    draft = Draft(rule.states, labels, first_pair, codes, first_outcome, successor, probability, amounts)
    if rule.time != "steps":
        by_outcome = [heading for heading, varies in zip(rule.headings, rows.varies, strict=True) if varies]
        return assemble(replace(draft, by_outcome=by_outcome, time=rule.time))
    # Left to the draft, the amounts would be copied in search of impossible outcomes. There are none.
    metrics = dict(zip(rule.headings, rows.metrics(), strict=True))
    draft.amounts = {name: metric.by_pair for name, metric in metrics.items()}
    return replace(assemble(draft), metrics=metrics)
