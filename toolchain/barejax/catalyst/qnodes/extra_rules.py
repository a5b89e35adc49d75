"""Rules that PennyLane lacks, without which SX, IsingXX and IsingZZ could not complete a native set.

They keep the global phase, because a control makes it visible.
"""

import numpy as np
import pennylane as qml
from pennylane.typing import TensorLike
from pennylane.wires import Wires


@qml.register_resources({qml.RZ: 2, qml.SX: 1, qml.GlobalPhase: 1})
def _hadamard_by_sx(wires: Wires, **_: object) -> None:
    qml.RZ(np.pi / 2, wires)
    qml.SX(wires)
    qml.RZ(np.pi / 2, wires)
    qml.GlobalPhase(-np.pi / 4)


@qml.register_resources({qml.Hadamard: 2, qml.RZ: 1})
def _rx_by_rz(angle: TensorLike, wires: Wires, **_: object) -> None:
    qml.Hadamard(wires)
    qml.RZ(angle, wires)
    qml.Hadamard(wires)


@qml.register_resources({qml.RZ: 2, qml.IsingZZ: 1, qml.GlobalPhase: 1})
def _cz_by_zz(wires: Wires, **_: object) -> None:
    qml.RZ(np.pi / 2, wires[0])
    qml.RZ(np.pi / 2, wires[1])
    qml.IsingZZ(-np.pi / 2, wires)
    qml.GlobalPhase(-np.pi / 4)


@qml.register_resources({qml.Hadamard: 4, qml.IsingXX: 1})
def _zz_by_xx(angle: TensorLike, wires: Wires, **_: object) -> None:
    qml.Hadamard(wires[0])
    qml.Hadamard(wires[1])
    qml.IsingXX(angle, wires)
    qml.Hadamard(wires[0])
    qml.Hadamard(wires[1])


EXTRA_RULES = {qml.Hadamard: [_hadamard_by_sx], qml.RX: [_rx_by_rz], qml.CZ: [_cz_by_zz], qml.IsingZZ: [_zz_by_xx]}
