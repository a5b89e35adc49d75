"""Optimisation and code generation, with llvmlite's LLVM. Its process starts quickly, as this imports no NumPy."""

import functools
from collections.abc import Sequence

import llvmlite.binding as llvm

from barejax.codegen.isolation import isolated
from barejax.registry import Target

_CLEAN_UP = ("sroa", "sccp", "instruction_combine", "simplify_cfg")
_BEFORE_C = (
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


@functools.cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()


def target_machine(target: Target, level: int = 2) -> llvm.TargetMachine:
    _initialize()
    for scheduler in ("misched", "post-misched"):
        llvm.set_option("", f"-enable-{scheduler}={not target.keeps_our_order}".lower())
    llvm.set_option("", f"-disable-post-ra={target.keeps_our_order}".lower())
    llvm.set_option("", f"-disable-machine-sink={target.keeps_our_order}".lower())
    llvm.set_option("", f"-instcombine-code-sinking={not target.keeps_our_order}".lower())
    # With the GNU environment, LLVM calls memcpy and not __aeabi_memcpy4, which libgcc lacks.
    triple = target.llvm_triple.replace("-eabi", "-gnueabi")
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=target.llvm_cpu,
        features=target.llvm_features,
        opt=level,
        reloc="pic" if target.architecture == "host" else "static",
        codemodel="small",
        abiname=target.llvm_abi,
    )


def parse(text: str, machine: llvm.TargetMachine, context: llvm.ContextRef | None = None) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text, context or llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return module


@isolated
def link(text: str, others: Sequence[str], target: Target, exported: Sequence[str]) -> str:
    """One module for the target, in which only `exported` can be seen from outside."""
    machine, context = target_machine(target), llvm.create_context()
    module = parse(text, machine, context)
    for other in others:
        module.link_in(parse(other, machine, context))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in exported and value.linkage == llvm.Linkage.external:
            value.linkage = llvm.Linkage.internal
    module.verify()
    return str(module)


@isolated
def optimize(text: str, target: Target) -> str:
    """Loops are unrolled and vectorised on purpose, before this. LLVM's own choices grew code up to nine times."""
    machine = target_machine(target)
    module = parse(text, machine)
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_interleaving = options.slp_vectorization = False
    options.loop_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return str(module)


def _passes_only_scalars(function: llvm.ValueRef) -> bool:
    return not any(mark in str(function.global_value_type) for mark in ("ptr", "{", "["))


@isolated
def clean_up(llvm_ir: str, target: Target) -> str:
    """For code that becomes C, which is optimised again. Loops keep their shape, and indices stay indices."""
    machine = target_machine(target)
    module = parse(llvm_ir, machine)
    # With these inlined, every access names its array, and no pointer crosses a call.
    for function in module.functions:
        if not function.is_declaration and not _passes_only_scalars(function):
            function.add_function_attribute("alwaysinline")
    manager = llvm.create_new_module_pass_manager()
    for name in _BEFORE_C:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1)))
    return str(module)


@isolated
def object_code(text: str, target: Target, level: int = 2) -> bytes:
    machine = target_machine(target, level)
    return machine.emit_object(parse(text, machine))


@isolated
def assembly(text: str, target: Target) -> str:
    machine = target_machine(target)
    return machine.emit_assembly(parse(text, machine))


@isolated
def undefined_functions(text: str) -> list[str]:
    module = llvm.parse_assembly(text, llvm.create_context())
    return [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
