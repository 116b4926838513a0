"""The Bellman operator over blocks of rows: the same on one thread, on several, and on several ranks."""

import warnings
from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, Self, cast

import numpy as np

from mdpkit.model.choices import find_pairs
from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.operators.chain import empty_chain, follow, sweep_to_and_fro
from mdpkit.planning.operators.interface import Operator, PolicySweeps, Residuals, Step, as_step, joined, step_precision
from mdpkit.planning.operators.table import Backup, back_up
from mdpkit.planning.problem import Answer, Decisions, Problem
from mdpkit.scale.blocks import NO_ACTION, Block, StoredBlocks, within
from mdpkit.scale.partition import Partition
from mdpkit.support.arrays import NONE, Flags, Floats, Indices, Integers, offsets
from mdpkit.support.memory import total_memory
from mdpkit.support.threads import on_threads


class BlockOperator(Operator):
    """Takes the table's own step on each block of checked rows. A policy is each state's action, or NO_ACTION.

    Args:
        partition: This rank's rows.
        discount: At most 1.
        sign: What to multiply the rewards by.
    """

    def __init__(self, partition: Partition, discount: float, sign: float) -> None:
        self.partition, self.discount, self.sign, whole = partition, discount, sign, partition.whole
        self.communicator, self.own, self.acting = partition.communicator, partition.own, partition.acting
        self.n_states, self.work = partition.owned[-1].stop, whole.transitions + 2.0 * whole.pairs
        self.sweep_work = self.work * min(1.0, self.n_states / whole.pairs)
        self.all_values = self.communicator.exchanger(partition.needed, partition.owned)
        self.only: Integers | None = None
        """If set, the only policy that there is to choose."""
        self.reward_error = 0.0

    def blocks(self, states: range, policy: Integers | None) -> Iterator[Block]:
        """The rows of `states`. If there is a `policy`, they need have no other pairs."""
        return self.partition.source.blocks(states)

    def step(self, values: Floats, policy: Decisions, out: Floats, threshold: float = 0.0) -> Step:
        everyones = self.all_values(values)

        def step_block(block: Block) -> Residuals:
            part, problem = within(block.states, self.own), self._problem(block)
            if self.only is None:
                pairs, actions = _pairs(block, policy[part]), block.action
            else:
                kept = _pairs(block, self.only[part])
                if not np.array_equal(kept != NONE, self.acting[part]):
                    return -np.inf, np.inf, 0, np.inf
                problem, actions = problem.following(kept), block.action[kept[kept != NONE]]
                pairs = problem.first_pairs()
            given = problem.dynamics, problem.reward, self.discount, everyones, values[part], threshold
            residuals = back_up(0, len(pairs), Backup(*given, pairs, out[part], np.empty(len(problem.reward))))
            policy[part] = np.append(actions, NO_ACTION).take(pairs, mode="clip")
            return residuals

        parts = on_threads(lambda chunk: joined(map(step_block, self.blocks(chunk, self.only))), self.partition.chunks)
        return self.joined(parts, out)

    def joined(self, parts: list[Residuals], out: Floats) -> Step:
        """The step of all ranks, given the residuals of this one's `parts`."""
        residuals = joined(self.communicator.allgather(joined(parts)))
        return as_step(residuals, out, step_precision(self.partition.whole.longest_row), self.reward_error)

    def following(self, policy: Decisions) -> Self:
        other = copy(self)
        other.only, other.work = self.to_device(policy.copy()), self.sweep_work
        return other

    def first_policy(self) -> Decisions:
        return self.to_device(np.full(len(self.own), NO_ACTION)) if self.only is None else self.only.copy()

    def policy_sweeps(self, policy: Decisions) -> PolicySweeps:
        sweep = self._policy_sweep(policy)

        def sweeps(values: Floats, spare: Floats, times: int, goal: float) -> list[float]:
            spans: list[float] = []
            while len(spans) < times and not (spans and spans[-1] <= goal):
                step, values, spare = sweep(values, spare), spare, values
                spans.append(step.high - step.low)
            return spans

        return sweeps

    def _policy_sweep(self, policy: Decisions) -> Callable[[Floats, Floats], Step]:
        following = self.following(policy)
        return lambda values, out: following.step(values, policy, out)

    def places(self, policy: Decisions) -> Integers:
        return np.searchsorted(self.partition.whole.actions, policy)

    def idle_part(self, answer: Answer) -> tuple[Problem, Answer, Callable[[Indices], Decisions]] | None:
        ranks, searched = self.communicator, [*self.shortcuts(), self][0]
        earned = self.to_device(np.zeros(len(self.own)))
        searched.policy_sweeps(self.to_device(answer.policy))(np.zeros_like(earned), earned, 1, -1.0)
        idle, slack = self.to_host(earned) / (1 - self.discount), 1e-14 * np.abs(answer.values)
        is_idle = (answer.lower - slack <= idle) & (idle <= answer.upper + slack) & self.acting
        if not (count := int(ranks.sum(np.count_nonzero(is_idle)))) or not self.discount:
            return None
        if not self._has_room(count / self.n_states * self.partition.whole.transitions):
            cause = f"In {count:,} states all is alike within the tolerance, and there is no memory to look for a prize"
            warnings.warn(f"{cause} beyond it. The bounds hold there, but the policy may idle.", stacklevel=1)
            return None
        problem, actions = self._rows_of(is_idle)
        lower, upper, chosen = map(np.concatenate, zip(*ranks.allgather(answer[1:]), strict=True))
        pairs = find_pairs(problem.dynamics.first_pair, actions, np.arange(self.n_states), chosen)

        def as_actions(pairs: Integers) -> Integers:
            return np.where(is_idle, actions.take(pairs[self.own.start : self.own.stop], mode="clip"), answer.policy)

        return problem, Answer(lower, lower, upper, pairs), as_actions

    def stored_policy(self, policy: Decisions) -> Problem | None:
        if not self._has_room(2 * self.sweep_work + 4 * self.n_states):  # The methods need room too.
            return None
        return self._rows_of(self.acting, self.to_host(policy))[0]

    def _has_room(self, outcomes: float) -> bool:
        ranks = self.communicator
        return not ranks.max(outcomes >= NONE / 2 or 48 * outcomes * ranks.neighbours > total_memory() / 2)

    def _problem(self, block: Block) -> Problem:
        return Problem(block.dynamics, block.reward if self.sign > 0 else 0.0 - block.reward, self.discount)

    def _rows_of(self, states: Flags, policy: Integers | None = None) -> tuple[Problem, Integers]:
        """The whole model, with pairs only in the `states` of any rank, or just those of `policy`; and the actions."""

        def rows_of(chunk: range) -> list[tuple[Any, ...]]:
            if not states[within(chunk, self.own)].any():
                indices = np.empty(0, np.uint32)
                return [
                    (np.zeros(len(chunk), np.uint32), np.empty(0, np.int64), np.empty(0), indices, indices, np.empty(0))
                ]
            pieces = []
            for block in self.blocks(chunk, policy):
                problem, part = self._problem(block), within(block.states, self.own)
                keep = states[part][problem.owner]
                if policy is not None:
                    keep &= block.action == policy[part][problem.owner]
                kept, pairs = problem.restricted(keep)
                starts, *outcomes = kept.dynamics.outcomes()
                pieces.append(
                    (kept.dynamics.action_counts(), block.action[pairs], kept.reward, np.diff(starts), *outcomes)
                )
            return pieces

        own = [piece for pieces in on_threads(rows_of, self.partition.chunks) for piece in pieces]
        pieces = [piece for found in self.communicator.allgather(own) for piece in found]
        counts, actions, reward, lengths, successor, probability = map(np.concatenate, zip(*pieces, strict=True))
        row = np.arange(len(reward), dtype=np.uint32)
        return Problem(
            Dynamics(offsets(counts), row, offsets(lengths), successor, probability), reward, self.discount
        ), actions


class ShardOperator(BlockOperator):
    """For a rank that holds its own rows, and so can sweep a policy as a table does."""

    def _policy_sweep(self, policy: Decisions) -> Callable[[Floats, Floats], Step]:
        block = cast("StoredBlocks", self.partition.source).whole
        problem, chain = self._problem(block), empty_chain(block.dynamics)
        follow(chain, block.dynamics, problem.reward, _pairs(block, policy))

        def sweep_all(values: Floats, out: Floats) -> Step:
            given = chain, self.discount, self.all_values(values), values, out, problem.sweep_work
            low, high = sweep_to_and_fro(*given, 1, -1.0)[0]
            return self.joined([(low, high, 0, 0.0)], out)

        return sweep_all


def _pairs(block: Block, actions: Integers) -> Indices:
    return find_pairs(block.dynamics.first_pair, block.action, np.arange(len(actions)), actions)
