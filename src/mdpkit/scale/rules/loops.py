"""The loops around a user's rule, which are compiled together with it."""

from typing import Any, NamedTuple

import numba
import numpy as np

from mdpkit.model.box import Box
from mdpkit.model.rows import is_zero
from mdpkit.scale.blocks import NO_ACTION
from mdpkit.scale.rules.translation import INNER, Translation
from mdpkit.support.arrays import NONE, Floats, Indices, Integers, signed, unsigned

_outer = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)
_inner = numba.njit(error_model="numpy", **INNER)
_is_zero = _inner(is_zero)


NO_RIVALS, NEIGHBOURS, ALL_RIVALS = range(3)


class QuickSweep(NamedTuple):
    """Fill `out` with sign·r + discount·Pv under each state's `action`, after trying some `rivals` in its place."""

    rivals: int
    sign: float
    discount: float
    values: Floats
    action: Integers
    out: Floats


class Room(NamedTuple):
    """The arrays that a block is generated into."""

    first_pair: Indices
    action: Integers
    first_outcome: Indices
    successor: Indices
    probability: Floats
    reward: Floats


class Coded(NamedTuple):
    """A compiled rule, and functions from a position to its state, and back (or to NONE)."""

    actions: Any
    outcomes: Any
    decode: Any
    encode: Any


def coded(rule: Translation, box: Box, is_single: bool) -> Coded:
    """The functions are written out, so that all numbers are constants."""
    labels, inside, terms = [], [], []
    for at, (allowed, stride) in enumerate(zip(box.ranges, box.strides, strict=True)):
        part = "signed(state)" if is_single else f"signed(state[{at}])"
        labels.append(f"signed(unsigned(position) // unsigned({stride}) % unsigned({len(allowed)})) + {allowed.start}")
        inside.append(f"(unsigned({part} - {allowed.start}) < unsigned({len(allowed)}))")
        terms.append(f"({part} - {allowed.start}) * {stride}")
    decode = f"lambda position: ({', '.join(labels)}{'' if is_single else ','})"
    encode = f"lambda state: {' + '.join(terms)} if {' & '.join(inside)} else {NONE}"
    names = {"signed": signed, "unsigned": unsigned}
    return Coded(rule.actions, rule.outcomes, _inner(eval(decode, names)), _inner(eval(encode, names)))


def generate_loop(rule: Coded) -> Any:
    """Writes the rows of consecutive states into a `Room`."""
    actions, outcomes, decode, encode = rule

    def generate(first: int, count: int, room: Room, current: Integers) -> int:
        """Returns how many states there was room for."""
        first_pair, action, first_outcome, successor, probability, reward = room
        pair = k = 0
        for done in range(count):
            current[0] = first + done
            state = decode(first + done)
            for listed in actions(state):
                room_left = len(successor) - k  # Zeros count too, or an endless tail of them would never be stopped.
                for p, next_state, r in outcomes(state, signed(listed)):
                    if not room_left:
                        return done
                    at = unsigned(k)
                    successor[at], probability[at], reward[at] = encode(next_state), p, r
                    k, room_left = k + (not _is_zero(p)), room_left - 1
                if pair == len(action):
                    return done
                action[pair], first_outcome[pair + 1] = listed, k
                pair += 1
            first_pair[done + 1] = pair
        return count

    return _outer(generate)


def sweep_loop(rule: Coded) -> Any:
    """The quick sweep, for the CPU and the GPU."""
    actions, outcomes, decode, encode = rule

    def plain_q(state: Any, action: int, sign: float, discount: float, values: Floats) -> float:
        earned = ahead = total = 0.0
        for p, next_state, r in outcomes(state, action):
            if not _is_zero(p):
                at = unsigned(encode(next_state))
                ahead += p * values[at if at < unsigned(len(values)) else unsigned(0)]
                earned, total = earned + np.float64(p) * r, total + p
        return (sign * earned + discount * ahead) / total

    q = _inner(plain_q)

    def sweep(start: int, stop: int, first: int, given: QuickSweep) -> int:
        """The arrays of actions and results begin with the state `first`. Returns the number of actions changed."""
        rivals, sign, discount, values, action, out = given
        switched = 0
        for at in range(start, stop):
            state, own, previous = decode(first + at), action[at], NO_ACTION
            best = 0.0 if own == NO_ACTION else q(state, own, sign, discount, values)
            if rivals != NO_RIVALS:
                for listed in actions(state):
                    rival, is_tried = signed(listed), listed != own
                    if rivals == NEIGHBOURS and own != NO_ACTION:  # One down, or upwards for as long as that pays.
                        rival = previous if listed == own else rival
                        is_tried = rival != NO_ACTION and (listed == own or previous == action[at])
                    if is_tried:
                        value = q(state, rival, sign, discount, values)
                        if value > best or action[at] == NO_ACTION:
                            best, action[at] = value, rival
                    previous = signed(listed)
            out[at] = best
            switched += action[at] != own
        return switched

    return _outer(sweep)
