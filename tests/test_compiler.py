"""The compiler's cache, Numba's private interfaces, and life without either."""

import os
import signal
import subprocess
import sys
import threading
import time

import numba
import numpy as np
import pytest

import mdpkit as mk
from mdpkit.support import arrays, numba_internals
from mdpkit.support.compiler import Kernel


@pytest.fixture
def run_kernel(tmp_path, monkeypatch):
    """Runs a new kernel, with its cache in an empty folder. Returns whether it was loaded from there."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def run_kernel():
        def last(numbers):
            return numbers[-1]

        kernel = Kernel(last, allocates=False)
        assert kernel(np.arange(5)) == 4
        return bool(kernel.compiled.stats.cache_hits)

    return run_kernel


@pytest.mark.parametrize("suffix", [".nbc", ".nbi"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:100], lambda data: data[:150] + bytes(len(data) - 200) + data[-50:]],
    ids=["empty", "cut short", "zeroed"],
)
def test_a_damaged_cache_is_rebuilt(run_kernel, tmp_path, suffix, damage):
    assert [run_kernel(), run_kernel()] == [False, True]
    (path,) = tmp_path.rglob(f"*{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert [run_kernel(), run_kernel()] == [False, True]


def test_numbas_private_interfaces_may_go(run_kernel, monkeypatch):
    assert numba_internals.without_reference_counts()
    assert numba_internals.inlining_generators()
    for name in "_checked_cache", "inlining_generators":
        monkeypatch.setattr(numba_internals, name, getattr(numba_internals, name).__wrapped__)
    with monkeypatch.context() as changed:
        changed.delattr("numba.core.caching.FunctionCache")
        changed.delattr("numba.core.generators.GeneratorLower")
        changed.setattr("numba.core.cpu.CPUTargetOptions", object)
        assert numba_internals.without_reference_counts() == numba_internals.inlining_generators() == {}
    monkeypatch.delattr("numba.core.caching.FunctionCache")
    assert [run_kernel(), run_kernel()] == [False, True]
    assert numba_internals.intermediate_code(object(), ()) is None

    monkeypatch.setattr("mdpkit.scale.rules.translation.inlining_generators", dict)
    model = mk.MDP.from_rule(lambda s: range(1), lambda s, a: ((1.0, s, 1.0),), ranges=range(3), store=False)
    assert mk.solve(model, mk.Discounted(0.5)).values == pytest.approx([2, 2, 2])


def test_numba_may_be_turned_off():
    script = """
import mdpkit as mk
forest = mk.solve(mk.gallery.forest(2000), mk.Discounted(0.5))
assert forest.action(1) == "cut" and abs(forest.value(0) - 0.45 / 0.725) < 1e-6
def outcomes(state, action):
    yield 1.0, (state[0], action), 1.0 * action
for store in True, False:
    model = mk.MDP.from_rule(lambda state: range(3), outcomes, ranges={"a": range(2), "b": range(3)}, store=store)
    assert abs(mk.solve(model, mk.Discounted(0.5)).values - 4).max() < 1e-5
assert mk.learn(mk.gallery.forest(), mk.QLearning(), mk.Discounted(0.5), steps=20_000, seed=0).action(2) == "wait"
assert mk.simulate(mk.gallery.forest(), ["cut"] * 3, mk.Horizon(9), episodes=3000).returns.max() == 0
mk.bandits.compare(mk.bandits.UCB(), mk.bandits.Gaussian(), steps=100, runs=50)
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_another_thread_compiles(run_kernel):
    assert arrays.longest_run(np.array([0, 3], np.uint32)) == 3
    holding = threading.Event()

    def compile_slowly():
        with numba_internals.compiler_lock():
            holding.set()
            time.sleep(0.2)

    threading.Thread(target=compile_slowly).start()
    holding.wait()
    if not (child := os.fork()):
        signal.alarm(30)
        os._exit(run_kernel())
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def test_after_the_compile_command_no_solve_waits(tmp_path):
    def errors_of(*arguments):
        command, settings = [sys.executable, "-m", "mdpkit", *arguments], {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.run(command, env=os.environ | settings, check=True, capture_output=True, text=True).stderr

    errors_of("compile")
    kept = set(tmp_path.rglob("*.nbc"))
    assert "Compiling" not in errors_of("maze", "--size", "101", "--slip", "0.1")
    assert set(tmp_path.rglob("*.nbc")) == kept != set()
