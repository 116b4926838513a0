"""A rule's loops on an NVIDIA GPU. CuPy holds the arrays there, and starts the kernels."""

from typing import Any

import numba
import numpy as np

from mdpkit.scale.gpu.checked_step import step_loop
from mdpkit.scale.gpu.ptx import ptx_of
from mdpkit.scale.rules.loops import ALL_RIVALS, QuickSweep
from mdpkit.scale.rules.rule import Rule
from mdpkit.support.errors import ModelError

BYTES_A_STATE = 90
"""On the GPU while solving, temporary arrays included."""

_THREADS = 128


def cupy_with_gpu() -> Any:
    """The module, or a `ModelError` that says what is lacking."""
    try:
        import cupy
    except ImportError as error:
        raise ModelError('device="gpu" needs CuPy. Install it with: pip install "mdpkit[gpu]"') from error
    try:
        cupy.cuda.runtime.memGetInfo()
    except RuntimeError as error:
        raise ModelError(f'device="gpu" finds no NVIDIA GPU to use ({error}). Leave it out to use the CPU.') from None
    return cupy


class Gpu:
    """Has the quick `sweep` and the checked `step` of a `rule`, which take CuPy's arrays."""

    def __init__(self, cupy: Any, rule: Rule) -> None:
        self.cupy, self._count = cupy, len(rule.states)
        self.rows_hash = 0
        """Of the rows that the CPU has checked."""
        needed = BYTES_A_STATE * self._count + sum(array.nbytes for array in rule.arrays)
        if needed > (free := cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()):
            sizes = f"need {needed / 1e9:,.1f} GB on the GPU, and {free / 1e9:,.1f} GB are free"
            raise ModelError(f'{self._count:,} states {sizes}. Leave out device="gpu", or use several machines.')
        self._arrays = {a.ctypes.data: cupy.asarray(np.frombuffer(a.tobytes(), np.uint8)) for a in rule.arrays}
        floats = np.empty(0)
        given = QuickSweep(ALL_RIVALS, 1.0, 1.0, floats, np.empty(0, np.int64), floats)
        self.sweep = self._launcher(rule.sweep_loop, 0, given)
        self.step = self._launcher(step_loop(rule.coded), given)

    def __reduce__(self) -> Any:
        """A pickled model leaves the GPU behind, and uses the CPU."""
        return type(None), ()

    def _launcher(self, loop: Any, *examples: Any) -> Any:
        """A function that runs `loop` with a thread for each state, and adds up the results modulo 2**64."""
        signature = tuple(map(numba.typeof, (0, 0, *examples)))
        loop.compile(signature)
        module = self.cupy.cuda.Module()
        module.load(ptx_of(loop, signature, {at: a.data.ptr for at, a in self._arrays.items()}).encode())
        entry, count = module.get_function("entry"), self._count

        def launch(*arguments: Any) -> int:
            results = self.cupy.empty(count, np.uint64)
            entry((-(-count // _THREADS),), (_THREADS,), (results, count, *_flattened(arguments)))
            return int(results.sum())

        return launch


def _flattened(given: Any) -> list[Any]:
    """Arguments as Numba passes them. An array is its two owners, size, item size, data, length and stride."""
    if isinstance(given, tuple):
        return [part for item in given for part in _flattened(item)]
    if isinstance(given, int | float):
        return [given]
    return [0, 0, len(given), given.itemsize, given, len(given), given.itemsize]
