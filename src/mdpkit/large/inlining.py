"""A Numba pipeline that inlines generators into the loops over them.

Numba's `forceinline` misses the function that yields each item. Left as a call, it takes nearly twice as long.
"""

from typing import Any

from numba.core import compiler, compiler_machinery, generators, lowering, typed_passes


class _GeneratorLower(generators.GeneratorLower):  # type: ignore[misc]
    def lower_next_func(self, lower: Any) -> None:
        super().lower_next_func(lower)
        if "noinline" not in lower.function.attributes:
            lower.function.attributes.add("alwaysinline")


class _Lower(lowering.Lower):  # type: ignore[misc]
    GeneratorLower = _GeneratorLower


class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "mdpkit_lowering"
    lowering_class = _Lower


compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)(_Lowering)


class Inlining(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [(_Lowering if p is typed_passes.NativeLowering else p, name) for p, name in manager.passes]
        manager.finalize()
        return [manager]
