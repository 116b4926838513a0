"""Thirteen discounted models of kinds that are common in the applied literature.

The solver may be tuned to those in `TUNING`. Those in `SET_ASIDE` are only ever measured, to show what to expect of a
model that it has never met. Whoever tunes to one of them must replace it.
"""

import numpy as np
from scipy import stats

from benchmarks.families import Pairs, every_pair, pairs


def tauchen(levels, persistence, reach=None):
    """A first-order autoregression on a grid from -1 to 1: for each level, the next ones and their probabilities."""
    grid, reach = np.linspace(-1, 1, levels), reach or levels
    centre = np.rint((persistence * grid + 1) / 2 * (levels - 1)).astype(int)
    first = np.clip(centre - reach // 2, 0, levels - reach)
    following = first[:, None] + np.arange(reach)
    weights = stats.norm.pdf(grid[following], persistence * grid[:, None], np.sqrt(1 - persistence**2) / 3)
    return grid, following, weights / weights.sum(1, keepdims=True)


def joint(first, first_chances, second, second_chances, stride):
    """The outcomes of two independent parts of a state, which is numbered `first * stride + second`."""
    successors = first[:, :, None] * stride + second[:, None, :]
    chances = first_chances[:, :, None] * second_chances[:, None, :]
    return successors.reshape(len(first), -1), chances.reshape(len(first), -1)


def job_search(scale=1.0, seed=0) -> Pairs:
    """Accept a wage or wait for the next, persistent, offer. A job may end."""
    wages = max(int(1200 * scale**0.5), 20)
    grid, following, chances = tauchen(wages, 0.9, wages // 2)
    s, a = every_pair(2 * wages, 2)
    employed, wage = np.divmod(s, wages)
    works = np.where(a == 1, 0.97 - 0.02 * np.random.default_rng(seed).random(), 0.0)
    successors = np.c_[following[wage], wages + wage]
    rewards = np.where(a == 1, grid[wage], np.log(0.7) - 0.2 * employed)
    return pairs(successors, np.c_[chances[wage] * (1 - works[:, None]), works], rewards, s, a, 0.995)


def racetrack(scale=1.0, seed=0) -> Pairs:
    """Accelerate round a quarter circle, where the controls sometimes fail and a crash means starting again."""
    side, top = max(int(60 * scale**0.5), 12), 3
    x, y = np.indices((side, side)).reshape(2, -1)
    radius = np.hypot(x, y)
    track = (radius > side * (0.45 + 0.1 * np.random.default_rng(seed).random())) & (radius < side - 1)
    cell, speeds = np.where(track, np.cumsum(track) - 1, -1).reshape(side, side), (2 * top + 1) ** 2
    n = track.sum() * speeds + 1
    s, a = every_pair(n, 9)
    place, speed = np.divmod(np.minimum(s, n - 2), speeds)
    push = np.stack([a, np.full(len(a), 4)], 1)
    across = np.clip((speed // (2 * top + 1))[:, None] - top + push // 3 - 1, -top, top)
    along = np.clip((speed % (2 * top + 1))[:, None] - top + push % 3 - 1, -top, top)
    to_x, to_y = x[track][place, None] + across, y[track][place, None] + along
    landed = np.where((to_y >= 0) & (np.maximum(to_x, to_y) < side), cell[to_x % side, to_y % side], -1)
    start = cell[int(0.8 * side), 0] * speeds + speeds // 2
    successors = np.where(landed < 0, start, landed * speeds + (across + top) * (2 * top + 1) + along + top)
    successors[(to_x < 0) | (s == n - 1)[:, None]] = n - 1
    return pairs(successors, np.tile([0.9, 0.1], (len(s), 1)), -1.0 * (s < n - 1), s, a, 0.99)


def admission(scale=1.0, seed=0) -> Pairs:
    """Admit or turn away two classes of customers, and choose which class the server attends to."""
    side = max(int(200 * scale**0.5), 8)
    s, a = every_pair(side * side, 8)
    x, y = np.divmod(s, side)
    takes_x, takes_y, serves_y = (a & 1 > 0) & (x < side - 1), (a & 2 > 0) & (y < side - 1), a & 4 > 0
    served = np.where(serves_y, s - (y > 0), s - side * (x > 0))
    rate = 0.24 + 0.02 * np.random.default_rng(seed).random()
    chances = np.tile([rate, 0.25, 0.75 - rate], (len(s), 1))
    rewards = 8 * rate * takes_x + 5 * 0.25 * takes_y - (x + 0.5 * y) / side
    return pairs(np.c_[s + side * takes_x, s + takes_y, served], chances, rewards, s, a, 0.9995)


def reservoir(scale=1.0, seed=0) -> Pairs:
    """Release water for power, month by month, under a seasonal and persistent inflow."""
    volumes, levels = max(int(500 * scale), 12), 9
    grid, following, chances = tauchen(levels, 0.6 + 0.1 * np.random.default_rng(seed).random())
    s, a = every_pair(12 * volumes * levels, 15)
    month, volume, level = np.unravel_index(s, (12, volumes, levels))
    water = volume + np.rint(volumes / 25 * np.exp(grid[level]) * (1 + 0.7 * np.sin(month * np.pi / 6))).astype(int)
    release = np.minimum(a * volumes // 120, water)
    after = (month + 1) % 12 * volumes + np.minimum(water - release, volumes - 1)
    rewards = np.sqrt(release) * (1 + volume / volumes) * (1 + 0.3 * np.cos(month * np.pi / 6))
    return pairs(after[:, None] * levels + following[level], chances[level], rewards, s, a, 0.996)


def machines(scale=1.0, seed=0) -> Pairs:
    """Five machines wear independently, and one crew can renew one of them in each period."""
    count, levels = 5, max(int(8 * scale**0.2), 3)
    wear = 0.05 + 0.1 * np.random.default_rng(seed).random(count)
    s, a = every_pair(levels**count, count + 1)
    level = np.stack(np.unravel_index(s, (levels,) * count), 1)
    cost = (level**2).sum(1) / levels + 20 * (level == levels - 1).sum(1) + 8 * (a < count)
    level = np.where(np.arange(count) == a[:, None], 0, level)
    worse = np.indices((2,) * count).reshape(count, -1).T
    successors = np.minimum(level[:, None] + worse, levels - 1) @ levels ** np.arange(count)[::-1]
    return pairs(successors, np.tile(np.where(worse, wear, 1 - wear).prod(1), (len(s), 1)), -cost, s, a, 0.99)


def epidemic(scale=1.0, seed=0) -> Pairs:
    """Choose how far to restrict contacts while an infection spreads, and immunity wanes."""
    people = max(int(300 * scale**0.5), 15)
    susceptible, infected = np.nonzero(np.add.outer(np.arange(people + 1), np.arange(people + 1)) <= people)
    number = np.zeros((people + 2, people + 2), int)
    number[susceptible, infected] = np.arange(len(infected))
    s, a = every_pair(len(infected), 5)
    x, y = susceptible[s], infected[s]
    contact = (2 + np.random.default_rng(seed).random()) * (1 - a / 5)
    rates = np.c_[contact * x * (y + 0.1) / people, y, 0.1 * (people - x - y)] / (2 * people)
    successors = np.c_[number[np.maximum(x - 1, 0), y + 1], number[x, np.maximum(y - 1, 0)], number[x + 1, y], s]
    return pairs(successors, np.c_[rates, 1 - rates.sum(1)], -(10 * y / people + (a / 5) ** 2), s, a, 0.9995)


def battery(scale=1.0, seed=0) -> Pairs:
    """Charge or discharge a battery, hour by hour, against a price that reverts to a daily pattern."""
    charges, levels = max(int(80 * scale), 6), 31
    grid, following, chances = tauchen(levels, 0.9 + 0.05 * np.random.default_rng(seed).random(), 11)
    s, a = every_pair(24 * charges * levels, 11)
    hour, charge, level = np.unravel_index(s, (24, charges, levels))
    bought = np.clip(charge + a - 5, 0, charges - 1) - charge
    price = np.exp(0.6 * grid[level]) * (1 + 0.3 * np.sin(hour * np.pi / 12))
    after = (hour + 1) % 24 * charges + charge + bought
    rewards = -price * np.where(bought > 0, bought / 0.93, bought * 0.93) - 0.005 * bought**2
    return pairs(after[:, None] * levels + following[level], chances[level], rewards, s, a, 0.999)


def growth(scale=1.0, seed=0) -> Pairs:
    """Save a share of output under productivity shocks, interpolating next year's capital between grid points."""
    points, levels = max(int(1500 * scale), 20), 9
    grid, following, chances = tauchen(levels, 0.9, 5)
    s, a = every_pair(points * levels, 40)
    point, level = np.divmod(s, levels)
    capital, saved = 0.5 + 11.5 * point / (points - 1), 0.05 + a / 100
    output = np.exp(0.2 * grid[level]) * capital ** (0.33 + 0.03 * np.random.default_rng(seed).random())
    below, up = np.divmod(np.clip((0.94 * capital + saved * output - 0.5) / 11.5, 0, 1 - 1e-9) * (points - 1), 1)
    both = below.astype(int)[:, None] + [0, 1], np.c_[1 - up, up], following[level], chances[level]
    return pairs(*joint(*both, levels), -1 / ((1 - saved) * output), s, a, 0.985)


def airline(scale=1.0, seed=0) -> Pairs:
    """Set a fare in each period before departure, to parties of up to three. Then the next flight goes on sale."""
    seats, periods = max(int(150 * scale**0.5), 6), max(int(400 * scale**0.5), 10)
    s, a = every_pair(periods * (seats + 1), 12)
    period, left = np.divmod(s, seats + 1)
    fare, sold = 50 + 25 * a, np.minimum(np.arange(4), left[:, None])
    buying = 0.7 * np.exp(-fare / (100 + (150 + 50 * np.random.default_rng(seed).random()) * period / periods))
    chances = np.c_[1 - buying, buying[:, None] * [0.6, 0.3, 0.1]]
    successors = np.where((period == periods - 1)[:, None], seats, (s + seats + 1)[:, None] - sold)
    return pairs(successors, chances, fare * (sold * chances).sum(1) / 100, s, a, 0.999)


def treatment(scale=1.0, seed=0) -> Pairs:
    """Choose a dose each month as two markers of a chronic disease drift, until death."""
    side = max(int(150 * scale**0.5), 8)
    n, steps = side * side + 1, np.arange(-2, 3)
    s, a = every_pair(n, 5)
    disease, harm = np.divmod(np.minimum(s, n - 2), side)
    worse, hurt = (stats.norm.pdf(steps, drift[:, None], 1) for drift in (0.5 - 0.3 * a, 0.15 * a - 0.25))
    moved = np.clip(disease[:, None] + steps, 0, side - 1), np.clip(harm[:, None] + steps, 0, side - 1)
    chances = worse / worse.sum(1, keepdims=True), hurt / hurt.sum(1, keepdims=True)
    successors, chances = joint(moved[0], chances[0], moved[1], chances[1], side)
    risk = 0.001 + (0.02 + 0.01 * np.random.default_rng(seed).random()) * ((disease / side) ** 3 + (harm / side) ** 4)
    risk[s == n - 1] = 1
    rewards = (1 - 0.3 * disease / side - 0.01 * a) * (s < n - 1) / 12
    return pairs(
        np.c_[successors, np.full(len(s), n - 1)], np.c_[chances * (1 - risk[:, None]), risk], rewards, s, a, 0.9975
    )


def routing(scale=1.0, seed=0) -> Pairs:
    """Send each arrival to one of three servers of different speeds, or turn it away."""
    side = max(int(42 * scale ** (1 / 3)), 5)
    s, a = every_pair(side**3, 4)
    queued, strides = np.stack(np.unravel_index(s, (side,) * 3), 1), np.array([side * side, side, 1])
    joins = (np.arange(3) == a[:, None]) & (queued < side - 1)
    arrive = 0.46 + 0.02 * np.random.default_rng(seed).random()
    chances = np.tile(np.r_[arrive, (1 - arrive) * np.array([0.5, 0.3, 0.2])], (len(s), 1))
    rewards = -queued.sum(1) / side - 5 * arrive * ~joins.any(1)
    return pairs(np.c_[s + joins @ strides, s[:, None] - (queued > 0) * strides], chances, rewards, s, a, 0.999)


def dual_sourcing(scale=1.0, seed=0) -> Pairs:
    """Order from a quick, dear supplier and from a slow, cheap one, with backlogs."""
    top = max(int(10 * scale**0.2), 4)
    s, a = every_pair(6 * top * top * top, top * top // 2)
    stock, near, far = np.unravel_index(s, (6 * top, top, top))
    quick, slow = np.divmod(a, top)
    demand = np.arange(top + 1)
    chance = stats.binom.pmf(demand, top, 0.45 + 0.1 * np.random.default_rng(seed).random())
    left = (stock - 2 * top + quick + near)[:, None] - demand
    cost = (np.maximum(left, 0) + 19 * np.maximum(-left, 0)) @ chance + 4 * quick
    after = (np.clip(left + 2 * top, 0, 6 * top - 1) * top + far[:, None]) * top + slow[:, None]
    return pairs(after, np.tile(chance, (len(s), 1)), -cost, s, a, 0.995)


def sensor(scale=1.0, seed=0) -> Pairs:
    """A sensor harvests energy, and spends it over a fading channel to keep the age of its last report low."""
    charges, ages, levels = max(int(120 * scale**0.5), 6), max(int(100 * scale**0.5), 6), 5
    grid, following, chances = tauchen(levels, 0.9, 3)
    s, a = every_pair(charges * ages * levels, 4)
    charge, age, level = np.unravel_index(s, (charges, ages, levels))
    spent, sunny = np.minimum(2 * a, charge), 0.25 + 0.1 * np.random.default_rng(seed).random()
    heard = 1 - np.exp(-0.2 * spent * np.exp(0.5 * grid[level]))
    left = np.minimum((charge - spent)[:, None] + [0, 1], charges - 1)
    aged = np.c_[np.zeros_like(age), np.minimum(age + 1, ages - 1)]
    own = joint(left, np.tile([1 - sunny, sunny], (len(s), 1)), aged, np.c_[heard, 1 - heard], ages)
    return pairs(*joint(*own, following[level], chances[level], levels), -age / 10, s, a, 0.995)


TUNING = {f.__name__: f for f in (job_search, racetrack, admission, reservoir, machines, epidemic, growth)}
SET_ASIDE = {f.__name__: f for f in (battery, airline, treatment, routing, dual_sourcing, sensor)}
