"""Bind Catalyst's `measure`, `adjoint` and `ctrl`, which are also PennyLane's under qjit, to the recorder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from catalyst.api_extensions import quantum_operators
from pennylane.ops.op_math.adjoint import create_adjoint_op
from pennylane.ops.op_math.controlled import create_controlled_op

from barejax.catalyst.qnodes.recorder import current_recorder
from barejax.catalyst.qnodes.transforms import NotATape, is_making_tape
from barejax.errors import CompileError
from barejax.locations import here


def measure(wires: Any, reset: bool, postselect: int | None) -> Any:
    recorder = current_recorder()
    if is_making_tape():
        raise NotATape
    if recorder is None:
        raise CompileError("a qubit can be measured only inside a QNode", here())
    return recorder.measure(wires, reset, postselect)


def _measure_body(wires: Any, reset: bool = False, postselect: int | None = None) -> Any:
    """Replaces the code of Catalyst's function, which users may have imported by name. It runs in Catalyst's module."""
    from barejax.catalyst.qnodes import catalyst_api

    return catalyst_api.measure(wires, reset, postselect)


def _adjoint(self: Any, *args: Any, **kwargs: Any) -> Any:
    recorder = current_recorder()
    if self.single_op:
        return create_adjoint_op(self.target if self.instantiated else self.target(*args, **kwargs), self.lazy)
    if recorder is None or not recorder.is_listening:
        return create_adjoint_op(self.target, self.lazy)(*args, **kwargs)
    return recorder.adjoint(lambda: self.target(*args, **kwargs))


def _ctrl(self: Any, *args: Any, **kwargs: Any) -> Any:
    recorder = current_recorder()
    control = {
        "control": self.control_wires,
        "control_values": self.control_values,
        "work_wires": self.work_wires,
        "work_wire_type": self.work_wire_type,
    }
    if self.single_op:
        return create_controlled_op(self.target if self.instantiated else self.target(*args, **kwargs), **control)
    if recorder is None or not recorder.is_listening:
        return create_controlled_op(self.target, **control)(*args, **kwargs)
    return recorder.controlled(lambda: self.target(*args, **kwargs), **control)


@contextmanager
def binding_catalyst() -> Iterator[None]:
    original = quantum_operators.measure.__code__
    quantum_operators.measure.__code__ = _measure_body.__code__
    try:
        with (
            patch.object(quantum_operators.AdjointCallable, "__call__", _adjoint),
            patch.object(quantum_operators.CtrlCallable, "__call__", _ctrl),
        ):
            yield
    finally:
        quantum_operators.measure.__code__ = original
