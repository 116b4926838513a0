"""The loops around a user's rule, which are compiled together with it."""

from typing import Any, NamedTuple

import numba
import numpy as np

from mdpkit.model.rows import is_zero
from mdpkit.scale.blocks import NO_ACTION
from mdpkit.scale.rules.space import Space
from mdpkit.scale.rules.translation import INNER
from mdpkit.support.arrays import NONE, Floats, Indices, Integers, signed, unsigned

_outer = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)
_inner = numba.njit(error_model="numpy", **INNER)
_is_zero = _inner(is_zero)


NO_RIVALS, NEIGHBOURS, ALL_RIVALS = range(3)

_NEARBY = 4
"""A climb ends only where none of so many actions on either side is better, since a grid makes small bumps."""


class QuickSweep(NamedTuple):
    """Fill `out` with sign·r + discount·Pv under each state's `action`, after trying some `rivals` in its place.

    With several metrics, `sign` is a tuple that has the weight of each.
    """

    rivals: int
    sign: Any
    discount: float
    values: Floats
    action: Integers
    out: Floats


class Room(NamedTuple):
    """The arrays that a block is generated into. `reward` has a line for each metric."""

    first_pair: Indices
    action: Integers
    first_outcome: Indices
    successor: Indices
    probability: Floats
    reward: Floats


class Wanted(NamedTuple):
    """Of state s, just the rising actions `action[first[s]:first[s + 1]]`, where NO_ACTION stands for its first."""

    first: Indices
    action: Integers


EVERY_PAIR = Wanted(np.empty(0, np.uint32), np.empty(0, np.int64))


class Coded(NamedTuple):
    """A compiled rule, and functions from a position to its state, and back (or to NONE)."""

    actions: Any
    outcomes: Any
    decode: Any
    encode: Any


def coded(actions: Any, outcomes: Any, space: Space, target: Space) -> Coded:
    """For outcomes that lead from `space` to `target`. The functions are written out, so all numbers are constants."""
    labels, inside, terms = [], [], []
    for allowed, stride in zip(space.box.ranges, space.box.strides, strict=True):
        labels.append(f"signed(unsigned(position) // unsigned({stride}) % unsigned({len(allowed)})) + {allowed.start}")
    for at, (allowed, stride) in enumerate(zip(target.box.ranges, target.box.strides, strict=True)):
        part = "signed(state)" if target.variables is None else f"signed(state[{at}])"
        inside.append(f"(unsigned({part} - {allowed.start}) < unsigned({len(allowed)}))")
        terms.append(f"({part} - {allowed.start}) * {stride}")
    decode = f"lambda position: ({', '.join(labels)}{'' if space.variables is None else ','})"
    encode = f"lambda state: {' + '.join(terms)} if {' & '.join(inside)} else {NONE}"
    return Coded(actions, outcomes, _written(decode), _written(encode))


def _written(function: str) -> Any:
    return _inner(eval(function, {"signed": signed, "unsigned": unsigned, "real": np.float64}))


def with_one_outcome(after: Any) -> Any:
    """`outcomes(state, action)`, from a compiled `after(state, action)`."""

    def outcomes(state: Any, action: int) -> Any:
        after_state, reward = after(state, action)
        return ((1.0, after_state, reward),)

    return _inner(outcomes)


def with_no_action(outcomes: Any) -> Any:
    """`outcomes(state, action)`, from a compiled `outcomes(after_state)`."""
    return _inner(lambda after_state, _: outcomes(after_state))


def generate_loop(rule: Coded, metrics: int, *, keeps_zeros: bool) -> Any:
    """Writes the rows of consecutive states into a `Room`. A rate of 0 is kept, since it may tell what accrues.

    Numba drops the branches that these arguments rule out, and those for `wanted` if that is None.
    """
    actions, outcomes, decode, encode = rule
    has_several = metrics > 1
    as_floats = _written(f"lambda r: ({''.join(f'real(r[{at}]), ' for at in range(metrics))})")

    def generate(first: int, count: int, room: Room, current: Integers, wanted: Wanted | None) -> int:
        """Returns how many states there was room for."""
        first_pair, action, first_outcome, successor, probability, reward = room
        pair = k = 0
        for done in range(count):
            current[0] = first + done
            state = decode(first + done)
            if wanted is not None:
                low, high, least, most = _wanted_of(wanted, first + done)
            for listed in actions(state):
                if wanted is not None:  # noqa: SIM102
                    if not least <= listed <= most or (high - low > 1 and not _is_among(listed, wanted, low, high)):
                        continue
                room_left = len(successor) - k  # Zeros count too, or an endless tail of them would never be stopped.
                for p, next_state, r in outcomes(state, signed(listed)):
                    if not room_left:
                        return done
                    at = unsigned(k)
                    successor[at], probability[at] = encode(next_state), p
                    if has_several:
                        for metric, amount in enumerate(as_floats(r)):
                            reward[metric, at] = amount
                    else:
                        reward[0, at] = r
                    if keeps_zeros:
                        successor[at] = first + done if _is_zero(p) else successor[at]
                        k += _is_zero(p)
                    k, room_left = k + (not _is_zero(p)), room_left - 1
                if pair == len(action):
                    return done
                action[pair], first_outcome[pair + 1] = listed, k
                pair += 1
                if wanted is not None:  # noqa: SIM102
                    if pair - first_pair[done] == high - low:
                        break
            first_pair[done + 1] = pair
        return count

    return _outer(generate)


def _plain_wanted_of(wanted: Wanted, state: int) -> tuple[int, int, int, int]:
    """Where the wanted actions of `state` lie, and the least and the greatest of them."""
    if not len(wanted.first):
        return 0, 0, NO_ACTION, -(NO_ACTION + 1)
    low, high = signed(wanted.first[state]), signed(wanted.first[state + 1])
    if low == high:
        return 0, 0, 1, 0
    least = wanted.action[low]
    return low, high, least, -(NO_ACTION + 1) if least == NO_ACTION else wanted.action[high - 1]


def _plain_is_among(action: int, wanted: Wanted, low: int, high: int) -> bool:
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if action < wanted.action[middle] else (middle, high)
    return bool(wanted.action[low] == action)


_wanted_of, _is_among = _inner(_plain_wanted_of), _inner(_plain_is_among)


def _weighing(metrics: int) -> Any:
    return _written(f"lambda r, weights: {' + '.join(f'weights[{at}] * r[{at}]' for at in range(metrics))}")


def sweep_loop(rule: Coded, metrics: int) -> Any:
    """The quick sweep, for the CPU and the GPU."""
    actions, outcomes, decode, encode = rule
    has_several, weighed = metrics > 1, _weighing(metrics)

    def plain_q(state: Any, action: int, sign: Any, discount: float, values: Floats) -> float:
        earned = ahead = total = 0.0
        for p, next_state, r in outcomes(state, action):
            if not _is_zero(p):
                at = unsigned(encode(next_state))
                ahead += p * values[at if at < unsigned(len(values)) else unsigned(0)]
                earned, total = earned + np.float64(p) * (weighed(r, sign) if has_several else r), total + p
        return ((earned if has_several else sign * earned) + discount * ahead) / total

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


def decision_loop(rule: Coded, metrics: int, *, lists_ranges: bool) -> Any:
    """`sweep_loop` for a decision, whose one outcome is an after-state. It is handed what those are worth.

    Against `ALL_RIVALS` it ignores the given actions. `NEIGHBOURS` needs actions that are ranges, which it climbs in
    ever longer strides, without listing them.
    """
    actions, outcomes, decode, encode = rule
    weighed = _weighing(metrics) if metrics > 1 else _written("lambda r, sign: sign * r")

    def sweep(start: int, stop: int, first: int, given: QuickSweep) -> int:
        rivals, sign, _, worth, action, out = given

        def q(state: Any, listed: int) -> Any:
            _, after_state, reward = outcomes(state, listed)[0]
            return weighed(reward, sign) + worth[min(unsigned(encode(after_state)), unsigned(len(worth) - 1))]

        switched = before = 0
        for at in range(start, stop):
            state, own = decode(first + at), action[at]
            best, chosen = -np.inf, NO_ACTION
            if rivals == ALL_RIVALS:
                for listed in actions(state):
                    value = q(state, signed(listed))
                    if value > best:
                        best, chosen = value, signed(listed)
            elif rivals == NO_RIVALS:
                if own != NO_ACTION:
                    best, chosen = q(state, own), own
            elif lists_ranges:
                offered = actions(state)
                lowest, step, count = signed(offered.start), signed(offered.step), len(offered)
                place, stride, is_running = 0 if own == NO_ACTION else (own - lowest) // step, 0, False
                if 0 <= before < count and abs(before - place) > _NEARBY:  # The last state may know a higher summit.
                    is_higher = q(state, lowest + step * before) > q(state, lowest + step * place)
                    place = before if is_higher else place
                while stride <= _NEARBY or is_running:
                    rival = lowest + step * (place + stride)
                    value = q(state, rival) if 0 <= place + stride < count else -np.inf
                    if value > best:
                        best, chosen, place = value, rival, place + stride
                        stride, is_running = 2 * stride + (stride == 0), stride != 0
                    elif is_running:
                        stride, is_running = 1, False
                    else:  # It tries 1, -1, 2, -2, and so on.
                        stride = -stride + (stride <= 0)
                before = place
            action[at], out[at] = chosen, 0.0 if chosen == NO_ACTION else best
            switched += chosen != own
        return switched

    return _outer(sweep)
