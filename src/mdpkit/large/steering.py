"""Steer a policy towards a prize that is too far away to measure, storing only the rows of the states concerned."""

import warnings
from typing import Any

import numpy as np

from mdpkit.large.blocks import on_threads, within
from mdpkit.large.iteration import Iteration
from mdpkit.large.sweeper import Sweeper
from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.problem import Answer, Problem
from mdpkit.planning.steering import steered_policy
from mdpkit.planning.tolerance import Tolerance
from mdpkit.support.arrays import NONE, Flags, Indices, offsets, owners
from mdpkit.support.memory import total_memory


def certified_and_steered(sweeper: Sweeper, iteration: Iteration, tolerance: Tolerance) -> Answer:
    """As for a stored table, a steered policy is returned only with a lower bound of its own."""
    answer = iteration.certified(tolerance)
    for factor in 0.25, 0.025, 0.00025:
        if iteration.has_stalled or not _steer(sweeper, answer):
            break
        chain = iteration.certified(tolerance.tightened(factor), improve=False)
        if max(sweeper.share.team.from_all(tolerance.worst_excess(chain.lower, answer.upper))) <= 1:
            return Answer(np.maximum(answer.values, chain.lower), chain.lower, answer.upper, chain.policy)
        closer = iteration.certified(tolerance.tightened(factor / 4))
        answer = answer if iteration.has_stalled else closer
    return answer


def _steer(sweeper: Sweeper, answer: Answer) -> bool:
    """Change the choices where their value cannot be told from never arriving. Returns whether any changed."""
    share = sweeper.share

    def find_lost(part: slice) -> Flags:
        idle = sweeper.earned[part] / (1 - sweeper.discount)
        return (answer.lower[part] <= idle) & (idle <= answer.upper[part]) & share.acting[part]

    lost = np.concatenate(sweeper.in_parts(find_lost))
    count = sum(share.team.from_all(np.count_nonzero(lost)))
    if not count or not sweeper.discount:
        return False
    outcomes = count / len(sweeper.values) * share.whole.transitions
    if any(share.team.from_all(outcomes >= NONE / 2 or 48 * outcomes * share.team.neighbours > total_memory() / 2)):
        message = f"In {count:,} states all is alike within the tolerance, and there is no memory to look for a prize"
        warnings.warn(f"{message} beyond it. The bounds hold there, but the policy may idle.", stacklevel=1)
        return False

    problem, policy = _problem_of(sweeper, lost)
    lower, upper = map(np.concatenate, zip(*share.team.from_all((answer.lower, answer.upper)), strict=True))
    steered = steered_policy(problem, Answer(lower, lower, upper, policy))
    if steered is None:
        return False
    place = (steered - problem.dynamics.first_pair[:-1])[share.own.start : share.own.stop]

    def adopt(chunk: range) -> None:
        for block in share.source.blocks(chunk):
            part = within(block.states, share.own)
            sweeper.choose(block, np.where(lost[part], block.dynamics.first_pair[:-1] + place[part], np.uint32(NONE)))

    on_threads(adopt, _chunks_with(sweeper, lost))
    return True


def _chunks_with(sweeper: Sweeper, lost: Flags) -> list[range]:
    return [chunk for chunk in sweeper.share.chunks if lost[within(chunk, sweeper.share.own)].any()]


def _problem_of(sweeper: Sweeper, lost: Flags) -> tuple[Problem, Indices]:
    """The whole model, with pairs only in the states that are `lost` on any member; and the choices among them."""
    share = sweeper.share

    def rows_of(chunk: range) -> list[tuple[Any, ...]]:
        pieces = []
        for block in share.source.blocks(chunk):
            part = within(block.states, share.own)
            kept, _ = sweeper.problem(block).restricted(lost[part][owners(block.dynamics.first_pair)])
            starts, *outcomes = kept.dynamics.outcomes()
            states = block.states.start + np.flatnonzero(lost[part])
            by_state = states, kept.dynamics.action_counts()[lost[part]], sweeper.place[part][lost[part]]
            pieces.append((*by_state, kept.reward, np.diff(starts), *outcomes))
        return pieces

    own = [piece for pieces in on_threads(rows_of, _chunks_with(sweeper, lost)) for piece in pieces]
    pieces = [piece for found in share.team.from_all(own) for piece in found]
    states, counts, place, reward, lengths, successor, probability = map(np.concatenate, zip(*pieces, strict=True))
    action_counts, policy = np.zeros(len(sweeper.values), np.uint32), np.full(len(sweeper.values), NONE, np.uint32)
    action_counts[states] = counts
    first_pair = offsets(action_counts)
    policy[states] = first_pair[states] + place
    dynamics = Dynamics(first_pair, np.arange(len(reward), dtype=np.uint32), offsets(lengths), successor, probability)
    return Problem(dynamics, reward, sweeper.discount), policy
