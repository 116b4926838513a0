"""The loops around a user's rule, which are compiled together with it."""

from typing import Any, NamedTuple

import numba
import numpy as np

from mdpkit.large.blocks import Sweep
from mdpkit.large.hashing import outcome_key, pair_key, state_key
from mdpkit.large.translation import INNER, Translation, with_helpers
from mdpkit.model.box import Box
from mdpkit.support.arrays import NONE, Floats, Indices, Integers, signed, unsigned
from mdpkit.support.rounding import UNIT, add_product, divide, two_sum

_outer = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)
_inner = numba.njit(error_model="numpy", **INNER)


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
                    k, room_left = k + (p != 0), room_left - 1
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
            if p != 0:
                at = unsigned(encode(next_state))
                ahead += p * values[at if at < unsigned(len(values)) else unsigned(0)]
                earned, total = earned + np.float64(p) * r, total + p
        return (sign * earned + discount * ahead) / total

    q = _inner(plain_q)

    def sweep(start: int, stop: int, first: int, given: Sweep) -> int:
        """The arrays of choices begin with the state `first`. Returns the number that changed."""
        reach, sign, discount, values, place, action, out = given
        switched = 0
        for at in range(start, stop):
            state, own = decode(first + at), place[at]
            best = 0.0 if own == NONE else q(state, action[at], sign, discount, values)
            if reach:
                for other, listed in enumerate(actions(state)):
                    if other != own and abs(other - signed(place[at])) <= reach:
                        value = q(state, signed(listed), sign, discount, values)
                        if value > best or place[at] == NONE:
                            best, place[at], action[at] = value, other, listed
            out[at] = best
            switched += place[at] != own
        return switched

    return _outer(sweep)


def step_loop(rule: Coded) -> Any:
    """The checked sweep for a GPU, which has no room for rows."""
    actions, outcomes, decode, encode = rule

    def mean_and_total(state: Any, action: int) -> tuple[float, float]:
        """What `average_rows` makes of a row, and what `normalise_rows` divides it by."""
        high = low = total = error = size = first = 0.0
        varies = False
        for given, _, amount in outcomes(state, action):
            p, r = np.float64(given), np.float64(amount)
            if p != 0:
                first = first if total else r
                varies |= r != first
                high, low = add_product(high, low, p, r)
                total, lost = two_sum(total, p)
                error, size = error + lost, size + p * abs(r)
        quotient, remainder = divide(high, low, total, error)
        mean = first if not varies else 0.0 if abs(high + low) <= 8 * UNIT * size else quotient + remainder
        return mean, total + error if abs(total + error - 1) > 2 * UNIT else 1.0

    def step(start: int, stop: int, earned: Floats, given: Sweep) -> int:
        """Returns the hash of the rows, which shows whether they are those that `Rule.checked` gives."""
        reach, sign, discount, values, place, action, out = given
        keys = unsigned(0)
        for at in range(start, stop):
            state, own, key, best = decode(at), place[at], state_key(at), 0.0
            for other, listed in enumerate(actions(state)):
                mean, total = mean_and_total(state, signed(listed))
                key, ahead = pair_key(key, listed, _bits(mean)), 0.0
                for p, next_state, _ in outcomes(state, signed(listed)):
                    if p != 0:
                        successor, chance = encode(next_state), np.float64(p) / total
                        key = outcome_key(key, successor, _bits(chance))
                        ahead += chance * values[successor]
                q = sign * mean + discount * ahead
                if (other == 0 or q > best or (q == best and other == own)) if reach else other == own:
                    best, place[at], action[at], earned[at] = q, other, listed, sign * mean
            out[at], keys = best, keys + key
        return keys

    return with_helpers(step, {}, [])


def _bits(number: float) -> Any:
    return np.float64(number).view(np.uint64)
