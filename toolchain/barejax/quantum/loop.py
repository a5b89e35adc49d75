"""Run barejax_qpu_loop.c around a compiled decoder, with Stim playing a memory experiment."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from barejax.deploy.firmware.runtime import emulated_board
from barejax.deploy.run import Runner
from barejax.deploy.run.emulator import instructions
from barejax.errors import CompileError
from barejax.options import check_seed, is_whole
from barejax.quantum.decoding.graph import FLAGGED, GraphState
from barejax.quantum.decoding.rounds import import_stim
from barejax.quantum.drivers.base import Driver, with_runtime_files
from barejax.quantum.drivers.serial import MOST_PAYLOAD_BYTES
from barejax.quantum.drivers.stim_player import MemoryQpu
from barejax.quantum.latencies import LoopReport
from barejax.support.artifacts import Library
from barejax.support.signature import Leaf, Signature

if TYPE_CHECKING:
    from stim import Circuit, PauliString

_MOST_SHOTS, _MOST_ROUNDS = 512, 8192  # in one call, unless a single shot is longer
_LOOP_STACK_BYTES = 512
_WORD, _COUNT = np.dtype(np.uint32), np.dtype(np.uint64)


def run_loop(
    program: Any,
    circuit: Circuit,
    shots: int = 1,
    *,
    seed: int | None = None,
    corrections: Sequence[PauliString] = (),
    deadline: int | None = None,
    max_overruns: int | None = None,
) -> LoopReport:
    """Decode shots of a Stim circuit with `program`, a compiled `step(state, bits, final) -> (state, correction)`.

    `corrections[i]` is the `stim.PauliString` to apply for bit i of a correction; other bits are tracked.
    A round that takes over `deadline` instructions is an overrun, and more than `max_overruns` in a shot are an error.
    """
    library: Library | None = getattr(program, "library", None)
    if library is None:
        raise CompileError(f"run_loop takes a program from barejax.compile, not {type(program).__name__}")
    for name, value, least in (("shots", shots, 1), ("deadline", deadline, 1), ("max_overruns", max_overruns, 0)):
        if value is not None and not is_whole(value, least, 2**32 - 1):
            raise CompileError(f"{name} must be an integer of at least {least}, not {value!r}")
    board = None if library.target.is_host else emulated_board(library.target)
    if deadline and not board:
        raise CompileError(f"a deadline counts instructions, so it needs a processor target, not {library.target.name}")

    seed = secrets.randbits(32) if seed is None else check_seed(seed)
    qpu = MemoryQpu(circuit, seed or 0, runs_ahead=not corrections, has_clock=board is not None)
    widest = max(part.num_measurements for part in qpu.rounds)
    per_tick = instructions(board, 10**9) / 10**9 if board else 1
    batch = min(max(_MOST_ROUNDS // len(qpu.rounds), 1), _MOST_SHOTS), len(qpu.rounds)
    looped = _with_loop(library, circuit.num_qubits, widest, _gates(corrections, circuit.num_qubits), batch)
    limits = [round((deadline or 0) / per_tick), 2**32 - 1 if max_overruns is None else max_overruns]

    states = [np.zeros(leaf.shape, leaf.dtype) for leaf in library.signature.states]
    statistics, parts = np.zeros(4, _COUNT), []
    with closing(Runner(looped, Driver(qpu, circuit.num_qubits))) as runner:
        for done in range(0, shots, batch[0]):
            count = min(shots - done, batch[0])
            *_, statistics, outcomes, ticks = runner.call(
                [np.array([count, *limits], _COUNT), *states, statistics]
            ).results
            parts.append((outcomes[:count], ticks[:count]))
    outcomes, ticks = map(np.concatenate, zip(*parts))
    flags = outcomes & np.uint32(FLAGGED if _has_graph_state(program) else 0)
    latencies = np.rint(ticks * per_tick).astype(np.int64) if board else None
    return LoopReport(
        outcomes ^ flags, np.array(qpu.shots), int(statistics[0]), int(statistics[1]), flags != 0, latencies
    )


def _has_graph_state(program: Any) -> bool:
    leaves = jax.tree.leaves(program.captured.examples, is_leaf=lambda node: isinstance(node, GraphState))
    return any(isinstance(leaf, GraphState) for leaf in leaves)


def _gates(corrections: Sequence[PauliString], qubits: int) -> list[str]:
    stim = import_stim()
    if len(corrections) > 32 or not all(
        isinstance(each, stim.PauliString) and len(each) <= qubits for each in corrections
    ):
        raise CompileError(
            f"corrections must be a list of at most 32 stim.PauliString on the circuit's {qubits} qubits"
        )
    return [
        f"{{{1 << bit}u, {{BAREJAX_GATE_{'_XYZ'[pauli[qubit]]}, {qubit}, 0, 0}}}}"
        for bit, pauli in enumerate(corrections)
        for qubit in pauli.pauli_indices()
    ]


def _check_step(signature: Signature, widest: int) -> Leaf:
    """Returns the leaf of the bits."""
    given = [leaf for leaf in signature.inputs if not leaf.is_state]
    types = [(leaf.dtype, leaf.size) for leaf in (*given, *signature.outputs)]
    is_plain = signature.qubits is None and not signature.dimensions
    if not is_plain or not given or types != [(_WORD, given[0].size), (np.dtype(bool), 1), (_WORD, 1)]:
        raise CompileError(
            f"the loop calls step(state, bits, final) -> (state, correction), and {signature.name} does not fit\n"
            "  bits and correction are uint32, final is bool, and the state is named by state= when compiling"
        )
    if widest > min(32 * given[0].size, 8 * (MOST_PAYLOAD_BYTES - 5)):
        raise CompileError(f"a round has {widest} measurements, which is more than {signature.name} or the link takes")
    return given[0]


def _with_loop(library: Library, qubits: int, widest: int, gates: list[str], batch: tuple[int, int]) -> Library:
    """A program that runs the loop for a batch of shots. The step's state and workspace are its own, so are guarded."""
    step, name = library.signature, library.signature.name
    bits = _check_step(step, widest)
    if library.target.is_fpga:
        raise CompileError("the loop runs on a processor; on an FPGA, call the decoder once a round from your design")
    states = {leaf.name: f"state{index}" for index, leaf in enumerate(step.states)}
    arguments = [
        f"buffers->{states[leaf.name]}"
        if leaf.is_state
        else "syndrome->bits"
        if leaf is bits
        else "(const void *)&final"
        for leaf in step.inputs
    ]
    source = f"""\
#include "{name}.h"
#include "barejax_qpu_loop.h"

struct buffers {{ void {"".join(f"*{state}, " for state in states.values())}*workspace; }};

static int32_t step(void *context, const barejax_syndrome_t *syndrome, uint32_t *correction) {{
    const struct buffers *buffers = context;
    uint8_t final = (uint8_t)syndrome->final;
    return {name}_run({", ".join(arguments)}, correction, buffers->workspace);
}}

/* Each round's latency is what it added to the total. It is noted before the next round, where it delays none. */
static struct history {{
    const barejax_qpu_t *qpu;
    const barejax_loop_statistics_t *statistics;
    uint32_t *ticks, is_in_shot;
    barejax_ticks_t total;
}} history;

static void note_latency(void) {{
    *history.ticks++ = (uint32_t)(history.statistics->total_latency - history.total);
    history.total = history.statistics->total_latency;
}}

static int32_t note_and_read(const barejax_qpu_t *qpu, barejax_syndrome_t *syndrome, barejax_ticks_t timeout) {{
    if (history.is_in_shot) note_latency();
    history.is_in_shot = 1;
    return history.qpu->read_syndrome(qpu, syndrome, timeout);
}}

int32_t {name}_loop_run(const uint64_t *limits, {"".join(f"void *{state}, " for state in states.values())}\
barejax_loop_statistics_t *statistics, uint32_t *outcomes, uint32_t *ticks, void *workspace, \
const barejax_qpu_t *qpu) {{
    static const barejax_correction_t gates[] = {{{"".join(f"{gate}, " for gate in gates)}{{0}}}};
    struct buffers buffers = {{{", ".join([*states.values(), "workspace"])}}};
    uint32_t bits[{bits.size}];
    barejax_qpu_t noting = *qpu;
    noting.read_syndrome = note_and_read;
    history = (struct history){{qpu, statistics, ticks, 0, statistics->total_latency}};
    barejax_loop_t loop = {{
        &noting, {qubits}, step, &buffers, bits, {bits.size}, gates, {len(gates)}, limits[1], (uint32_t)limits[2]}};
    for (uint32_t shot = 0; shot < limits[0]; shot++) {{
        {f"{name}_init({', '.join(states.values())});" if states else ""}
        int32_t status = barejax_loop_run(&loop, statistics, &outcomes[shot]);
        if (status) return status;
        note_latency();
        history.is_in_shot = 0;
    }}
    return 0;
}}
"""
    renamed = [replace(leaf, name=states[leaf.name]) for leaf in step.states]
    inputs = (Leaf("limits", (3,), _COUNT), *renamed, Leaf("statistics", (4,), _COUNT, is_state=True))
    outputs = Leaf("outcomes", batch[:1], _WORD), Leaf("ticks", batch, _WORD)
    signature = Signature(f"{name}_loop", inputs, outputs, qubits=qubits)
    return replace(
        library,
        lowered=replace(library.lowered, signature=signature),
        c_sources={**library.c_sources, **with_runtime_files({f"{name}_loop.c": source})},
        stack_bytes=library.stack_bytes + _LOOP_STACK_BYTES,
    )
