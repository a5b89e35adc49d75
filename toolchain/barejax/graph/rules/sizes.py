"""Recovers symbolic sizes from the integer arithmetic that JAX emits for them."""

import operator
from collections.abc import Callable

from barejax.graph.ir import Value, apply_map
from barejax.graph.rules.table import Op
from barejax.support import affine
from barejax.support.affine import Index, Shape


def _less(a: Index, b: Index) -> Index:
    """1 or 0: a truth value is an index too."""
    return affine.minimum(affine.maximum(b - a, 0), 1)


def _sign(a: Index) -> Index:
    return affine.minimum(affine.maximum(a, -1), 1)


def _divide(a: Index, b: Index) -> Index:
    return _sign(a) * _sign(b) * (_abs(a) // _abs(b)) if min(affine.low(a), affine.low(b)) < 0 else a // b


def _abs(a: Index) -> Index:
    return affine.maximum(a, -a)


def _select(condition: Index, a: Index, b: Index) -> Index:
    chosen = b + condition * (a - b)
    return affine.assume(chosen, min(affine.low(a), affine.low(b)), max(affine.high(a), affine.high(b)))


_RULES: dict[str | None, Callable[..., Index]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negate": operator.neg,
    "divide": _divide,
    "remainder": lambda a, b: a % b if min(affine.low(a), affine.low(b)) >= 0 else a - _divide(a, b) * b,
    "maximum": affine.maximum,
    "minimum": affine.minimum,
    "convert": lambda a: a,
    "sign": _sign,
    "lt": _less,
    "gt": lambda a, b: _less(b, a),
    "le": lambda a, b: 1 - _less(b, a),
    "ge": lambda a, b: 1 - _less(a, b),
    "ne": lambda a, b: _less(a, b) + _less(b, a),
    "eq": lambda a, b: 1 - _less(a, b) - _less(b, a),
    "and": affine.minimum,
    "or": affine.maximum,
    "select": _select,
}


def _element(op: Op, value: Value, position: Shape) -> Index:
    node = value.node
    if value.constant is not None:
        return int(value.constant[affine.static(position)])
    if node and node.op in ("index", "view"):
        index = apply_map(node["index"], value.shape, position)
        return index[0] if node.op == "index" else _element(op, node.operands[0], index)
    if node and node.op == "concatenate":
        inner, axis = list(affine.static(position)), node["dimension"]
        for piece in node.operands:
            if inner[axis] < affine.high(piece.shape[axis]):
                return _element(op, piece, tuple(inner))
            inner[axis] -= affine.high(piece.shape[axis])
    if node and node.op in _RULES and value.dtype.kind in ("b" if node.op in ("and", "or") else "iub"):
        return _RULES[node.op](*(_element(op, operand, position) for operand in node.operands))
    raise op.refuse("with a size that depends on the data")


def sizes(op: Op, value: Value) -> Shape:
    """The numbers in a shape operand, in row-major order."""
    count = affine.high(value.size)
    return tuple(_element(op, value, affine.unflatten(i, value.shape)) for i in range(count))
