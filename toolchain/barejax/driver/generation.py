"""From StableHLO to the code of one target. This is the slow part of a build, and the part that is cached."""

import dataclasses
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from barejax.backends import assembling, backend_of
from barejax.codegen import llvm
from barejax.codegen.translation import lower, translate
from barejax.driver.hooks import UserHooks
from barejax.locations import Location
from barejax.loops import ir
from barejax.loops.memory import MemoryPlan
from barejax.loops.routines import ROUTINE_PREFIX, assembly_of
from barejax.loops.softfloat import builder_for
from barejax.loops.tuning import MEMORY, SIZE, SPEED, Tuning
from barejax.options import Options
from barejax.registry import Target
from barejax.support.artifacts import Lowered, Placement, StableHlo
from barejax.support.cache import Entry, cached
from barejax.support.names import QPU_CALL_PREFIX
from barejax.support.signature import Signature
from barejax.support.timing import LoopBound


@dataclass(frozen=True)
class Job:
    """All that the code depends on, bar users' passes. Every field is part of the cache's key."""

    versions: tuple[StableHlo, ...]
    signature: Signature
    target: Target
    tuning: Tuning
    strict: bool
    initial_state: tuple[np.ndarray, ...]
    modules: tuple[str, ...]  # LLVM IR to link in
    max_iterations: int | None = None

    def key(self) -> list[str | bytes]:
        whole = dataclasses.replace(self, initial_state=())  # the text of a large array leaves out its middle
        return [repr(whole), *(np.asarray(array).tobytes() for array in self.initial_state)]


@dataclass(frozen=True)
class Generated:
    lowered: Lowered
    code: bytes
    loops: str  # as MLIR
    float64_lines: tuple[Location | None, ...]


def _generate(job: Job, hooks: UserHooks) -> Generated:
    target, backend = job.target, backend_of(job.target)
    builder = builder_for(target, job.strict, job.tuning)
    translation = translate(
        job.versions,
        job.signature,
        builder,
        one_workspace=backend.caller_owns_memory,
        initial_state=job.initial_state if backend.caller_owns_memory else (),
        hooks=hooks,
        max_iterations=job.max_iterations,
        marks_loops=target.has_machine_code and not (hooks.passes.get("loops") or hooks.passes.get("llvm")),
    )
    modules = [translation.llvm_ir, *job.modules, *backend.runtime_modules(job.signature)]
    linked = llvm.link(modules, target, [function.name for function in builder.module.entries], backend.llvm_passes())
    memory = translation.memory
    external = tuple(name for name in linked.undefined if not name.startswith((QPU_CALL_PREFIX, ROUTINE_PREFIX)))
    optimized = assembling.with_routines(linked.text, assembly_of(builder.module))
    lowered = Lowered(
        job.signature, target, optimized, memory.workspace_bytes, memory.placements, external, translation.source_files
    )
    lowered = dataclasses.replace(lowered, loop_bounds=translation.loop_bounds)
    return Generated(lowered, backend.machine_code(optimized, target), translation.loops, translation.float64_lines)


def loops_of(job: Job, hooks: UserHooks) -> tuple[ir.Module, MemoryPlan]:
    builder = builder_for(job.target, job.strict, job.tuning)
    return builder.module, lower(job.versions, job.signature, builder, hooks).memory


def _stored(generated: Generated) -> Entry:
    facts = {key: value for key, value in vars(generated.lowered).items() if key not in ("signature", "target")}
    facts |= {"loops": generated.loops, "float64_lines": generated.float64_lines}
    text = json.dumps(facts, default=lambda value: int(value) if isinstance(value, np.integer) else vars(value))
    return {"facts.json": text.encode(), "code": generated.code}


def _restored(entry: Entry, job: Job) -> Generated:
    def record(fields: dict[str, Any]) -> Any:
        kinds = {"line": Location, "offset": Placement, "passes": LoopBound}
        return next((kind(**fields) for key, kind in kinds.items() if key in fields), fields)

    facts = json.loads(entry["facts.json"], object_hook=record)
    facts = {key: tuple(value) if isinstance(value, list) else value for key, value in facts.items()}
    loops, float64_lines = facts.pop("loops"), facts.pop("float64_lines")
    return Generated(Lowered(job.signature, job.target, **facts), entry["code"], loops, float64_lines)


def choose_tuning(target: Target, options: Options) -> Tuning:
    chosen = backend_of(target).tuning({"speed": SPEED, "size": SIZE, "memory": MEMORY}[options.optimize])
    return dataclasses.replace(chosen, one_packing=bool(options.variants))


def generate(job: Job, hooks: UserHooks) -> Generated:
    if hooks.passes.keys() - {"stablehlo"}:  # what these do cannot be hashed; those on StableHLO have already run
        return _generate(job, hooks)
    return _restored(cached(lambda: _stored(_generate(job, hooks)), *job.key()), job)
