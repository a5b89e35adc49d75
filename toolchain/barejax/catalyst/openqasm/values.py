"""OpenQASM's classical types and operators. A value is NumPy's while it is known, and JAX's once it is traced."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from barejax.errors import CompileError
from barejax.quantum.qnodes.circuit import is_traced
from barejax.transforms.arrays import Integer, Tensor


@dataclass(frozen=True)
class Type:
    """A bit register is an array of bools, lowest first. An angle is its share of a turn, in `width` bits."""

    kind: str  # bool, bit, int, uint, angle or float. A duration is a float of microseconds
    width: int = 32
    shape: tuple[int, ...] = ()

    @property
    def dtype(self) -> np.dtype:
        if self.kind == "float":
            return np.dtype(jax.dtypes.canonicalize_dtype(np.float32 if self.width <= 32 else np.float64))
        if self.kind in ("bool", "bit"):
            return np.dtype(bool)
        dtype = np.dtype(f"{'i' if self.kind == 'int' else 'u'}{4 if self.width <= 32 else 8}")
        if self.width > 64 or jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise CompileError(
                f"{self.kind}[{self.width}] is too wide: the limit is 32 bits, or 64 with jax_enable_x64"
            )
        return dtype


BOOL, BIT, INT, FLOAT = Type("bool", 1), Type("bit", 1), Type("int"), Type("float", 64)


class Value(NamedTuple):
    type: Type
    data: Any


def library(*data: object) -> ModuleType:
    return jnp if any(map(is_traced, data)) else np


def zero(type_: Type) -> Value:
    return Value(type_, np.zeros(type_.shape, type_.dtype))


def _wrapped(data: Any, type_: Type) -> Value:
    spare = type_.dtype.type(8 * type_.dtype.itemsize - type_.width)
    data = data.astype(type_.dtype)
    return Value(type_, data << spare >> spare if spare else data)


def bits_of(value: Value) -> Value:
    if value.type.kind in ("bit", "bool") or value.type.shape:
        return value
    if value.type.kind == "float":
        raise CompileError("a float has no bits to index")
    places = np.arange(value.type.width, dtype=value.type.dtype)
    return Value(Type("bit", 1, places.shape), value.data >> places & 1 != 0)


def cast(value: Value, to: Type) -> Value:
    """As in an assignment."""
    source, data = value.type, value.data if is_traced(value.data) else np.asarray(value.data)
    if source == to:
        return value
    if to.kind == "bit" and to.shape and not source.shape:
        count = to.shape[0]
        value = value if source.kind == "angle" else cast(value, Type("uint", count))
        source, data = bits_of(value)
    elif source.kind == "bit" and len(source.shape) == 1 and not to.shape:
        if to.kind in ("bool", "bit"):
            return Value(to, data.any())
        whole = Type(to.kind if to.kind in ("int", "angle") and to.width == len(data) else "uint", len(data))
        places = np.arange(len(data), dtype=whole.dtype)
        return cast(_wrapped((data.astype(whole.dtype) << places).sum(dtype=whole.dtype), whole), to)
    elif source.kind == "bit" and to == Type("bit", 1, (1,)):
        source, data = to, data.reshape(1)
    if source.shape != to.shape:
        raise CompileError(f"a value of the shape {list(source.shape)} cannot become one of {list(to.shape)}")
    if to.kind in ("bool", "bit"):
        return Value(to, data != 0)
    if to.kind == "float":
        data = data.astype(to.dtype if is_traced(data) else np.float64)
        return Value(to, data * (2 * np.pi / 2**source.width) if source.kind == "angle" else data)
    if to.kind == "angle":
        turns = cast(Value(source, data), Type("float", 64, to.shape)).data / (2 * np.pi) % 1
        data = library(data).round(turns * 2.0**to.width) % 2.0**to.width
    return _wrapped(data, to)


def _numeric(value: Value) -> Value:
    if value.type.kind == "bit" and len(value.type.shape) == 1:
        return cast(value, Type("uint", value.type.shape[0]))
    if value.type.shape:
        raise CompileError("an array cannot be an operand")
    return value


def _common(left: Type, right: Type) -> Type:
    """As in C."""
    if "float" in (left.kind, right.kind):
        return FLOAT
    width = 64 if max(left.width, right.width) > 32 else 32
    is_unsigned = any(each.kind in ("uint", "angle") and each.width == width for each in (left, right))
    return Type("uint" if is_unsigned else "int", width)


def _remainder(a: Tensor, b: Tensor) -> Tensor:
    if not is_traced(b) and b == 0:
        raise CompileError("this divides by zero")
    return library(a, b).fmod(a, b)


def _shifted(bits: Array | np.ndarray, count: Integer) -> Tensor:
    """Towards the high end."""
    sources = np.arange(len(bits), dtype=np.int32) - count
    return library(bits, count).asarray(bits)[sources % len(bits)] & (sources >= 0) & (sources < len(bits))


_TESTS = {
    ">": operator.gt,
    "<": operator.lt,
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
}
_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "**": operator.pow,
    "%": _remainder,
    "<<": operator.lshift,
    ">>": operator.rshift,
    **_BITWISE,
    "/": lambda a, b: a / b if a.dtype.kind == "f" else (a - _remainder(a, b)) // b,
}


def binary(symbol: str, left: Value, right: Value) -> Value:
    if left.type.kind in ("bit", "bool") and symbol in _BITWISE and right.type.kind in ("bit", "bool"):
        return Value(left.type, _BITWISE[symbol](left.data, cast(right, left.type).data))
    if left.type.kind == "bit" and left.type.shape:
        if symbol in ("<<", ">>"):
            return Value(left.type, _shifted(left.data, cast(right, INT).data * (1 if symbol == "<<" else -1)))
        if symbol in ("==", "!=") and left.type == right.type:
            return Value(BOOL, (left.data == right.data).all() == (symbol == "=="))
    left, right = _numeric(left), _numeric(right)
    angles = [each.type for each in (left, right) if each.type.kind == "angle"]
    if angles and (len(angles) == 2 or symbol in ("+", "-", *_TESTS)):
        widest = max(angles, key=lambda each: each.width)
        left, right = cast(left, widest), cast(right, widest)
    common = _common(left.type, right.type)
    if angles and common.kind != "float":
        left, right = (
            Value(Type("uint", x.type.width), x.data) if x.type.kind == "angle" else x for x in (left, right)
        )
    a, b = cast(left, common).data, cast(right, common).data
    if symbol in _TESTS:
        return Value(BOOL, _TESTS[symbol](a, b))
    result = Value(common, _OPERATORS[symbol](a, b))
    if angles and common.kind != "float" and not (len(angles) == 2 and symbol == "/"):
        return _wrapped(result.data, max(angles, key=lambda each: each.width))
    return result


def unary(symbol: str, operand: Value) -> Value:
    if symbol == "!":
        return Value(BOOL, ~cast(operand, BOOL).data)
    if operand.type.kind in ("bit", "bool") and symbol == "~":
        return Value(operand.type, ~operand.data)
    if symbol == "~" or operand.type.kind == "angle":
        return _wrapped(~operand.data if symbol == "~" else -operand.data, operand.type)
    return binary("-", Value(INT, np.int32(0)), operand)


_REAL_FUNCTIONS = {
    name: name for name in ("sin", "cos", "tan", "arcsin", "arccos", "arctan", "exp", "log", "sqrt", "floor")
}
_REAL_FUNCTIONS |= {"ceiling": "ceil", "ln": "log"}


def call(name: str, arguments: list[Value]) -> Value:
    """One of the language's own functions."""
    if name in _REAL_FUNCTIONS and len(arguments) == 1:
        data = cast(arguments[0], FLOAT).data
        return Value(FLOAT, getattr(library(data), _REAL_FUNCTIONS[name])(data))
    if name in ("mod", "pow") and len(arguments) == 2:
        return binary("%" if name == "mod" else "**", *arguments)
    if name == "popcount" and len(arguments) == 1:
        return Value(INT, bits_of(arguments[0]).data.sum(dtype=np.int32))
    if name in ("rotl", "rotr") and len(arguments) == 2:
        bits, count = bits_of(arguments[0]), cast(arguments[1], INT).data * (1 if name == "rotl" else -1)
        return cast(Value(bits.type, library(bits.data, count).roll(bits.data, count)), arguments[0].type)
    raise CompileError(f"there is no function {name} of {len(arguments)} arguments")
