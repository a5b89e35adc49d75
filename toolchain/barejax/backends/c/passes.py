"""LLVM's passes for code that becomes C.

The C compiler or the HLS tool optimises again, so these only clean up. None of them rotates, unrolls or
merges loops, or turns an index into a moving pointer.
"""

import llvmlite.binding as llvm

from barejax.codegen.llvm import parse, target_machine
from barejax.registry import Target

_CLEAN_UP = ("sroa", "sccp", "instruction_combine", "simplify_cfg")
_PASSES = (
    "always_inliner",
    *_CLEAN_UP,
    "dead_store_elimination",
    "aggressive_dce",
    *_CLEAN_UP,
    "lower_switch",
    "loop_simplify",
    "constant_merge",
    "global_dead_code_eliminate",
)


def _passes_only_scalars(function: llvm.ValueRef) -> bool:
    return not any(mark in str(function.global_value_type) for mark in ("ptr", "{", "["))


def optimize(llvm_ir: str, target: Target) -> str:
    machine = target_machine(target)
    module = parse(llvm_ir, machine)
    # With these inlined, every access names its array, and no pointer crosses a call.
    for function in module.functions:
        if not function.is_declaration and not _passes_only_scalars(function):
            function.add_function_attribute("alwaysinline")
    manager = llvm.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1)))
    return str(module)
