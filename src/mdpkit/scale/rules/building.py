"""`MDP.from_rule`: share out the states, check every row, and store the table if it fits."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpkit.model.assemble import assemble
from mdpkit.model.builders.functions import Actions, Outcomes
from mdpkit.model.draft import Draft
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.labels import Labels
from mdpkit.model.mdp import MDP
from mdpkit.model.metrics import Metric
from mdpkit.model.rows import average_rows
from mdpkit.model.start import start_chances, start_distribution
from mdpkit.planning.task import SPREAD
from mdpkit.scale.blocks import CHUNK, Block, StoredBlocks, cut, within
from mdpkit.scale.gpu.device import Gpu, cupy_with_gpu
from mdpkit.scale.gpu.operator import gpu_operator
from mdpkit.scale.hashing import hash_of
from mdpkit.scale.operator import ShardOperator
from mdpkit.scale.partition import Partition, shared_among, surveyed
from mdpkit.scale.rules.operator import RuleOperator
from mdpkit.scale.rules.rule import Ranges, Rule
from mdpkit.scale.source import BlockRows
from mdpkit.scale.survey import Survey, combined, survey_block
from mdpkit.support.arrays import NONE, Floats, Integers
from mdpkit.support.communicator import current_communicator
from mdpkit.support.errors import ModelError
from mdpkit.support.memory import require_memory, total_memory
from mdpkit.support.threads import in_blocks, on_threads

STORED_SHARE = 0.25
"""Of the memory. Building and solving take more than the table itself."""


def model_from_rule(
    actions: Actions, outcomes: Outcomes, ranges: Ranges, start: Any, store: bool | None, device: str
) -> MDP:
    """See `MDP.from_rule`."""
    ranks = current_communicator.get()
    if device not in ("cpu", "gpu"):
        raise ModelError(f'device is {device!r}. It must be "cpu" or "gpu".')
    if device == "gpu" and (store or ranks.size > 1):
        raise ModelError('device="gpu" works in one process and with no table. Leave out store=True and mpiexec.')
    cupy = cupy_with_gpu() if device == "gpu" else None
    if ranks.rank == 0:
        logging.getLogger("mdpkit").info("Compiling the rule. It takes a few seconds, in every run.")
    rule = Rule(actions, outcomes, ranges)
    states = rule.states
    require_memory(48 * len(states) * (ranks.rank == 0), f"A solution for {len(states):,} states")
    distribution = None if start is None else start_distribution(states, start_chances(start))
    marks, work_before = _estimated_work(rule)
    gpu, hashes = cupy and Gpu(cupy, rule), []
    owned = shared_among(ranks, len(states), marks, work_before)
    chunks = cut(owned[ranks.rank], marks, work_before, int(work_before[-1] / ranks.size / CHUNK) + 1)

    def inspect(chunk: range) -> Iterator[tuple[Block, Survey]]:
        for draft in rule.drafts(chunk):
            block = rule.checked(draft)
            if gpu:
                hashes.append(hash_of(block))
            changes = draft.reward[1:] != draft.reward[:-1]
            changes[draft.dynamics.first_outcome[1:-1] - 1] = False
            yield block, survey_block(block, states, outcome_rewards_vary=bool(changes.any()))

    partition = surveyed(rule, inspect, ranks, owned, chunks)
    rule.require_as_written()
    labels = Labels(partition.whole.actions.tolist())
    new_operator: Any = RuleOperator
    if gpu:
        gpu.rows_hash, new_operator = sum(hashes) % 2**64, partial(gpu_operator, gpu)
    elif _will_store(partition, store):
        if ranks.size == 1:
            return _stored_model(rule, partition, labels, distribution)
        partition, new_operator = (
            replace(partition, source=StoredBlocks(_table(partition, rule.blocks, by_outcome=False))),
            ShardOperator,
        )
    return MDP(BlockRows(partition, states, labels, new_operator, rule.block), start=distribution)


def _stored_model(rule: Rule, partition: Partition, labels: Labels, start: Floats | None) -> MDP:
    by_outcome = partition.whole.outcome_rewards_vary

    def drafts(chunk: range) -> Iterator[Block]:
        for draft in rule.drafts(chunk):
            reward = draft.reward if by_outcome else draft.reward[draft.dynamics.first_outcome[:-1]]
            yield draft._replace(reward=reward, action=np.searchsorted(partition.whole.actions, draft.action))

    _, rows, rewards, codes = _table(partition, drafts, by_outcome=by_outcome)
    means = np.empty(len(codes)) if by_outcome else rewards
    if by_outcome:  # Left to the draft, they would be copied in search of impossible outcomes. There are none.
        in_blocks(average_rows, len(means), len(rewards), rows.first_outcome, rows.probability, rewards, means)
    table = assemble(Draft(rule.states, labels, rows.first_pair, codes, *rows[2:5], {"reward": means}))
    return MDP(replace(table, metrics={"reward": Metric(means, rewards if by_outcome else None)}), start=start)


def _estimated_work(rule: Rule) -> tuple[Integers, Floats]:
    """The edges of some stretches of states, and the work before each, judged by one state from every stretch."""
    marks = np.unique(np.linspace(0, len(rule.states), 1025).astype(int))
    lengths = np.diff(marks)
    tried = marks[:-1] + (SPREAD[: len(lengths)] * lengths).astype(int)
    samples = (next(rule.drafts(range(state, state + 1))) for state in tried.tolist())
    work = [1 + len(sample.action) + len(sample.reward) for sample in samples]
    return marks, np.append(0.0, np.cumsum(lengths * np.array(work, float)))


def _will_store(partition: Partition, store: bool | None) -> bool:
    own, by_outcome = (
        combined(partition.surveys),
        partition.communicator.size == 1 and partition.whole.outcome_rewards_vary,
    )
    size = (20 if by_outcome else 12) * own.transitions + 24 * own.pairs + 4 * len(partition.own)
    if store is None:
        fits = own.transitions < NONE and size * partition.communicator.neighbours <= STORED_SHARE * total_memory()
        return all(partition.communicator.allgather(fits))
    if store:
        require_memory(size * partition.communicator.neighbours, "The table that store=True asks for")
        if own.transitions >= NONE:
            raise ModelError(f"A table holds at most {NONE - 1:,} transitions, not {own.transitions:,}. Omit store.")
    return store


def _table(partition: Partition, blocks: Callable[[range], Iterator[Block]], *, by_outcome: bool) -> Block:
    """The own blocks laid end to end. The surveys say where each chunk goes, so threads can fill it in any order."""
    sizes = np.array([(0, 0), *((survey.pairs, survey.transitions) for survey in partition.surveys)]).cumsum(axis=0)
    places = dict(zip([*(chunk.start for chunk in partition.chunks), partition.own.stop], sizes.tolist(), strict=True))
    pairs, outcomes = places[partition.own.stop]
    first_pair, first_outcome = np.zeros(len(partition.own) + 1, np.uint32), np.zeros(pairs + 1, np.uint32)
    successor, probability = np.empty(outcomes, np.uint32), np.empty(outcomes)
    reward, action = np.empty(outcomes if by_outcome else pairs), np.empty(pairs, np.int64)

    def fill(chunk: range) -> None:
        (pair, k), (last_pair, last_k) = places[chunk.start], places[chunk.stop]
        for block in blocks(chunk):
            rows = block.dynamics
            own_pairs, own_outcomes = slice(pair, pair := pair + rows.n_pairs), slice(k, k := k + len(rows.successor))
            if pair > last_pair or k > last_k:
                break
            first_pair[1:][within(block.states, partition.own)] = rows.first_pair[1:] + own_pairs.start
            first_outcome[1:][own_pairs], action[own_pairs] = rows.first_outcome[1:] + own_outcomes.start, block.action
            successor[own_outcomes], probability[own_outcomes] = rows.successor, rows.probability
            reward[own_outcomes if by_outcome else own_pairs] = block.reward
        if (pair, k) != (last_pair, last_k):
            raise ModelError("The rule gave other outcomes the second time. It must not draw random numbers.")

    on_threads(fill, partition.chunks)
    dynamics = Dynamics(first_pair, np.arange(pairs, dtype=np.uint32), first_outcome, successor, probability)
    return Block(partition.own, dynamics, reward, action)
