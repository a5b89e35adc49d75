"""Native PennyLane operators as a block of gates."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from pennylane.operation import Operator

from barejax.catalyst.qnodes.wires import Computed, Register
from barejax.errors import CompileError
from barejax.quantum.qnodes.circuit import Block, Gate, is_traced
from barejax.quantum.qnodes.gates import DELAY, GATES_BY_NAME
from barejax.transforms.arrays import Real


class Operands(NamedTuple):
    labels: list[Computed]
    angles: list[Array]
    phase: Real


def block_of(natives: Sequence[Operator], register: Register) -> tuple[Block, Operands]:
    computed: dict[Computed, int] = {}
    gates, angles, phases = [], [], []

    def qubit(label: Hashable) -> int:
        return ~computed.setdefault(label, len(computed)) if isinstance(label, Computed) else int(register.qubit(label))

    for operator in natives:
        if operator.name == "GlobalPhase":
            phases.append(_angle(operator))
            continue
        native = GATES_BY_NAME[operator.name]
        first, second, *_ = *map(qubit, operator.wires), 0
        angle = _angle(operator) if native.has_angle else 0.0
        angles += [angle] if is_traced(angle) else []
        gates.append(Gate(native, first, second, None if is_traced(angle) else float(angle)))
    constant = np.float32(np.fmod(sum(phase for phase in phases if not is_traced(phase)), 2 * np.pi))
    return Block(tuple(gates), len(computed)), Operands(
        list(computed), angles, sum(filter(is_traced, phases), constant)
    )


def _angle(operator: Operator) -> float | Array:
    angle = operator.parameters[0]
    if np.ndim(angle):
        raise CompileError(f"{operator.name} takes one angle, not an array of shape {np.shape(angle)}")
    if is_traced(angle):
        return jnp.real(angle).astype(np.float32)
    angle = float(np.real(angle))
    if operator.name == DELAY.name:
        if not 0 <= angle < np.inf:
            raise CompileError(f"a delay cannot last {angle} microseconds")
        return angle
    if not np.isfinite(angle):
        raise CompileError(f"the angle of {operator.name} is {angle}")
    return float(np.fmod(angle, 4 * np.pi))  # before float32 loses the fraction of a turn
