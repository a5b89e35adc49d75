"""Stim as the QPU: any Clifford program with noise, or a memory experiment that measures by itself."""

from __future__ import annotations

import math
import numbers
import struct
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from barejax.errors import CompileError, RunError, Status
from barejax.quantum.decoding.rounds import import_stim, split_rounds
from barejax.quantum.drivers.base import Host
from barejax.quantum.drivers.serial import MOST_PAYLOAD_BYTES, Player, SerialQpu
from barejax.quantum.qnodes.gates import NativeGate
from barejax.quantum.qnodes.session import Usage
from barejax.registry import Board, Target

if TYPE_CHECKING:
    from stim import Circuit

# By OpenQASM's name. For a rotation, the gate that is a quarter turn of it.
_STIM_GATES = {
    **{name: name.upper() for name in ("x", "y", "z", "h", "s", "cx", "cz", "swap")},
    "sdg": "S_DAG",
    "sx": "SQRT_X",
    "rx": "SQRT_X",
    "ry": "SQRT_Y",
    "rz": "S",
    "p": "S",
    "rxx": "SQRT_XX",
    "rzz": "SQRT_ZZ",
}


@dataclass(frozen=True)
class StimQpu(SerialQpu):
    """`noise` is the chance of depolarising after each gate, and of a flip after a reset or before a measurement."""

    noise: float = 0.0

    description = "Stim"

    def check(self, usage: Usage, target: Target, board: Board | None) -> None:
        import_stim()
        if not isinstance(self.noise, numbers.Real) or not 0 <= self.noise <= 0.75:
            raise CompileError(f"Stim's noise must be a probability of at most 0.75, not {self.noise!r}")
        if usage.non_clifford:
            name, location = usage.non_clifford
            raise CompileError(f"Stim simulates only Clifford gates, and this {name} is not one", location)

    def connect(self, seed: int) -> Host:
        return _CliffordPlayer(self.noise, seed)


class _CliffordPlayer(Player):
    def __init__(self, noise: float, seed: int) -> None:
        super().__init__(seed)
        self._noise, self._stim = noise, import_stim()
        self._simulator = self._stim.TableauSimulator(seed=seed)

    def begin(self) -> None:
        self._simulator.set_inverse_tableau(self._stim.Tableau(self.qubits))
        self._simulator.x_error(*range(self.qubits), p=self._noise)

    def gate(self, gate: NativeGate, qubits: list[int], angle: float) -> None:
        if not gate.is_clifford(angle):
            name = f"{gate.name}({angle:g})" if gate.has_angle else gate.name
            raise RunError(f"Stim simulates only Clifford gates, and {name} is not one", Status.QPU_UNSUPPORTED)
        repeats = round(angle / (math.pi / 2)) % 4 if gate.has_angle else 1
        self._simulator.do(self._stim.CircuitInstruction(_STIM_GATES[gate.qasm], qubits * repeats))
        if self._noise:
            self._simulator.do(self._stim.CircuitInstruction(f"DEPOLARIZE{gate.qubits}", qubits, [self._noise]))

    def measure(self, qubit: int) -> int:
        self._simulator.x_error(qubit, p=self._noise)
        return int(self._simulator.measure(qubit))


class MemoryQpu(SerialQpu):
    """Plays shots of a Stim circuit, and keeps what they measured.

    If no corrections will come it may run ahead, and send many rounds in one reply.
    """

    def __init__(self, circuit: Circuit, seed: int, runs_ahead: bool, has_clock: bool) -> None:
        self.circuit, self.rounds, self.runs_ahead = circuit, split_rounds(circuit), runs_ahead
        self.sampler, self.simulator_seeds = circuit.compile_sampler(seed=seed), np.random.default_rng(seed)
        self.shots: list[np.ndarray] = []  # each shot's measurements
        if has_clock:
            self.clock = "return barejax_port_ticks();"

    def connect(self, seed: int) -> Host:
        return _MemoryPlayer(self)


class _MemoryPlayer(Player):
    _BATCH = 256

    def __init__(self, qpu: MemoryQpu) -> None:
        super().__init__()
        self._qpu, self._stim = qpu, import_stim()
        self._sampled: list[np.ndarray] = []
        self._edges = np.cumsum([0, *(part.num_measurements for part in qpu.rounds)]).tolist()
        self._round = 0

    def begin(self) -> None:
        self._round = 0
        if self._qpu.runs_ahead:
            self._sampled = self._sampled or list(self._qpu.sampler.sample(self._BATCH))
            self._qpu.shots.append(self._sampled.pop())
        else:
            self._simulator = self._stim.TableauSimulator(seed=int(self._qpu.simulator_seeds.integers(2**63)))

    def gate(self, gate: NativeGate, qubits: list[int], angle: float) -> None:
        if self._qpu.runs_ahead:
            raise RunError("a correction came after the rounds that it was meant for", Status.QPU_LATE)
        self._simulator.do(self._stim.CircuitInstruction(_STIM_GATES[gate.qasm], qubits))

    def syndromes(self) -> bytes:
        rounds, payload = self._qpu.rounds, b""
        if self._round == len(rounds):
            raise RunError("the shot has no more rounds", Status.QPU_STALE)
        record = self._packed(self._qpu.shots[-1]) if self._qpu.runs_ahead else self._play_round()
        while self._round < len(rounds) and (self._qpu.runs_ahead or not payload):
            start, stop = self._edges[self._round : self._round + 2]
            length, final = (stop - start + 7) // 8, self._round == len(rounds) - 1
            if payload and len(payload) + 5 + length > MOST_PAYLOAD_BYTES:
                break
            bits = int.from_bytes(record[start // 8 : stop // 8 + 1], "little") >> start % 8 & (1 << stop - start) - 1
            payload += struct.pack("<IB", self._round, final << 7 | length) + bits.to_bytes(length, "little")
            self._round += 1
        return payload

    def _play_round(self) -> bytes:
        self._simulator.do(self._qpu.rounds[self._round])
        record = np.array(self._simulator.current_measurement_record())
        if self._round == len(self._qpu.rounds) - 1:
            self._qpu.shots.append(record)
        return self._packed(record)

    @staticmethod
    def _packed(bits: np.ndarray) -> bytes:
        return np.packbits(bits, bitorder="little").tobytes()
