"""PennyLane's wire labels as qubit numbers."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax import Array, lax
from pennylane.allocation import DynamicWire
from pennylane.operation import Operator
from pennylane.wires import Wires

from barejax.errors import CompileError
from barejax.frontends.session import refusal
from barejax.quantum.qnodes.circuit import is_traced
from barejax.quantum.qnodes.session import MAX_QUBITS
from barejax.support.jax_internals import core


@dataclass(eq=False, repr=False)
class Computed:
    """Stands for a traced wire while PennyLane works, because its rules compare labels."""

    value: Array

    def __repr__(self) -> str:
        return "<computed>"


class Register:
    """The wires of a device. One that names none gets the qubits from 0 to the highest that is used."""

    def __init__(self, labels: Wires | None) -> None:
        if labels is not None and any(map(is_traced, labels)):
            raise CompileError("a device's number of wires must be known at compile time")
        self._numbers = None if labels is None else {label: number for number, label in enumerate(labels)}
        self._computed: dict[int, Computed] = {}
        self._narrowed: dict[
            tuple[int, core.Trace | None], tuple[Array, Array]
        ] = {}  # by a label and the trace that it was used in
        self.count = 1 if labels is None else len(labels)
        self.spares = 0  # the qubits after the device's own, for `qml.allocate`
        self._allocated: dict[
            Hashable, tuple[int, bool]
        ] = {}  # by label: its qubit, and whether it will be left in |0>
        self._free: dict[bool, list[int]] = {False: [], True: []}

    def allocate(self, label: Hashable, is_restored: bool) -> None:
        """Qubits that are always left in |0> are kept apart from those that must be reset."""
        if self._numbers is None:
            raise CompileError("qml.allocate needs a device with `wires=`")
        if not self._free[is_restored]:
            self._free[is_restored].append(self.count + self.spares)
            self.spares += 1
        self._allocated[label] = self._free[is_restored].pop(), is_restored

    def release(self, label: Hashable) -> None:
        if label not in self._allocated:
            raise CompileError("only a wire from qml.allocate can be deallocated, and only once")
        qubit, is_restored = self._allocated.pop(label)
        self._free[is_restored].append(qubit)

    @property
    def labels(self) -> list[Hashable]:
        return list(self._numbers or range(self.count))

    def comparable(self, operator: Operator) -> Operator:
        """The operator or measurement, with a stand-in for each traced wire."""
        traced = [wire for wire in operator.wires if is_traced(wire)]
        stand_ins = {wire: self._computed.setdefault(id(wire), Computed(wire)) for wire in traced}
        return operator.map_wires(stand_ins) if stand_ins else operator

    def qubit(self, label: Any) -> Array | np.int32:
        """An int32, which is a NumPy value if the label is static."""
        label = label.value if isinstance(label, Computed) else label
        if is_traced(label):
            return self._traced(label)
        label = label.item() if hasattr(label, "item") and np.size(label) == 1 else label
        if isinstance(label, DynamicWire):
            if label not in self._allocated:
                raise CompileError("this wire has been deallocated")
            return np.int32(self._allocated[label][0])
        if self._numbers is None:
            if not isinstance(label, int) or not 0 <= label < MAX_QUBITS:
                raise CompileError(f"the wire {label!r} is not a qubit's number; give the device its `wires=`")
            self.count = max(self.count, label + 1)
            return np.int32(label)
        if label not in self._numbers:
            have = f"0 to {self.count - 1}" if self._is_numbered else ", ".join(map(repr, self._numbers))
            raise CompileError(f"the wire {label!r} is out of range: the device's wires are {have}")
        return np.int32(self._numbers[label])

    @property
    def _is_numbered(self) -> bool:
        return self._numbers is not None and list(self._numbers) == list(range(self.count))

    def _traced(self, label: Array) -> Array:
        if not self._is_numbered:
            # A loop with a constant range answers a refusal by unrolling.
            raise refusal("a wire that is computed at run time needs a device with `wires=N`")
        if label.size != 1 or label.dtype.kind not in "iub":
            raise CompileError(f"a wire must be one integer, not {label.aval.str_short()}")
        key = id(label), core.trace_ctx.trace
        if key not in self._narrowed:
            number = label.reshape(()) if label.ndim else label
            if label.dtype.itemsize > 4:  # narrowing must not bring a wrong wire into range
                number = lax.min(number.astype(np.uint64), np.uint64(self.count))
            self._narrowed[key] = label, number.astype(np.int32)
        return self._narrowed[key][1]
