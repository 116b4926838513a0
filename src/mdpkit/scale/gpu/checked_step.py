"""The checked step for a GPU, which has no room for rows. It must round exactly as the CPU does on stored ones."""

from typing import Any

import numpy as np

from mdpkit.model.rows import is_zero
from mdpkit.scale.blocks import NO_ACTION
from mdpkit.scale.hashing import outcome_key, pair_key, state_key
from mdpkit.scale.rules.loops import NO_RIVALS, Coded, QuickSweep
from mdpkit.scale.rules.translation import with_helpers
from mdpkit.support.arrays import signed, unsigned
from mdpkit.support.rounding import UNIT, add_product, divide, two_sum


def step_loop(rule: Coded) -> Any:
    """A function of a range of states and a `QuickSweep`, whose `rivals` are all or none."""
    actions, outcomes, decode, encode = rule

    def mean_and_total(state: Any, action: int) -> tuple[float, float]:
        """What `average_rows` makes of a row, and what `normalise_rows` divides it by."""
        high = low = total = error = size = first = 0.0
        varies = False
        for given, _, amount in outcomes(state, action):
            p, r = np.float64(given), np.float64(amount)
            if not is_zero(p):
                first = first if total else r
                varies |= r != first
                high, low = add_product(high, low, p, r)
                total, lost = two_sum(total, p)
                error, size = error + lost, size + p * abs(r)
        quotient, remainder = divide(high, low, total, error)
        mean = first if not varies else 0.0 if abs(high + low) <= 8 * UNIT * size else quotient + remainder
        return mean, total + error if abs(total + error - 1) > 2 * UNIT else 1.0

    def step(start: int, stop: int, given: QuickSweep) -> int:
        """Returns the hash of the rows, which shows whether they are those that `Rule.checked` gives."""
        rivals, sign, discount, values, action, out = given
        keys = unsigned(0)
        for at in range(start, stop):
            state, own, key, best = decode(at), action[at], state_key(at), 0.0
            action[at] = NO_ACTION
            for other, listed in enumerate(actions(state)):
                mean, total = mean_and_total(state, signed(listed))
                key, ahead = pair_key(key, listed, _bits(mean)), 0.0
                for p, next_state, _ in outcomes(state, signed(listed)):
                    if not is_zero(p):
                        successor, chance = encode(next_state), np.float64(p) / total
                        key = outcome_key(key, successor, _bits(chance))
                        ahead += chance * values[successor]
                q = sign * mean + discount * ahead
                if other == 0 and rivals == NO_RIVALS:
                    best = np.nan  # Unless the state has the policy's action, nothing is proven.
                if listed == own if rivals == NO_RIVALS else other == 0 or q > best or (q == best and listed == own):
                    best, action[at] = q, listed
            out[at], keys = best, keys + key
        return keys

    return with_helpers(step, {}, [])


def _bits(number: float) -> Any:
    return np.float64(number).view(np.uint64)
