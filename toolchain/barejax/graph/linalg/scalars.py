"""Reads the scalar operations of a `linalg` body as operations on whole tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxlib.mlir import ir

from barejax.errors import CompileError
from barejax.graph.builder import GraphBuilder
from barejax.graph.contraction import Factor
from barejax.graph.ir import Value, axes, axis_symbols
from barejax.graph.linalg.notation import OPERATIONS, AffineMap
from barejax.support import affine, dtypes, mlir
from barejax.support.affine import Index, Shape, Symbol

_OURS = {name: key for key, name in OPERATIONS.items()}
_INVERSES = {"eq": "ne", "gt": "le", "ge": "lt", "lt": "ge", "le": "gt"}
_SIGNS = {"extsi": "i", "sitofp": "i", "index_cast": "i", "extui": "u", "uitofp": "u", "index_castui": "u"}
_CASTS = {*_SIGNS, "trunci", "extf", "truncf", "fptosi", "fptoui"}


class Position(NamedTuple):
    """A value of type `index`: a function of the loops' counters, plus an int32 that is computed."""

    known: Index
    offset: Factor | None = None


# A Factor is a scalar for each point of the loops. One of rank 0 is the same at all of them.
Scalar: TypeAlias = Factor | Position


def unsupported(graph: GraphBuilder, what: str, hint: str = "") -> CompileError:
    advice = f"\n  try: {hint}" if hint else ""
    return CompileError(f"the passes at 'linalg' left {what}, which barejax cannot compile{advice}", graph.location)


def scalar_dtype(type_: ir.Type) -> np.dtype:
    return dtypes.I32 if str(type_) == "index" else mlir.tensor_type(ir.RankedTensorType.get((), type_))[0]


def as_type(graph: GraphBuilder, x: Value, dtype: np.dtype) -> Value:
    """MLIR's integers have no sign, so each operation takes its operands with the one that it needs."""
    if x.dtype != dtype and x.node and x.op == "convert" and x.node.operands[0].dtype.kind in "iub":
        return graph.convert(x.node.operands[0], dtype)
    return graph.bitcast(x, dtype)


def _with_sign(graph: GraphBuilder, x: Value, kind: str) -> Value:
    if x.dtype.kind not in "iu" or kind not in ("i", "u"):
        return x
    return as_type(graph, x, (dtypes.signed if kind == "i" else dtypes.unsigned)(x.dtype))


class Scalars:
    def __init__(self, graph: GraphBuilder, space: Shape = (), counters: Sequence[Index] = ()) -> None:
        self.graph, self.space, self.counters = graph, space, counters

    def factor(self, x: Scalar) -> Factor:
        if isinstance(x, Factor):
            return x
        known = Factor(self.graph.index(self.space, x.known), axes(self.space))
        if isinstance(x.known, int):
            known = Factor(self.graph.constant(x.known, dtypes.I32), ())
        return known if x.offset is None else self._map(functools.partial(self.graph.apply, "add"), [known, x.offset])

    def whole(self, x: Scalar) -> Value:
        x = self.factor(x)
        return self.graph.view(x.value, self.space, x.index)

    def _map(self, function: Callable[..., Value], operands: Sequence[Factor]) -> Factor:
        """On the smallest tensors that will do, so that what was fused into a product is computed once."""
        used = {symbol for x in operands for part in x.index for symbol in affine.symbols(part)}
        shape = tuple(n if symbol in used else 1 for symbol, n in zip(axis_symbols(self.space), self.space))
        largest = max(operands, key=lambda x: (affine.high(x.value.size), len(x.index)))
        places = dict(zip(zip(largest.index, largest.value.shape), axes(largest.value.shape))) | {(0, 1): 0}
        indices = [[places.get(key) for key in zip(x.index, x.value.shape)] for x in operands]
        is_small = affine.high(largest.value.size) <= affine.high(affine.size(shape))
        if is_small and not any(None in index for index in indices):
            views = [self.graph.view(x.value, largest.value.shape, i) for x, i in zip(operands, indices)]  # type: ignore[arg-type]
            return Factor(function(*views), largest.index)
        return Factor(function(*(self.graph.view(x.value, shape, x.index) for x in operands)), axes(shape))

    def operation(self, op: ir.Operation, operands: Sequence[Scalar]) -> list[Scalar]:
        name, attributes = op.name, op.attributes
        if name == "arith.constant":
            value = mlir.to_python(attributes["value"])
            if str(op.result.type) == "index":
                return [Position(value)]
            return [Factor(self.graph.constant(dtypes.wrap(value, scalar_dtype(op.result.type))), ())]
        if name == "linalg.index":
            return [Position(self.counters[attributes["dim"].value])]
        if name == "affine.apply":
            return [self._applied(AffineMap(str(attributes["map"])), operands)]
        if name == "arith.addi" and str(op.result.type) == "index":
            return [self._applied(AffineMap("(d0, d1) -> (d0 + d1)>"), operands)]
        factors = list(map(self.factor, operands))
        if name in ("arith.mulsi_extended", "arith.mului_extended"):
            return [self._map(functools.partial(self._half_product, name, high), factors) for high in (False, True)]
        if len(op.results) != 1 or not factors:
            raise unsupported(self.graph, name)
        return [self._map(lambda *xs: self._elementwise(op, xs), factors)]

    def extract(self, tensor: Value, index: Sequence[Scalar]) -> Factor:
        positions = [x if isinstance(x, Position) else Position(0, x) for x in index]
        known = tuple(x.known for x in positions)
        offsets = {
            i: as_type(self.graph, self.whole(x.offset), dtypes.I32) for i, x in enumerate(positions) if x.offset
        }
        if not offsets:
            return Factor(tensor, known) if self.space else Factor(self.graph.view(tensor, (), known), ())
        return Factor(self.graph.gather(tensor, self.space, known, offsets), axes(self.space))

    def _applied(self, map_: AffineMap, operands: Sequence[Scalar]) -> Position:
        positions = [x if isinstance(x, Position) else Position(0, x) for x in operands]
        offsets = {Symbol("offset", -(2**31), 2**31 - 1): i for i, x in enumerate(positions) if x.offset}
        values = [x.known for x in positions]
        for symbol, i in offsets.items():
            values[i] += affine.of(symbol)
        (total,), offset = map_(values), None
        for symbol, i in offsets.items():
            step, term = affine.coefficient(total, symbol), positions[i].offset
            if step is None:
                raise unsupported(self.graph, "an affine.apply that divides a computed index")
            assert term is not None
            term = term if step == 1 else Factor(self.graph.apply("multiply", term.value, step), term.index)
            offset = term if offset is None else self._map(functools.partial(self.graph.apply, "add"), [offset, term])
        return Position(map_([x.known for x in positions])[0], offset)

    def _half_product(self, name: str, high: bool, a: Value, b: Value) -> Value:
        graph, kind = self.graph, "i" if name == "arith.mulsi_extended" else "u"
        if a.dtype.itemsize > 4:
            raise unsupported(graph, f"{name} of 64 bits")
        wide = np.dtype(f"{kind}{2 * a.dtype.itemsize}")
        product = graph.apply("multiply", *(graph.convert(_with_sign(graph, x, kind), wide) for x in (a, b)))
        return graph.convert(graph.apply("shift_right_logical", product, dtypes.bits(a.dtype) * high), a.dtype)

    def _alike(self, xs: Sequence[Value], kind: str = "") -> list[Value]:
        first = _with_sign(self.graph, next((x for x in xs if x.constant is None), xs[0]), kind)
        return [as_type(self.graph, x, first.dtype) for x in xs]

    def _elementwise(self, op: ir.Operation, xs: Sequence[Value]) -> Value:
        graph, name, dtype = self.graph, op.name.removeprefix("arith."), scalar_dtype(op.result.type)
        if op.name in _OURS:
            ours, kind = _OURS[op.name]
            return graph.apply("xor" if ours == "add" and dtype == dtypes.BOOL else ours, *self._alike(xs, kind))
        if name in _CASTS:
            return self._cast(name, xs[0], dtypes.unsigned(dtype) if name == "fptoui" else dtype)
        match name:
            case "bitcast":
                return graph.bitcast(xs[0], dtype)
            case "select":
                return graph.apply("select", xs[0], *self._alike(xs[1:]))
            case "cmpi":
                test = mlir.INTEGER_TESTS[op.attributes["predicate"].value]
                return graph.apply(test[-2:], *self._alike(xs, {"s": "i", "u": "u"}.get(test[:-2], "")))
            case "cmpf":
                return self._float_test(mlir.FLOAT_TESTS[op.attributes["predicate"].value], *xs)
            case "math.fma":
                return graph.apply("add", graph.apply("multiply", *xs[:2]), xs[2])
        raise unsupported(graph, op.name)

    def _cast(self, name: str, x: Value, dtype: np.dtype) -> Value:
        graph = self.graph
        if dtype == dtypes.BOOL and name == "trunci":
            return graph.apply("ne", graph.apply("and", x, 1), 0)
        result = graph.convert(_with_sign(graph, x, _SIGNS.get(name, "")), dtype)
        return graph.apply("subtract", 0, result) if x.dtype == dtypes.BOOL and _SIGNS.get(name) == "i" else result

    def _float_test(self, test: str, a: Value, b: Value) -> Value:
        apply = self.graph.apply
        match test:
            case "one":
                return apply("or", apply("lt", a, b), apply("gt", a, b))
            case "ord":
                return apply("and", apply("eq", a, a), apply("eq", b, b))
            case "uno":
                return apply("not", self._float_test("ord", a, b))
            case "true" | "false":
                return self.graph.full(a.shape, test == "true", dtypes.BOOL)
        if test[0] == "o" or test == "une":
            return apply(test[1:], a, b)
        return apply("not", self._float_test("o" + _INVERSES[test[1:]], a, b))
