"""A hash of a model's rows. It adds up those of the states, so it is the same however the rows are cut up."""

import numpy as np

from mdpkit.model.dynamics import Dynamics
from mdpkit.scale.blocks import Block
from mdpkit.support.arrays import Floats, Integers, unsigned
from mdpkit.support.compiler import inlined, kernel

_ODD = unsigned(0x9E3779B97F4A7C15)


def hash_of(block: Block) -> int:
    """To be added to those of the other blocks, modulo 2**64."""
    return int(_hash(block.states.start, block.dynamics, block.reward, block.action))


@inlined
def _mixed(key: int, number: int) -> int:
    key = (key ^ unsigned(number)) * _ODD
    key = (key ^ (key >> unsigned(32))) * _ODD
    return key ^ (key >> unsigned(29))


@inlined
def state_key(state: int) -> int:
    """The key of a state, before its pairs."""
    return _mixed(_ODD, state)


@inlined
def pair_key(key: int, action: int, reward_bits: int) -> int:
    """`key`, after one more pair."""
    return _mixed(_mixed(key, action), reward_bits)


@inlined
def outcome_key(key: int, successor: int, probability_bits: int) -> int:
    """`key`, after one more outcome."""
    return _mixed(key, _mixed(_mixed(_ODD, successor), probability_bits))


@kernel
def _hash(first: int, dynamics: Dynamics, reward: Floats, action: Integers) -> int:
    total, reward_bits, bits = unsigned(0), reward.view(np.uint64), dynamics.probability.view(np.uint64)
    for state in range(len(dynamics.first_pair) - 1):
        key = state_key(first + state)
        for pair in range(dynamics.first_pair[state], dynamics.first_pair[state + 1]):
            key, row = pair_key(key, action[pair], reward_bits[pair]), dynamics.row[pair]
            for k in range(dynamics.first_outcome[row], dynamics.first_outcome[row + 1]):
                key = outcome_key(key, dynamics.successor[k], bits[k])
        total += key
    return total
