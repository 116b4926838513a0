"""Ordinary models that are hard for a solver.

The first four are discounted, like those of `families.py`. The others take a size, and have no discount.
"""

import numpy as np
from scipy import ndimage, stats

from benchmarks.families import Pairs, every_pair, pairs


def car(scale=1.0, seed=1) -> Pairs:
    """Mountain car on a grid, with bilinear interpolation between its points."""
    side = max(int(350 * scale**0.5), 20)
    s, a = every_pair(side * side, 3)
    x = np.linspace(-1.2, 0.6, side)[s // side]
    speed = np.clip(np.linspace(-0.07, 0.07, side)[s % side] + (a - 1) * 1e-3 - 0.0025 * np.cos(3 * x), -0.07, 0.07)
    i, di = np.divmod(np.clip((x + speed + 1.2) / 1.8, 0, 1 - 1e-9) * (side - 1), 1)
    j, dj = np.divmod(np.clip((speed + 0.07) / 0.14, 0, 1 - 1e-9) * (side - 1), 1)
    successors = (i * side + j).astype(int)[:, None] + [0, 1, side, side + 1]
    chances = np.stack([(1 - di) * (1 - dj), (1 - di) * dj, di * (1 - dj), di * dj], 1)
    successors[x >= 0.5] = s[x >= 0.5, None]
    return pairs(successors, chances, -1.0 * (x < 0.5), s, a, 0.999)


def engine(scale=1.0, seed=1) -> Pairs:
    """Keep or replace an engine as its mileage grows, under a wandering price: banded, with resets."""
    miles, prices = max(int(4000 * scale), 50), 25
    s, a = every_pair(miles * prices, 2)
    mile, price = np.divmod(s, prices)
    driven = np.minimum((mile * (1 - a))[:, None] + np.arange(4), miles - 1)
    moved = np.clip(price[:, None] + np.arange(-1, 2), 0, prices - 1)
    successors = (driven[:, :, None] * prices + moved[:, None, :]).reshape(len(s), -1)
    chance = np.outer([0.3, 0.4, 0.2, 0.1], [0.1, 0.8, 0.1]).ravel()
    return pairs(
        successors, np.tile(chance, (len(s), 1)), -np.where(a, 300 + 10 * price, 4 * mile / miles), s, a, 0.9999
    )


def network(scale=1.0, seed=1) -> Pairs:
    """Reboot one of ten machines in a ring, whose failures spread: a small, fully dense model."""
    k = 10 if scale > 0.5 else 7
    s, a = every_pair(2**k, k + 1)
    bits = (np.arange(2**k)[:, None] >> np.arange(k)) & 1
    up = np.where(bits[s], 0.7 + 0.25 * np.roll(bits[s], 1, 1), 0.05)
    up[np.arange(k) == a[:, None]] = 0.99
    chances = np.exp(np.log(up) @ bits.T + np.log(1 - up) @ (1 - bits.T))
    chances /= chances.sum(1, keepdims=True)
    return pairs(np.tile(np.arange(2**k), (len(s), 1)), chances, bits[s].sum(1) - 0.75 * (a < k), s, a, 0.99)


def lost_sales(scale=1.0, seed=1) -> Pairs:
    """Stock with a lead time of three periods and lost sales: few distinct demands, a shifting pipeline."""
    top = max(int(22 * scale**0.25), 6)
    s, a = every_pair(2 * top * top * top, top)
    stock, near, far = np.unravel_index(s, (2 * top, top, top))
    fits = (stock + near + far + a < 2 * top) | (a == 0)
    s, a, stock, near, far = (x[fits] for x in (s, a, stock, near, far))
    demand = np.arange(top)
    chance = stats.poisson.pmf(demand, top / 3) / stats.poisson.cdf(top - 1, top / 3)
    left = np.maximum(stock[:, None] - demand, 0)
    cost = (left + 9 * np.maximum(demand - stock[:, None], 0)) @ chance
    after = (np.minimum(left + near[:, None], 2 * top - 1) * top + far[:, None]) * top + a[:, None]
    return pairs(after, np.tile(chance, (len(s), 1)), -cost, s, a, 0.995)


def lake(side=200, holes=0.1, seed=0) -> Pairs:
    """FrozenLake on a random map, for `Reach` of the last state. Holes and the goal stay put."""
    rng = np.random.default_rng(seed)
    while True:
        hole = rng.random((side, side)) < holes
        hole[0, 0] = hole[-1, -1] = False
        if (region := ndimage.label(~hole)[0])[0, 0] == region[-1, -1]:
            break
    s, a = every_pair(side * side, 4)
    turns = (a[:, None] + [3, 0, 1]) % 4
    row = np.clip((s // side)[:, None] + np.array([0, 1, 0, -1])[turns], 0, side - 1)
    successors = row * side + np.clip((s % side)[:, None] + np.array([-1, 0, 1, 0])[turns], 0, side - 1)
    over = hole.ravel()[s] | (s == side * side - 1)
    successors[over] = s[over, None]
    return pairs(successors, np.full((len(s), 3), 1 / 3), np.zeros(len(s)), s, a, 1)


def open_grid(side=22, dimensions=3, slip=0.2) -> Pairs:
    """A slippery box with one pit in its middle, for `Reach` of the last state. Nearly every action ties."""
    shape, ways = (side,) * dimensions, 2 * dimensions
    s, a = every_pair(side**dimensions, ways)
    steps = np.kron(np.eye(dimensions, dtype=int), [-1, 1])
    moved = np.array(np.unravel_index(s, shape))[:, :, None] + steps[:, None, :]
    successors = np.ravel_multi_index(moved, shape, mode="clip")
    over = (s == side**dimensions - 1) | (s == np.ravel_multi_index((side // 2,) * dimensions, shape))
    successors[over] = s[over, None]
    chances = np.where(np.arange(ways) == a[:, None], 1 - slip, slip / (ways - 1))
    return pairs(successors, chances, np.zeros(len(s)), s, a, 1)


def tandem(side=316, load=0.9) -> Pairs:
    """Two queues in a row, each with a slow and a fast server, for `Average`."""
    s, a = every_pair(side * side, 4)
    x, y = np.divmod(s, side)
    first, second = np.where(a & 1, 1, 0.5), np.where(a & 2, 1, 0.5)
    passed = np.where((x > 0) & (y < side - 1), s - side + 1, s)
    successors = np.c_[np.minimum(x + 1, side - 1) * side + y, passed, s - (y > 0), s]
    chances = np.c_[np.full(len(s), load), first, second, 2 - first - second] / (2 + load)
    return pairs(successors, chances, -(x + 2.0 * y + 3 * (a & 1) + 3 * (a >> 1)), s, a, 1)


def clusters(states=1200, least_leak=1e-5, seed=1) -> Pairs:
    """Clusters of four states that rarely leak into each other, for `Average`."""
    rng = np.random.default_rng(seed)
    s, a = every_pair(states, 3)
    successors = rng.integers(0, states, (len(s), 3))
    successors[:, 0] = np.minimum(s // 4 * 4 + rng.integers(0, 4, len(s)), states - 1)
    chances = np.c_[np.ones(len(s)), 10.0 ** rng.uniform(np.log10(least_leak), -3, (len(s), 2))]
    return pairs(successors, chances / chances.sum(1, keepdims=True), rng.random(len(s)), s, a, 1)


def two_wells(states=21, against=0.005, towards=0.5) -> Pairs:
    """A walk with no choices, pulled to the nearer end, whose reward is its position. It is its own mirror image."""
    s, a = every_pair(states, 1)
    up = np.select([2 * s < states - 1, 2 * s > states - 1], [against, towards], (against + towards) / 2)
    successors = np.c_[np.minimum(s + 1, states - 1), np.maximum(s - 1, 0), s]
    return pairs(successors, np.c_[up, up[::-1], 1 - (up + up[::-1])], s, s, a, 1)


def river(states=2000) -> Pairs:
    """RiverSwim, for `Average`: drift down to a small reward, or swim against the current to a large one."""
    s, a = every_pair(states, 2)
    chances = np.where(a[:, None], [0.05, 0.6, 0.35], [1, 0, 0])
    rewards = (s == states - 1) * a + 0.005 * (s == 0) * (1 - a)
    return pairs(np.clip(s[:, None] + [-1, 0, 1], 0, states - 1), chances, rewards, s, a, 1)


DISCOUNTED = {f.__name__: f for f in (car, engine, network, lost_sales)}
