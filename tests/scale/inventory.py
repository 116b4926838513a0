"""A perishable inventory: stock lasts three periods, and the oldest is sold first."""

import numpy as np

RANGES = {"fresh": range(5), "middle": range(5), "old": range(5)}
DEMAND = np.array([0.1, 0.2, 0.3, 0.0, 0.25, 0.15])


def sell(stock, demand):
    return max(stock - demand, 0), max(demand - stock, 0)


def actions(stock):
    return range(min(5, 13 - sum(stock)))


def outcomes(stock, order):
    for demand in range(len(DEMAND)):
        wasted, unmet = sell(stock[2], demand)
        old, unmet = sell(stock[1], unmet)
        middle, unmet = sell(stock[0], unmet)
        yield DEMAND[demand], (order, middle, old), -(3 * order + 5 * unmet + 7 * wasted + middle + old)
