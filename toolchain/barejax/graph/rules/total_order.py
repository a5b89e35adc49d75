"""Integers that compare as floats do in their total order, where NaN lies beyond infinity."""

import numpy as np

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Node, Value
from barejax.support import dtypes


def _total_order_key(graph: GraphBuilder, x: Value) -> Value:
    integer = graph.bitcast(x, dtypes.signed(x.dtype))
    sign = graph.apply("shift_right_arithmetic", integer, dtypes.bits(x.dtype) - 1)
    return graph.apply("xor", integer, graph.apply("shift_right_logical", sign, 1))


def _before_canonical(x: Value) -> Value | None:
    """What x is made from, if only by replacing each zero with +0 and each NaN with one. JAX's sorts do that."""

    def replaced(value: Value, test: str, number: float) -> tuple[Node, Value] | None:
        if value.node is None or value.op != "select":
            return None
        condition, yes, no = value.node.operands
        is_it = yes.uniform is not None and np.asarray(yes.uniform).tobytes() == np.asarray(number, x.dtype).tobytes()
        return (condition.node, no) if is_it and condition.node and condition.op == test else None

    if (nans := replaced(x, "ne", np.nan)) and (zeros := replaced(nans[1], "eq", 0)):
        source, (tested, zero) = zeros[1], zeros[0].operands
        return source if nans[0].operands == (source, source) and tested is source and zero.uniform == 0 else None
    return None


def _canonical_key(graph: GraphBuilder, x: Value) -> Value:
    integer, infinity = graph.bitcast(x, dtypes.signed(x.dtype)), np.asarray(np.inf, x.dtype)
    magnitude = graph.apply("and", integer, dtypes.limits(integer.dtype)[1])
    sign = graph.apply("shift_right_arithmetic", integer, dtypes.bits(x.dtype) - 1)
    key = graph.apply("subtract", graph.apply("xor", magnitude, sign), sign)
    is_nan = graph.apply("gt", magnitude, int(infinity.view(integer.dtype)))
    return graph.apply("select", is_nan, dtypes.limits(integer.dtype)[1], key)


def order_keys(graph: GraphBuilder, a: Value, b: Value) -> tuple[Value, Value]:
    if (first := _before_canonical(a)) and (second := _before_canonical(b)):
        return _canonical_key(graph, first), _canonical_key(graph, second)
    return _total_order_key(graph, a), _total_order_key(graph, b)
