"""Send a circuit's gates and measurements to the QPU."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from barejax.errors import Status
from barejax.quantum.qnodes import calls
from barejax.quantum.qnodes.circuit import Equation, chance_p, is_traced, measure_p
from barejax.quantum.qnodes.execution.indexing import lookup, loop, stack
from barejax.quantum.qnodes.execution.tables import send_table
from barejax.quantum.qnodes.gates import HAS_SECOND, NATIVE_GATES
from barejax.quantum.qnodes.plan import Plan, Rotation
from barejax.quantum.qnodes.walker import Applied, CircuitWalker
from barejax.transforms.arrays import Integer, Real, Tensor
from barejax.transforms.jaxprs import equations

Shift = Callable[[Applied], list[Real]]  # gives the traced angles that a block is to have

_TABLE_FROM = 6  # gates in a row. From here a loop over a table is smaller than the calls


def measurements(plan: Plan) -> list[Equation]:
    """Noise counts, since it too makes one shot differ from the next."""
    return [equation for equation in equations(plan.circuit) if equation.primitive in (measure_p, chance_p)]


def postselects(plan: Plan) -> bool:
    return any(equation.params.get("postselect") is not None for equation in measurements(plan))


def slot_qubits(plan: Plan, outputs: Sequence[Tensor]) -> Array | np.ndarray:
    """The qubit of each slot, given the circuit's outputs."""
    if not plan.computed_wires:
        return np.array(plan.wires, np.int32)
    computed = iter(outputs)
    qubits = jnp.stack([next(computed) if wire is None else np.int32(wire) for wire in plan.wires])
    limits = np.array([plan.named_qubits if wire is None else plan.qubits for wire in plan.wires], np.uint32)
    calls.require(jnp.all(qubits.astype(np.uint32) < limits), Status.QPU_WIRE)
    together = {*(tuple(slot for slot, _ in word) for word in plan.words), *(r.slots for r in plan.readouts)}
    pairs = {pair for slots in together for pair in itertools.combinations(sorted(slots), 2)}
    for first, second in sorted(pairs):
        if plan.wires[first] is None or plan.wires[second] is None:
            calls.require(qubits[first] != qubits[second], Status.QPU_WIRE)
    return qubits


def rotate(
    rotations: Sequence[Rotation], qubits: Array | np.ndarray, start: Integer = 0, stop: Integer | None = None
) -> None:
    """Apply rotations[start:stop]."""
    kinds = [rotation.native.kind for rotation in rotations]
    angles = [rotation.angle for rotation in rotations]
    firsts, seconds = ([rotation.slots[side] for rotation in rotations] for side in (0, -1))
    pairs = [len(rotation.slots) - 1 for rotation in rotations]

    def send(index: Integer, _: None) -> None:
        wires = lookup(qubits, lookup(firsts, index))
        if any(pairs):
            wires |= lookup(qubits, lookup(seconds, index)) * lookup(pairs, index) << 16
        calls.gate(lookup(kinds, index, np.uint8), wires, lookup(angles, index, np.float32))

    if rotations:
        loop(start, len(rotations) if stop is None else stop, send, None)


class Emitter(CircuitWalker[Any]):
    """The state is whether postselection has kept the shot so far."""

    def __init__(self, plan: Plan, shift: Shift | None) -> None:
        super().__init__()
        self.plan = plan
        self.angles_of: Shift = shift or (lambda applied: applied.angles)

    def gates(self, run: list[Applied]) -> None:
        if wires := list({id(wire): wire for applied in run for wire in applied.wires}.values()):
            self.check(wires[0] if len(wires) == 1 else stack(wires, np.int32))
        uses = [(applied.block, applied.wires, self.angles_of(applied)) for applied in run if applied.block.gates]
        if sum(len(block.gates) for block, _, _ in uses) >= _TABLE_FROM:
            send_table(uses, _send_checked if any(applied.wires for applied in run) else _send)
        else:
            for block, own, angles in uses:
                for native, first, second, angle in block.resolved(own, angles):
                    (_send_checked if own and native.qubits == 2 else _send)(native.kind, first, second, angle)
        if self.plan.keeps_phase:
            _turn_phase([applied.phase for applied in run])

    def measure(self, qubit: Integer, postselect: int | None) -> Array | np.bool_:
        self.check(qubit)
        calls.measure(qubit)
        outcome = calls.read(qubit) != 0
        if postselect is None:
            return outcome
        # A rejected shot goes on as if it had been kept, so that it takes no path that the program rules out.
        self.state &= outcome == bool(postselect)
        return np.bool_(postselect)

    def chance(self, probability: Tensor) -> Array | np.bool_:
        check_probability(probability)
        return calls.random().astype(np.uint32) < (probability * np.float32(2**31)).astype(np.uint32)

    def check(self, qubit: Integer) -> None:
        if is_traced(qubit):
            calls.require(jnp.all(qubit.astype(np.uint32) < self.plan.named_qubits), Status.QPU_WIRE)


def check_probability(probability: Tensor) -> None:
    if is_traced(probability):
        calls.require((probability >= 0) & (probability <= 1), Status.QPU_UNSUPPORTED)


def _send(kind: Integer, first: Integer, second: Integer, angle: Real) -> None:
    calls.gate(kind, second << 16 | first, angle)


def _send_checked(kind: Integer, first: Integer, second: Integer, angle: Real) -> None:
    calls.require((first != second) | (kind & HAS_SECOND == 0), Status.QPU_WIRE)
    _send(kind, first, second, angle)


def _turn_phase(phases: list[Real]) -> None:
    """Multiply the state by exp(-i phase). RZ and the phase gate differ by nothing else."""
    total: Real = np.float32(np.fmod(sum(float(phase) for phase in phases if not is_traced(phase)), 2 * np.pi))
    total = sum(filter(is_traced, phases), total)
    if is_traced(total) or total:
        _send(NATIVE_GATES["RZ"].kind, 0, 0, 2 * total)
        _send(NATIVE_GATES["PhaseShift"].kind, 0, 0, -2 * total)
