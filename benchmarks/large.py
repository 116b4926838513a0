"""Large models: `python -m benchmarks.large PART`, on Linux.

peer PYTHON   a million states beside mdpax, which the interpreter PYTHON must have
huge          over ten million states and 10^9 transitions, with no table
table         the bytes and the time for each transition of a stored random model
ranks         one MPI rank beside two, with no table
shares        what each of two ranks holds of a stored table
"""

import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

import mdpkit as mk
from benchmarks.harness import measure, print_header, print_row
from benchmarks.perishable import perishable

OBJECTIVE, WIDTH = mk.Discounted(0.99), 1e-4
MILLION = 9, 15
"""The largest order and demand that make a million states, and 160 million transitions."""


def peer(python):
    """Both sides' times include compiling and building. mdpax has the fastest of the settings that were tried."""
    with tempfile.TemporaryDirectory() as folder:
        script, output = Path(__file__).with_name("mdpax_peer.py"), f"{folder}/found.npz"
        settings = 6, *MILLION, WIDTH, "ValueIteration", len(os.sched_getaffinity(0)), 128, output
        subprocess.run([python, script, *map(str, settings)], check=True)
        theirs = dict(np.load(output))
    print_header([], ["", "seconds to build", "to solve", "times as fast as mdpax", "same actions", "values differ by"])
    print_row("mdpax", "", float(theirs["seconds"]), "", "", "")
    for store in False, True:
        started = perf_counter()
        model = perishable(*MILLION, store)
        built = perf_counter()
        solution = mk.solve(model, OBJECTIVE, rtol=0, atol=WIDTH)
        solved = perf_counter()
        # Stopping on the span leaves mdpax's values off by a constant.
        likeness = f"{np.mean(solution.policy == theirs['policy']):.4%}", np.ptp(solution.values - theirs["values"])
        ratio = float(theirs["seconds"]) / (solved - started)
        print_row("stored" if store else "no table", built - started, solved - built, ratio, *likeness)


def huge():
    started = perf_counter()
    model = perishable(14, 6, store=False)
    built = perf_counter()
    print(model, mk.solve(model, OBJECTIVE), sep="\n")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{built - started:.0f} s to build, {perf_counter() - built:.0f} s to solve, {peak:.2f} GB at the peak")


def random_model(n):
    from scipy import sparse

    rng, pairs = np.random.default_rng(0), 5 * n
    chance = rng.random((pairs, 20))
    chance /= chance.sum(axis=1, keepdims=True)
    rows = chance.ravel(), rng.integers(n, size=20 * pairs, dtype=np.int32), np.arange(0, 20 * pairs + 1, 20)
    given = rng.random(pairs), np.arange(pairs) // 5, np.arange(pairs) % 5
    return mk.MDP.from_pairs(sparse.csr_array(rows, shape=(pairs, n)), *given)


def table():
    print_header([], ["states", "bytes a transition", "added by solving", "ns a transition"])
    contestant = (lambda model: model), (lambda model: model), (lambda model: repr(mk.solve(model, OBJECTIVE)))
    for n in 100_000, 1_000_000:
        model = random_model(n)
        held = sum(array.nbytes for array in (*model._dynamics, model._rewards, model._action))
        timing = measure(contestant, random_model(10_000), model)
        print_row(f"{n:,}", *(x / model.n_transitions for x in (held, timing.memory * 2**20, timing.solve * 1e9)))


def _on_ranks(ranks, *lines):
    """The seconds that the whole command takes, and what it says."""
    launcher = shutil.which("mpiexec.gforker") or "mpiexec"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.py").write_text("\n".join(["from benchmarks.perishable import perishable", *lines]))
        command = ["-m", "mdpkit", "solve", f"{folder}/model.py", "--discount", "0.99", "--format", "table"]
        local = {"MDPKIT_THREADS": "1", "MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "self,sm"}
        started = perf_counter()
        ended = subprocess.run(
            [launcher, "-n", str(ranks), sys.executable, *command],
            env=os.environ | local,
            capture_output=True,
            text=True,
        )
        if ended.returncode:
            raise RuntimeError(ended.stderr)
        return perf_counter() - started, ended.stderr


def ranks():
    timings = []
    for count in 1, 2:
        whole, said = _on_ranks(count, f"model = perishable(*{MILLION}, store=False)")
        timings.append(np.array([whole, float(re.search(r"([\d.]+) s to solve", said)[1])]))
    print_header(["mpi4py"], ["", "seconds for the command", "of which solving"])
    for name, row in ("one rank", timings[0]), ("two ranks", timings[1]), ("times as fast", np.divide(*timings)):
        print_row(name, *row)


def shares():
    _, said = _on_ranks(
        2,
        f"model = perishable(*{MILLION}, store=True)",
        "rows = model._share.source._whole.dynamics",
        "print(f'A rank holds {len(rows.successor) / model.n_transitions:.1%} of the transitions.')",
    )
    print(said)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peer, huge, table, ranks, shares)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])
