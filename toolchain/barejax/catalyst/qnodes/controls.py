"""One-qubit gates with many controls, built without work wires.

PennyLane's graph of rules takes seconds to find its way for these, and some of its rules need constant angles. The
constructions are those of Barenco and others (1995), and need a number of Toffoli gates that is quadratic at most.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import pennylane as qml
from pennylane.operation import Operator
from pennylane.typing import TensorLike

_BASES = ("PauliX", "PauliY", "PauliZ", "RX", "RY", "RZ", "PhaseShift", "GlobalPhase")
NAMES = frozenset({"MultiControlledX", *(f"C({base})" for base in _BASES)})


def applies(operator: Operator) -> bool:
    """Work wires make an X cheaper. For the others, PennyLane may find no way with them."""
    return operator.name in NAMES and not (operator.work_wires and operator.base.name == "PauliX")


def controlled_parts(operator: qml.ops.Controlled) -> list[Operator]:
    zeros = [qml.X(wire) for wire, value in zip(operator.control_wires, operator.control_values) if not value]
    return [*zeros, *_on_ones(operator.base, list(operator.control_wires)), *zeros]


def _on_ones(base: Operator, controls: list[Hashable]) -> list[Operator]:
    if base.name == "GlobalPhase":
        return _phase(-base.data[0], controls)
    target = base.wires[0]
    if base.name == "PauliX" and len(controls) <= 2:
        return _flip(controls, target, [])
    if base.name == "PhaseShift":
        return _phase(base.data[0], [*controls, target])
    around_z = _rotation(base.data[0], controls, target) if base.data else _phase(np.pi, [*controls, target])
    if base.name.endswith("X"):
        return [qml.H(target), *around_z, qml.H(target)]
    if base.name.endswith("Y"):
        return [qml.RX(np.pi / 2, target), *around_z, qml.RX(-np.pi / 2, target)]
    return around_z


def _phase(angle: TensorLike, wires: list[Hashable]) -> list[Operator]:
    """On the state in which all the wires are 1."""
    *controls, target = wires
    if not controls:
        return [qml.PhaseShift(angle, target)]
    if isinstance(angle, float) and angle == np.pi and len(controls) <= 2:
        return [qml.CZ(wires) if len(controls) == 1 else qml.CCZ(wires)]
    return [*_rotation(angle, controls, target), *_phase(angle / 2, controls)]


def _rotation(angle: TensorLike, controls: list[Hashable], target: Hashable) -> list[Operator]:
    """About Z. Each half of the controls lends its qubits to the other."""
    if len(controls) == 1:
        return [qml.CRZ(angle, [*controls, target])]
    first, second = controls[: len(controls) // 2], controls[len(controls) // 2 :]
    back, forth = qml.RZ(-angle / 4, target), qml.RZ(angle / 4, target)
    return [*_flip(first, target, second), back, *_flip(second, target, first), forth] * 2


def _flip(controls: Sequence[Hashable], target: Hashable, borrowed: Sequence[Hashable]) -> list[Operator]:
    """An X, by way of two qubits fewer than it has controls. They may be in any state, and are left in it."""
    if len(controls) <= 2:
        return [(qml.CNOT if len(controls) == 1 else qml.Toffoli)([*controls, target])]
    chain = [*borrowed[: len(controls) - 2], target]
    up = [qml.Toffoli([control, below, above]) for control, below, above in zip(controls[2:], chain, chain[1:])]
    return [*reversed(up), qml.Toffoli([*controls[:2], chain[0]]), *up[:-1]] * 2
