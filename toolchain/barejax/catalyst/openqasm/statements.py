"""Trace OpenQASM's statements within a QNode."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pennylane as qml
from openqasm3 import ast

from barejax.catalyst.openqasm import gates, values
from barejax.catalyst.openqasm.expressions import Meaning, Numbers, Qubits, Variable, unsupported
from barejax.catalyst.openqasm.flow import GOES_ON, JUMPS, RESULT, Flow, Statement, name_of, nodes_in
from barejax.catalyst.openqasm.values import BIT, FLOAT, Type, Value, cast, library
from barejax.errors import CompileError
from barejax.locations import Location
from barejax.quantum.operators import delay
from barejax.quantum.qnodes.circuit import is_traced
from barejax.transforms.arrays import Integer, Real

_LONGEST_POWER_UNROLLED = 4

Definition = ast.QuantumGateDefinition | ast.SubroutineDefinition


def _wire(number: Numbers) -> Integer:
    return number if is_traced(number) else int(number)


class Interpreter(Flow):
    def __init__(self, file: str, physical_qubits: int, inputs: dict[str, object]) -> None:
        super().__init__()
        self.file, self.inputs, self.qubit_count = file, inputs, physical_qubits
        self.names.maps[-1].update(gates.BUILT_IN, **{f"${n}": Qubits(np.int32(n)) for n in range(physical_qubits)})
        self.globals = self.names
        self._calls: list[Definition] = []

    @contextmanager
    def located(self, statement: Statement) -> Iterator[None]:
        location = self.location = Location(self.file, statement.span.start_line) if statement.span else None
        try:
            with np.errstate(all="ignore"):
                yield
        except CompileError as error:
            raise error if error.location else CompileError(str(error), location) from None
        except (TypeError, ValueError, IndexError, qml.exceptions.WireError) as error:
            raise CompileError(f"this statement is not valid: {error}", location) from error

    def execute(self, statement: Statement) -> None:
        with self.located(statement):
            self._execute(statement)

    def _execute(self, node: Statement) -> None:
        match node:
            case ast.Include(filename="stdgates.inc"):
                self.names.maps[-1].update(gates.LIBRARY)
            case ast.Include():
                raise CompileError(f"only stdgates.inc can be included: paste {node.filename} into the file")
            case ast.QubitDeclaration():
                numbers = self.qubit_count + np.arange(self.size(node.size) if node.size else 1, dtype=np.int32)
                self.qubit_count += len(numbers)
                self.declare(node.qubit.name, Qubits(numbers if node.size else numbers[0]))
            case ast.ClassicalDeclaration() | ast.ConstantDeclaration() | ast.IODeclaration():
                self._declare_variable(node)
            case ast.QuantumGateDefinition() | ast.SubroutineDefinition():
                self.declare(node.name.name, node)
            case ast.AliasStatement():
                self.declare(node.target.name, Qubits(self.qubits(node.value)))
            case ast.ClassicalAssignment():
                symbol, new = node.op.name[:-1], self.evaluate(node.rvalue)
                self._assign(node.lvalue, lambda old: values.binary(symbol, old, new) if symbol else new)
            case ast.QuantumMeasurementStatement():
                outcome = self.evaluate(node.measure)
                if node.target:
                    self._assign(node.target, lambda _: outcome)
            case ast.QuantumReset():
                for qubit in self.qubits(node.qubits).reshape(-1):
                    self.recorder.measure(_wire(qubit), True, None)
            case ast.QuantumGate() | ast.QuantumPhase():
                self._gate_statement(node)
            case ast.DelayInstruction():
                everything = [np.arange(self.qubit_count)]
                for register in list(map(self.qubits, node.qubits)) or everything:
                    for qubit in register.reshape(-1):
                        delay(cast(self.evaluate(node.duration), FLOAT).data, [_wire(qubit)])
            case ast.ExpressionStatement():
                self.evaluate(node.expression)
            case ast.Box(duration=None, body=block) | ast.CompoundStatement(statements=block):
                self.block(block)
            case ast.BranchingStatement(if_block=yes, else_block=no):
                self.branch(self.truth(node.condition), lambda: self.block(yes), lambda: self.block(no), [yes, no])
            case ast.SwitchStatement():
                self._switch(self.evaluate(node.target), node.cases, node.default)
            case ast.WhileLoop():
                self.repeat(lambda _: self.truth(node.while_condition), lambda _: self.block(node.block), node.block)
            case ast.ForInLoop():
                self.for_loop(node)
            case ast.ReturnStatement() | ast.BreakStatement() | ast.ContinueStatement() | ast.EndStatement():
                if isinstance(node, ast.ReturnStatement) and node.expression:
                    result = self.evaluate(node.expression)
                    self._assign(ast.Identifier(RESULT), lambda _: result)
                self.set_jump(JUMPS[type(node)])
            case ast.QuantumBarrier() | ast.Pragma():
                pass
            case _:
                raise unsupported(node)

    def _declare_variable(self, node: ast.ClassicalDeclaration | ast.ConstantDeclaration | ast.IODeclaration) -> None:
        name, value = node.identifier.name, values.zero(self.type_of(node.type))
        if not isinstance(node, ast.IODeclaration) and node.init_expression:
            value = cast(self.evaluate(node.init_expression), value.type)
        elif name in self.inputs and isinstance(node, ast.IODeclaration):
            value = imported(self.inputs[name], value.type, name)
        self.declare(name, Variable(value, isinstance(node, ast.ConstantDeclaration)))

    def _assign(self, target: ast.Identifier | ast.IndexedIdentifier, change: Callable[[Value], Value]) -> None:
        variable = self.find(name_of(target), Variable, "a variable")
        if variable.is_constant:
            raise CompileError(f"{name_of(target)} is a constant")
        variable.value = self.replaced(variable.value, getattr(target, "indices", []), change)

    def _switch(
        self,
        target: Value,
        cases: list[tuple[list[ast.Expression], ast.CompoundStatement]],
        default: ast.CompoundStatement | None,
    ) -> None:
        if not cases:
            return self.block([default] if default else [])
        (labels, block), *others = cases
        matches = sum(values.binary("==", target, self.evaluate(label)).data.astype(np.int32) for label in labels) > 0
        return self.branch(
            matches, lambda: self.block([block]), lambda: self._switch(target, others, default), [cases, default]
        )

    def measure(self, qubits: Numbers) -> Value:
        outcomes = [self.recorder.measure(_wire(qubit), False, None) for qubit in qubits.reshape(-1)]
        return (
            Value(Type("bit", 1, qubits.shape), library(*outcomes).stack(outcomes))
            if qubits.shape
            else Value(BIT, outcomes[0])
        )

    @contextmanager
    def _inside(self, definition: Definition, own: dict[str, Meaning]) -> Iterator[None]:
        """A gate or a subroutine sees its arguments, and all that is global but variables."""
        if any(definition is each for each in self._calls):
            raise CompileError(f"{definition.name.name} calls itself, which would need a stack")
        visible = {name: x for name, x in self.globals.maps[0].items() if not isinstance(x, Variable) or x.is_constant}
        outer, self.names = self.names, ChainMap(own, visible, self.globals.maps[-1])
        self._calls.append(definition)
        try:
            yield
        finally:
            self.names = outer
            self._calls.pop()

    def call(self, subroutine: ast.SubroutineDefinition, arguments: list[ast.Expression]) -> Value:
        if len(arguments) != len(subroutine.arguments):
            raise CompileError(
                f"{subroutine.name.name} takes {len(subroutine.arguments)} arguments, not {len(arguments)}"
            )
        if any(isinstance(node, ast.EndStatement) for node in nodes_in(subroutine.body)):
            raise CompileError("`end` inside a subroutine is not supported")
        result = Variable(values.zero(self.type_of(subroutine.return_type) if subroutine.return_type else BIT))
        own: dict[str, Meaning] = {RESULT: result}
        for parameter, argument in zip(subroutine.arguments, arguments):
            if isinstance(parameter, ast.QuantumArgument):
                own[parameter.name.name] = Qubits(
                    self.qubits(argument).reshape((self.size(parameter.size),) if parameter.size else ())
                )
            else:
                own[parameter.name.name] = Variable(cast(self.evaluate(argument), self.type_of(parameter.type)))
        with self._inside(subroutine, own):
            self.statements(subroutine.body)
        self.set_jump(GOES_ON)
        return result.value

    def _gate_statement(self, node: ast.QuantumGate | ast.QuantumPhase) -> None:
        """A gate on registers is applied to their qubits in step."""
        name, arguments = (
            (None, [node.argument]) if isinstance(node, ast.QuantumPhase) else (node.name.name, node.arguments)
        )
        angles = [cast(self.evaluate(each), FLOAT).data for each in arguments]
        operands: list[Any] = list(map(self.qubits, node.qubits))
        if len(lengths := {len(each) for each in operands if each.shape}) > 1:
            raise CompileError("the registers of one gate must have the same length")
        for row in range(max(lengths, default=1)):
            wires = [_wire(each[row] if each.shape else each) for each in operands]
            if len({id(wire) if is_traced(wire) else wire for wire in wires}) < len(wires):
                raise CompileError("a gate cannot name a qubit twice")
            self._modified(node.modifiers, name, angles, wires)

    def _modified(self, modifiers: list[Any], name: str | None, angles: list[Real], wires: list[Integer]) -> None:
        if not modifiers:
            self._gate(name, angles, wires)
            return
        (first, *rest), kind = modifiers, modifiers[0].modifier.name

        def inner(own: list[Integer] = wires) -> None:
            self._modified(rest, name, angles, own)

        if kind == "inv":
            self.recorder.adjoint(inner)
        elif kind == "pow":
            self._power(self.evaluate(first.argument), inner)
        else:
            count = self.size(first.argument) if first.argument else 1
            if count > len(wires):
                raise CompileError(f"the gate has {count} controls and only {len(wires)} qubits")
            levels = [kind == "ctrl"] * count
            self.recorder.controlled(lambda: inner(wires[count:]), control=wires[:count], control_values=levels)

    def _power(self, exponent: Value, gate: Callable[[], None]) -> None:
        count = cast(exponent, values.INT).data
        if exponent.type.kind in ("float", "angle") and (is_traced(count) or count != exponent.data):
            with qml.queuing.AnnotatedQueue() as queue:
                gate()
            if len(queue) != 1 or is_traced(count) or queue.queue[0].num_params:
                raise CompileError("a power that is not whole must be a constant one of a standard gate with no angle")
            qml.pow(queue.queue[0], float(exponent.data))
            return

        def repeated() -> None:
            if is_traced(count) or abs(count) > _LONGEST_POWER_UNROLLED:
                return self.repeat(lambda trip: trip < abs(count), lambda _: gate(), [])
            for _ in range(abs(count)):
                gate()
            return None

        self.branch(count < 0, lambda: self.recorder.adjoint(repeated), repeated, [])

    def _gate(self, name: str | None, angles: list[Real], wires: list[Integer]) -> None:
        if name is None:
            qml.GlobalPhase(-angles[0])
            return
        if name in gates.LIBRARY and name not in self.names:
            raise CompileError(f'the gate {name} is not declared\n  try: include "stdgates.inc";')
        gate = self.find(name, gates.Standard | ast.QuantumGateDefinition, "a gate")  # type: ignore[arg-type]
        counts = gate[:2] if isinstance(gate, gates.Standard) else (len(gate.arguments), len(gate.qubits))
        if counts != (len(angles), len(wires)):
            raise CompileError(
                f"{name} takes {counts[0]} angles and {counts[1]} qubits, not {len(angles)} and {len(wires)}"
            )
        if isinstance(gate, gates.Standard):
            gate.apply(*angles, wires)
            return
        own: dict[str, Meaning] = {
            x.name: Variable(Value(FLOAT, angle), True) for x, angle in zip(gate.arguments, angles)
        }
        own |= {x.name: Qubits(wire if is_traced(wire) else np.int32(wire)) for x, wire in zip(gate.qubits, wires)}
        with self._inside(gate, own):
            self.statements(gate.body)


def outside(type_: Type) -> Type:
    """To a caller, an angle is a float of radians."""
    return Type("float", 64, type_.shape) if type_.kind == "angle" else type_


def imported(data: Any, type_: Type, name: str) -> Value:
    data, seen = library(data).asarray(data), outside(type_)
    if data.shape != seen.shape:
        raise CompileError(f"the input {name} has the shape {list(seen.shape)}, not {list(data.shape)}")
    return cast(Value(Type("float" if data.dtype.kind == "f" else "int", 0, data.shape), data), type_)
