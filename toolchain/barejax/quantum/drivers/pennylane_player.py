"""One of PennyLane's state-vector devices as the QPU."""

from __future__ import annotations

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from barejax.errors import CompileError
from barejax.quantum.drivers.base import Host
from barejax.quantum.drivers.serial import Player, SerialQpu
from barejax.quantum.operators import import_pennylane
from barejax.quantum.qnodes.gates import NativeGate
from barejax.quantum.qnodes.session import Usage
from barejax.registry import Board, Target

if TYPE_CHECKING:
    from pennylane.devices import Device
    from pennylane.operation import Operator

_MOST_QUBITS = 28


@dataclass(frozen=True)
class PennyLaneQpu(SerialQpu):
    """`device` is the name of a device that takes `qml.StatePrep` and gives `qml.state()`."""

    device: str = "default.qubit"

    description = "PennyLane"
    is_simulator = True

    def check(self, usage: Usage, target: Target, board: Board | None) -> None:
        qml = _pennylane()
        if (usage.qubits or 0) > _MOST_QUBITS:
            raise CompileError(f"{self.device} is given at most {_MOST_QUBITS} qubits, not {usage.qubits}")
        try:
            state = _evolve(qml.device(self.device, wires=1), np.array([0, 1], complex), [])
        except Exception as error:
            raise CompileError(f"the PennyLane device {self.device!r} cannot play the QPU: {error}") from None
        if state.shape != (2,) or not np.allclose(state, [0, 1]):
            raise CompileError(f"the PennyLane device {self.device!r} cannot play the QPU: it gives no state vector")

    def connect(self, seed: int) -> Host:
        return _StatePlayer(self.device, seed)


def _pennylane() -> ModuleType:
    return import_pennylane('qpu="pennylane"')


def _evolve(device: Device, state: np.ndarray, operators: list[Operator]) -> np.ndarray:
    qml = _pennylane()
    with qml.QueuingManager.stop_recording():
        tape = qml.tape.QuantumScript([qml.StatePrep(state, device.wires, normalize=True), *operators], [qml.state()])
        return np.asarray(qml.execute([tape], device, diff_method=None)[0])


def operator_for(gate: NativeGate, qubits: list[int], angle: float) -> Operator:
    qml = _pennylane()
    kind = getattr(qml, gate.name.removeprefix("Adjoint(").removesuffix(")"))
    operator = kind(angle, qubits) if gate.has_angle else kind(qubits)
    return qml.ops.Adjoint(operator) if gate.name.startswith("Adjoint") else operator


class _StatePlayer(Player):
    """The device applies the gates. Outcomes are drawn here, because a device's run cannot be paused."""

    def __init__(self, device: str, seed: int) -> None:
        super().__init__(seed)
        self._name = device
        self._devices: dict[int, Device] = {}
        self._waiting: list[Operator] = []
        self._state = np.ones(1, complex)
        self._prepared: np.ndarray | None = None  # the state at the first measurement, while no gate has followed
        self._has_measured = False

    def begin(self) -> None:
        self._state = np.eye(1, 2**self.qubits, dtype=complex)[0]
        self._waiting, self._prepared, self._has_measured = [], None, False

    def replay(self) -> bool:
        if self._prepared is not None:
            self._state = self._prepared
        return self._prepared is not None

    def gate(self, gate: NativeGate, qubits: list[int], angle: float) -> None:
        with _pennylane().QueuingManager.stop_recording():
            self._waiting.append(operator_for(gate, qubits, angle))
        self._prepared = None

    def measure(self, qubit: int) -> int:
        if not self._has_measured:
            self._prepared, self._has_measured = self._current().ravel(), True
        outcome = int(self.random.random() < self.probabilities([qubit])[1])
        self._project(qubit, outcome)
        return outcome

    def collapse(self, qubit: int, outcome: int) -> None:
        self._project(qubit, outcome)
        self._prepared, self._has_measured = None, True

    def probabilities(self, qubits: list[int]) -> np.ndarray:
        chances = np.moveaxis(np.abs(self._current()) ** 2, qubits, range(len(qubits)))
        return chances.reshape(2 ** len(qubits), -1).sum(axis=1)

    def amplitudes(self) -> np.ndarray:
        return self._current().astype(complex).ravel()

    def expectation(self, x: int, z: int) -> float:
        qml = _pennylane()
        state = turned = self._current()
        for qubit in range(self.qubits):
            pauli = (None, qml.X, qml.Z, qml.Y)[(x >> qubit & 1) + 2 * (z >> qubit & 1)]
            if pauli:
                turned = np.moveaxis(np.tensordot(pauli.compute_matrix(), turned, (1, qubit)), 0, qubit)
        return float(np.vdot(state, turned).real)

    def _current(self) -> np.ndarray:
        if self._waiting:
            if self.qubits not in self._devices:
                self._devices[self.qubits] = _pennylane().device(self._name, wires=self.qubits)
            self._state, self._waiting = _evolve(self._devices[self.qubits], self._state, self._waiting), []
        return self._state.reshape((2,) * self.qubits)

    def _project(self, qubit: int, outcome: int) -> None:
        state = self._current().copy()
        np.moveaxis(state, qubit, 0)[1 - outcome] = 0
        self._state = state.ravel() / np.linalg.norm(state)
