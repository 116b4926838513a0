"""Random mazes."""

import numpy as np

from mdpkit.mazes.drawings import FLOOR, GATE, PIT, START, WALL, Grid
from mdpkit.support.checks import FRACTION, number, whole
from mdpkit.support.errors import ModelError
from mdpkit.support.memory import require_memory


def carve(rows: int, columns: int, seed: int, loops: float, pits: float) -> Grid:
    """The grid for `Maze.random`, which explains `rows`, `columns`, `seed`, `loops` and `pits`.

    A random spanning tree joins the rooms, and pits go only where walls were, so they never cut a route.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    rows, columns = whole("The number of rows", rows, 4), whole("The number of columns", columns, 4)
    if number("loops", loops, FRACTION) + number("pits", pits, FRACTION) > 1:
        raise ModelError(f"loops is {loops} and pits is {pits}. They are shares of the walls, at most 1 together.")
    require_memory(60 * rows * columns, f"A maze of {rows:,} by {columns:,} cells")

    rng, grid = np.random.default_rng(whole("seed", seed, 0)), np.full((rows, columns), WALL, np.uint8)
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
