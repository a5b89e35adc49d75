"""The gates that cross the QPU interface. The kinds are those of barejax_qpu.h."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from barejax.errors import CompileError

HAS_SECOND, _HAS_ANGLE = 0x10, 0x20


@dataclass(frozen=True)
class NativeGate:
    """Each gate with an angle, bar the delay, obeys the two-term parameter-shift rule."""

    name: str  # PennyLane's
    qasm: str
    kind: int

    @property
    def qubits(self) -> int:
        return 2 if self.kind & HAS_SECOND else 1

    @property
    def has_angle(self) -> bool:
        return bool(self.kind & _HAS_ANGLE)

    def is_clifford(self, angle: float) -> bool:
        return self is DELAY or self.qasm not in ("t", "tdg") and abs(math.remainder(angle, math.pi / 2)) < 1e-5


NATIVE_GATES = {
    gate.name: gate
    for gate in (
        NativeGate("PauliX", "x", 0x00),
        NativeGate("PauliY", "y", 0x01),
        NativeGate("PauliZ", "z", 0x02),
        NativeGate("Hadamard", "h", 0x03),
        NativeGate("S", "s", 0x04),
        NativeGate("Adjoint(S)", "sdg", 0x05),
        NativeGate("T", "t", 0x06),
        NativeGate("Adjoint(T)", "tdg", 0x07),
        NativeGate("SX", "sx", 0x08),
        NativeGate("CNOT", "cx", 0x10),
        NativeGate("CZ", "cz", 0x11),
        NativeGate("SWAP", "swap", 0x12),
        NativeGate("RX", "rx", 0x20),
        NativeGate("RY", "ry", 0x21),
        NativeGate("RZ", "rz", 0x22),
        NativeGate("PhaseShift", "p", 0x23),
        NativeGate("IsingXX", "rxx", 0x30),
        NativeGate("IsingZZ", "rzz", 0x31),
    )
}
DELAY = NativeGate("Delay", "delay", 0x24)  # its angle is a time. It is in every native set
GATES_BY_NAME = NATIVE_GATES | {DELAY.name: DELAY}
GATES_BY_KIND = {gate.kind: gate for gate in GATES_BY_NAME.values()}
DEFAULT_GATES = frozenset(NATIVE_GATES) - {"SX", "PhaseShift", "IsingXX", "IsingZZ"}

# These change no result, so they are never sent.
IDLE_GATES = frozenset({"Identity", "GlobalPhase", "Barrier", "WireCut"})

_SPELLINGS = {word.lower(): gate.name for gate in NATIVE_GATES.values() for word in (gate.name, gate.qasm)}


def native_set(gates: Iterable[object] | str) -> frozenset[str]:
    """Take PennyLane's names or classes, or OpenQASM's names, and return PennyLane's names."""
    if isinstance(gates, str):
        gates = gates.split(",")
    if not isinstance(gates, Iterable):
        raise CompileError(f"gates must be a list of gate names, such as ['RX', 'RZ', 'CZ'], not {gates!r}")
    names = [str(getattr(gate, "__name__", gate)).strip() for gate in gates]
    names = [name for name in names if name not in IDLE_GATES]
    unknown = sorted(repr(name) for name in names if name.lower() not in _SPELLINGS)
    if unknown or not names:
        problem = f"{', '.join(unknown)} cannot be native" if unknown else "the native set is empty"
        raise CompileError(f"{problem}; choose gates from {', '.join(NATIVE_GATES)}")
    return frozenset(_SPELLINGS[name.lower()] for name in names)
