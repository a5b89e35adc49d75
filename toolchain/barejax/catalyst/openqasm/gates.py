"""The gates that OpenQASM and its standard library define, with the global phases that `ctrl` makes visible."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pennylane as qml
from pennylane.operation import Operator
from pennylane.typing import TensorLike

from barejax.transforms.arrays import Integer


class Standard(NamedTuple):
    angles: int
    qubits: int
    apply: Callable[..., object]  # takes the angles, and then a list of wires


def _of(kind: type[Operator]) -> Standard:
    return Standard(kind.num_params, kind.num_wires, kind)


def _inverse(kind: type[Operator]) -> Standard:
    return Standard(0, 1, lambda wires: qml.ops.Adjoint(kind(wires)))


def _u3(theta: TensorLike, phi: TensorLike, lam: TensorLike, wires: list[Integer]) -> None:
    qml.Rot(lam, theta, phi, wires)


def _u(theta: TensorLike, phi: TensorLike, lam: TensorLike, wires: list[Integer]) -> None:
    _u3(theta, phi, lam, wires)
    qml.GlobalPhase(-(theta + phi + lam) / 2)


def _cu(theta: TensorLike, phi: TensorLike, lam: TensorLike, gamma: TensorLike, wires: list[Integer]) -> None:
    qml.PhaseShift(gamma + (phi + lam) / 2, wires[0])
    qml.CRot(lam, theta, phi, wires)


BUILT_IN = {"U": Standard(3, 1, _u)}

_KINDS = {
    "x": qml.X,
    "y": qml.Y,
    "z": qml.Z,
    "h": qml.H,
    "s": qml.S,
    "t": qml.T,
    "sx": qml.SX,
    "rx": qml.RX,
    "ry": qml.RY,
    "rz": qml.RZ,
    "crx": qml.CRX,
    "cry": qml.CRY,
    "crz": qml.CRZ,
    "cx": qml.CNOT,
    "CX": qml.CNOT,
    "cy": qml.CY,
    "cz": qml.CZ,
    "ch": qml.CH,
    "swap": qml.SWAP,
    "ccx": qml.Toffoli,
    "cswap": qml.CSWAP,
    **dict.fromkeys(("p", "phase", "u1"), qml.PhaseShift),
    **dict.fromkeys(("cp", "cphase"), qml.ControlledPhaseShift),
}
LIBRARY = {name: _of(kind) for name, kind in _KINDS.items()} | {
    "id": Standard(0, 1, qml.Identity),
    "sdg": _inverse(qml.S),
    "tdg": _inverse(qml.T),
    "u2": Standard(2, 1, lambda *rest: _u3(np.pi / 2, *rest)),
    "u3": Standard(3, 1, _u3),
    "cu": Standard(4, 2, _cu),
}
