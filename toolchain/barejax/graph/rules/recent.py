"""Operations that StableHLO has gained since the oldest JAX that barejax supports."""

import math

from barejax.graph.rules.table import Op, Parts, rule
from barejax.support import dtypes


@rule("fma")
def _multiply_add(op: Op) -> list[Parts]:
    a, b, c = op.values
    return [(op.graph.apply("add", op.graph.apply("multiply", a, b), c),)]


@rule("exp2")
def _exp2(op: Op) -> list[Parts]:
    return [(op.graph.apply("power", 2, *op.values),)]


@rule("log2")
def _log2(op: Op) -> list[Parts]:
    graph, (x,) = op.graph, op.values
    wide = graph.convert(x, dtypes.F32) if x.dtype in dtypes.HALVES else x
    return [(graph.convert(graph.apply("multiply", graph.apply("log", wide), 1 / math.log(2)), x.dtype),)]
