"""Large models: `python -m benchmarks.large [PART ...]`, on Linux. Without a part, all of them run.

peer     a million states beside mdpax, on the CPU
huge     over ten million states and 10^9 transitions, with no table
table    the bytes and the time for each transition of a stored random model
ranks    one MPI rank beside two, with no table
shares   what each of two ranks holds of a stored table
gpu      three models on a GPU, beside mdpax on the same one, and beside the CPU

mdpax may be in an environment of its own. Set MDPAX_PYTHON to its interpreter.
"""

import os
import re
import resource
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter, time

import numpy as np

import mdpkit as mk
from benchmarks.harness import measure, print_header, print_row
from benchmarks.perishable import perishable
from benchmarks.queues import queues
from mdpkit.scale.gpu.device import cupy_with_gpu

OBJECTIVE, WIDTH = mk.Discounted(0.99), 1e-4
MILLION = 9, 15
"""The largest order and demand that make a million states, and 160 million transitions."""
HUGE = 14, 6
LAUNCHER = shutil.which("mpiexec.gforker", path=sysconfig.get_path("scripts"))
"""It talks to the ranks through pipes, where plain mpiexec listens on the network."""
MDPAX = os.environ.get("MDPAX_PYTHON", sys.executable)


def _afresh(function, *arguments, **options):
    """Call it in a new process, where nothing is compiled and no memory is taken."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


def _ours(rule, sizes, solves, **options):
    if options.get("device") == "gpu":
        cupy_with_gpu()  # Neither side's time includes imports, or starting the GPU.
    marks = [perf_counter()]
    model = rule(*sizes, **options)
    for _ in range(solves):
        marks.append(perf_counter())
        solution = mk.solve(model, OBJECTIVE, rtol=0, atol=WIDTH)
    seconds = np.diff([*marks, perf_counter()])
    return {"seconds": seconds, "values": solution.values, "policy": solution.policy}


def _theirs(rule, sizes, solves, device, batch):
    with tempfile.TemporaryDirectory() as folder:
        output, script = f"{folder}/found.npz", Path(__file__).with_name("mdpax_peer.py")
        settings = output, solves, device, batch, WIDTH, rule.__name__, *sizes
        subprocess.run([MDPAX, script, *map(str, settings)], check=True)
        return dict(np.load(output))


def _lacks_mdpax():
    if lacks := sys.executable == MDPAX and not find_spec("mdpax"):
        print("Skipped: mdpax is missing. Install it, or set MDPAX_PYTHON to an interpreter that has it.")
    return lacks


def _likeness(ours, theirs):
    """Stopping on the span leaves mdpax's values off by a constant."""
    spread = np.ptp(ours["values"] - theirs["values"])
    assert spread <= 2 * WIDTH, f"The values differ from mdpax's by {spread}."
    return f"{np.mean(ours['policy'] == theirs['policy']):.4%}"


def peer():
    """Both sides' times include compiling and building. mdpax has the fastest of the settings that were tried."""
    if _lacks_mdpax():
        return
    theirs = _theirs(perishable, MILLION, 1, "cpu", 128)
    print_header([], ["", "seconds to build", "to solve", "times as fast as mdpax", "same actions"])
    print_row("mdpax", *theirs["seconds"], "", "")
    for name, store in ("no table", False), ("stored", True):
        ours = _afresh(_ours, perishable, MILLION, 1, store=store)
        print_row(name, *ours["seconds"], theirs["seconds"].sum() / ours["seconds"].sum(), _likeness(ours, theirs))


def gpu():
    """The first solve includes whatever compiling is left after building, and later ones none."""
    try:
        print(_afresh(_gpu_name))
    except mk.ModelError as error:
        print(f"Skipped: {error}")
        return
    if _lacks_mdpax():
        return
    seconds = ["seconds to build", "to solve first", "to solve again"]
    print_header([], ["states", "", *seconds, "times as fast: build and first", "again", "same actions"])
    for device in "gpu", "cpu":  # Fills the caches of CuPy's kernels and ours. A rule is never cached.
        _afresh(_ours, queues, (9,), 1, store=False, device=device)
    for rule, sizes, batch in (perishable, MILLION, 2**17), (perishable, HUGE, 2**17), (queues, (44,), 2**23):
        theirs = _theirs(rule, sizes, 4, "gpu", batch)
        name, (build, first, *again) = f"{rule.__name__}, {len(theirs['values']):,}", theirs["seconds"]
        print_row(name, "mdpax", build, first, min(again), "", "", "")
        for device, solves in ("gpu", 4), ("cpu", 2):
            ours = _afresh(_ours, rule, sizes, solves, store=False, device=device)
            times = *ours["seconds"][:2], min(ours["seconds"][2:])
            print_row(
                name, device, *times, (build + first) / sum(times[:2]), min(again) / times[2], _likeness(ours, theirs)
            )


def _gpu_name():
    return cupy_with_gpu().cuda.runtime.getDeviceProperties(0)["name"].decode()


def huge():
    started = perf_counter()
    model = perishable(*HUGE, store=False)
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
        held = sum(np.asarray(part).nbytes for part in (*model.dynamics, model.rewards, model.choices.action))
        timing = measure(contestant, random_model(10_000), model)
        print_row(f"{n:,}", *(x / model.n_transitions for x in (held, timing.memory * 2**20, timing.solve * 1e9)))


def _on_ranks(ranks, *lines):
    """The seconds until the launcher exits and until the last rank does, and what they say."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.py").write_text("\n".join(["from benchmarks.perishable import perishable", *lines]))
        command = ["-m", "mdpkit", "solve", f"{folder}/model.py", "--discount", "0.99", "--format", "table"]
        local = {"MDPKIT_THREADS": "1", "MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "self,sm"}
        stamped, started = ["sh", "-c", f'"$@" && date +%s.%N >> {folder}/ends', "sh"], time()
        ended = subprocess.run(
            [LAUNCHER, "-n", str(ranks), *stamped, sys.executable, *command],
            env=os.environ | local,
            capture_output=True,
            text=True,
        )
        if ended.returncode:
            raise RuntimeError(ended.stderr)
        return (time() - started, np.loadtxt(f"{folder}/ends").max() - started), ended.stderr


def _lacks_mpi():
    if lacks := not (LAUNCHER and find_spec("mpi4py")):
        print("Skipped: MPI is missing. Install it with: pip install mpi4py mpich")
    return lacks


def ranks():
    if _lacks_mpi():
        return
    _on_ranks(2, "model = perishable(4, 15, store=False)")  # Fills the cache of kernels.
    timings = []
    for count in 1, 2:
        whole, said = _on_ranks(count, f"model = perishable(*{MILLION}, store=False)")
        timings.append(np.array([*whole, float(re.search(r"([\d.]+) s to solve", said)[1])]))
    print_header(["mpi4py"], ["", "seconds for the command", "until the last rank exits", "solving"])
    for name, row in ("one rank", timings[0]), ("two ranks", timings[1]), ("times as fast", np.divide(*timings)):
        print_row(name, *row)


def shares():
    if _lacks_mpi():
        return
    _, said = _on_ranks(
        2,
        f"model = perishable(*{MILLION}, store=True)",
        "rows = model.source.partition.source.whole.dynamics",
        "print(f'A rank holds {len(rows.successor) / model.n_transitions:.1%} of the transitions.')",
    )
    print(*re.findall("A rank holds.*?transitions.", said), sep="\n")


def main(names):
    parts = {part.__name__: part for part in (peer, huge, table, ranks, shares, gpu)}
    if not parts.keys() >= set(names):
        return __doc__
    for name in names or parts:
        print(f"\n### {name}\n", flush=True)
        _afresh(parts[name])
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
