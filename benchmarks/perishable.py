"""The perishable inventory of De Moor, Gijsbrechts and Boute (2022), as mdpax has it, written as a rule.

Stock lasts six periods and the oldest is sold first. The state is the stock of each age, newest first.
"""

import numpy as np
from scipy.special import gammainc

import mdpkit as mk


def sell(stock, demand):
    return max(stock - demand, 0), max(demand - stock, 0)


def perishable(most, max_demand, **options):
    chance = np.diff(gammainc(4, np.arange(0.5, max_demand)), prepend=0, append=1)

    def actions(stock):
        return range(most + 1)

    def outcomes(stock, order):
        for demand in range(max_demand + 1):
            wasted, unmet = sell(stock[5], demand)
            e, unmet = sell(stock[4], unmet)
            d, unmet = sell(stock[3], unmet)
            c, unmet = sell(stock[2], unmet)
            b, unmet = sell(stock[1], unmet)
            a, unmet = sell(stock[0], unmet)
            cost = 3 * order + 5 * unmet + 7 * wasted + a + b + c + d + e
            yield chance[demand], (order, a, b, c, d, e), -cost

    return mk.MDP.from_rule(actions, outcomes, ranges={f"age {a}": range(most + 1) for a in range(6)}, **options)
