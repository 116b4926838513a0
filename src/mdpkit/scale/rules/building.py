"""`MDP.from_rule`: share out the states, check every row, and store the table if it fits."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpkit.model.builders.functions import Actions
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.model.start import start_chances, start_distribution
from mdpkit.model.table import RowSource
from mdpkit.model.timing import time_of
from mdpkit.planning.task import SPREAD
from mdpkit.scale.blocks import CHUNK, Block, StoredBlocks, cut
from mdpkit.scale.gpu.device import Gpu, cupy_with_gpu
from mdpkit.scale.gpu.operator import gpu_operator
from mdpkit.scale.hashing import hash_of
from mdpkit.scale.operator import ShardOperator
from mdpkit.scale.partition import Inspect, Partition, shared_among, surveyed
from mdpkit.scale.rules.after import Decision, Tally, TwoStages
from mdpkit.scale.rules.operator import AfterStateOperator, RuleOperator
from mdpkit.scale.rules.rule import Rule
from mdpkit.scale.rules.source import Measured, RuleRows
from mdpkit.scale.rules.space import Ranges, Space
from mdpkit.scale.rules.storing import as_table, bytes_to_store, laid_out, require_room
from mdpkit.scale.survey import Survey, combined, sizes_of
from mdpkit.support.arrays import NONE, Floats, Integers
from mdpkit.support.communicator import current_communicator
from mdpkit.support.errors import ModelError
from mdpkit.support.memory import require_memory, total_memory

STORED_SHARE = 0.25
"""Of the memory. Building and solving take more than the table itself."""

MOST_STORED_WITH_AFTER_STATES = 5e8
"""Bytes. Without a table such a model is solved about as fast, so a large one is not worth its memory."""

_ASKED_FOR = "The table that store=True asks for"


def model_from_rule(
    actions: Actions,
    outcomes: Callable[..., Any],
    after: Callable[..., Any] | None,
    *,
    ranges: Ranges,
    after_ranges: Ranges | None,
    start: Any,
    headings: tuple[str, ...],
    rates: bool,
    store: bool | None,
    device: str,
) -> MDP:
    """See `MDP.from_rule`."""
    ranks = current_communicator.get()
    _require_fit(headings, time_of(headings, rates=rates), store, device, has_after=after is not None)
    if after is None and after_ranges is not None:
        raise ModelError(
            "after_ranges are those of the after-states. Give the function `after` too, or leave them out."
        )
    cupy, space = cupy_with_gpu() if device == "gpu" else None, Space(ranges)
    require_memory(48 * len(space.labels) * (ranks.rank == 0), f"A solution for {len(space.labels):,} states")
    distribution = None if start is None else start_distribution(space.labels, start_chances(start))
    if ranks.rank == 0:
        logging.getLogger("mdpkit").info("Compiling the rule. It takes a few seconds, in every run.")
    if after is None:
        return MDP(
            _in_one_stage(Rule(actions, outcomes, space, headings, rates=rates), store, cupy), start=distribution
        )
    target = space if after_ranges is None else Space(after_ranges, "after_ranges")
    decision = Decision(actions, after, space, headings, target=target)
    return MDP(_in_two_stages(decision, outcomes, store), start=distribution)


def _require_fit(headings: tuple[str, ...], time: str, store: bool | None, device: str, *, has_after: bool) -> None:
    """Refuse, before compiling, the options that do not go together."""
    on_ranks = current_communicator.get().size > 1
    if device not in ("cpu", "gpu"):
        raise ModelError(f'device is {device!r}. It must be "cpu" or "gpu".')
    if device == "gpu" and (store or on_ranks):
        raise ModelError('device="gpu" works in one process and with no table. Leave out store=True and mpiexec.')
    feature = time if time != "steps" else "several metrics" if headings[1:] else "after-states" if has_after else None
    if feature and (device == "gpu" or on_ranks):
        where, remedy = ("on several ranks", "mpiexec") if on_ranks else ("on a GPU", 'device="gpu"')
        raise ModelError(f"A rule with {feature} cannot be solved {where}. Leave out {remedy}.")
    if time != "steps" and has_after:
        raise ModelError(f"After-states do not go with {time}. Give outcomes(state, action), and leave out `after`.")
    if time != "steps" and store is not None and not store:
        raise ModelError(f"A rule with {time} needs a stored table. Leave out store=False.")


def _in_one_stage(rule: Rule, store: bool | None, cupy: Any) -> RowSource:
    gpu, hashes = cupy and Gpu(cupy, rule), []

    def inspect(chunk: range) -> Iterator[tuple[Block, Survey]]:
        for block, survey in rule.inspect(chunk):
            if gpu:
                hashes.append(hash_of(block._replace(reward=block.reward[0])))
            yield block, survey

    partition = _surveyed(rule, inspect, CHUNK)
    labels, is_alone = Labels(partition.whole.actions.tolist()), partition.communicator.size == 1
    new_operator: Any = RuleOperator
    if gpu:
        gpu.rows_hash, new_operator = sum(hashes) % 2**64, partial(gpu_operator, gpu)
    elif _will_store(partition, rule.time, store):
        rows = laid_out(rule, partition.chunks, partition.surveys, checked=not is_alone)
        if is_alone:
            return as_table(rule, rows, labels, partition.whole.actions)
        shard = StoredBlocks(Block(partition.own, rows.dynamics, rows.amounts[0], rows.action))
        partition, new_operator = replace(partition, source=shard), ShardOperator
    given = partition, rule.states, labels, new_operator, Measured(rule).block, rule.headings
    return RuleRows(*given, rule=rule, can_weigh=is_alone and not gpu)


def _in_two_stages(decision: Decision, outcomes: Callable[..., Any], store: bool | None) -> RowSource:
    tally = Tally(decision)
    partition = _surveyed(decision, tally.inspect, 16 * CHUNK)
    rule, whole = TwoStages(decision, outcomes, tally.total()), partition.whole
    labels, size = Labels(whole.actions.tolist()), rule.bytes_to_store(whole.pairs, rule.transitions)
    if store is None:
        store = rule.transitions < NONE and size <= min(MOST_STORED_WITH_AFTER_STATES, STORED_SHARE * total_memory())
    if store:
        require_room(size, rule.transitions, _ASKED_FOR)
        return rule.as_table(laid_out(decision, partition.chunks, partition.surveys), labels, whole.actions, _ASKED_FOR)
    sizes = tuple(own.plus(sizes_of(later.by_pair)) for own, later in zip(whole.sizes, rule.metrics, strict=True))
    whole = whole._replace(transitions=rule.transitions, longest_row=rule.chance.longest_row(), sizes=sizes)
    partition = replace(partition, source=Measured(rule), whole=whole)
    return RuleRows(partition, rule.states, labels, AfterStateOperator, None, rule.headings, rule=rule, can_weigh=True)


def _surveyed(rule: Rule, inspect: Inspect, chunk_work: int) -> Partition:
    ranks, (marks, work_before) = current_communicator.get(), _estimated_work(rule)
    owned = shared_among(ranks, len(rule.states), marks, work_before)
    chunks = cut(owned[ranks.rank], marks, work_before, int(work_before[-1] / ranks.size / chunk_work) + 1)
    partition = surveyed(Measured(rule), inspect, ranks, owned, chunks)
    rule.require_as_written()
    return partition


def _estimated_work(rule: Rule) -> tuple[Integers, Floats]:
    """The edges of some stretches of states, and the work before each, judged by one state from every stretch."""
    marks = np.unique(np.linspace(0, len(rule.states), 1025).astype(int))
    lengths = np.diff(marks)
    tried = marks[:-1] + (SPREAD[: len(lengths)] * lengths).astype(int)
    samples = (next(rule.drafts(range(state, state + 1))) for state in tried.tolist())
    work = [1 + len(sample.action) + len(sample.dynamics.successor) for sample in samples]
    return marks, np.append(0.0, np.cumsum(lengths * np.array(work, float)))


def _will_store(partition: Partition, time: str, store: bool | None) -> bool:
    own, ranks = combined(partition.surveys), partition.communicator
    own = own._replace(varies=own.varies & (ranks.size == 1))
    size = (bytes_to_store(own) + 4 * len(partition.own)) * ranks.neighbours
    if store is None and time == "steps":
        return all(ranks.allgather(own.transitions < NONE and size <= STORED_SHARE * total_memory()))
    if store or time != "steps":
        require_room(size, own.transitions, _ASKED_FOR if store else f"The table that a rule with {time} needs")
        return True
    return False
