"""Users' passes: upstream ones by name, Python functions over the module, and MLIR plug-ins."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

from barejax.catalyst.program import has_catalyst, needs_catalyst, run_catalyst
from barejax.errors import BarejaxError, CompileError, summary
from barejax.locations import raised_at
from barejax.support.jax_internals import make_ir_context

Stage = Literal["stablehlo", "linalg", "loops", "llvm"]
STAGES = get_args(Stage)

_RUNS_ON_FUNCTIONS = re.compile("unable to schedule pass|Can't add pass")
_ENTRY_POINTS = {"dialect": b"mlirGetDialectPluginInfo", "pass": b"mlirGetPassPluginInfo"}


@dataclass(frozen=True)
class PassPlugin:
    """A shared library with MLIR passes, and perhaps a dialect, and the pipeline to run once it is loaded."""

    path: str | os.PathLike[str]
    pipeline: str


Pass = str | PassPlugin | Callable[[ir.Module], object]
Passes = Mapping[str, tuple[Pass, ...]]


def check_passes(passes: object) -> Passes:
    """The `passes=` option, with a tuple for each stage that it names."""
    if passes is None:
        return {}
    if not isinstance(passes, Mapping):
        raise CompileError(f'passes= maps stages to passes, as in {{"stablehlo": ["cse"]}}; the stages are {_listed()}')
    checked = {}
    for stage, given in passes.items():
        if stage not in STAGES:
            raise CompileError(f"passes= names the stage {stage!r}, and the stages are {_listed()}")
        checked[stage] = tuple(given) if isinstance(given, list | tuple) else (given,)
        for one in checked[stage]:
            if not (isinstance(one, str | PassPlugin) or callable(one)):
                raise CompileError(f"a pass is a name, a function or a barejax.PassPlugin, not {one!r}")
            if isinstance(one, PassPlugin) and not Path(one.path).is_file():
                raise CompileError(f"there is no plug-in at {one.path}")
    return checked


def _listed() -> str:
    return ", ".join(STAGES)


def run_passes(stage: str, mlir_text: str, passes: Passes) -> str:
    """Run a stage's passes in order. A plug-in stays loaded for the passes after it, which may meet its dialect."""
    loads: list[str] = []
    for one in passes.get(stage, ()):
        if isinstance(one, PassPlugin):
            needs_catalyst("a plug-in")
            loads += [flag for flag in _load_flags(Path(one.path).resolve()) if flag not in loads]
            mlir_text = _run_pipeline(stage, mlir_text, one.pipeline, loads)
        elif isinstance(one, str) and not has_catalyst():
            mlir_text = _run_in_jaxlib(stage, mlir_text, one)
        elif isinstance(one, str):
            mlir_text = _run_pipeline(stage, mlir_text, one, loads)
        else:
            mlir_text = _run_function(stage, mlir_text, one)
    return mlir_text


def _load_flags(path: Path) -> list[str]:
    """The driver aborts if it is asked for a part that the plug-in does not have."""
    contents = path.read_bytes()
    flags = [f"--load-{kind}-plugin={path}" for kind, symbol in _ENTRY_POINTS.items() if symbol in contents]
    if not flags:
        raise CompileError(f"{path} is not an MLIR plug-in: it does not define mlirGetPassPluginInfo")
    return flags


def _nestings(stage: str, pipeline: str) -> tuple[str, str]:
    """The pipeline on the module, and on each function."""
    inner = pipeline[len("builtin.module(") : -1] if pipeline.startswith("builtin.module(") else pipeline
    return f"builtin.module({inner})", f"builtin.module({'llvm' if stage == 'llvm' else 'func'}.func({inner}))"


def _run_in_jaxlib(stage: str, text: str, pipeline: str) -> str:
    stablehlo.register_stablehlo_passes()
    with make_ir_context() as context:
        context.allow_unregistered_dialects = True
        for nested in _nestings(stage, pipeline):
            module = ir.Module.parse(text)
            try:
                passmanager.PassManager.parse(nested).run(module.operation)
                return module.operation.get_asm(enable_debug_info=True)
            except (ValueError, ir.MLIRError) as error:
                reason = str(error)
            if not _RUNS_ON_FUNCTIONS.search(reason):
                break
    if "does not refer to a registered pass" in reason:
        needs_catalyst(f"the pass {pipeline!r}, which jaxlib does not have,")
    raise CompileError(f"the pass {pipeline!r} failed at the stage {stage!r}: {_first_error(reason)}")


def _run_pipeline(stage: str, text: str, pipeline: str, loads: Sequence[str]) -> str:
    # The generic form can be read without the dialects that a plug-in brings.
    printing = ["--mlir-print-op-generic", "--mlir-print-debuginfo"]
    failure = f"the pass {pipeline!r} failed at the stage {stage!r}"
    for nested in _nestings(stage, pipeline):
        arguments = ["--tool=opt", *loads, f"--pass-pipeline={nested}", *printing]
        done = run_catalyst(arguments, text, f"the pass {pipeline!r} at the stage {stage!r}")
        if not _RUNS_ON_FUNCTIONS.search(done.stderr):
            break
    if unloadable := re.search(r"Could not load library.*|Wrong API version.*", done.stderr):
        raise CompileError(f"{failure}: {unloadable[0]}\n  try: build the plug-in against Catalyst's own MLIR")
    if done.returncode or not done.stdout.strip():
        crash = f"it ended with signal {-done.returncode}" if done.returncode < 0 else ""
        raise CompileError(f"{failure}: {crash or _first_error(done.stderr)}")
    return done.stdout


def _first_error(diagnostics: str) -> str:
    lines = [line for line in diagnostics.splitlines() if line.strip()]
    errors = [line.partition("error: ")[2] for line in lines if "error: " in line]
    return re.sub(
        r"^(MLIR Textual PassPipeline Parser)?\S*:\d+:\d+: (error: )?", "", [*errors, *lines, "no reason"][0]
    )[:300]


def _run_function(stage: str, text: str, function: Callable[[ir.Module], object]) -> str:
    name = f"the pass {getattr(function, '__name__', function)} at the stage {stage!r}"
    with make_ir_context() as context, ir.Location.unknown():
        context.allow_unregistered_dialects = True
        module = ir.Module.parse(text)
        try:
            result = function(module)
        except BarejaxError:
            raise
        except Exception as error:
            raise CompileError(f"{name} raised {summary(error)}", raised_at(error)) from error
        if not (result is None or isinstance(result, ir.Module)):
            raise CompileError(f"{name} returned {type(result).__name__}\n  try: change the module, and return nothing")
        module = result or module
        try:
            module.operation.verify()
        except ir.MLIRError as error:
            raise CompileError(f"{name} left invalid IR: {error.error_diagnostics[0].message}") from None
        return module.operation.get_asm(enable_debug_info=True)
