"""`barejax.compile`: every stage, in order."""

import os
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from barejax.backends.hls.options import HlsOptions
from barejax.catalyst import enzyme
from barejax.catalyst.qjit import bound_to_lax
from barejax.driver.delivery import deliver
from barejax.driver.generation import Job, choose_tuning, generate
from barejax.driver.program import Program, Stages
from barejax.driver.user_passes import check_passes, run_passes
from barejax.errors import BarejaxWarning, CompileError
from barejax.frontends.c_functions import collect_c_sources
from barejax.frontends.sources import capture
from barejax.locations import Location
from barejax.options import Options
from barejax.quantum.drivers.choice import choose_driver
from barejax.quantum.qnodes.session import capturing_qnodes
from barejax.registry import Board, Target, find_board, find_target
from barejax.transforms import gradients

# Capture patches JAX, PennyLane and Catalyst while it lasts, and lowering raises Python's recursion limit.
_ONE_AT_A_TIME = threading.RLock()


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
    settings = Options.of(options)
    chosen_board = None if board is None else find_board(board)
    target = "host" if target is None and board is None else target
    machine = find_target(target, cpu=cpu, float_abi=float_abi, board=chosen_board)
    if machine.backend != "hls" and (settings.fixed_point is not None or settings.hls is not None):
        raise CompileError(f"fixed_point and hls are for an FPGA target, not for {machine.name}")
    if not isinstance(settings.hls, HlsOptions | None):
        raise CompileError(f"hls is a barejax.HlsOptions, not {settings.hls!r}")
    with _ONE_AT_A_TIME:
        return _compile(source, examples, machine, chosen_board, settings)


def _compile(source: Any, examples: Sequence[Any], target: Target, board: Board | None, options: Options) -> Program:
    passes = check_passes(options.passes)
    bounds = {dimension.name: dimension.bound for dimension in options.dimensions}
    with (
        bound_to_lax(),
        collect_c_sources() as c_sources,
        gradients.differentiating(target, enzyme.differentiate, options.tape_bytes, bounds) as modules,
        capturing_qnodes(options.gates) as usage,
    ):
        captured = capture(source, examples, options)
        versions = tuple(replace(v, text=run_passes("stablehlo", v.text, passes)) for v in captured.versions)
    if usage.qubits:
        captured = replace(captured, signature=replace(captured.signature, qubits=usage.qubits), flat_reference=None)
    driver = choose_driver(options.qpu, options.seed, usage, target, board)

    tuning, state = choose_tuning(target, options), captured.initial_state
    job = Job(versions, captured.signature, target, tuning, options.strict, state, tuple(modules.values()))
    generated = generate(job, passes)
    _warn_of_float64(generated.float64_lines, target)

    library = deliver(generated, captured, options, board, c_sources)
    return Program(library, captured, Stages(versions, generated.loops, library), driver, usage.sampled)


def _warn_of_float64(lines: Sequence[Location | None], target: Target) -> None:
    if lines and target.architecture in ("arm", "riscv") and target.fpu != "double":
        named = [str(line) for line in lines if line]
        where = f" at {', '.join(named[:3])}{' and elsewhere' * (len(named) > 3)}" if named else ""
        message = f"float64 arithmetic{where} runs in software on {target.name}, which has no double-precision FPU"
        warnings.warn(f'{message}\n  try: precision="f32"', BarejaxWarning, stacklevel=4)
