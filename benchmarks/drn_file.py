"""Load the five largest DRN files of a folder, beside stormpy. Both read the same unpacked file.

python -m benchmarks.drn_file FOLDER
"""

import argparse
import gzip
import statistics
import tempfile
import timeit
from pathlib import Path

import stormpy

import mdpkit as mk


def best_time(load, path):
    """The model, and the seconds that loading takes once it is warm."""
    return load(str(path)), min(timeit.repeat(lambda: load(str(path)), number=1, repeat=2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds .drn.gz files")
    ratios = []
    print(f"{'seconds':<28}{'stormpy':>8}{'mdpkit':>8}{'ratio':>7}{'mdpkit, .gz':>13}")
    with tempfile.TemporaryDirectory() as scratch:
        for packed in sorted(parser.parse_args().folder.glob("*.drn.gz"), key=lambda path: -path.stat().st_size)[:5]:
            path = Path(scratch, packed.stem)
            path.write_bytes(gzip.decompress(packed.read_bytes()))
            (storm, theirs), (model, ours) = best_time(stormpy.build_model_from_drn, path), best_time(mk.read, path)
            assert (len(model.states), model.n_pairs) == (storm.nr_states, storm.nr_choices)
            assert model.n_transitions == storm.nr_transitions
            ratios.append(theirs / ours)
            print(f"{path.stem:<28}{theirs:8.3f}{ours:8.3f}{ratios[-1]:6.1f}x{best_time(mk.read, packed)[1]:13.3f}")
    print(f"geometric mean: {statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()
