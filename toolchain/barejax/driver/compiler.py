"""`barejax.compile` and its arguments. `pipeline.py` does the work."""

import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Never

from barejax.backends.hls.options import HlsOptions
from barejax.catalyst.openqasm import is_openqasm, load_openqasm
from barejax.codegen import isolation
from barejax.deploy.library.timing.deadline import check_deadline_applies
from barejax.driver.inputs.calibration import with_samples
from barejax.driver.pipeline import build
from barejax.driver.program import Program
from barejax.driver.user_passes import Pass, Stage
from barejax.errors import CompileError
from barejax.options import Checks, FilePath, Goal, Options, Precision, Quantize
from barejax.registry import Board, Target, find_board, find_target
from barejax.registry.boards import FloatAbi

# Capture patches JAX, PennyLane and Catalyst while it lasts, and lowering raises Python's recursion limit.
_ONE_AT_A_TIME = threading.RLock()


def compile(
    source: object,
    *examples: object,
    target: FilePath | Target | None = None,
    board: FilePath | Board | None = None,
    cpu: str | None = None,
    float_abi: FloatAbi | None = None,
    name: str | None = None,
    state: Sequence[int] | int = (),
    methods: Mapping[str, Sequence[object]] | None = None,
    parameters: Sequence[str] = (),
    variants: Mapping[str, Sequence[int]] | None = None,
    bounds: Mapping[str, int] | None = None,
    optimize: Goal = "speed",
    strict: bool = False,
    precision: Precision | None = None,
    checks: Checks | None = None,
    max_iterations: int | None = None,
    deadline: float | None = None,
    tape_bytes: int | None = None,
    reserve_ram: int = 0,
    reserve_flash: int = 0,
    passes: Mapping[Stage, Pass | Sequence[Pass]] | None = None,
    c_sources: Sequence[FilePath] | FilePath = (),
    quantize: Quantize | None = None,
    integer_ports: bool = False,
    fixed_point: int | None = None,
    count_saturation: bool = False,
    calibration: Sequence[object] | FilePath | None = None,
    hls: HlsOptions | None = None,
    qpu: object = None,
    seed: int | None = None,
    gates: Iterable[object] | str | None = None,
    **unknown: Never,
) -> Program:
    """Compile a function, or a .tflite or StableHLO .mlir file, to code that needs no heap.

    `examples` are pytrees of arrays or of jax.ShapeDtypeStruct, one for each argument. `target` is a name from
    `barejax targets` or a triple, and `board` one from `barejax boards`; with neither, the target is the host.
    docs/python.md describes the other options.
    """
    given = locals()
    settings = Options.of({field.name: given[field.name] for field in fields(Options)} | unknown)
    chosen_board = None if board is None else find_board(board)
    target = "host" if target is None and board is None else target
    machine = find_target(target, cpu=cpu, float_abi=float_abi, board=chosen_board)
    if machine.architecture == "host" and sys.platform != "linux":  # only ELF objects can be sized and bounded
        machine = find_target("c")
    if settings.hls is not None and not machine.is_fpga:
        raise CompileError(f"hls is for an FPGA target, not for {machine.name}")
    if settings.methods is not None and machine.is_fpga:
        raise CompileError(f"an FPGA block has one function, so {machine.name} takes no object\n  try: state=")
    if not isinstance(settings.hls, HlsOptions | None):
        raise CompileError(f"hls is a barejax.HlsOptions, not {settings.hls!r}")
    isolation.start()
    if settings.deadline is not None:
        check_deadline_applies(machine, chosen_board)
    with _ONE_AT_A_TIME:
        if is_openqasm(source):
            source = load_openqasm(str(source))
            examples = examples or source.example_inputs()  # type: ignore[attr-defined]
        return build(source, examples, machine, chosen_board, with_samples(settings, source, examples))
