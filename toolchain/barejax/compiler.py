"""`barejax.compile`: every stage, in order."""

import dataclasses
import difflib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from barejax import csource, extend, gradients, hls, quantum
from barejax.artifacts import Library
from barejax.capture.calling import Tree, without_key_type
from barejax.capture.captured import Captured
from barejax.capture.files import capture_file
from barejax.capture.functions import capture_function
from barejax.capture.qjit import bound_to_lax
from barejax.capture.tracing import stablehlo_text
from barejax.errors import BarejaxError, BarejaxWarning, CompileError
from barejax.generation import Generated, Job, generate
from barejax.library import build_library, check_program_name, default_program_name
from barejax.locations import Location
from barejax.lower import tuning
from barejax.options import Options
from barejax.pipeline import StableHlo
from barejax.program import Program, Stages
from barejax.registry import Board, Target, find_board, find_target


def compile(
    source: Callable[..., Any] | str | os.PathLike[str],
    *examples: Any,
    target: Any = None,
    board: Any = None,
    cpu: str | None = None,
    float_abi: str | None = None,
    **options: Any,
) -> Program:
    """Compile a function, or a .tflite or StableHLO .mlir file, to code that needs no heap.

    `examples` are pytrees of arrays or of jax.ShapeDtypeStruct, one for each argument. `target` is a name from
    `barejax targets` or a triple, and `board` one from `barejax boards`; with neither, the target is the host.
    docs/python.md lists the `options`: name, state, variants, bounds, optimize and the rest.
    """
    settings = _checked(options)
    chosen_board = None if board is None else find_board(board)
    target = "host" if target is None and board is None else target
    machine = find_target(target, cpu=cpu, float_abi=float_abi, board=chosen_board)
    if machine.backend != "hls" and (settings.fixed_point is not None or settings.hls is not None):
        raise CompileError(f"fixed_point and hls are for an FPGA target, not for {machine.name}")
    passes = extend.check_passes(settings.passes)
    bounds = {dimension.name: dimension.bound for dimension in settings.dimensions}

    with (
        bound_to_lax(),
        extend.collect_c_sources() as c_sources,
        gradients.differentiating(machine, settings.tape_bytes, bounds) as modules,
        quantum.capturing(settings.gates) as usage,
    ):
        captured = _capture(source, examples, settings)
        fixed = None if settings.fixed_point is None else _to_fixed_point(captured, settings)
        signature = replace(fixed.signature if fixed else captured.signature, qubits=usage.qubits)
        versions = [_integer_version(fixed)] if fixed else captured.versions
        versions = [replace(v, text=extend.run_passes("stablehlo", v.text, passes)) for v in versions]
    driver = quantum.choose_driver(settings.qpu, settings.seed, usage, machine, chosen_board)

    dispatchers = [quantum.dispatchers_ir()] if usage.qubits and machine.backend == "object" else []
    job = Job(
        tuple(versions),
        signature,
        machine,
        _tuning(machine, settings),
        settings.strict,
        tuple(captured.initial_state),
        (*modules.values(), *dispatchers),
    )
    generated = generate(job, passes)
    _warn_of_float64(generated.float64_lines, machine)
    c_sources = c_sources | _read_sources(settings.c_sources)
    library = _library(generated, captured, fixed, settings, chosen_board, c_sources)
    stages = Stages(versions, generated.loops, library)
    reference = captured.flat_reference if usage.qubits is None else None
    return Program(library, replace(captured, flat_reference=reference), stages, fixed, driver, usage.sampled)


def _checked(options: Mapping[str, Any]) -> Options:
    known = [field.name for field in dataclasses.fields(Options)]
    for name in options.keys() - known:
        nearest = difflib.get_close_matches(name, [*known, "target", "board", "cpu", "float_abi"], 1)
        raise CompileError(f"there is no option {name}" + "".join(f"; did you mean {x}?" for x in nearest))
    return Options(**options)


def _capture(source: Any, examples: Sequence[Any], options: Options) -> Captured:
    is_file = isinstance(source, str | os.PathLike)
    if not is_file and not callable(source):
        raise CompileError(f"the source is a function, or a .tflite or .mlir file, not a {type(source).__name__}")
    name = options.name
    if name is None:
        name = default_program_name(Path(source).stem if is_file else getattr(source, "__name__", "program"))
    check_program_name(name)
    return (
        capture_file(Path(source), examples, name, options)
        if is_file
        else capture_function(source, examples, name, options)
    )


def _tuning(target: Target, options: Options) -> tuning.Tuning:
    chosen = tuning.PLAIN if target.backend == "hls" else {"speed": tuning.SPEED, "size": tuning.SIZE}[options.optimize]
    if target.backend == "c":  # its compiler shapes the loops; with sanitizers, Clang 14 takes minutes over a tiled one
        chosen = replace(chosen, unroll=1, kernels=False)
    return replace(chosen, one_packing=bool(options.variants))


def _warn_of_float64(lines: Sequence[Location | None], target: Target) -> None:
    if lines and target.architecture in ("arm", "riscv") and target.fpu != "double":
        named = [str(line) for line in lines if line]
        where = f" at {', '.join(named[:3])}{' and elsewhere' * (len(named) > 3)}" if named else ""
        message = f"float64 arithmetic{where} runs in software on {target.name}, which has no double-precision FPU"
        warnings.warn(f'{message}\n  try: precision="f32"', BarejaxWarning, stacklevel=3)


def _to_fixed_point(captured: Captured, options: Options) -> Any:
    from barejax.hls.fixed_point import convert

    if captured.jaxpr is None and not captured.signature.dimensions:
        raise CompileError("fixed_point needs a function or a .tflite model, not a .mlir file")
    samples = (
        None if options.calibration is None else [_flat_sample(captured.arguments, x) for x in options.calibration]
    )
    with jax.experimental.enable_x64(jax.config.read("jax_enable_x64") and options.precision is None):
        return convert(captured.jaxpr, captured.signature, options.fixed_point, samples)


def _flat_sample(arguments: Tree, sample: Any) -> list[Any]:
    try:
        return arguments.arrays_of(sample if isinstance(sample, tuple | list) else (sample,))
    except BarejaxError as error:
        raise CompileError(f"calibration is a list of argument tuples: {error}") from None


def _integer_version(fixed: Any) -> StableHlo:
    types = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in fixed.signature.inputs]
    with jax.experimental.enable_x64():
        return StableHlo(stablehlo_text(jax.jit(fixed.function, keep_unused=True).trace(*types)), {})


def _read_sources(paths: Sequence[Any]) -> dict[str, str]:
    try:
        return {
            Path(path).name: Path(path).read_text()
            for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
        }
    except (OSError, UnicodeDecodeError, TypeError) as error:
        raise CompileError(f"cannot read one of c_sources: {error}") from None


def _library(
    generated: Generated,
    captured: Captured,
    fixed: Any,
    options: Options,
    board: Board | None,
    c_sources: Mapping[str, str],
) -> Library:
    lowered = generated.lowered
    if lowered.target.backend == "hls":
        assert captured.flat_reference is not None
        examples = [
            x if isinstance(x, jax.ShapeDtypeStruct) else np.asarray(without_key_type(x))
            for x in captured.arguments.arrays_of(captured.examples)
        ]
        vectors = hls.make_vectors(lowered.signature, captured.flat_reference, examples, fixed)
        return hls.build_project(lowered, options.hls or hls.HlsOptions(), vectors, board, fixed)
    code = csource.to_c(lowered) if lowered.target.backend == "c" else generated.code
    reserved = {"reserve_ram": options.reserve_ram, "reserve_flash": options.reserve_flash}
    return build_library(lowered, code, board=board, c_sources=c_sources, **reserved)
