"""Trace a QNode's function as a circuit.

PennyLane's operators collect in a queue. Before each measurement, and at each edge of a loop or a branch, the queue
is decomposed and traced as gates, which puts them in order among JAX's own control flow.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, TypeVar

import jax.numpy as jnp
import pennylane as qml
from jax import Array, lax
from pennylane.operation import Operator
from pennylane.ops.op_math.adjoint import create_adjoint_op
from pennylane.ops.op_math.controlled import create_controlled_op
from pennylane.wires import Wires

from barejax.catalyst.qnodes.blocks import Operands, block_of
from barejax.catalyst.qnodes.decomposition import Known, decompose, plain_pennylane
from barejax.catalyst.qnodes.identity import identity
from barejax.catalyst.qnodes.noise import apply_channel
from barejax.catalyst.qnodes.reversal import reverse
from barejax.catalyst.qnodes.wires import Register
from barejax.errors import CompileError
from barejax.frontends.session import Refusal
from barejax.locations import here
from barejax.quantum.qnodes.circuit import Block, Origin, gates_p, is_traced, measure_p, trace
from barejax.support.jax_internals import core

Body = Callable[..., object]
_Result = TypeVar("_Result")


class _Queue(qml.queuing.AnnotatedQueue):
    """Remembers each operator's origin, also after the operator has been traced."""

    def __init__(self) -> None:
        super().__init__()
        self.trace = core.trace_ctx.trace
        self.origins: dict[int, tuple[object, Origin]] = {}

    def append(self, obj: object, **kwargs: object) -> None:
        origin = Origin(here())
        if core.trace_ctx.trace is not self.trace:
            message = "a gate cannot be inside JAX's own control flow or transformations"
            origin.error = CompileError(f"{message}; use qjit, with qml.for_loop or qml.cond", origin.location)
        self.origins[id(obj)] = obj, origin
        super().append(obj, **kwargs)

    def remove(self, obj: object) -> None:
        if id(obj) in self.origins:
            self.origins[id(obj)][1].withdrawn = True
        super().remove(obj)


@dataclass
class Recorder:
    register: Register
    gates: frozenset[str]
    inverted: bool = False  # each operator is traced as its adjoint; `reverse` then turns their order
    adjoints: int = 0
    controls: list[dict[str, object]] = field(default_factory=list)
    outcomes: dict[qml.ops.MidMeasure, Array] = field(default_factory=dict)  # of PennyLane's own MidMeasure operators
    origins: list[Origin] = field(default_factory=list)
    labels: list[Wires] = field(default_factory=list)  # the wires of each controlled operator
    known: Known = field(default_factory=dict)
    blocks: dict[Hashable, tuple[Block, Operands]] = field(default_factory=dict)  # by the operator's identity

    def record(self, body: Callable[..., _Result], *arguments: object) -> _Result:
        """Call `body`, and trace its gates here."""
        before = len(self.origins)
        try:
            with qml.QueuingManager.stop_recording(), _Queue():
                result = body(*arguments)
                self.flush()
        except BaseException:
            del self.origins[before:]  # a loop may be tried again, unrolled
            raise
        return result

    def raise_errors(self) -> None:
        for origin in self.origins:
            if origin.error and not origin.withdrawn:
                raise origin.error

    @property
    def is_listening(self) -> bool:
        """False while something else collects operators, such as `qml.prod` of a function."""
        return isinstance(qml.QueuingManager.active_context(), _Queue)

    def wrap(self, body: Body) -> Callable[..., Any]:
        """For the body of a loop or a branch that is about to be traced."""
        if self.is_listening:
            self.flush()
            return lambda *arguments: _without_operators(self.record(body, *arguments))

        def classical(*arguments: object) -> object:
            with qml.queuing.AnnotatedQueue() as queue:
                result = body(*arguments)
            if queue:
                raise CompileError("gates in a loop or a branch cannot be made into one operator", here())
            return result

        return classical

    def flush(self) -> None:
        queue = qml.QueuingManager.active_context()
        operators = [item for item in queue.queue if not isinstance(item, qml.measurements.MeasurementProcess)]
        queue.clear()
        with qml.QueuingManager.stop_recording():
            for operator in operators:
                origin = queue.origins[id(operator)][1]
                self.origins.append(origin)
                try:
                    if not origin.error:
                        self._apply(operator, origin)
                except Refusal as refusal:
                    raise Refusal(str(refusal).partition("\n")[0], origin.location) from None
                except CompileError as error:
                    origin.error = error if error.location else CompileError(str(error), origin.location)

    def measure(self, wires: object, reset: bool, postselect: int | None) -> Array:
        wires = list(wires) if isinstance(wires, list | tuple | range | qml.wires.Wires) else [wires]
        if len(wires) != 1:
            raise CompileError(f"a mid-circuit measurement takes one wire, not {len(wires)}", here())
        if not self.is_listening:
            raise CompileError("a measurement cannot be made into part of an operator", here())
        self.flush()
        try:
            return self._measure(wires[0], reset, postselect, Origin(here()))
        except CompileError as error:
            raise error if error.location else CompileError(str(error), here()) from None

    def adjoint(self, body: Body) -> None:
        self.flush()
        self.inverted, self.adjoints = not self.inverted, self.adjoints + 1
        try:
            jaxpr, arguments = trace(lambda: (self.record(body), list[Array]())[1])
        finally:
            self.inverted, self.adjoints = not self.inverted, self.adjoints - 1
        reverse(jaxpr, arguments)

    def controlled(self, body: Body, **control: object) -> SimpleNamespace:
        """As in Catalyst, the result has the `wires` of all that was controlled."""
        self.flush()
        self.controls.append(control)
        first = len(self.labels)
        try:
            self.record(body)
        finally:
            self.controls.pop()
        self.labels.insert(first, qml.wires.Wires(control["control"]))
        distinct = {(id(x),) if is_traced(x) else x: x for wires in self.labels[first:] for x in wires}
        return SimpleNamespace(wires=qml.wires.Wires(list(distinct.values())))

    def value_of(self, value: object) -> Array:
        """PennyLane's symbolic function of outcomes, or a traced one, as an array."""
        if not isinstance(value, qml.ops.MeasurementValue):
            return jnp.asarray(value)
        if not all(measurement in self.outcomes for measurement in value.measurements):
            raise CompileError("this value comes from a measurement that the QNode does not make")
        return jnp.asarray(value.processing_fn(*(self.outcomes[each].astype(int) for each in value.measurements)))

    def _measure(self, label: object, reset: bool, postselect: int | None, origin: Origin) -> Array:
        if self.adjoints or self.controls:
            raise CompileError("a measurement cannot be inside `adjoint` or `ctrl`")
        if is_traced(postselect) or postselect not in (None, 0, 1):
            raise CompileError(f"postselect must be 0, 1 or None, not {postselect!r}")
        outcome = measure_p.bind(self.register.qubit(label), postselect=None if postselect is None else int(postselect))
        if reset:
            with qml.QueuingManager.stop_recording():
                lax.cond(outcome, lambda: self._apply(qml.X(label), origin), lambda: None)
        return outcome

    def _apply(self, operator: Operator, origin: Origin) -> None:
        if isinstance(operator, qml.ops.MidMeasure):
            self.outcomes[operator] = self._measure(operator.wires[0], operator.reset, operator.postselect, origin)
        elif isinstance(operator, qml.ops.Conditional):
            holds = self.value_of(operator.meas_val) != 0
            lax.cond(holds, lambda: self._apply(operator.base, origin), lambda: None)
        elif operator.name == "Allocate":
            for label in operator.wires:
                self.register.allocate(label, operator.restored)
                if not operator.restored:
                    self._measure(label, True, None, origin)
        elif operator.name == "Deallocate":
            for label in operator.wires:
                self.register.release(label)
        elif isinstance(operator, qml.operation.Channel):
            if self.adjoints or self.controls:
                raise CompileError("noise cannot be inside `adjoint` or `ctrl`")
            apply_channel(operator, lambda gate: self._apply(gate, origin))
        else:
            block, operands = self._block(self._modified(operator))
            wires = map(self.register.qubit, operands.labels)
            gates_p.bind(*wires, *operands.angles, operands.phase, block=block, origin=origin)

    def _block(self, operator: Operator) -> tuple[Block, Operands]:
        key = identity(operator)
        made = self.blocks.get(key) or block_of(decompose(operator, self.gates, self.known), self.register)
        if key is not None and not made[1].angles and not is_traced(made[1].phase):
            self.blocks[key] = made
        return made

    def _modified(self, operator: Operator) -> Operator:
        """Under the controls and adjoints that are in force."""
        for label in operator.wires:
            self.register.qubit(label)
        self.labels += [operator.wires] * bool(self.controls)
        with plain_pennylane():
            if operator.batch_size is not None:
                raise CompileError(f"{operator.name} has a batch of parameters; use `vmap` around the QNode instead")
            if operator.name in ("Barrier", "WireCut"):
                return operator
            operator = create_adjoint_op(operator, lazy=True) if self.inverted else operator
            try:
                for control in reversed(self.controls):
                    operator = create_controlled_op(operator, **control)
            except ValueError as error:
                raise CompileError(f"{operator.name} cannot be controlled: {error}") from None
            return self.register.comparable(operator)


def _without_operators(result: object) -> object:
    """A branch such as `lambda: qml.X(0)` returns its gate only by accident."""
    items = result if isinstance(result, tuple | list) and result else [result]
    return None if all(isinstance(item, qml.operation.Operator | SimpleNamespace) for item in items) else result


_recorder: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


def current_recorder() -> Recorder | None:
    return _recorder.get()


@contextmanager
def recording(recorder: Recorder) -> Iterator[None]:
    from barejax.frontends.python import wrapping_bodies

    token = _recorder.set(recorder)
    try:
        with wrapping_bodies(recorder.wrap):
            yield
    finally:
        _recorder.reset(token)
