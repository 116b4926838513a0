"""The perishable inventory of De Moor, Gijsbrechts and Boute (2022), as mdpax has it, written as a rule.

Stock lasts `life` periods and the oldest is sold first. The state is the stock of each age, newest first.
"""

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem
from scipy.special import gammainc

import mdpkit as mk


def perishable(life, most, max_demand, store=None):
    chance = np.diff(gammainc(4, np.arange(0.5, max_demand)), prepend=0, append=1)

    def actions(stock):
        return range(most + 1)

    def outcomes(stock, order):
        for demand in range(max_demand + 1):
            unmet = max(demand - stock[life - 1], 0)
            cost = 3 * order + 7 * max(stock[life - 1] - demand, 0)
            after = tuple_setitem(stock, 0, order)
            for age in range(life - 2, -1, -1):
                left, unmet = max(stock[age] - unmet, 0), max(unmet - stock[age], 0)
                after, cost = tuple_setitem(after, age + 1, left), cost + left
            yield chance[demand], after, -(cost + 5.0 * unmet)

    return mk.MDP.from_rule(actions, outcomes, ranges={f"age {a}": range(most + 1) for a in range(life)}, store=store)
