"""MLIR as it is written: names, lines, and the scalar operations in a `linalg` body."""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from barejax.graph.ir import Node
from barejax.graph.linalg.notation import COMPARISONS, OPERATIONS, element_type, number
from barejax.locations import Location
from barejax.support import dtypes


class Name(NamedTuple):
    text: str
    type: str


def texts(names: Sequence[Name]) -> str:
    return ", ".join(x.text for x in names)


def types(names: Sequence[Name]) -> str:
    return ", ".join(x.type for x in names)


def typed(names: Sequence[Name]) -> str:
    return ", ".join(f"{x.text}: {x.type}" for x in names)


class Text:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.location: Location | None = None
        self.declarations: list[str] = []
        self.kept: dict[str, Node] = {}  # by the function that stands for each
        self._numbers, self._indent = itertools.count(), "  "

    def fresh(self, type_: str) -> Name:
        return Name(f"%v{next(self._numbers)}", type_)

    def line(self, text: str) -> None:
        self.lines.append(self._indent + text)

    def end(self, text: str) -> None:
        """The last line of an operation."""
        if self.location:
            file = re.sub(
                rb'[^ -~]|["\\]', lambda byte: b"\\%02X" % byte[0][0], self.location.file.encode(errors="replace")
            )
            text += f' loc("{file.decode()}":{self.location.line}:0)'
        self.line(text)

    def define(self, result_types: Sequence[str]) -> tuple[list[Name], str]:
        results = list(map(self.fresh, result_types))
        return results, f"{texts(results)} = " * bool(results)

    def op(self, text: str, type_: str) -> Name:
        (result,), start = self.define([type_])
        self.end(start + text)
        return result

    def generic(self, name: str, operands: Sequence[Name], type_: str, attributes: str = "") -> Name:
        """The generic form is the only one that jaxlib can read for dialects that it lacks."""
        return self.op(f'"{name}"({texts(operands)}) {{{attributes}}} : ({types(operands)}) -> {type_}', type_)

    @contextmanager
    def indented(self) -> Iterator[None]:
        saved = self._indent, self.location
        self._indent += "  "
        yield
        self._indent, self.location = saved

    def constant(self, value: np.generic) -> Name:
        type_ = element_type(value.dtype)
        return self.op(f"arith.constant {number(value)}" + f" : {type_}" * (type_ != "i1"), type_)

    def call(self, node: Node, operands: Sequence[Name], result_types: Sequence[str]) -> list[Name]:
        """What MLIR has no operation for is the call of a function with no body."""
        name = f"{node.attributes.get('symbol', node.op)}.{len(self.kept)}"
        signature = f"({types(operands)}) -> ({', '.join(result_types)})"
        self.kept[name] = node
        self.declarations.append(f"func.func private @{name}{signature}")
        results, start = self.define(result_types)
        self.end(f"{start}func.call @{name}({texts(operands)}) : {signature}")
        return results

    def elementwise(self, node: Node, operands: Sequence[Name]) -> Name:
        name, dtype, x = mlir_name(node), node.operands[-1].dtype, operands[-1]
        type_ = element_type(node.result.dtype)
        if node.op in ("negate", "not") and not dtypes.is_float(dtype):
            operands = [self.constant(dtypes.wrap(-(node.op == "not"), dtype)), x]
        elif node.op == "convert" and node.result.dtype == dtypes.BOOL:
            operands = [x, self.constant(dtypes.wrap(0, dtype))]
        elif node.op in ("convert", "bitcast"):
            return x if x.type == type_ else self.op(f"{name} {x.text} : {x.type} to {type_}", type_)
        return self.op(f"{name} {texts(operands)} : {x.type}", type_)


def mlir_name(node: Node) -> str | None:
    """Of the operation that means the same as an elementwise node, if there is one, with a comparison's predicate."""
    op, dtype = node.op, node.operands[-1].dtype
    kind = "f" if dtypes.is_float(dtype) else "i" if dtype.kind == "i" else "u"
    if op == "convert":
        if node.result.dtype != dtypes.BOOL:
            return _cast(dtype, node.result.dtype)
        op = "ne"
    if op in COMPARISONS and kind == "f":
        return f"arith.cmpf {'u' if op == 'ne' else 'o'}{op},"
    if op in COMPARISONS:
        return f"arith.cmpi {'' if op in ('eq', 'ne') else kind.replace('i', 's')}{op},"
    if op in ("select", "bitcast"):
        return f"arith.{op}"
    if kind == "f":
        return OPERATIONS.get((op, kind))
    op = {"negate": "subtract", "not": "xor"}.get(op, op)
    return OPERATIONS.get((op, kind)) or OPERATIONS.get((op, "")) if _is_defined(node) else None


def _cast(source: np.dtype, result: np.dtype) -> str | None:
    """A float saturates to an integer, where `arith.fptosi` is undefined."""
    sign, growth = "s" if source.kind == "i" else "u", dtypes.bits(result) - dtypes.bits(source)
    if dtypes.is_float(source):
        return ("arith.extf" if growth > 0 else "arith.truncf") if dtypes.is_float(result) and growth else None
    return f"arith.{sign}itofp" if dtypes.is_float(result) else f"arith.ext{sign}i" if growth > 0 else "arith.trunci"


def _is_defined(node: Node) -> bool:
    """Unlike XLA, `arith` leaves a division by zero and a long shift undefined."""
    last = node.operands[-1].constant
    if node.op in ("divide", "remainder"):
        return last is not None and last.min() > 0
    if node.op.startswith("shift_"):
        return last is not None and last.min() >= 0 and last.max() < dtypes.bits(last.dtype)
    return True
