"""All that mdpkit uses of Numba's private interfaces. Where one has changed, the work is slower and still right.

Each is worth a third or more of some task: loading from the cache without the compiler, of a whole command; leaving
out reference counts, of a bandit simulation; and inlining generators, of a sweep over a rule.
"""

import pickle
import zlib
from contextlib import suppress
from functools import cache
from typing import Any

import numba

_CHANGED = AttributeError, ImportError, KeyError, TypeError


def keep_on_disk(dispatcher: Any) -> None:
    """Cache what `dispatcher` compiles. Where no folder is writable, every process compiles for itself."""
    with suppress(RuntimeError):
        try:
            dispatcher._cache = _checked_cache()(dispatcher.py_func)
        except _CHANGED:
            dispatcher.enable_caching()


@cache
def _checked_cache() -> Any:
    from numba.core import caching, serialize
    from numba.core.runtime import rtsys

    class CheckedCache(caching.FunctionCache):  # type: ignore[misc]
        """Numba's own cache would raise on a damaged file, or run it. This one compiles afresh."""

        def load_overload(self, signature: Any, context: Any) -> Any:
            try:
                if (entry := self._cache_file.load(self._index_key(signature, context.codegen()))) is None:
                    return None
                checksum, payload = entry
                if checksum != zlib.crc32(repr(signature).encode() + payload):
                    return None
                rtsys.initialize(context)  # Numba would import its whole compiler here, which takes 0.4 s.
                return self._impl.rebuild(context, pickle.loads(payload))
            except Exception:
                with suppress(Exception):
                    self.flush()
                return None

        def save_overload(self, signature: Any, compiled: Any) -> None:
            with suppress(Exception):  # A full disk must not cost the result.
                if self._impl.check_cachable(compiled):
                    self._impl.locator.ensure_cache_path()
                    payload = serialize.dumps(self._impl.reduce(compiled))
                    entry = zlib.crc32(repr(signature).encode() + payload), payload
                    self._cache_file.save(self._index_key(signature, compiled.codegen), entry)

    return CheckedCache


def without_reference_counts() -> dict[str, Any]:
    """Options for a function that makes no arrays, where counting references would double the time."""
    return {"_nrt": False} if hasattr(numba.core.cpu.CPUTargetOptions, "_nrt") else {}


@cache
def inlining_generators() -> dict[str, Any]:
    """Options that inline a generator into the loops over it. `forceinline` misses the part that yields each item."""
    try:
        from numba.core import compiler, compiler_machinery, generators, lowering, typed_passes

        class GeneratorLower(generators.GeneratorLower):  # type: ignore[misc]
            def lower_next_func(self, lower: Any) -> None:
                super().lower_next_func(lower)
                if "noinline" not in lower.function.attributes:
                    lower.function.attributes.add("alwaysinline")

        class Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
            _name = "mdpkit_lowering"
            lowering_class = type("Lower", (lowering.Lower,), {"GeneratorLower": GeneratorLower})

        class Inlining(compiler.CompilerBase):  # type: ignore[misc]
            def define_pipelines(self) -> list[Any]:
                manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
                manager.passes = [(Lowering if p is typed_passes.NativeLowering else p, n) for p, n in manager.passes]
                manager.finalize()
                return [manager]

        compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)(Lowering)
    except _CHANGED:
        return {}
    return {"pipeline_class": Inlining}


def compiler_lock() -> Any:
    """The lock that Numba holds while it compiles, or None."""
    return getattr(getattr(numba.core, "compiler_lock", None), "global_compiler_lock", None)


def intermediate_code(dispatcher: Any, signature: Any) -> tuple[str, str] | None:
    """The LLVM code of a compiled function, and the function's name in it; or None if Numba does not tell."""
    try:
        return dispatcher.inspect_llvm(signature), dispatcher.overloads[signature].fndesc.mangled_name
    except _CHANGED:
        return None
