"""Families of discounted MDPs that stress a solver in different ways.

Each function returns a `Pairs`. `scale` multiplies the number of transitions, roughly.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, stats


class Pairs(NamedTuple):
    """One row per (state, action) pair, sorted by state."""

    transitions: sparse.csr_matrix  # pairs x states; each row sums to 1
    rewards: np.ndarray  # expected reward of each pair
    states: np.ndarray  # the state of each pair
    actions: np.ndarray  # the action of each pair
    discount: float


def pairs(successors, probabilities, rewards, states, actions, discount) -> Pairs:
    """Build from two (pairs, k) arrays. Repeated successors add up."""
    n, k = successors.shape
    matrix = sparse.csr_matrix(
        (np.array(probabilities, float).ravel(), successors.ravel(), np.arange(0, n * k + 1, k)),
        shape=(n, int(states[-1]) + 1),
    )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return Pairs(matrix, np.array(rewards, float).ravel(), states, actions, discount)


def every_pair(n_states: int, n_actions: int):
    return np.divmod(np.arange(n_states * n_actions), n_actions)


def garnet(scale=1.0, seed=0) -> Pairs:
    """Random successors: mixes fast, misses the cache, and fills in under LU."""
    rng = np.random.default_rng(seed)
    n = int(100_000 * scale)
    s, a = every_pair(n, 8)
    successors = rng.integers(n, size=(len(s), 10))
    return pairs(successors, rng.dirichlet(np.ones(10), len(s)), rng.random(len(s)), s, a, 0.99)


def dense(scale=1.0, seed=0) -> Pairs:
    """Every state reaches every state: the peers run this on BLAS."""
    rng = np.random.default_rng(seed)
    n = int(600 * scale**0.5)
    s, a = every_pair(n, 20)
    successors = np.tile(np.arange(n), (len(s), 1))
    return pairs(successors, rng.dirichlet(np.ones(n), len(s)), rng.random(len(s)), s, a, 0.95)


def maze(scale=1.0, seed=0) -> Pairs:
    """A slippery floor with walls, a gate (+1) and fire pits (-1): value travels a long way."""
    rng = np.random.default_rng(seed)
    side = int(400 * scale**0.5)
    floor = np.pad(rng.random((side, side)) > 0.25, 1)
    floor[-6:-1, -6:-1] = True
    rows, cols = np.nonzero(floor)
    n = len(rows)
    index = np.full(floor.shape, -1)
    index[rows, cols] = np.arange(n)
    moves = np.stack([index[rows + i, cols + j] for i, j in [(-1, 0), (0, 1), (1, 0), (0, -1)]], 1)
    moves = np.where(moves < 0, np.arange(n)[:, None], moves)
    prize = np.where(rng.random(n) < 0.002, -1.0, 0.0)
    prize[-1] = 1.0
    s, a = every_pair(n, 4)
    successors = np.stack([moves[s, a], moves[s, (a + 1) % 4], moves[s, (a + 3) % 4]], 1)
    chances = np.tile([0.8, 0.1, 0.1], (len(s), 1))
    over = prize[s] != 0
    rewards = np.where(over, 0.0, (chances * prize[successors]).sum(1))
    successors[over] = s[over, None]
    return pairs(successors, chances, rewards, s, a, 0.999)


def queue(scale=1.0, seed=0) -> Pairs:
    """Two queues in tandem with a slow and a fast server each: mixes slowly, large values."""
    rng = np.random.default_rng(seed)
    side = int(300 * scale**0.5)
    s, a = every_pair(side * side, 4)
    first, second = np.divmod(s, side)
    fast1, fast2 = np.divmod(a, 2)
    arrive = np.full(len(s), 0.24 + 0.02 * rng.random())
    serve1, serve2 = 0.15 + 0.2 * fast1, 0.15 + 0.2 * fast2
    successors = np.stack(
        [
            np.where(first < side - 1, s + side, s),
            np.where((first > 0) & (second < side - 1), s - side + 1, s),
            np.where(second > 0, s - 1, s),
            s,
        ],
        1,
    )
    chances = np.stack([arrive, serve1, serve2, 1 - arrive - serve1 - serve2], 1)
    cost = (first + 2 * second) / 100 + 0.5 * fast1 + 0.5 * fast2
    return pairs(successors, chances, -cost, s, a, 0.999)


def forest(scale=1.0, seed=0) -> Pairs:
    """Wait or cut, with a risk of fire: a million tiny rows, so overhead dominates."""
    n = int(1_000_000 * scale)
    fire = 0.05 + 0.05 * np.random.default_rng(seed).random()
    s, a = every_pair(n, 2)
    successors = np.stack([np.zeros_like(s), np.where(a == 0, np.minimum(s + 1, n - 1), 0)], 1)
    rewards = np.where(s == n - 1, 4.0 - 2 * a, a * (s > 0))
    return pairs(successors, np.tile([fire, 1 - fire], (len(s), 1)), rewards, s, a, 0.99)


def inventory(scale=1.0, seed=0) -> Pairs:
    """Order stock against Poisson demand: few states, many actions, long rows."""
    rng = np.random.default_rng(seed)
    capacity, largest_order = int(1000 * scale), 150
    s, a = every_pair(capacity + 1, largest_order + 1)
    fits = s + a <= capacity
    s, a = s[fits], a[fits]
    demand = np.arange(51)
    chance = stats.poisson.pmf(demand, 18 + 4 * rng.random())
    chance /= chance.sum()
    left = np.maximum((s + a)[:, None] - demand, 0)
    sold = (s + a) - left @ chance
    rewards = 5 * sold - 2 * a - 40 * (a > 0) - 0.1 * (s + a)
    return pairs(left, np.tile(chance, (len(s), 1)), rewards, s, a, 0.99)


def savings(scale=1.0, seed=0) -> Pairs:
    """Choose next year's assets under Markov income: hundreds of actions, near ties."""
    rng = np.random.default_rng(seed)
    grid, levels = int(600 * scale**0.5), 7
    assets = np.linspace(0, 20, grid)
    income = np.exp(np.linspace(-0.6, 0.6, levels))
    steps = np.subtract.outer(np.arange(levels), np.arange(levels))
    moves = np.exp(-(1 + rng.random()) * np.abs(steps))
    moves /= moves.sum(1, keepdims=True)
    s, a = every_pair(grid * levels, grid)
    consumption = 1.015 * assets[s // levels] + income[s % levels] - assets[a]
    fits = consumption > 0.01
    s, a = s[fits], a[fits]
    successors = a[:, None] * levels + np.arange(levels)
    return pairs(successors, moves[s % levels], np.log(consumption[fits]), s, a, 0.98)


def seasons(scale=1.0, seed=0) -> Pairs:
    """Periodic: twelve months in a ring, so the chain never mixes."""
    rng = np.random.default_rng(seed)
    months, width = 12, int(5000 * scale)
    s, a = every_pair(months * width, 5)
    month, level = np.divmod(s, width)
    levels = (level[:, None] + 7 * (a[:, None] - 2) + rng.integers(-40, 41, (len(s), 6))) % width
    successors = (month[:, None] + 1) % months * width + levels
    rewards = np.sin(2 * np.pi * month / months) + 0.5 * np.cos(level / 150) + 0.2 * rng.random(len(s))
    return pairs(successors, rng.dirichlet(np.ones(6), len(s)), rewards, s, a, 0.995)


def project(scale=1.0, seed=0) -> Pairs:
    """Acyclic: every step moves some way towards the end, hundreds of steps off."""
    rng = np.random.default_rng(seed)
    n = int(100_000 * scale)
    s, a = every_pair(n, 4)
    successors = np.minimum(s[:, None] + rng.integers(1, 300, (len(s), 5)), n - 1)
    rewards = np.where(s == n - 1, 0.0, rng.normal(size=len(s)))
    return pairs(successors, rng.dirichlet(np.ones(5), len(s)), rewards, s, a, 0.999)


def islands(scale=1.0, seed=0) -> Pairs:
    """Nearly decomposable: clusters that mix fast within, and leak into each other rarely."""
    rng = np.random.default_rng(seed)
    count, size = int(100 * scale), 500
    s, a = every_pair(count * size, 4)
    island = s // size
    successors = island[:, None] * size + rng.integers(size, size=(len(s), 8))
    successors[:, -1] = rng.integers(count * size, size=len(s))
    leak = 1e-3 * rng.random((len(s), 1))
    chances = np.hstack([rng.dirichlet(np.ones(7), len(s)) * (1 - leak), leak])
    return pairs(successors, chances, rng.random(count)[island] + rng.random(len(s)), s, a, 0.999)


def pendulum(scale=1.0, seed=0) -> Pairs:
    """Discretised control: swing up a weak pendulum, interpolating between the points of a grid."""
    rng = np.random.default_rng(seed)
    side, top_speed, tick = int(250 * scale**0.5), 8.0, 0.05
    s, a = every_pair(side * side, 7)
    angle, speed = 2 * np.pi * (s // side) / side - np.pi, top_speed * (2 * (s % side) / (side - 1) - 1)
    torque = (a - 3) * (0.8 + 0.4 * rng.random())
    cost = angle**2 + 0.1 * speed**2 + 0.01 * torque**2
    speed = np.clip(speed + tick * (12 * np.sin(angle) + torque), -top_speed, top_speed)
    row, up = np.divmod((angle + tick * speed + np.pi) / (2 * np.pi) * side, 1)
    column, right = np.divmod((speed / top_speed + 1) / 2 * (side - 1), 1)
    corners = [(i, j) for i in (0, 1) for j in (0, 1)]
    successors = np.stack([(row + i) % side * side + np.minimum(column + j, side - 1) for i, j in corners], 1)
    chances = np.stack([(up if i else 1 - up) * (right if j else 1 - right) for i, j in corners], 1)
    return pairs(successors.astype(int), chances, -tick * cost, s, a, 0.995)


def fishery(scale=1.0, seed=0) -> Pairs:
    """Harvest a stock that regrows with noise: long rows, no two alike."""
    rng = np.random.default_rng(seed)
    n = int(3000 * scale)
    s, a = every_pair(n, 30)
    left = s * (1 - a / 100)
    mean = left + (0.1 + 0.05 * rng.random()) * left * (1 - left / n) + 2
    successors = np.clip(mean.astype(int)[:, None] + np.arange(-30, 31), 0, n - 1)
    chances = np.exp(-(((successors - mean[:, None]) / 12) ** 2) / 2)
    return pairs(successors, chances / chances.sum(1, keepdims=True), np.sqrt(s - left), s, a, 0.99)


def _walk(moves, chances, costs, discount) -> Pairs:
    """Pay each cell's cost until the last cell. Action a makes move m with the probability `chances[a, m]`."""
    n = len(moves)
    s, a = every_pair(n, len(chances))
    successors = np.where(s[:, None] == n - 1, n - 1, moves[s])
    return pairs(successors, chances[a], np.where(s == n - 1, 0, -costs[s]), s, a, discount)


def _neighbours(side, dimensions):
    """For each cell of a cube, the cells one step forwards and backwards along each axis. Walls bounce back."""
    shape, steps = [side] * dimensions, np.vstack([np.eye(dimensions, dtype=int), -np.eye(dimensions, dtype=int)])
    cells = np.indices(shape).reshape(dimensions, -1)
    return np.stack([np.ravel_multi_index(cells + step[:, None], shape, mode="clip") for step in steps], 1)


def warehouse(scale=1.0, seed=0) -> Pairs:
    """A slippery floor where each step costs the same, and a discount that hides the exit from most of it."""
    moves = _neighbours(int(350 * scale**0.5), 2)
    shelves = np.random.default_rng(seed).random(len(moves)) < 0.1
    shelves[-1] = False
    moves = np.where(shelves[moves], np.arange(len(moves))[:, None], moves)
    return _walk(moves, np.array([np.roll([0.8, 0.1, 0, 0.1], a) for a in range(4)]), np.ones(len(moves)), 0.95)


def drone(scale=1.0, seed=0) -> Pairs:
    """Fly through a gusty cube: value travels just too far for sweeps, and not far enough to repay an order."""
    moves = _neighbours(int(45 * scale ** (1 / 3)), 3)
    costs = 1 + 5.0 * (np.random.default_rng(seed).random(len(moves)) < 0.1)
    return _walk(moves, 0.04 + 0.76 * np.eye(6), costs, 0.99)


def shuffled(model: Pairs, seed=0) -> Pairs:
    """The same model with its states numbered at random."""
    number = np.random.default_rng(seed).permutation(model.transitions.shape[1])
    order = np.argsort(number[model.states], kind="stable")
    matrix = model.transitions[order]
    matrix = sparse.csr_matrix((matrix.data, number[matrix.indices], matrix.indptr), shape=matrix.shape)
    matrix.sort_indices()
    return Pairs(matrix, model.rewards[order], number[model.states][order], model.actions[order], model.discount)


STANDARD = garnet, dense, maze, queue, forest, inventory, savings
FAMILIES = {f.__name__: f for f in (*STANDARD, seasons, project, islands, pendulum, fishery, warehouse, drone)}
