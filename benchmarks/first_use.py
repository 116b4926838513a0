"""Whole commands with nothing compiled yet, again, and after `mdpkit compile`; beside importing QuantEcon."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import mdpkit as mk
from benchmarks import families, harness

SEPSIS = Path(__file__).parents[2] / "shared" / "data" / "icu-sepsis" / "admissible-long.csv.gz"


def seconds(cache, *arguments):
    started, settings = perf_counter(), os.environ | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
    subprocess.run([sys.executable, *map(str, arguments)], env=settings, check=True, capture_output=True)
    return perf_counter() - started


def main():
    importing = min(seconds(None, "-c", "import quantecon") for _ in range(3))
    harness.print_header(["quantecon"], ["model", "first s", "times importing", "second s", "after compile s"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        mk.write(mk.MDP.from_pairs(*families.maze()[:4]), folder / "maze.csv")
        cases = {
            "example:machine": ("example:machine", "--discount", 0.95),
            "gym:Taxi-v4": ("gym:Taxi-v4", "--discount", 0.99),
            "the maze family, as CSV": (folder / "maze.csv", "--discount", 0.999),
        } | ({"ICU-Sepsis": (SEPSIS, "--total")} if SEPSIS.exists() else {})
        compiling = seconds(folder / "ahead", "-m", "mdpkit", "compile")
        for number, (case, arguments) in enumerate(cases.items()):
            command = "-m", "mdpkit", "solve", *arguments, "--output", folder / "policy.csv"
            first, second, ahead = (seconds(folder / cache, *command) for cache in (f"{number}", f"{number}", "ahead"))
            harness.print_row(case, first, f"{first / importing:.1f}", second, ahead)
    print(f"\nImporting QuantEcon takes {importing:.2f} s, and mdpkit compile {compiling:.0f} s.")


if __name__ == "__main__":
    main()
