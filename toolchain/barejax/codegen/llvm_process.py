"""The child process that holds llvmlite's LLVM. It imports nothing of barejax, so that it starts quickly."""

import os
import pickle
import signal
import sys
from collections.abc import Callable, Sequence

import llvmlite.binding as llvm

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


def _target_machine(triple: str, keeps_order: bool, addressing: str, **settings: object) -> llvm.TargetMachine:
    for scheduler in ("misched", "post-misched"):
        llvm.set_option("", f"-enable-{scheduler}={not keeps_order}".lower())
    llvm.set_option("", f"-disable-post-ra={keeps_order}".lower())
    llvm.set_option("", f"-disable-machine-sink={keeps_order}".lower())
    llvm.set_option("", f"-instcombine-code-sinking={not keeps_order}".lower())
    llvm.set_option("", f"-lsr-preferred-addressing-mode={addressing}")
    return llvm.Target.from_triple(triple).create_target_machine(codemodel="small", **settings)


def _parse(text: str, machine: llvm.TargetMachine, context: llvm.ContextRef | None = None) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text, context or llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return module


def _link(
    machine: llvm.TargetMachine, texts: Sequence[str], exported: Sequence[str], passes: str
) -> tuple[str, list[str]]:
    context = llvm.create_context()
    module = _parse(texts[0], machine, context)
    for other in texts[1:]:
        module.link_in(_parse(other, machine, context))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in exported and value.linkage == llvm.Linkage.external:
            value.linkage = llvm.Linkage.internal
    module.verify()
    {"optimize": _optimize, "clean_up": _clean_up}[passes](module, machine)
    return str(module), [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]


def _optimize(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """Loops are unrolled and vectorised on purpose, before this. LLVM's own choices grew code up to nine times."""
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_interleaving = options.slp_vectorization = False
    options.loop_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)


def _passes_only_scalars(function: llvm.ValueRef) -> bool:
    return not any(mark in str(function.global_value_type) for mark in ("ptr", "{", "["))


def _clean_up(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """For code that becomes C, which is optimised again. Loops keep their shape, and indices stay indices."""
    # With these inlined, every access names its array, and no pointer crosses a call.
    for function in module.functions:
        if not function.is_declaration and not _passes_only_scalars(function):
            function.add_function_attribute("alwaysinline")
    manager = llvm.create_new_module_pass_manager()
    for name in _BEFORE_C:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1)))


_JOBS: dict[str, Callable[..., object]] = {
    "link": _link,
    "object_code": lambda machine, text: machine.emit_object(_parse(text, machine)),
    "assembly": lambda machine, text: machine.emit_assembly(_parse(text, machine)),
}


def _serve() -> None:
    """Until the standard input ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        job, machine, arguments = pickle.load(sys.stdin.buffer)
        try:
            answer: tuple[object, str | None] = _JOBS[job](_target_machine(**machine), *arguments), None
        except Exception as error:
            answer = None, str(error)[:1000] or type(error).__name__
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
