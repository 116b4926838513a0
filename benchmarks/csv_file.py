"""From a large CSV file to the written policy: `mdpkit solve` beside pandas and QuantEcon, each as a process.

python -m benchmarks.csv_file [--family garnet] [--scale 1] [--labels integers text] [--crlf] [--folder FOLDER]
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEER = """
import sys
import numpy as np, pandas as pd
from quantecon.markov import DiscreteDP
from scipy import sparse

table = pd.read_csv(sys.argv[1])
state, action, successor, chance, reward = (column for _, column in table.items())
if state.dtype.kind != "i":
    state, names = pd.factorize(state)
    successor, action = names.get_indexer(successor), pd.factorize(action)[0]
state, action, successor, chance, reward = map(np.asarray, (state, action, successor, chance, reward))
# The peer trusts that the rows are sorted and sound.
starts = np.flatnonzero(np.r_[True, (state[1:] != state[:-1]) | (action[1:] != action[:-1])])
matrix = sparse.csr_matrix((chance, successor, np.r_[starts, len(table)]), (len(starts), state[-1] + 1))
model = DiscreteDP(np.add.reduceat(chance * reward, starts), matrix, float(sys.argv[2]), state[starts], action[starts])
result = model.solve("mpi", epsilon=2e-6, max_iter=10**6)
pd.DataFrame({"action": result.sigma, "value": result.v}).to_csv(sys.argv[3], index_label="state")
"""


def write_model(path, family, scale, named, crlf):
    import numpy as np
    import polars as pl

    from benchmarks.families import FAMILIES

    matrix, rewards, states, actions, discount = FAMILIES[family](scale=scale)
    pair = np.repeat(np.arange(len(rewards)), np.diff(matrix.indptr))
    labels = pl.DataFrame({"state": states[pair], "action": actions[pair], "next_state": matrix.indices})
    if named:
        labels = labels.select(pl.format("s{}", name).alias(name) for name in labels.columns)
    labels.with_columns(probability=matrix.data, reward=rewards[pair]).write_csv(
        path, line_terminator="\r\n" if crlf else "\n"
    )
    path.with_suffix(".txt").write_text(f"{discount} {matrix.nnz}")


def measure(command):
    """Seconds, and peak memory in MB."""
    started = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, command)], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def compare(folder, family, scale, named, crlf, repeats):
    path = folder / f"{family}-{scale:g}{'-named' * named}{'-crlf' * crlf}.csv"
    if not path.exists():  # In another process, as a child's peak memory starts at its parent's.
        maker = multiprocessing.get_context("spawn").Process(
            target=write_model, args=(path, family, scale, named, crlf)
        )
        maker.start()
        maker.join()
    discount, rows = path.with_suffix(".txt").read_text().split()
    ours, theirs = folder / "ours.csv", folder / "theirs.csv"
    tolerance = "--atol", 2e-6, "--rtol", 0
    commands = {
        "mdpkit": ["-m", "mdpkit", "solve", path, "--discount", discount, *tolerance, "--output", ours],
        "pandas + QuantEcon": ["-c", PEER, path, discount, theirs],
    }
    size = f"{int(rows):,} rows, {path.stat().st_size / 1e6:.0f} MB"
    print(f"{family}, {'text' if named else 'integer'} labels: {size}; best of {repeats}")
    runs = [[measure(command) for command in commands.values()] for _ in range(repeats)]
    best = [min(side) for side in zip(*runs, strict=True)]
    for name, (seconds, megabytes) in zip(commands, best, strict=True):
        print(f"{name:<20}{seconds:6.2f} s {megabytes:6.0f} MB")

    import polars as pl

    difference = (pl.read_csv(ours)["value"] - pl.read_csv(theirs)["value"]).abs().max()
    assert difference < 4e-6, difference
    print(f"{best[1][0] / best[0][0]:.1f}x faster in {best[0][1] / best[1][1]:.0%} of the memory; the values agree")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--family", default="garnet")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--labels", nargs="+", choices=("integers", "text"), default=("integers", "text"))
    parser.add_argument("--crlf", action="store_true", help="end the lines as Windows does")
    parser.add_argument("--repeats", type=int, default=3, help="the first run also warms the compilers")
    parser.add_argument("--folder", type=Path, help="keep the generated file here, and use it again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for labels in options.labels:
            form = labels == "text", options.crlf
            compare(options.folder or Path(scratch), options.family, options.scale, *form, options.repeats)


if __name__ == "__main__":
    main()
