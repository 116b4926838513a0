"""Kernels: plain Python loops that Numba compiles once there is enough work to repay the wait.

Arithmetic keeps its order, so compensated sums survive, and compiled and interpreted runs agree to the last bit.
"""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, update_wrapper
from threading import RLock
from time import perf_counter
from types import CodeType, FunctionType
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

LARGEST_INTERPRETED_ARRAY = 5000

_ONCE = "Compiling, which takes some seconds. The result is kept for next time."
_EVERY_TIME = "Compiling code, with nowhere to keep it. To wait only once, set NUMBA_CACHE_DIR to a writable folder."

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

_unregistered: list[Callable[..., Any]] = []
_preparing = RLock()


def is_jit_disabled() -> bool:
    """Whether the user has turned Numba off, by its own environment variable."""
    return os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")


class Kernel:
    """A function that is interpreted while its arrays are small and it has not been used much.

    Args:
        function: The loop.
        allocates: False promises that it makes no arrays, which lets it run faster.
        options: For `numba.njit`.
    """

    patience = np.inf if is_jit_disabled() else 0.5
    """The seconds of interpreting that are left to all kernels together: 0 to compile, and inf never to."""

    def __init__(self, function: Callable[..., Any], *, allocates: bool = True, **options: Any) -> None:
        update_wrapper(self, function)
        self.function, self._name = function, function.__qualname__
        self._allocates, self._options = allocates, options
        self._dispatcher: Any = None

    def __call__(self, *arguments: Any) -> Any:
        if Kernel.patience > 0:
            if Kernel.patience == np.inf or _is_small(arguments):
                started = perf_counter()
                with np.errstate(all="ignore"):
                    result = self.function(*arguments)
                Kernel.patience -= perf_counter() - started
                return result
            Kernel.patience = 0
        return (self._dispatcher or self.compiled)(*arguments)

    @property
    def compiled(self) -> Any:
        """Numba's dispatcher, which compiles or loads the function for each kind of arguments."""
        if is_jit_disabled():
            return self
        with _preparing:
            if self._dispatcher is None:
                self._dispatcher = self._new_dispatcher()
        return self._dispatcher

    def _new_dispatcher(self) -> Any:
        import numba

        from mdpkit.support import numba_internals

        register_inlined()
        options = _OPTIONS | self._options | ({} if self._allocates else numba_internals.without_reference_counts())
        # Numba's disk cache notices a change only in the kernel's own file, so put its callees into its name.
        digest = hashlib.sha256(repr((options, _ingredients(self.function))).encode()).hexdigest()
        self.function.__qualname__ = f"{self._name}_{digest[:8]}"
        dispatcher = numba.njit(nogil=True, **options)(self.function)
        dispatcher.is_kernel = True
        numba_internals.keep_on_disk(dispatcher)
        return dispatcher

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        return self.compiled._numba_type_


@contextmanager
def running(*, compiled: bool) -> Iterator[None]:
    """Within the block, the whole process compiles every kernel, or else none."""
    before, Kernel.patience = Kernel.patience, 0 if compiled else np.inf
    try:
        yield
    finally:
        Kernel.patience = before


def register_inlined() -> None:
    """Let compiled code call the functions that are marked `inlined`."""
    import numba.extending

    with _preparing:
        _watch_the_compiler()
        while _unregistered:
            numba.extending.register_jitable(forceinline=True, **_OPTIONS)(_unregistered.pop())


@cache
def _watch_the_compiler() -> None:
    """Tell the logger "mdpkit" whenever a kernel is compiled, and let no process fork in the middle of that."""
    from numba.core import event

    from mdpkit.support import instructions
    from mdpkit.support.numba_internals import compiler_lock

    class Reporter(event.Listener):  # type: ignore[misc]
        def on_start(self, compiling: Any) -> None:
            dispatcher = compiling.data["dispatcher"]
            if getattr(dispatcher, "is_kernel", False):
                logging.getLogger("mdpkit").info(_ONCE if dispatcher.stats.cache_path else _EVERY_TIME)

        def on_end(self, compiling: Any) -> None:
            pass

    event.register("numba:compile", Reporter())
    _hold_while_forking(compiler_lock())
    instructions.register()


def _hold_while_forking(lock: Any) -> None:
    """A child would wait for ever for a lock that another of its parent's threads held."""
    if lock is not None and hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


_hold_while_forking(_preparing)


def _ingredients(used: object) -> object:
    """The code and the constants that go into a compiled function."""
    used = used.function if isinstance(used, Kernel) else used
    if not isinstance(used, FunctionType) or not used.__module__.startswith("mdpkit"):
        return used if isinstance(used, int | float | np.generic) else None
    code = used.__code__
    named = [used.__globals__.get(name) for name in code.co_names] + [c.cell_contents for c in used.__closure__ or ()]
    return (
        code.co_code,
        code.co_names,
        [c for c in code.co_consts if not isinstance(c, CodeType)],
        [*map(_ingredients, named)],
    )


def _is_small(argument: object) -> bool:
    if isinstance(argument, tuple):
        return all(map(_is_small, argument))
    return not isinstance(argument, np.ndarray) or argument.size <= LARGEST_INTERPRETED_ARRAY


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a loop over arrays. It runs without the GIL, takes its arguments by position, and makes no arrays."""
    return cast("Callable[Arguments, Result]", Kernel(function, allocates=False))


def allocating(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a kernel that does make arrays. It takes longer to compile, and may count references in its loops."""
    return cast("Callable[Arguments, Result]", Kernel(function))


def reordering(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a kernel that may add in any order, and so with vector instructions."""
    return cast(
        "Callable[Arguments, Result]", Kernel(function, allocates=False, fastmath={"reassoc": True, "contract": True})
    )


def inlined(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a small function that is compiled into the kernels that call it, and interpreted elsewhere."""
    _unregistered.append(function)
    return function
