"""Random mazes."""

from numbers import Integral

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.memory import require_memory
from mdpkit.worlds.drawings import FLOOR, GATE, PIT, START, WALL, Grid


def carve(rows: int, columns: int, seed: int, loops: float, pits: float) -> Grid:
    """Join rooms by a random spanning tree. Pits go only where walls were, so they never cut a route."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    if not all(isinstance(side, Integral) and side >= 4 for side in (rows, columns)):
        raise ModelError(f"The size is {rows!r} by {columns!r}. A random maze needs at least 4 rows and 4 columns.")
    if not (loops >= 0 and pits >= 0 and loops + pits <= 1):
        raise ModelError(f"loops is {loops} and pits is {pits}. They are shares of the walls, at most 1 together.")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise ModelError(f"The seed is {seed!r}. It must be a whole number, 0 or more.")
    require_memory(60 * rows * columns, f"A maze of {rows:,} by {columns:,} cells")

    rng, grid = np.random.default_rng(seed), np.full((rows, columns), WALL, np.uint8)
    room = np.arange(grid.size).reshape(grid.shape)[::2, ::2]
    near, far = np.append(room[:-1], room[:, :-1]), np.append(room[1:], room[:, 1:])
    doors = csr_array((1.0 + rng.permutation(len(near)), (near, far)), shape=(grid.size, grid.size))
    tree = minimum_spanning_tree(doors).tocoo()
    grid.flat[(near + far) // 2] = rng.choice([FLOOR, PIT, WALL], len(near), p=[loops, pits, 1 - (loops + pits)])
    grid.flat[room] = grid.flat[(tree.row.astype(np.int64) + tree.col) // 2] = FLOOR
    # An even side has a line to spare, into which the rooms extend.
    if rows % 2 == 0:
        grid[-1, ::2] = FLOOR
    if columns % 2 == 0:
        grid[::2, -1] = FLOOR
    grid.flat[room[0, 0]], grid.flat[room[-1, -1]] = START, GATE
    return grid
