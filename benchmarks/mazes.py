"""Mazes: `python -m benchmarks.mazes speed [MAP ...]` races SciPy's Dijkstra, and `arrival` checks huge mazes.

The checks use SciPy's graph routines on the drawing itself, and nothing of the solver.
"""

import argparse
import itertools
import math
import sys
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

import mdpkit as mk
from benchmarks.harness import best_time, print_header, print_row

MAPS = sorted((Path(__file__).parents[2] / "shared" / "data" / "movingai").glob("*.map"))
AIMS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def drawn(grid):
    return mk.Maze.parse("\n".join(row.tobytes().decode() for row in grid.astype("S1")))


def scattered(side, seed=0, walls=0.25, pits=0.002):
    """An open floor with walls and pits at random, some of which shut cells off."""
    grid = np.random.default_rng(seed).choice([b"#", b"F", b"."], (side, side), p=[walls, pits, 1 - walls - pits])
    grid[-4:, -4:], grid[-1, -1] = b".", b"G"
    return drawn(grid)


def winding(side, seed=0):
    """One corridor that passes through half of the cells."""
    grid = np.full((side, side), b".")
    grid[1::4, :-1] = grid[3::4, 1:] = b"#"
    grid[0, 0] = b"G"
    return drawn(grid)


def corridors(side, seed=0, pits=0.02):
    return mk.Maze.random(side, side, seed=seed, pits=pits)


KINDS = {kind.__name__: kind for kind in (scattered, corridors, winding)}


class Floor:
    """The open cells of a maze, numbered in reading order."""

    def __init__(self, maze):
        grid = np.pad(np.array(str(maze).split(), "S").view("S1").reshape(maze.shape), 1, constant_values=b"#")
        self.rows, self.columns = np.nonzero(grid != b"#")
        self.cells = np.arange(len(self.rows))
        self.number = np.full(grid.shape, -1)
        self.number[self.rows, self.columns] = self.cells
        self.gate, self.pit = (grid[self.rows, self.columns] == kind for kind in (b"G", b"F"))

    def beside(self, down, right):
        return self.number[self.rows + down, self.columns + right]

    def outcomes(self, slip):
        """The possible next cells, by cell, action and outcome."""
        ways = [[(i, j), (j, i), (-j, -i)][: 3 if slip else 1] for i, j in AIMS.values()]
        ahead = np.array([[self.beside(*way) for way in action] for action in ways]).transpose(2, 0, 1)
        return np.where(ahead < 0, self.cells[:, None, None], ahead)

    def octile_graph(self):
        edges = []
        for i, j in set(itertools.product((-1, 0, 1), repeat=2)) - {(0, 0)}:
            free = (self.beside(i, j) >= 0) & (self.beside(i, 0) >= 0) & (self.beside(0, j) >= 0)
            edges.append((np.full(free.sum(), math.hypot(i, j)), self.cells[free], self.beside(i, j)[free]))
        length, tail, head = map(np.concatenate, zip(*edges, strict=True))
        return sparse.csr_array((length, (tail.astype(np.int32), head.astype(np.int32))), (len(self.cells),) * 2)

    def reaching(self, targets, outcomes, allowed):
        """The cells from which `allowed` actions may lead to `targets`."""
        cell, action = np.nonzero(allowed & ~(self.gate | self.pit)[:, None])
        n, ends = len(self.cells), np.flatnonzero(targets)
        tail = np.append(outcomes[cell, action], np.full(len(ends), n))
        head = np.append(cell.repeat(outcomes.shape[2]), ends)
        backward = sparse.csr_array((np.ones(len(tail)), (tail, head)), (n + 1, n + 1))
        found = np.zeros(n + 1, bool)
        found[csgraph.breadth_first_order(backward, n, return_predecessors=False)] = True
        return found[:n]

    def sure_of_gate(self, outcomes):
        """The cells from which some policy enters a gate with probability 1."""
        sure = ~self.pit
        while not np.array_equal(sure, found := self.reaching(self.gate, outcomes, sure[outcomes].all(2))):
            sure = found
        return sure


class Arrival(NamedTuple):
    sure: int
    idles: int
    reckless: int
    gambles: int


def arrival(maze, solution, slip):
    """Count the cells from which some policy is sure to reach the gate, and what else this policy does in them.

    It `idles` where it can never end. It `gambles` where it risks leaving those cells, and is proven to gain by that,
    as it may when a discount makes haste pay. It is `reckless` where it takes that risk with no such proof.
    """
    floor = Floor(maze)
    outcomes, chosen = floor.outcomes(slip), solution.policy[:, None] == np.array(list(AIMS), object)
    sure = floor.sure_of_gate(outcomes)
    safe = sure[outcomes].all(2)
    risky = np.flatnonzero(sure & (chosen & ~safe).any(1))
    best = [solution.best_actions(solution.model.states[cell]) for cell in risky]
    reckless = sum(bool(np.isin(list(AIMS), tied)[safe[cell]].any()) for cell, tied in zip(risky, best, strict=True))
    idles = sure & ~floor.reaching(floor.gate | ~sure, outcomes, chosen)
    return Arrival(int(sure.sum()), int(idles.sum()), reckless, len(risky) - reckless)


def check_arrival(side, kinds, slips, discounts):
    print_header([], ["maze", "slip", "discount", "to_mdp, s", "solve, s", *Arrival._fields])
    mk.solve(corridors(60).to_mdp(slip=0.2), mk.Total())
    faults = 0
    for kind, slip, discount in itertools.product(kinds, slips, discounts):
        maze, started = KINDS[kind](side), perf_counter()
        model, built = maze.to_mdp(slip=slip), perf_counter()
        solution, solved = mk.solve(model, mk.Discounted(discount)), perf_counter()
        counts = arrival(maze, solution, slip)
        print_row(kind, slip, discount, built - started, solved - built, *(f"{count:,}" for count in counts))
        faults += counts.idles + counts.reckless
    return faults


def race(name, maze):
    floor = Floor(maze)
    graph, goal = floor.octile_graph(), len(floor.cells) - 1
    gate = int(floor.rows[goal]) - 1, int(floor.columns[goal]) - 1
    building, model = best_time(lambda: maze.to_mdp(step_reward=1, gate_reward=0, diagonal=True, gate=gate), 1)
    ours, solution = best_time(lambda: mk.solve(model, mk.Total(minimize=True)))
    theirs, (lengths, _) = best_time(lambda: csgraph.dijkstra(graph, indices=goal, return_predecessors=True))
    np.testing.assert_allclose(solution.values, lengths, rtol=1e-6)
    print_row(name, f"{len(lengths):,}", building, ours, theirs, ours / theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", default="speed", choices=["speed", "arrival"])
    parser.add_argument("maps", nargs="*", type=Path, default=MAPS, help="Moving AI maps, raced after two drawn ones")
    parser.add_argument("--side", type=int, default=1000)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--slips", nargs="+", type=float, default=[0, 0.2])
    parser.add_argument("--discounts", nargs="+", type=float, default=[0.9, 1])
    given = parser.parse_args()
    if given.task == "arrival":
        sys.exit(check_arrival(given.side, given.kinds, given.slips, given.discounts) > 0)
    print_header(["scipy"], ["map", "cells", "to_mdp, s", "solve, s", "Dijkstra, s", "ratio"])
    race("scattered", scattered(512, pits=0))
    race("corridors", corridors(512, pits=0))
    for path in given.maps:
        race(path.stem, mk.Maze.read(path))
