"""Turn a function that Numba compiled for the CPU into PTX, the assembly language of NVIDIA's GPUs.

Numba's own LLVM emits it from the same intermediate code. So generators and the checks of indices carry over, and
arithmetic is rounded alike: no product is fused with a sum. Only functions such as `exp` come from another library.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from mdpkit.support.errors import ModelError
from mdpkit.support.numba_internals import intermediate_code

_TRIPLE = "nvptx64-nvidia-cuda"

_NATIVE = re.compile(
    r"llvm\.(nvvm|lifetime|experimental\.noalias|assume|expect|mem(cpy|move|set)|vector\.reduce|masked|is\.fpclass"
    r"|[su](min|max|cmp|add|sub|mul)|f?abs|ct(lz|tz|pop)|fsh[lr]|bswap|(min|max)(num|imum)|fpto[su]i|copysign|sqrt"
    r"|fma|floor|ceil|trunc|round(even)?|rint|nearbyint|trap)\b"
)
"""The intrinsics that a GPU has instructions for. LLVM would end the process on meeting another."""

_ENTRY = """
declare i32 @callee(ptr, ptr, i64, i64, {types})
; No array has an owner, so there are no references to count.
define void @NRT_incref(ptr %owner) {{ ret void }}
define void @NRT_decref(ptr %owner) {{ ret void }}

define ptx_kernel void @entry(ptr %results, i64 %count, {parameters}) {{
  %result = alloca i64
  %exception = alloca ptr
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %width = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %first = mul i32 %block, %width
  %narrow = add i32 %first, %thread
  %start = zext i32 %narrow to i64
  %stop = add i64 %start, 1
  %inside = icmp ult i64 %start, %count
  br i1 %inside, label %work, label %end
work:
  store i64 0, ptr %result
  call i32 @callee(ptr %result, ptr %exception, i64 %start, i64 %stop, {parameters})
  %found = load i64, ptr %result
  %slot = getelementptr i64, ptr %results, i64 %start
  store i64 %found, ptr %slot
  br label %end
end:
  ret void
}}
"""


def ptx_of(compiled: Any, signature: Any, moved: Mapping[int, int]) -> str:
    """A kernel `entry(results, count, *arguments)`, which sets each `results[i]` to `compiled(i, i + 1, *arguments)`.

    A call that raises gives 0. `moved` has the GPU's address for that of each array that the function refers to.
    """
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(cpu="sm_75", opt=3)
    if (code := intermediate_code(compiled, signature)) is None:
        raise ModelError('This version of Numba cannot compile for a GPU. Leave out device="gpu".')
    text, name = code
    for here, there in moved.items():  # Numba copies small arrays into the code, and points to large ones.
        text = re.sub(rf"linkonce (.* inttoptr \(i64) {here} ", rf"internal \1 {there} ", text)
    module = llvm.parse_assembly(text)
    callee = module.get_function(name)
    callee.name, types = "callee", [str(argument.type) for argument in callee.arguments][4:]
    parameters = ", ".join(f"{kind} %given{at}" for at, kind in enumerate(types))
    _link(module, llvm.parse_assembly(_ENTRY.format(types=", ".join(types), parameters=parameters)), machine)
    _optimise(module, machine)
    if _missing(module):
        _optimise(module := _with_mathematics(module, machine), machine)
    if missing := _missing(module) + [v.name for v in module.global_variables if "numba.dynamic" in v.name]:
        raise ModelError(
            f"The rule does not compile for a GPU, which lacks {missing[0]}. There a rule cannot make arrays, lists or "
            "text, print, draw random numbers, or use large arrays through a module or a decorated function."
        )
    return str(machine.emit_assembly(module))


def _missing(module: Any) -> list[str]:
    return [f.name for f in module.functions if f.is_declaration and not _NATIVE.match(f.name)]


def _link(module: Any, other: Any, machine: Any) -> None:
    for part in module, other:
        part.triple, part.data_layout = _TRIPLE, str(machine.target_data)
    module.link_in(other)


def _with_mathematics(module: Any, machine: Any) -> Any:
    """Call NVIDIA's libdevice for `exp` and its like."""
    missing = _missing(module)
    try:
        from cuda.pathfinder import find_bitcode_lib

        library = Path(find_bitcode_lib("device"))
    except (ImportError, RuntimeError) as error:
        raise ModelError(
            f'{missing[0]} needs libdevice on a GPU. Install it with: pip install "mdpkit[gpu]"'
        ) from error
    _link(module, llvm.parse_bitcode(library.read_bytes()), machine)
    text = str(module)
    for name in missing:
        plain = re.sub(r"^llvm\.|\.f(32|64).*", "", name).replace("numba_gamma", "tgamma") + "f" * (".f32" in name)
        if f"@__nv_{plain}(" in text:
            text = re.sub(rf"(call .*@){re.escape(name)}\(", rf"\1__nv_{plain}(", text)
    return llvm.parse_assembly(text)


def _optimise(module: Any, machine: Any) -> None:
    for thing in *module.functions, *module.global_variables:
        if not (thing.is_declaration or thing.name == "entry" or "numba.dynamic" in thing.name):
            thing.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
