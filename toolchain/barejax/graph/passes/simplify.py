"""Exact identities of elementwise operations."""

import numpy as np

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Node, Region, Value
from barejax.graph.rewriting import rewrite
from barejax.graph.settings import Settings
from barejax.support import dtypes

_COMMUTATIVE = {"add", "multiply", "maximum", "minimum", "and", "or", "xor"}


def simplify(region: Region, settings: Settings) -> Region:
    return rewrite(region, _simpler, again=True)


def _simpler(graph: GraphBuilder, node: Node) -> Value | None:
    """A cheaper or more regular form of an elementwise operation, if there is one."""
    if not node.is_elementwise or all(x.constant is not None for x in node.operands):
        return None
    op, operands, dtype = node.op, node.operands, node.result.dtype
    a, b = operands[0], operands[-1]
    if op in _COMMUTATIVE and a.constant is not None and b.constant is None:
        return graph.apply(op, b, a)
    if op == "select" and a.uniform is not None:
        return operands[1] if a.uniform else b
    if op == "bitcast" and a.node and a.op == "bitcast":
        return graph.bitcast(a.node.operands[0], dtype)
    if op == "convert" and a.node and a.op == "convert" and _holds(a.dtype, a.node.operands[0].dtype):
        return graph.convert(a.node.operands[0], dtype)
    if op == "multiply" and b.uniform is not None and b.uniform == 1:
        return a
    if op == "divide" and dtype.kind == "f" and dtype not in dtypes.HALVES and b.constant is not None:
        # XLA does the same, so this gives jax.jit's last bit.
        return graph.apply("multiply", a, graph.apply("divide", graph.full(b.shape, 1, dtype), b))
    if op == "power" and dtypes.is_float(dtype) and b.uniform is not None and b.uniform == 2:
        return graph.apply("multiply", a, a)
    if dtypes.is_integer(dtype) and len(operands) == 2 and a.constant is None and b.constant is not None:
        return _with_integer_constant(graph, op, a, b)
    return None


def _holds(wide: np.dtype, narrow: np.dtype) -> bool:
    if not (dtypes.is_integer(wide) and narrow.kind in "iub"):
        return False
    return dtypes.limits(wide)[0] <= dtypes.limits(narrow)[0] and dtypes.limits(narrow)[1] <= dtypes.limits(wide)[1]


def _with_integer_constant(graph: GraphBuilder, op: str, x: Value, constant: Value) -> Value | None:
    number = None if constant.uniform is None else int(constant.uniform)
    if op == "subtract":
        return graph.apply("add", x, graph.apply("negate", constant))
    if op == "add" and number == 0:
        return x
    if x.node is None:
        return None
    if op == "add" and x.op == "add" and x.node.operands[1].constant is not None:
        total = graph.apply("add", x.node.operands[1], constant)
        return graph.apply("add", x.node.operands[0], total) if total.constant is not None else None
    if x.op == "rounding_shift" and number is not None:
        if op == "add" and x.node["has_room"] and abs(x.node["offset"] + number) < 1 << 16:
            return graph.apply(x.op, *x.node.operands, **{**x.node.attributes, "offset": x.node["offset"] + number})
        if op == "maximum" and x.node["away"] and number >= x.node["offset"]:
            # Negative results are clamped, so the way that their ties go does not matter.
            shifted = graph.apply(x.op, *x.node.operands, **{**x.node.attributes, "away": False})
            return graph.apply(op, shifted, constant)
    return None
