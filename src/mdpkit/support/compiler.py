"""Kernels: plain Python loops that Numba compiles once there is enough work to repay the wait.

Arithmetic keeps its order, so compensated sums survive, and compiled and interpreted runs agree to the last bit.
"""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, update_wrapper
from threading import Lock
from time import perf_counter
from types import CodeType, FunctionType
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

LARGEST_INTERPRETED_ARRAY = 1000

_ONCE = "Compiling, which takes some seconds. The result is kept for next time."
_EVERY_TIME = "Compiling code, with nowhere to keep it. To wait only once, set NUMBA_CACHE_DIR to a writable folder."

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

_unregistered: list[Callable[..., Any]] = []
_registering = Lock()


class Kernel:
    """A function that is interpreted while its arrays are small and it has not been used much."""

    patience = 0.3
    """The seconds of interpreting that are left to all kernels together. Set it to 0 to compile at once."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, function)
        self.function, self._name = function, function.__qualname__
        self.options = options

    def __call__(self, *arguments: Any) -> Any:
        if Kernel.patience > 0 and _is_small(arguments):
            started = perf_counter()
            with np.errstate(all="ignore"):
                result = self.function(*arguments)
            Kernel.patience -= perf_counter() - started
            return result
        Kernel.patience = 0
        return self.compiled(*arguments)

    @cached_property
    def compiled(self) -> Any:
        import numba.extending

        with _registering:
            _report_compiling()
            while _unregistered:
                numba.extending.register_jitable(forceinline=True, **_OPTIONS)(_unregistered.pop())
        # Numba's disk cache notices a change only in the kernel's own file, so put its callees into its name.
        digest = hashlib.sha256(repr(_ingredients(self.function)).encode()).hexdigest()
        self.function.__qualname__ = f"{self._name}_{digest[:8]}"
        dispatcher = numba.njit(nogil=True, **_OPTIONS, **self.options)(self.function)
        dispatcher.is_kernel = True
        with suppress(RuntimeError):  # Where nothing is writable, every process compiles for itself.
            dispatcher.enable_caching()
            _load_lightly(dispatcher)
        return dispatcher

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        return self.compiled._numba_type_


@cache
def _report_compiling() -> None:
    """From now on, tell the logger "mdpkit" why there is a wait whenever a kernel is compiled, and not just loaded."""
    from numba.core import event

    class Reporter(event.Listener):  # type: ignore[misc]
        def on_start(self, compiling: Any) -> None:
            dispatcher = compiling.data["dispatcher"]
            if getattr(dispatcher, "is_kernel", False):
                logging.getLogger("mdpkit").info(_ONCE if dispatcher.stats.cache_path else _EVERY_TIME)

        def on_end(self, compiling: Any) -> None:
            pass

    event.register("numba:compile", Reporter())


def _load_lightly(dispatcher: Any) -> None:
    """Before reading its cache, Numba imports all that compiling needs, which takes 0.4 s. Loading needs none of it."""
    from numba.core.runtime import rtsys

    def load(signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        try:
            return store._load_overload(signature, context)
        except Exception:  # This is Numba's private interface, so its own way has the last word.
            return type(store).load_overload(store, signature, context)

    store = dispatcher._cache
    store.load_overload = load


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
    """Mark a loop over arrays. It runs without the GIL, and takes its arguments by position."""
    return cast("Callable[Arguments, Result]", Kernel(function))


def reordering(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a kernel that is never interpreted, and so may add in any order, with vector instructions."""
    return cast("Callable[Arguments, Result]", Kernel(function, fastmath={"reassoc", "contract"}))


def inlined(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a small function that is compiled into the kernels that call it, and interpreted elsewhere."""
    _unregistered.append(function)
    return function
