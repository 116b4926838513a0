"""How the time and memory of `mk.read` grow with a CSV file that has ten times the rows, and ten times the states.

python -m benchmarks.csv_scaling [--rows 400000]
"""

import argparse
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

import mdpkit as mk
from benchmarks.harness import best_time

LABELS = {"integers": "{}", "short text": "s{}", "long text": "warehouse-{}"}
POOLS = []  # Each counts Arrow's memory from its creation on, and must outlive what it has handed out.


def write_model(path, rows, label):
    """Each state has four actions, and each of those leads to four states drawn at random."""
    rng, row = np.random.default_rng(0), np.arange(rows)
    labels = pl.DataFrame(
        {"state": row // 16, "action": row // 4 % 4, "next_state": rng.integers(rows // 16, size=rows)}
    )
    numbers = {"probability": rng.dirichlet(np.ones(4), rows // 4).ravel(), "reward": rng.normal(size=rows).round(2)}
    labels.select(pl.format(label, name).alias(name) for name in labels.columns).with_columns(**numbers).write_csv(path)


def measure(path):
    """Seconds, and the peak of the memory that Python and Arrow ask for, in MB."""
    seconds = best_time(partial(mk.read, path), 5, within=3)[0]
    POOLS.append(pa.proxy_memory_pool(pa.default_memory_pool()))
    pa.set_memory_pool(POOLS[-1])
    tracemalloc.start()
    mk.read(path)
    peak = tracemalloc.get_traced_memory()[1] + POOLS[-1].max_memory()
    tracemalloc.stop()
    return seconds, peak / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000, help="in the smaller file")
    rows = parser.parse_args().rows // 16 * 16
    print(f"| Labels | {rows:,} rows | {10 * rows:,} rows | Time | Memory |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for name, label in LABELS.items():
            figures, path = [], Path(folder, "model.csv")
            for count in rows, 10 * rows:
                write_model(path, count, label)
                figures.append(measure(path))
            sizes = " | ".join(f"{seconds:.3f} s, {peak:.0f} MB" for seconds, peak in figures)
            print(f"| {name} | {sizes} | " + " | ".join(f"{b / a:.1f}x" for a, b in zip(*figures, strict=True)) + " |")


if __name__ == "__main__":
    main()
