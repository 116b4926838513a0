"""Instructions that Numba has no words for, through its interface for extensions. Interpreted, they are trivial."""

import os
from typing import Any

from numpy.typing import NDArray


def prefetch(array: NDArray[Any], index: int) -> None:
    """Have `array[index]` brought into the cache, without waiting for it. Any index is safe."""


def fetch_and_add(counters: NDArray[Any], index: int, amount: int) -> int:
    """Add to `counters[index]` in one step that no other thread can come between, and return what it was."""
    counters[index] += amount
    return int(counters[index]) - amount


def give_way() -> None:
    """Let another thread have this core, if one is waiting for it."""


def register() -> None:
    """Let compiled code use them."""
    from llvmlite import ir
    from numba import extending, types

    word, byte_pointer = ir.IntType(32), ir.IntType(8).as_pointer()

    def address(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.gep(context.make_array(signature.args[0])(context, builder, given[0]).data, [given[1]])

    def call(builder: Any, name: str, *given: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
        builder.call(builder.module.globals.get(name) or ir.Function(builder.module, kind, name), given)

    def emit_prefetch(context: Any, builder: Any, signature: Any, given: Any) -> None:
        pointer = builder.bitcast(address(context, builder, signature, given), byte_pointer)
        call(builder, "llvm.prefetch.p0", pointer, word(0), word(3), word(1))  # Data to read, and to keep near.

    def emit_addition(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.atomic_rmw("add", address(context, builder, signature, given), given[2], "acq_rel")

    def emit_yield(context: Any, builder: Any, signature: Any, given: Any) -> None:
        if hasattr(os, "sched_yield"):
            call(builder, "sched_yield")

    index = types.int64
    extending.type_callable(prefetch)(lambda _: lambda array, at: types.none(array, index))
    extending.lower_builtin(prefetch, types.Array, index)(emit_prefetch)
    extending.type_callable(fetch_and_add)(lambda _: lambda counters, at, amount: index(counters, index, index))
    extending.lower_builtin(fetch_and_add, types.Array, index, index)(emit_addition)
    extending.type_callable(give_way)(lambda _: lambda: types.none)
    extending.lower_builtin(give_way)(emit_yield)
