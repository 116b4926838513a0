"""One pass over a source's rows, which checks them all and learns what a solve needs to know beforehand."""

from typing import NamedTuple

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.model.labels import Labels
from mdpkit.planning.task import SPREAD
from mdpkit.scale.blocks import Block
from mdpkit.support.arrays import Flags, Floats, Integers, owners
from mdpkit.support.compiler import kernel
from mdpkit.support.errors import ModelError


class Survey(NamedTuple):
    """Of any run of states. `sizes` samples the non-zero |rewards|, and each stands for `weights` of them."""

    pairs: int
    transitions: int
    longest_row: int
    largest_reward: float
    outcome_rewards_vary: bool
    actions: Integers
    sizes: Floats
    weights: Floats

    def typical_reward(self) -> float:
        """A little less than the median non-zero |reward|, or 0."""
        if not len(self.sizes):
            return 0.0
        return float(np.quantile(self.sizes, 0.4, weights=self.weights, method="inverted_cdf"))


def survey_block(block: Block, states: Labels, *, outcome_rewards_vary: bool = False) -> Survey:
    """That of one block. Raises `ModelError` if one of `states` has an action twice."""
    dynamics, action = block.dynamics, block.action
    owner = owners(dynamics.first_pair)
    if ((action[1:] <= action[:-1]) & (owner[1:] == owner[:-1])).any():
        ordered = action[np.lexsort((action, owner))]
        for pair in np.flatnonzero((ordered[1:] == ordered[:-1]) & (owner[1:] == owner[:-1]))[:1]:
            raise ModelError(f"State {states[block.states[owner[pair]]]!r} has the action {ordered[pair]} twice.")
    lengths = dynamics.first_outcome[dynamics.row + 1] - dynamics.first_outcome[dynamics.row]
    sizes = np.abs(block.reward[block.reward != 0])
    sample = sizes[(SPREAD[:64] * len(sizes)).astype(int)] if len(sizes) > 64 else sizes
    weights = np.full(len(sample), len(sizes) / max(len(sample), 1))
    counts = len(action), int(lengths.sum()), int(lengths.max(initial=0))
    return Survey(*counts, float(sizes.max(initial=0)), outcome_rewards_vary, np.unique(action), sample, weights)


def combined(surveys: list[Survey]) -> Survey:
    """That of all their states."""
    pairs, transitions, longest, largest, vary, *arrays = zip(*surveys, strict=True)
    actions, sizes, weights = map(np.concatenate, arrays)
    if len(sizes) > 4096:  # Keeps what ranks send each other small.
        shares = (np.arange(4096) + 0.5) / 4096
        sizes = np.quantile(sizes, shares, weights=weights, method="inverted_cdf")
        weights = np.full(len(sizes), weights.sum() / len(sizes))
    return Survey(
        sum(pairs), sum(transitions), max(longest), max(largest), any(vary), np.unique(actions), sizes, weights
    )


@kernel
def mark_successors(dynamics: Dynamics, marks: Flags) -> None:
    """Mark the states that any row leads to."""
    for row in dynamics.row:
        for k in range(dynamics.first_outcome[row], dynamics.first_outcome[row + 1]):
            if not marks[dynamics.successor[k]]:  # Threads would fight over the cache if all kept writing.
                marks[dynamics.successor[k]] = True
