"""Turn the options `qpu` and `seed` into a driver, and check that the program suits it."""

import barejax.quantum
from barejax.errors import CompileError
from barejax.options import check_seed
from barejax.quantum.drivers.base import Driver, Qpu
from barejax.quantum.qnodes.session import Usage
from barejax.registry import Board, Target

_CLASSES = {
    "simulator": "Simulator",
    "stim": "StimQpu",
    "pennylane": "PennyLaneQpu",
    "recorder": "Recorder",
    "hardware": "Hardware",
}


def find_qpu(qpu: object) -> Qpu:
    if isinstance(qpu, Qpu):
        return qpu
    if qpu is None or isinstance(qpu, str) and qpu in _CLASSES:
        return getattr(barejax.quantum, _CLASSES[qpu or "simulator"])()
    raise CompileError(f"unknown QPU {qpu!r}; choose {', '.join(_CLASSES)}, or a driver from barejax.quantum")


def choose_driver(qpu: object, seed: object, usage: Usage, target: Target, board: Board | None) -> Driver | None:
    """None for a classical program."""
    seed = check_seed(seed)
    chosen = None if qpu is None and usage.qubits is None else find_qpu(qpu)
    if chosen is None or usage.qubits is None:
        return None
    if target.is_fpga:
        raise CompileError(
            f"{target.name} cannot call a QPU, because HLS has no function pointers\n"
            "  try: compile the classical part, such as a decoder, by itself"
        )
    if usage.exact and not chosen.is_simulator:
        message = f"this QNode has no shots, and {chosen.description} gives no exact results; use qml.set_shots"
        raise CompileError(message, usage.exact_location)
    if usage.noisy and not chosen.makes_noise:
        raise CompileError(f"a QNode has noise channels, which need a simulator, not {chosen.description}")
    chosen.check(usage, target, board)
    return Driver(chosen, usage.qubits, seed)
