"""Load the five largest DRN files of a folder, beside stormpy. Both read the same unpacked file.

python -m benchmarks.drn_file [FOLDER]
"""

import argparse
import gzip
import statistics
import tempfile
from functools import partial
from pathlib import Path

import stormpy

import mdpkit as mk
from benchmarks.harness import best_time

PUBLIC = Path(__file__).parents[2] / "shared" / "data" / "qvbs"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=PUBLIC, help="holds .drn.gz files")
    files = sorted((folder := parser.parse_args().folder).rglob("*.drn.gz"), key=lambda path: -path.stat().st_size)
    if not files:
        print(f"Skipped: there are no .drn.gz files in {folder}.")
        return
    ratios = []
    print(f"{'seconds':<28}{'stormpy':>8}{'mdpkit':>8}{'ratio':>7}{'mdpkit, .gz':>13}")
    with tempfile.TemporaryDirectory() as scratch:
        for packed in files[:5]:
            path = Path(scratch, packed.stem)
            path.write_bytes(gzip.decompress(packed.read_bytes()))
            theirs, storm = best_time(partial(stormpy.build_model_from_drn, str(path)), 2)
            (ours, model), (zipped, _) = (best_time(partial(mk.read, each), 2) for each in (path, packed))
            assert (len(model.states), model.n_pairs) == (storm.nr_states, storm.nr_choices)
            assert model.n_transitions == storm.nr_transitions
            ratios.append(theirs / ours)
            print(f"{path.stem:<28}{theirs:8.3f}{ours:8.3f}{ratios[-1]:6.1f}x{zipped:13.3f}")
    print(f"geometric mean: {statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()
