"""The stages of a build, in order. `codegen/translation.py` has those from StableHLO to LLVM IR."""

import contextlib
import functools
import gc
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from barejax.backends import backend_of
from barejax.backends.protocol import Order
from barejax.catalyst import enzyme
from barejax.catalyst.qjit import bound_to_lax
from barejax.catalyst.qnodes import capturing_qnodes
from barejax.deploy.firmware.prototypes import read_prototype
from barejax.deploy.library.timing.deadline import check_deadline
from barejax.driver.fitting import fitted
from barejax.driver.generation import Generated, Job, choose_tuning, generate, loops_of
from barejax.driver.hooks import UserHooks
from barejax.driver.program import Program
from barejax.driver.stages import Stages
from barejax.driver.user_passes import check_passes, run_passes
from barejax.errors import BarejaxWarning
from barejax.frontends.c_functions import CSources, collecting
from barejax.frontends.captured import Captured
from barejax.frontends.jax.bindings import binding
from barejax.frontends.jax.size_arguments import with_size_arguments
from barejax.frontends.sources import capture
from barejax.locations import Location
from barejax.loops.tuning import Tuning
from barejax.options import Options
from barejax.quantum.drivers.choice import choose_driver
from barejax.quantum.qnodes.session import Usage
from barejax.registry import Board, Target
from barejax.support.artifacts import Library, StableHlo
from barejax.transforms import failures, gradients

_BETWEEN_VERSIONS = "\n// -----\n"
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


@dataclass(frozen=True)
class _Traced:
    captured: Captured
    versions: tuple[StableHlo, ...]  # after the user's passes
    derivatives: tuple[str, ...]  # LLVM IR by Enzyme
    gradients: tuple[str, ...]
    quantum: Usage


@contextlib.contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Nearly all that a build makes lives to its end, and Python would spend a third of the time on seeking garbage."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@_collecting_seldom()
def build(source: object, examples: Sequence[object], target: Target, board: Board | None, options: Options) -> Program:
    hooks, backend = UserHooks(check_passes(options.passes)), backend_of(target)
    c_sources = CSources(options.read_c_sources(), lambda name, text: read_prototype(name, text, target))

    # From the source to StableHLO.
    with collecting(c_sources):
        traced = _trace(source, examples, target, options, hooks)
    captured, tuning = traced.captured, choose_tuning(target, options)
    qpu = choose_driver(options.qpu, options.seed, traced.quantum, target, board)
    job = Job(
        traced.versions,
        captured.signature,
        target,
        tuning,
        options.strict,
        captured.initial_state,
        traced.derivatives,
        options.max_iterations,
    )

    def attempt(tuning: Tuning) -> tuple[Generated, Library]:
        # Through the graph, the loops and MLIR to LLVM.
        with collecting(c_sources):
            generated = generate(replace(job, tuning=tuning), hooks)
        c_sources.check()
        # To an archive, C, an HLS project or Verilog.
        order = Order(captured, options, board, c_sources.files, lambda: loops_of(job, hooks))
        return generated, backend.deliver(generated.lowered, generated.code, order)

    # Again with less speed, if the board is too small.
    generated, library = fitted(attempt, tuning)
    library = replace(
        library, gradients=traced.gradients, fixed_point=captured.fixed.report if captured.fixed else None
    )
    _warn_of_float64(generated.float64_lines, target)
    if options.deadline is not None:
        check_deadline(library, options.deadline)

    stages = {
        "stablehlo": lambda: _BETWEEN_VERSIONS.join(version.text for version in job.versions),
        "linalg": lambda: _BETWEEN_VERSIONS.join(hooks.linalg(job.versions, job.signature)),
        "loops": lambda: generated.loops,
        "llvm": lambda: library.lowered.llvm_ir,
        **backend.listings(library),
    }
    if options.bounds:
        del stages["linalg"]
    return Program(library, captured, Stages(stages), qpu, traced.quantum.sampled)


def _trace(source: object, examples: Sequence[object], target: Target, options: Options, hooks: UserHooks) -> _Traced:
    bounds = {dimension.name: dimension.bound for dimension in options.dimensions}
    with (
        binding(bound_to_lax),
        failures.as_status_codes() as checks,
        gradients.differentiating(target, enzyme.differentiate, options.tape_bytes, bounds) as derivatives,
        capturing_qnodes(options.gates) as usage,
    ):
        captured = with_size_arguments(functools.partial(capture, target=target), source, examples, options)
        methods = gradients.current().methods(version.text for version in captured.versions)
        versions = tuple(replace(v, text=run_passes("stablehlo", v.text, hooks.passes)) for v in captured.versions)
    captured = replace(captured, signature=replace(captured.signature, failures=tuple(checks)))
    if usage.qubits:
        captured = replace(captured, signature=replace(captured.signature, qubits=usage.qubits), flat_reference=None)
    return _Traced(captured, versions, tuple(derivatives.values()), methods, usage)


def _warn_of_float64(lines: Sequence[Location | None], target: Target) -> None:
    if lines and target.architecture in ("arm", "riscv") and target.fpu != "double":
        named = [str(line) for line in lines if line]
        where = f" at {', '.join(named[:3])}{' and elsewhere' * (len(named) > 3)}" if named else ""
        message = f"float64 arithmetic{where} runs in software on {target.name}, which has no double-precision FPU"
        warnings.warn(f'{message}\n  try: precision="f32"', BarejaxWarning, stacklevel=4)
