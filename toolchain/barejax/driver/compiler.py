"""`barejax.compile`: every stage, in order."""

import sys
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, Never

from barejax.backends import backend_of
from barejax.backends.hls.options import HlsOptions
from barejax.backends.protocol import Order
from barejax.catalyst import enzyme
from barejax.catalyst.openqasm import is_openqasm, load_openqasm
from barejax.catalyst.qjit import bound_to_lax
from barejax.catalyst.qnodes import capturing_qnodes
from barejax.codegen import isolation
from barejax.deploy.firmware.prototypes import read_prototype
from barejax.deploy.library.timing.deadline import check_deadline, check_deadline_applies
from barejax.driver.fitting import fitted
from barejax.driver.generation import Generated, Job, choose_tuning, generate, loops_of
from barejax.driver.hooks import UserHooks
from barejax.driver.inputs.calibration import with_samples
from barejax.driver.program import Program
from barejax.driver.stages import Stages
from barejax.driver.user_passes import Pass, Stage, check_passes, run_passes
from barejax.errors import BarejaxWarning, CompileError
from barejax.frontends.c_functions import CSources, collecting
from barejax.frontends.jax.size_arguments import with_size_arguments
from barejax.frontends.sources import capture
from barejax.locations import Location
from barejax.loops.tuning import Tuning
from barejax.options import Checks, FilePath, Goal, Options, Precision, Quantize
from barejax.quantum.drivers.choice import choose_driver
from barejax.registry import Board, Target, find_board, find_target
from barejax.registry.boards import FloatAbi
from barejax.support.artifacts import Library
from barejax.transforms import failures, gradients

# Capture patches JAX, PennyLane and Catalyst while it lasts, and lowering raises Python's recursion limit.
_ONE_AT_A_TIME = threading.RLock()
_BETWEEN_VERSIONS = "\n// -----\n"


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
        return _compile(source, examples, machine, chosen_board, settings)


def _compile(source: Any, examples: Sequence[Any], target: Target, board: Board | None, options: Options) -> Program:
    if is_openqasm(source):
        source = load_openqasm(source)
        examples = examples or source.example_inputs()  # type: ignore[attr-defined]
    passes, options = check_passes(options.passes), with_samples(options, source, examples)
    bounds = {dimension.name: dimension.bound for dimension in options.dimensions}
    c_sources = CSources(options.read_c_sources(), lambda name, text: read_prototype(name, text, target))
    with (
        bound_to_lax(),
        collecting(c_sources),
        failures.as_status_codes() as checks,
        gradients.differentiating(target, enzyme.differentiate, options.tape_bytes, bounds) as modules,
        capturing_qnodes(options.gates) as usage,
    ):
        captured = with_size_arguments(lambda *given: capture(*given, target), source, examples, options)
        differentiated_by = gradients.current().methods(version.text for version in captured.versions)
        versions = tuple(replace(v, text=run_passes("stablehlo", v.text, passes)) for v in captured.versions)
    captured = replace(captured, signature=replace(captured.signature, failures=tuple(checks)))
    if usage.qubits:
        captured = replace(captured, signature=replace(captured.signature, qubits=usage.qubits), flat_reference=None)
    driver = choose_driver(options.qpu, options.seed, usage, target, board)

    tuning, state = choose_tuning(target, options), captured.initial_state
    job = Job(
        versions,
        captured.signature,
        target,
        tuning,
        options.strict,
        state,
        tuple(modules.values()),
        options.max_iterations,
    )
    hooks = UserHooks(passes)
    backend = backend_of(target)

    def build(tuning: Tuning) -> tuple[Generated, Library]:
        with collecting(c_sources):
            generated = generate(replace(job, tuning=tuning), hooks)
        c_sources.check()
        order = Order(captured, options, board, c_sources.files, lambda: loops_of(job, hooks))
        return generated, backend.deliver(generated.lowered, generated.code, order)

    generated, library = fitted(build, tuning)
    library = replace(library, gradients=differentiated_by, fixed_point=captured.fixed and captured.fixed.report)
    _warn_of_float64(generated.float64_lines, target)
    if options.deadline is not None:
        check_deadline(library, options.deadline)
    stages = {
        "stablehlo": lambda: _BETWEEN_VERSIONS.join(version.text for version in versions),
        **({} if options.bounds else {"linalg": lambda: _BETWEEN_VERSIONS.join(hooks.linalg(versions, job.signature))}),
        "loops": lambda: generated.loops,
        "llvm": lambda: library.lowered.llvm_ir,
        **backend.listings(library),
    }
    return Program(library, captured, Stages(stages), driver, usage.sampled)


def _warn_of_float64(lines: Sequence[Location | None], target: Target) -> None:
    if lines and target.architecture in ("arm", "riscv") and target.fpu != "double":
        named = [str(line) for line in lines if line]
        where = f" at {', '.join(named[:3])}{' and elsewhere' * (len(named) > 3)}" if named else ""
        message = f"float64 arithmetic{where} runs in software on {target.name}, which has no double-precision FPU"
        warnings.warn(f'{message}\n  try: precision="f32"', BarejaxWarning, stacklevel=4)
