"""Bind Catalyst's `measure`, `adjoint` and `ctrl`, which are also PennyLane's under qjit, to the recorder."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from catalyst.api_extensions import quantum_operators
from catalyst.tracing.contexts import EvaluationContext
from jax import Array
from pennylane.ops.op_math.adjoint import create_adjoint_op
from pennylane.ops.op_math.controlled import create_controlled_op

from barejax.catalyst.qnodes.recorder import current_recorder
from barejax.catalyst.qnodes.transforms import NotATape, is_making_tape
from barejax.errors import CompileError
from barejax.locations import here
from barejax.quantum.qnodes.circuit import assign_p, outcome_p


class _Context(EvaluationContext):
    """Lets Catalyst's `measure` run while barejax traces. Users may have imported that function by name."""

    @classmethod
    def check_is_tracing(cls, message: str) -> None:
        if is_making_tape():
            raise NotATape
        if current_recorder() is None:
            raise CompileError("a qubit can be measured only inside a QNode", here())

    @classmethod
    def check_is_quantum_tracing(cls, message: str) -> None:
        pass

    @classmethod
    def get_current_trace(cls) -> None:
        pass


def _measure(
    in_classical_tracers: list[object], out_classical_tracers: list[Array], postselect: int | None, **_: object
) -> None:
    """Catalyst resets the qubit itself."""
    recorder = current_recorder()
    assert recorder is not None
    assign_p.bind(out_classical_tracers[0], recorder.measure(in_classical_tracers[0], False, postselect))


def _adjoint(self: quantum_operators.AdjointCallable, *args: object, **kwargs: object) -> object:
    recorder = current_recorder()
    if self.single_op:
        return create_adjoint_op(self.target if self.instantiated else self.target(*args, **kwargs), self.lazy)
    if recorder is None or not recorder.is_listening:
        return create_adjoint_op(self.target, self.lazy)(*args, **kwargs)
    recorder.adjoint(lambda: self.target(*args, **kwargs))
    return None


def _ctrl(self: quantum_operators.CtrlCallable, *args: object, **kwargs: object) -> object:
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
    with (
        patch.multiple(
            quantum_operators,
            EvaluationContext=_Context,
            new_inner_tracer=lambda *_: outcome_p.bind(),
            MidCircuitMeasure=_measure,
        ),
        patch.object(quantum_operators.AdjointCallable, "__call__", _adjoint),
        patch.object(quantum_operators.CtrlCallable, "__call__", _ctrl),
    ):
        yield
