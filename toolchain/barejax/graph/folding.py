"""Evaluates operations on constants with NumPy, to the results that the compiled code would give."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from barejax.graph.ir import Node, Value, axis_symbols, compact
from barejax.support import affine, dtypes

# Folding may make a constant larger than its operands only up to these numbers of elements.
FREE_GROWTH = 64
COSTLY_GROWTH = 1 << 16

# Worked out in float64, then rounded.
_REAL_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "exponential": np.exp,
    "exponential_minus_one": np.expm1,
    "log": np.log,
    "log_plus_one": np.log1p,
    "logistic": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x))),
    "tanh": np.tanh,
    "sine": np.sin,
    "cosine": np.cos,
    "tan": np.tan,
    "atan2": np.arctan2,
    "power": np.power,
    "cbrt": np.cbrt,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf, otypes=[float]),
    "divide": np.divide,
    "remainder": np.fmod,
    "floor": np.floor,
    "ceil": np.ceil,
    "round_nearest_even": np.rint,
}
_ANY_TYPE: dict[str, Callable[..., np.ndarray]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "negate": np.negative,
    "abs": np.abs,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "select": np.where,
    "is_finite": np.isfinite,
}


def _convert(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if not (dtypes.is_float(x.dtype) and dtypes.is_integer(dtype)):
        return x.astype(dtype)
    least, greatest = dtypes.limits(dtype)
    wide = np.nan_to_num(x.astype(np.float64))
    inside = np.where((wide > least) & (wide < greatest), wide, 0).astype(dtype)
    return np.where(wide >= greatest, dtype.type(greatest), np.where(wide <= least, dtype.type(least), inside))


def _rule(node: Node) -> Callable[..., Any] | None:
    dtype = node.result.dtype
    if node.op == "convert":
        return lambda x: _convert(x, dtype)
    if node.op == "bitcast":
        return lambda x: np.array(x).view(dtype)
    if node.op in _REAL_FUNCTIONS and dtypes.is_float(dtype):
        return lambda *xs: _REAL_FUNCTIONS[node.op](*(x.astype(np.float64) for x in xs))
    return _ANY_TYPE.get(node.op)


def apply(node: Node, operands: Sequence[np.ndarray]) -> np.ndarray | None:
    """An elementwise operation on arrays, if NumPy has it."""
    rule = _rule(node)
    with np.errstate(all="ignore"):
        return np.asarray(rule(*operands)).astype(node.result.dtype) if rule else None


def can_fold(node: Node) -> bool:
    if not all(affine.is_static(value.shape) for value in node.results + node.operands):
        return False
    if node.op in ("index", "view", "gather"):
        return all({*affine.symbols(part)} <= {*axis_symbols(node.result.shape)} for part in node["index"])
    return node.op == "concatenate" or node.is_elementwise and _rule(node) is not None


def is_costly(node: Node) -> bool:
    """Whether a table in flash is better than computing the result at run time."""
    return node.op in _REAL_FUNCTIONS


def grid(shape: tuple[int, ...]) -> dict[affine.Symbol, np.ndarray]:
    return dict(zip(axis_symbols(shape), np.ix_(*map(np.arange, shape))))


def _evaluate(node: Node, operands: Sequence[np.ndarray], limit: int) -> np.ndarray | None:
    shape = affine.static(node.result.shape)
    limit = max([limit, *(compact(x).size for x in operands)])

    def fits(parts: Sequence[np.ndarray]) -> bool:
        return bool(np.prod(np.broadcast_shapes(*(part.shape for part in parts))) <= limit)

    if node.op == "concatenate":
        worthwhile = node.result.size == sum(compact(x).size for x in operands) or np.prod(shape) <= limit
        return np.concatenate(operands, node["dimension"]) if worthwhile else None
    if node.is_elementwise:
        parts = [compact(x) for x in operands]
        return apply(node, parts) if fits(parts) else None
    index = [affine.evaluate(part, grid(shape)) for part in node["index"]]
    if node.op == "index":
        return index[0].astype(node.result.dtype) if fits(index) else None
    for dimension, offset in zip(node.attributes.get("dimensions", ()), operands[1:]):
        index[dimension] = index[dimension] + compact(offset)
    source = compact(operands[0])
    index = [part if extent > 1 else np.asarray(0) for part, extent in zip(index, source.shape)]
    return np.asarray(source[tuple(index)]) if fits(index) else None


def fold(value: Value, limit: int, known: dict[Value, np.ndarray | None] | None = None) -> np.ndarray | None:
    """The contents of `value`, if they are known and no step to them needs more than `limit` new elements."""
    if value.node is None or not value.node.is_foldable:
        return value.constant
    known = {} if known is None else known
    if value not in known:
        operands = [x for operand in value.node.operands if (x := fold(operand, limit, known)) is not None]
        result = _evaluate(value.node, operands, limit) if len(operands) == len(value.node.operands) else None
        known[value] = None if result is None else np.broadcast_to(result, affine.static(value.shape))
    return known[value]
