"""A key that two operators share only if they are the same, so that each is decomposed once.

PennyLane's own hash will not do: it rounds angles, and abbreviates large matrices.
"""

import numbers
from collections.abc import Hashable

import numpy as np
import pennylane as qml
from pennylane.operation import Operator
from pennylane.pytrees import PyTreeStructure, flatten

from barejax.catalyst.qnodes.wires import Computed
from barejax.quantum.qnodes.circuit import is_traced


class _Unknown(Exception):
    pass


def identity(operator: Operator) -> Hashable | None:
    """None for one with traced parameters, and for a user's own, which may hold more than PennyLane knows of."""
    try:
        return _key(operator)
    except _Unknown:
        return None


def _key(value: object) -> Hashable:
    if value is None or isinstance(value, str | numbers.Number | Computed):
        return type(value).__qualname__, value
    if isinstance(value, tuple | list | qml.wires.Wires):
        return tuple(map(_key, value))
    if isinstance(value, qml.operation.Operator):
        return _key(flatten(value))
    if isinstance(value, PyTreeStructure):
        if value.type_ and value.type_.__module__.partition(".")[0] not in ("pennylane", "builtins"):
            raise _Unknown
        return value.type_, _key(value.metadata), _key(value.children)
    if hasattr(value, "dtype") and not is_traced(value) and (array := np.asarray(value)).dtype != object:
        return array.dtype, array.shape, array.tobytes()
    raise _Unknown
