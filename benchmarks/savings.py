"""Savings with 5,000 asset levels and 25 income states: `python -m benchmarks.savings [LEVELS]`, on Linux.

Every affordable level is an action. Each side runs in a new process, and its time includes compiling, solving and the
stationary distribution. The peers are value iteration in Numba, and stop at the width that mdpkit proves.
They prove nothing themselves. The first assumes that the richer save more, and so bisects the states (Gordon and Qiu,
2018). The second also assumes that the value is concave in what is saved, and stops each search at the first fall.
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from time import perf_counter

import numba
import numpy as np

import mdpkit as mk
from benchmarks.harness import print_header, print_row

LEVELS, INCOMES = 5000, 25
DISCOUNT, INTEREST, RICHEST, WIDTH = 0.98, 1.015, 60.0, 1e-6


def economy(levels):
    """The grids of assets and income, and the moves of an income whose logarithm is autoregressive."""
    logs = np.linspace(-1, 1, INCOMES)
    moves = np.exp(-0.5 * ((logs - 0.9 * logs[:, None]) / 0.2) ** 2)
    return np.linspace(0, RICHEST, levels), np.exp(logs), moves / moves.sum(axis=1, keepdims=True)


def ours(levels):
    assets, income, moves = economy(levels)
    cash = INTEREST * assets + income[:, None]
    affordable = np.searchsorted(assets, cash)

    def actions(state):
        return range(affordable[state])

    def after(state, saved):
        return (state[0], saved), np.log(cash[state] - assets[saved])

    def outcomes(after_state):
        earned, saved = after_state
        for following in range(INCOMES):
            yield moves[earned, following], (following, saved), 0.0

    marks = [perf_counter()]
    model = mk.MDP.from_rule(actions, outcomes, after=after, ranges={"income": range(INCOMES), "assets": range(levels)})
    marks.append(perf_counter())
    solution = mk.solve(model, mk.Discounted(DISCOUNT), rtol=0, atol=WIDTH)
    marks.append(perf_counter())
    shares = mk.long_run_distribution(model, solution)
    return np.diff([*marks, perf_counter()]), solution.values, shares


@numba.njit(parallel=True)
def _bisect(cash, assets, ahead, values, policy):
    levels = len(assets)
    for earned in numba.prange(len(cash)):
        stride = 1
        while 2 * stride <= levels:
            stride *= 2
        while stride:
            for held in range(stride - 1, levels, 2 * stride):
                least = policy[earned, held - stride] if held >= stride else 0
                most = policy[earned, held + stride] if held + stride < levels else levels - 1
                best = -np.inf
                for saved in range(least, most + 1):
                    if assets[saved] >= cash[earned, held]:
                        break
                    value = np.log(cash[earned, held] - assets[saved]) + ahead[earned, saved]
                    if value > best:
                        best, policy[earned, held] = value, saved
                values[earned, held] = best
            stride //= 2


@numba.njit(parallel=True)
def _walk(cash, assets, ahead, values, policy):
    for earned in numba.prange(len(cash)):
        chosen = 0
        for held in range(len(assets)):
            best = -np.inf
            for saved in range(chosen, len(assets)):
                if assets[saved] >= cash[earned, held]:
                    break
                value = np.log(cash[earned, held] - assets[saved]) + ahead[earned, saved]
                if value <= best:
                    break
                best, chosen = value, saved
            values[earned, held], policy[earned, held] = best, chosen


def theirs(levels, is_concave, threads):
    numba.set_num_threads(threads)
    assets, income, moves = economy(levels)
    cash, improve = INTEREST * assets + income[:, None], _walk if is_concave else _bisect
    values, policy, future = np.zeros(cash.shape), np.zeros(cash.shape, np.int64), DISCOUNT / (1 - DISCOUNT)
    marks, change = [perf_counter()], np.array([0, np.inf])
    improve(cash, assets, values, values.copy(), policy)
    marks.append(perf_counter())
    while future * np.ptp(change) > WIDTH:
        before, values = values, np.empty_like(values)
        improve(cash, assets, (DISCOUNT * moves) @ before, values, policy)
        change = values - before
    values += future * (change.min() + change.max()) / 2
    marks.append(perf_counter())
    after_state, shares, moved = (
        (policy + levels * np.arange(INCOMES)[:, None]).ravel(),
        np.ones(cash.size) / cash.size,
        1,
    )
    while moved > 1e-10:
        before, shares = shares, (moves.T @ np.bincount(after_state, shares, cash.size).reshape(cash.shape)).ravel()
        moved = np.abs(shares - before).sum()
    return np.diff([*marks, perf_counter()]), values.ravel(), shares


def _with_peak(function, *arguments):
    return *function(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def _afresh(*call):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, *call).result()


def main(levels=LEVELS):
    _afresh(ours, 1000)  # Fills the cache of mdpkit's own kernels. A rule is never cached.
    times = ["seconds to build", "to solve", "for the distribution", "in all"]
    print_header([], ["", *times, "peak GB", "times as long as mdpkit", "values differ by", "shares differ by"])
    seconds, values, shares, peak = _afresh(ours, levels)
    print_row("mdpkit", *seconds, seconds.sum(), peak, "", "", "")
    cores = numba.get_num_threads()
    peers = {"monotone, one core": (False, 1), "monotone": (False, cores), "monotone and concave": (True, cores)}
    for name, settings in peers.items():
        taken, found, spread, peak = _afresh(theirs, levels, *settings)
        differences = np.abs(found - values).max(), np.abs(spread - shares).sum()
        print_row(name, *taken, taken.sum(), peak, taken.sum() / seconds.sum(), *differences)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
