"""Keeps the running value of a fold over 16-bit floats in float32. Rounded at each step, 1,000 ones add up to 256."""

from collections.abc import Sequence

import numpy as np

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Node, Region, Value
from barejax.graph.rewriting import rewrite
from barejax.graph.settings import Settings
from barejax.support import dtypes

_ROUNDING = ("add", "subtract", "multiply", "divide")
_ON_BITS = ("convert", "bitcast")


def widen_folds(region: Region, settings: Settings) -> Region:
    return rewrite(region, _widened, needs=["reduce", "cumulate"])


def _wide(dtype: np.dtype) -> np.dtype:
    return dtypes.F32 if dtype in dtypes.HALVES else dtype


def _widened(graph: GraphBuilder, node: Node) -> Sequence[Value] | None:
    if node.op not in ("reduce", "cumulate") or not any(x.dtype in dtypes.HALVES for x in node.results):
        return None
    (combine,) = node.regions
    rounds = any(inner.op in _ROUNDING for inner in combine.nodes)
    if not rounds or not all(inner.is_elementwise and inner.op not in _ON_BITS for inner in combine.nodes):
        return None

    def widen(x: Value) -> Value:
        return graph.convert(x, _wide(x.dtype))

    def body(*arguments: Value) -> list[Value]:
        values = dict(zip(combine.arguments, arguments))
        for inner in combine.nodes:
            operands = [values.get(x) or widen(x) for x in inner.operands]
            values[inner.result] = graph.apply(inner.op, *operands, dtype=_wide(inner.result.dtype), **inner.attributes)
        return [values.get(x) or widen(x) for x in combine.results]

    region = graph.region([(_wide(x.dtype), ()) for x in combine.arguments], body)
    types = [(_wide(x.dtype), x.shape) for x in node.results]
    results = graph.node(node.op, [*map(widen, node.operands)], types, [region], **node.attributes)
    return [graph.convert(wide, x.dtype) for wide, x in zip(results, node.results)]
