"""Names in their scopes, and the expressions and qubits that are made from them."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from openqasm3 import ast

from barejax.catalyst.openqasm import values
from barejax.catalyst.openqasm.gates import Standard
from barejax.catalyst.openqasm.values import BIT, BOOL, FLOAT, INT, Type, Value, cast, library
from barejax.errors import CompileError
from barejax.locations import Location
from barejax.quantum.qnodes.circuit import is_traced
from barejax.transforms import failures
from barejax.transforms.arrays import Flag

_MOST_ELEMENTS = 2**20
_CONSTANTS = {"pi": np.pi, "π": np.pi, "tau": 2 * np.pi, "τ": 2 * np.pi, "euler": np.e, "ℇ": np.e}
_MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}
_KINDS = {ast.IntType: "int", ast.UintType: "uint", ast.AngleType: "angle", ast.FloatType: "float"}

Numbers = Array | np.ndarray | np.integer  # of one qubit, or of a register


@dataclass(eq=False)
class Variable:
    value: Value
    is_constant: bool = False


@dataclass(frozen=True)
class Qubits:
    numbers: Numbers


Meaning = Variable | Qubits | Standard | ast.QuantumGateDefinition | ast.SubroutineDefinition  # of a name
_Kind = TypeVar("_Kind", bound=Meaning)
_Result = TypeVar("_Result")


def unsupported(node: ast.QASMNode) -> CompileError:
    return CompileError(f"OpenQASM's {type(node).__name__} is not supported")


class Expressions:
    """A subclass says how measurements, subroutines and branches are traced."""

    def __init__(self) -> None:
        constants: dict[str, Meaning] = {
            name: Variable(Value(FLOAT, np.float64(number)), True) for name, number in _CONSTANTS.items()
        }
        self.location: Location | None = None  # of the statement
        self.names: ChainMap[str, Meaning] = ChainMap({}, constants)

    def measure(self, qubits: Numbers) -> Value:
        raise NotImplementedError

    def call(self, subroutine: ast.SubroutineDefinition, arguments: list[ast.Expression]) -> Value:
        raise NotImplementedError

    def choose(self, condition: Flag, yes: Callable[[], _Result], no: Callable[[], _Result]) -> _Result:
        raise NotImplementedError

    def find(self, name: str, kind: type[_Kind], what: str) -> _Kind:
        if not isinstance(found := self.names.get(name), kind):
            raise CompileError(f"{name} is not {'declared' if found is None else what}")
        return found

    def declare(self, name: str, meaning: Meaning) -> None:
        if name in self.names.maps[0]:
            raise CompileError(f"{name} is declared twice")
        self.names[name] = meaning

    def integer(self, node: ast.Expression) -> int | Array:
        value = self.evaluate(node)
        if value.type.kind in ("float", "angle"):
            raise CompileError(f"an index or a count must be an integer, not a {value.type.kind}")
        data = cast(value, INT).data
        return data if is_traced(data) else int(data)

    def size(self, node: ast.Expression) -> int:
        if is_traced(size := self.integer(node)) or not 0 < size <= _MOST_ELEMENTS:
            raise CompileError(f"a size must be a constant from 1 to {_MOST_ELEMENTS:,}")
        return int(size)

    def type_of(self, node: Any) -> Type:
        match node:
            case ast.BitType(size=size):
                return Type("bit", 1, (self.size(size),)) if size else BIT
            case ast.BoolType():
                return BOOL
            case ast.DurationType() | ast.FloatType(size=None):
                return FLOAT
            case ast.ArrayType(base_type=base, dimensions=sizes) if not (element := self.type_of(base)).shape:
                return Type(element.kind, element.width, tuple(map(self.size, sizes)))
        if type(node) not in _KINDS:
            raise unsupported(node)
        return Type(_KINDS[type(node)], self.size(node.size) if node.size else 32)

    def evaluate(self, node: ast.QASMNode) -> Value:
        match node:
            case ast.IntegerLiteral(value=number):
                type_ = (
                    INT if number < 2**31 else Type("uint") if number < 2**32 else Type("int", number.bit_length() + 1)
                )
                return Value(type_, type_.dtype.type(number))
            case ast.FloatLiteral(value=number):
                return Value(FLOAT, np.float64(number))
            case ast.BooleanLiteral(value=truth):
                return Value(BOOL, np.bool_(truth))
            case ast.BitstringLiteral(value=number, width=width):
                return Value(Type("bit", 1, (width,)), np.array([number >> i & 1 for i in range(width)], bool))
            case ast.DurationLiteral(value=number, unit=unit):
                if unit.name not in _MICROSECONDS:
                    raise CompileError("the length of dt is not known: give the duration in ns, us, ms or s")
                return Value(FLOAT, np.float64(number * _MICROSECONDS[unit.name]))
            case ast.Identifier(name=name):
                return self.find(name, Variable, "a classical value").value
            case ast.UnaryExpression():
                return values.unary(node.op.name, self.evaluate(node.expression))
            case ast.BinaryExpression() if node.op.name in ("&&", "||"):
                sides = [lambda: self.truth(node.rhs), lambda: np.bool_(node.op.name == "||")]
                return Value(BOOL, self.choose(self.truth(node.lhs), *sides[:: 1 if node.op.name == "&&" else -1]))
            case ast.BinaryExpression():
                return values.binary(node.op.name, self.evaluate(node.lhs), self.evaluate(node.rhs))
            case ast.Cast():
                return cast(self.evaluate(node.argument), self.type_of(node.type))
            case ast.IndexExpression():
                return self.element(self.evaluate(node.collection), node.index)
            case ast.ArrayLiteral():
                items = list(map(self.evaluate, node.values))
                first = next((item.type for item in items if item.type.kind == "float"), items[0].type)
                data = [cast(item, first).data for item in items]
                return Value(Type(first.kind, first.width, (len(items), *first.shape)), library(*data).stack(data))
            case ast.SizeOf():
                shape = self.evaluate(node.target).type.shape
                return Value(INT, np.int32(shape[self.integer(node.index) if node.index else 0]))
            case ast.QuantumMeasurement():
                return self.measure(self.qubits(node.qubit))
            case ast.FunctionCall(name=ast.Identifier(name=name)):
                if isinstance(subroutine := self.names.get(name), ast.SubroutineDefinition):
                    return self.call(subroutine, node.arguments)
                return values.call(name, list(map(self.evaluate, node.arguments)))
        raise unsupported(node)

    def truth(self, node: ast.Expression) -> Flag:
        return cast(self.evaluate(node), BOOL).data

    def positions(self, index: ast.IndexElement, shape: tuple[int, ...]) -> tuple[Any, ...]:
        """For NumPy's indexing, counted from the start."""
        parts = [index] if isinstance(index, ast.DiscreteSet) else index
        if len(parts) > len(shape):
            raise CompileError("there are more indices than dimensions")
        return tuple(self._position(part, size) for part, size in zip(parts, shape))

    def _position(self, node: ast.Expression | ast.RangeDefinition | ast.DiscreteSet, size: int) -> Any:
        if isinstance(node, ast.DiscreteSet):
            places = [self._position(each, size) for each in node.values]
            return library(*places).array(places)
        if isinstance(node, ast.RangeDefinition):
            step = self.integer(node.step) if node.step else 1
            ends = [end and self._position(end, size) for end in (node.start, node.end)]
            if any(map(is_traced, (step, *ends))) or not step:
                raise CompileError("the ends of a slice must be known at compile time, and its step must not be 0")
            first, last = (
                own if own is not None else usual for own, usual in zip(ends, (0, size - 1)[:: np.sign(step)])
            )
            return slice(first, None if last + np.sign(step) < 0 else last + np.sign(step), step)
        place = self.integer(node)
        if is_traced(place):
            failures.fail_if((place < -size) | (place >= size), f"an index is outside 0 to {size - 1}", self.location)
        elif not -size <= place < size:
            raise CompileError(f"the index {place} is outside 0 to {size - 1}")
        return place + size * (place < 0)

    def element(self, value: Value, index: ast.IndexElement) -> Value:
        type_, data = values.bits_of(value)
        where = self.positions(index, type_.shape)
        data = library(data, *where).asarray(data)[where]
        return Value(Type(type_.kind, type_.width, data.shape), data)

    def replaced(self, whole: Value, indices: list[ast.IndexElement], part: Callable[[Value], Value]) -> Value:
        """`whole`, with what the indices pick changed by `part`."""
        if not indices:
            return cast(part(whole), whole.type)
        type_, data = values.bits_of(whole)
        where = self.positions(indices[0], type_.shape)
        old = library(data, *where).asarray(data)[where]
        new = self.replaced(Value(Type(type_.kind, type_.width, old.shape), old), indices[1:], part).data
        if library(data, new, *where) is np:
            data = np.array(data)
            data[where] = new
        else:
            data = jnp.asarray(data, type_.dtype).at[where].set(jnp.asarray(new, type_.dtype))
        return cast(Value(type_, data), whole.type)

    def qubits(self, node: ast.QASMNode) -> Numbers:
        match node:
            case ast.Identifier(name=name):
                return self.find(name, Qubits, "a qubit").numbers
            case ast.Concatenation():
                parts = [self.qubits(side).reshape(-1) for side in (node.lhs, node.rhs)]
                return library(*parts).concatenate(parts)
            case ast.IndexExpression(collection=register, index=index):
                indices = [index]
            case ast.IndexedIdentifier(name=register, indices=indices):
                pass
            case _:
                raise unsupported(node)
        numbers = self.qubits(register)
        for index in indices:
            where = self.positions(index, numbers.shape)
            numbers = library(numbers, *where).asarray(numbers)[where]
        return numbers
