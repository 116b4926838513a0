"""Where the process begins."""

from collections.abc import Hashable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from mdpkit.model.labels import Labels
from mdpkit.model.rows import RESIDUE, sum_is_near_one
from mdpkit.support.arrays import Floats
from mdpkit.support.errors import ModelError


def start_distribution(states: Labels, chances: Mapping[Any, float]) -> Floats:
    """The probability of starting in each of `states`, from the `chances` of some."""
    start = np.zeros(len(states))
    for state, chance in chances.items():
        if state not in states:
            raise ModelError(f"The start {state!r} is not a state. The states are {states!r}.")
        if not (isinstance(chance, Real) and -RESIDUE <= float(chance) <= 1 + RESIDUE):
            raise ModelError(f"The start gives {state!r} the probability {chance}. It must be from 0 to 1.")
        start[states.index(state)] = max(chance, 0)
    if not sum_is_near_one(total := start.sum(), len(chances)):
        raise ModelError(f"The probabilities of the start sum to {total:.12g}, not 1.")
    return start / float(total)


def start_chances(start: Any) -> Mapping[Any, float]:
    """`{state: probability}`, from a `start` that is a state, a list of states, or that."""
    if not isinstance(start, Mapping):
        several = dict.fromkeys([start] if isinstance(start, Hashable) else start)
        start = dict.fromkeys(several, 1 / max(len(several), 1))
    if not start:
        raise ModelError("start is empty. Give a state, a list of states, or {state: probability}.")
    return dict(start)


def is_distribution(start: Any, n_states: int) -> bool:
    """Whether `start` lists a probability for each state. A list of states has no fractions, and none twice."""
    if not (isinstance(start, list | np.ndarray) and len(start) == n_states):
        return False
    if not all(isinstance(each, Real) and 0 <= float(each) <= 1 for each in start):
        return False
    is_list_of_states = all(isinstance(each, Integral) for each in start) and len(set(start)) == n_states
    return not is_list_of_states
