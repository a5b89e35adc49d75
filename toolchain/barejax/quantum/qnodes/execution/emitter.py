"""Send a circuit's gates and measurements to the QPU."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.errors import Status
from barejax.quantum.qnodes import calls
from barejax.quantum.qnodes.circuit import is_traced, measure_p
from barejax.quantum.qnodes.plan import Plan, Rotation
from barejax.quantum.qnodes.walker import Gate, Walker
from barejax.transforms.jaxprs import equations

Shift = Callable[[Gate], Any]  # gives the angle that a gate is to have

_TABLE_FROM = 6  # gates in a row. From here a loop over a table is smaller than the calls


def loop(start: Any, stop: Any, body: Callable[[Any, Any], Any], carry: Any) -> Any:
    """A loop with an int32 counter, whatever JAX's default is."""
    if not is_traced(start) and not is_traced(stop) and stop - start <= 1:
        return body(int(start), carry) if stop > start else carry
    return lax.fori_loop(_int32(start), _int32(stop), body, carry)


def _int32(value: Any) -> Any:
    return value.astype(np.int32) if is_traced(value) else np.int32(value)


def lookup(table: Any, index: Any, dtype: Any = np.int32) -> Any:
    """One row, which is a NumPy value if it can be known now."""
    if is_traced(table) or is_traced(index):
        return lax.dynamic_index_in_dim(jnp.asarray(table, dtype), index, keepdims=False, allow_negative_indices=False)
    return np.asarray(table, dtype)[index]


def set_row(array: jax.Array, index: Any, row: Any) -> jax.Array:
    return lax.dynamic_update_index_in_dim(array, row, index, 0, allow_negative_indices=False)


def measurements(plan: Plan) -> list[Any]:
    return [equation for equation in equations(plan.circuit) if equation.primitive is measure_p]


def postselects(plan: Plan) -> bool:
    return any(equation.params["postselect"] is not None for equation in measurements(plan))


def slot_qubits(plan: Plan, outputs: Sequence[Any]) -> Any:
    """The qubit of each slot, given the circuit's outputs."""
    if not plan.computed_wires:
        return np.array(plan.wires, np.int32)
    computed = iter(outputs)
    qubits = jnp.stack([next(computed) if wire is None else np.int32(wire) for wire in plan.wires])
    calls.require(jnp.all(qubits.astype(np.uint32) < plan.qubits), Status.QPU_WIRE)
    together = {*(tuple(slot for slot, _ in word) for word in plan.words), *(r.slots for r in plan.readouts)}
    pairs = {pair for slots in together for pair in itertools.combinations(sorted(slots), 2)}
    for first, second in sorted(pairs):
        if plan.wires[first] is None or plan.wires[second] is None:
            calls.require(qubits[first] != qubits[second], Status.QPU_WIRE)
    return qubits


def rotate(rotations: Sequence[Rotation], qubits: Any, start: Any = 0, stop: Any = None) -> None:
    """Apply rotations[start:stop]."""
    kinds = [rotation.native.kind for rotation in rotations]
    angles = [rotation.angle for rotation in rotations]
    firsts, seconds = ([rotation.slots[side] for rotation in rotations] for side in (0, -1))
    pairs = [len(rotation.slots) - 1 for rotation in rotations]

    def send(index: Any, _: None) -> None:
        wires = lookup(qubits, lookup(firsts, index))
        if any(pairs):
            wires |= lookup(qubits, lookup(seconds, index)) * lookup(pairs, index) << 16
        calls.gate(lookup(kinds, index, np.uint8), wires, lookup(angles, index, np.float32))

    if rotations:
        loop(start, len(rotations) if stop is None else stop, send, None)


class Emitter(Walker):
    """The state is whether postselection has kept the shot so far."""

    def __init__(self, qubits: int, shift: Shift | None) -> None:
        self.qubits = qubits
        self.angle_of: Shift = shift or (lambda gate: gate.angle)

    def gates(self, run: list[Gate], state: Any) -> Any:
        for computed, group in itertools.groupby(run, lambda gate: is_traced(gate.first) or is_traced(gate.second)):
            gates = list(group)
            if computed or len(gates) < _TABLE_FROM:
                for gate in gates:
                    self._send(gate)
            else:
                self._send_table(gates)
        return state

    def measure(self, qubit: Any, postselect: int | None, state: Any) -> tuple[Any, Any]:
        self.check(qubit)
        calls.measure(qubit)
        outcome = calls.read(qubit) != 0
        if postselect is None:
            return outcome, state
        # A rejected shot goes on as if it had been kept, so that it takes no path that the program rules out.
        return np.bool_(postselect), state & (outcome == bool(postselect))

    def check(self, qubit: Any) -> None:
        if is_traced(qubit):
            calls.require(qubit.astype(np.uint32) < self.qubits, Status.QPU_WIRE)

    def _send(self, gate: Gate) -> None:
        self.check(gate.first)
        self.check(gate.second)
        if gate.native.qubits == 2 and (is_traced(gate.first) or is_traced(gate.second)):
            calls.require(gate.first != gate.second, Status.QPU_WIRE)
        calls.gate(gate.native.kind, gate.second << 16 | gate.first, self.angle_of(gate))

    def _send_table(self, gates: list[Gate]) -> None:
        angles = [self.angle_of(gate) for gate in gates]
        traced = list({id(angle): angle for angle in angles if is_traced(angle)}.values())
        position = {id(angle): index + 1 for index, angle in enumerate(traced)}
        sources = [position.get(id(angle), 0) for angle in angles]
        constants = [0 if is_traced(angle) else angle for angle in angles]
        computed = jnp.stack([np.float32(0), *traced]) if traced else None
        wires = [gate.second << 16 | gate.first for gate in gates]
        kinds = [gate.native.kind for gate in gates]

        def send(index: jax.Array, _: None) -> None:
            angle = lookup(constants, index, np.float32) if any(constants) else np.float32(0)
            if traced:
                source = lookup(sources, index, np.min_scalar_type(len(traced))).astype(np.int32)
                angle = jnp.where(source == 0, angle, lookup(computed, source, np.float32))
            calls.gate(lookup(kinds, index, np.uint8), lookup(wires, index), angle)

        loop(0, len(gates), send, None)
