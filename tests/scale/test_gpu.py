"""The GPU's sweeps. Without a GPU, its loops still run on the CPU, and are still compiled to PTX."""

import math
import pickle
import re
import sys
from functools import partial
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import mdpkit as mk
from mdpkit.cli import main
from mdpkit.scale.gpu import device as gpu
from mdpkit.scale.gpu.ptx import ptx_of
from mdpkit.scale.operator import BlockOperator
from mdpkit.scale.rules.translation import INNER
from tests.scale import inventory

try:
    lack = gpu.cupy_with_gpu() and ""
except mk.ModelError as error:
    lack = str(error)
needs_gpu = pytest.mark.skipif(bool(lack), reason=lack)

on_gpu = partial(mk.MDP.from_rule, device="gpu")
stock = partial(on_gpu, inventory.actions, inventory.outcomes, ranges=inventory.RANGES)


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """Like CuPy's, it takes NumPy's functions, and refuses to be mixed with NumPy's arrays or to be turned into one."""

    def __init__(self, held):
        self.held = held

    def __array__(self, *_, **__):
        raise TypeError("An array left the GPU unasked.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return on_device(getattr(ufunc, method), inputs, options)

    def __array_function__(self, function, _, inputs, options):
        return on_device(function, inputs, options)

    def __getattr__(self, name):
        if name not in ("copy", "min", "max", "sum", "all", "any"):
            raise AttributeError(name)
        return lambda: on_device(getattr(self.held, name), (), {})

    def __getitem__(self, place):
        return on_device(self.held.__getitem__, [place], {})

    def __setitem__(self, place, given):
        self.held[place] = unwrapped(given)

    def __len__(self):
        return len(self.held)


def unwrapped(given):
    assert not isinstance(given, np.ndarray), "An array in main memory was given to the GPU."
    if isinstance(given, tuple | list):
        return tuple(map(unwrapped, given))
    return given.held if isinstance(given, DeviceArray) else given


def on_device(function, inputs, options):
    found = function(*unwrapped(inputs), **{name: unwrapped(given) for name, given in options.items()})
    return DeviceArray(found) if isinstance(found, np.ndarray) else found


class Pretended(gpu.Gpu):
    def _launcher(self, loop, *examples):
        loop.compile(signature := tuple(map(numba.typeof, (0, 0, *examples))))
        ptx = ptx_of(loop, signature, {})
        assert "add.rn.f64" in ptx
        assert not re.search(r"fma\.|(add|sub|mul)\.f64|\.extern", ptx), "It would be rounded otherwise, or not load."
        compiled = numba.njit(lambda *arguments: loop(*arguments))
        return lambda *given: compiled(0, self._count, *given[:-1], given[-1]._make(unwrapped(given[-1])))


def pretend(patch, free=10**9):
    cupy = SimpleNamespace(
        asarray=lambda array: array if isinstance(array, DeviceArray) else DeviceArray(array.copy()),
        asnumpy=lambda array: (array.held if isinstance(array, DeviceArray) else array).copy(),
        cuda=SimpleNamespace(runtime=SimpleNamespace(memGetInfo=lambda: (free, free))),
        get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
    )
    patch.setitem(sys.modules, "cupy", cupy)
    patch.setattr("mdpkit.scale.rules.building.Gpu", Pretended)


@pytest.fixture(scope="module", params=["pretended", pytest.param("real", marks=needs_gpu)])
def model(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "pretended":
            pretend(patch)
        return stock()


@pytest.fixture
def no_cpu(monkeypatch):
    monkeypatch.setattr(BlockOperator, "step", lambda *_, **__: pytest.fail("The CPU swept."))


def check(reference, solution):
    reference.check(solution.policy, solution.lower, solution.upper)


def test_the_gpu_alone_keeps_the_promise(model, reference, no_cpu, tmp_path):
    check(reference, mk.solve(model, mk.Discounted(0.95), checkpoint=mk.Checkpoint(tmp_path / "run", every=0)))
    least = mk.solve(model, mk.Discounted(0.9, minimize=True))
    assert least.values == pytest.approx(reference.values(400, 0.9, np.nanmin), rel=1e-6)
    steps = mk.solve(model, mk.Horizon(11, 0.9))
    assert [steps.value(state, 4) for state in model.states] == pytest.approx(reference.values(7, 0.9), rel=1e-13)
    average, gain = mk.solve(model, mk.Average()), (reference.values(301) - reference.values(300))[0]
    assert average.lower.max() - 1e-11 <= gain <= average.upper.min() + 1e-11


def test_the_cpu_evaluates_a_stored_policy(model, reference, monkeypatch):
    monkeypatch.setattr("mdpkit.planning.methods.tuning.ROUNDS_WITHOUT_TABLE", 0)
    monkeypatch.setattr("mdpkit.planning.methods.jacobi.Jacobi.shrink", lambda *_: True)
    check(reference, solution := mk.solve(model, mk.Discounted(0.95)))
    assert "storing a policy" in solution.statistics


def test_a_pickled_solution_needs_no_gpu(model, reference):
    solution = pickle.loads(pickle.dumps(mk.solve(model, mk.Horizon(11, 0.9))))
    assert solution.value((0, 0, 3), 1) == pytest.approx(reference.values(10, 0.9)[3])


def test_the_cpu_proves_the_bounds_if_the_rows_hash_otherwise(model, reference, monkeypatch, caplog):
    monkeypatch.setattr(model.source.new_operator.args[0], "rows_hash", 0)
    with caplog.at_level("INFO", "mdpkit"):
        check(reference, mk.solve(model, mk.Discounted(0.95)))
    assert "the CPU proves the bounds" in caplog.text


def test_a_gpu_that_is_wrong_costs_only_time(model, reference, monkeypatch):
    device = model.source.new_operator.args[0]
    sweep, step = device.sweep, device.step
    monkeypatch.setattr(device, "sweep", lambda first, given: sweep(first, given._replace(sign=-1.0)))
    monkeypatch.setattr(device, "step", lambda given: step(given._replace(sign=-1.0)) + 1)
    check(reference, mk.solve(model, mk.Discounted(0.95)))


def test_what_is_lacking_is_named(monkeypatch):
    def no_driver():
        raise RuntimeError("no driver")

    with pytest.raises(mk.ModelError, match='must be "cpu" or "gpu"'):
        stock(device="cuda")
    with pytest.raises(mk.ModelError, match="Leave out store=True"):
        stock(store=True)
    pretend(monkeypatch)
    with pytest.raises(mk.ModelError, match=r"need 9\.0 GB on the GPU, and 1\.0 GB are free"):
        on_gpu(lambda state: range(1), lambda state, action: ((1.0, 0, 0.0),), ranges=range(10**8))
    sys.modules["cupy"].cuda.runtime.memGetInfo = no_driver
    with pytest.raises(mk.ModelError, match=r"finds no NVIDIA GPU to use \(no driver\)"):
        stock()
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(mk.ModelError, match=r"mdpkit\[gpu\]"):
        stock()


LARGE = np.random.default_rng(0).random((500, 400))


def as_ptx(function, moved):
    compiled = numba.njit("i8(i8, i8, i8)", **INNER)(function)
    return ptx_of(compiled, compiled.signatures[0], moved)


def test_large_arrays_are_read_from_the_gpus_memory_or_refused():
    assert "123456000" in as_ptx(lambda at, _, __: LARGE[at, 0] > 0.5, {LARGE.ctypes.data: 123456000})
    with pytest.raises(mk.ModelError, match="does not compile for a GPU"):
        as_ptx(lambda at, _, __: LARGE[at, 0] > 0.5, {})


def one_action(state):
    return range(1)


@needs_gpu
@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        (lambda state, action: [(1.0, 0, 0.0)] * (state + 1), "does not compile for a GPU"),
        (lambda state, action: ((1.0, 0, np.random.random()),), "does not compile for a GPU"),  # noqa: NPY002
        (lambda state, action: ((1.0, state + 1, 0.0),), "state 8, action 0: the next state 9 leaves the ranges"),
        (lambda state, action: ((0.9, 0, 0.0),), "the probabilities sum to 0.9"),
        (lambda state, action: ((1.0, 0, LARGE[100 * state, 0]),), "state 5, action 0: the rule raised IndexError"),
    ],
    ids=["list", "random", "range", "sum", "index"],
)
def test_faulty_rules_are_refused(outcomes, message):
    with pytest.raises(mk.ModelError, match=message):
        on_gpu(one_action, outcomes, ranges=range(9))


@needs_gpu
def test_awkward_rows_hash_alike(no_cpu):
    """Rounded chances in single precision, a fair bet, a large array, terminal states and actions that are yielded."""
    thirds = np.array([0.333333, 0.0, 0.333333, 0.333333], np.float32)

    def actions(state):
        for action in 7, -2:
            if state[1] % 5:
                yield action

    def outcomes(state, action):
        row, column = state
        for luck in range(4):
            bet = (0.1, 9.0, 0.2, -0.3)[luck] * 1e12
            yield thirds[luck], (row, (column + luck) % 400), bet if action < 0 else LARGE[row + 1, column] - 0.5

    solution = mk.solve(on_gpu(actions, outcomes, ranges={"a": range(-1, 499), "b": range(400)}), mk.Discounted(0.5))
    best = np.zeros(LARGE.shape)
    for _ in range(60):
        ahead = sum(np.roll(best, -luck, axis=1) for luck in (0, 2, 3)) / 3
        best = (np.maximum(LARGE - 0.5, 0) + 0.5 * ahead) * (np.arange(400) % 5 > 0)
    assert ((solution.lower - 1e-15 <= best.ravel()) & (best.ravel() <= solution.upper + 1e-15)).all()


@needs_gpu
def test_mathematical_functions():
    def utility(x):
        return math.log(x) + x**0.3 + np.exp(-x) + math.lgamma(x / 99) + math.erf(1 / x) + math.gamma(1 + 1 / x)

    model = on_gpu(one_action, lambda state, action: ((1.0, state, utility(state)),), ranges=range(1, 999))
    assert mk.solve(model, mk.Discounted(0.9)).values == pytest.approx([10 * utility(x) for x in range(1, 999)], 1e-6)


@needs_gpu
def test_the_policy_heads_for_a_far_prize(no_cpu):
    model = on_gpu(
        lambda state: range(2 * (state < 200)),
        lambda state, right: ((1.0, max(state + 2 * right - 1, 0), 5.0 * (state + right == 200)),),
        ranges=range(201),
    )
    assert list(mk.solve(model, mk.Discounted(0.5)).policy) == [1] * 200 + [None]


@needs_gpu
def test_the_command(save, capsys, reference, no_cpu):
    script = save("from tests.scale.test_gpu import stock\nmodel = stock()", "model.py")
    assert main(["solve", str(script), "--discount", "0.95"]) == 0
    rows = [line.split(",")[-4:] for line in capsys.readouterr().out.splitlines()[1:]]
    action, _, lower, upper = np.array(rows, float).T
    reference.check(action.astype(int), lower, upper)
