"""Lets a product read its factors as they are stored: narrow, without a zero point, and not through a view."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from barejax.graph.builder import GraphBuilder
from barejax.graph.contraction import Factor
from barejax.graph.ir import Node, Region, Value, apply_map, axis_symbols, keeps_order
from barejax.graph.rewriting import rewrite
from barejax.graph.settings import Settings
from barejax.support import affine, dtypes
from barejax.support.affine import Index


def narrow_products(region: Region, settings: Settings) -> Region:
    corrected: set[Node | None] = set()  # the additions that make up for a zero point

    def pattern(graph: GraphBuilder, node: Node) -> Value | None:
        if node.op == "contract":
            result = _narrow_product(graph, node)
            corrected.update([result.node] * (result.op == "add"))
            return result
        if node.op == "view" and (addition := node.operands[0].node) and addition in corrected and keeps_order(node):
            # After the reshape, it merges with a bias.
            return graph.apply("add", *(graph.reshape(x, node.result.shape) for x in addition.operands))
        return None

    return rewrite(region, pattern, needs=["contract"])


def _narrow_product(graph: GraphBuilder, node: Node) -> Value:
    lhs, rhs = (Factor(graph.known(x), node[side]) for x, side in zip(node.operands, ("lhs", "rhs")))
    shape, reduced, filler = node.result.shape, node["reduced"], node["filler"]
    padded, offset = filler is not None, 0
    if lhs.value.constant is not None and rhs.value.constant is None and not padded:
        lhs, rhs = rhs, lhs
    dtype = node.result.dtype
    if dtype == dtypes.I64:
        lhs, rhs = (replace(x, value=_narrowed(graph, x.value)) for x in (lhs, rhs))
        dtype = dtypes.I32 if _fits_a_word(lhs, rhs, shape, reduced) else dtype
    elif lhs.value.dtype == rhs.value.dtype == dtypes.I32:
        rhs = replace(rhs, value=_narrowed(graph, rhs.value))
        source, offset = _split_offset(lhs.value) if rhs.value.constant is not None else (lhs.value, 0)
        source = _narrowed(graph, source)
        if source.dtype == dtypes.U8 and rhs.value.constant is not None:
            source, offset = graph.bitcast(graph.apply("xor", source, 128), dtypes.I8), offset + 128
        if padded and not dtypes.limits(source.dtype)[0] <= filler - offset <= dtypes.limits(source.dtype)[1]:
            source, offset = lhs.value, 0
        lhs = replace(lhs, value=source)
    rhs = _through_view(rhs)
    lhs = lhs if padded else _through_view(lhs)
    attributes: dict[str, Any] = {"lhs": lhs.index, "rhs": rhs.index, "filler": filler - offset if padded else None}
    types = [(dtype, shape)]
    (total,) = graph.node("contract", (lhs.value, rhs.value), types, **node.attributes | attributes)
    return (
        graph.apply("add", total, _weight_sums(graph, rhs, shape, reduced, offset))
        if offset
        else graph.convert(total, node.result.dtype)
    )


def _fits_a_word(lhs: Factor, rhs: Factor, shape: Sequence[Index], reduced: Sequence[Index]) -> bool:
    """Whether the weights prove that no 64-bit sum needs more than 32, as those of most Q15 filters do."""
    if rhs.value.constant is None or lhs.value.dtype.itemsize > 2 or rhs.value.dtype.itemsize > 4:
        return False
    largest = max(map(abs, dtypes.limits(lhs.value.dtype)))
    return int(_summed(np.abs(rhs.value.constant.astype(np.int64)), rhs.index, shape, reduced).max()) * largest < 2**31


def _narrowed(graph: GraphBuilder, x: Value) -> Value:
    """An int32 or int64 tensor in the narrowest type that is known to hold it."""
    if x.constant is not None:
        least, greatest = int(x.constant.min()), int(x.constant.max())
        limits = {dtype: dtypes.limits(dtype) for dtype in (dtypes.I8, dtypes.I16, dtypes.I32)}
        return graph.convert(x, next((t for t, (a, b) in limits.items() if a <= least and greatest <= b), x.dtype))
    if x.node and x.op == "convert" and x.node.operands[0].dtype in (dtypes.I8, dtypes.U8, dtypes.I16, dtypes.I32):
        return x.node.operands[0]
    if x.node and x.op == "view":
        return graph.view(_narrowed(graph, x.node.operands[0]), x.shape, x.node["index"])
    return x


def _split_offset(x: Value) -> tuple[Value, int]:
    if x.node and x.op == "add" and x.node.operands[1].uniform is not None:
        return x.node.operands[0], int(x.node.operands[1].uniform)
    return x, 0


def _through_view(factor: Factor) -> Factor:
    view = factor.value.node
    if view is None or view.op != "view" or not affine.is_static(view.result.shape + view.operands[0].shape):
        return factor
    index = apply_map(view["index"], factor.value.shape, factor.index)
    linear = all(isinstance(atom, affine.Symbol) for i in index if isinstance(i, affine.Affine) for atom in i.terms)
    return Factor(view.operands[0], index) if linear else factor


def _weight_sums(
    graph: GraphBuilder, weights: Factor, shape: Sequence[Index], reduced: Sequence[Index], offset: int
) -> Value:
    """What a zero point adds to each result: (x + offset) . w = x . w + offset * sum(w)."""
    assert weights.value.constant is not None
    sums = _summed(weights.value.constant, weights.index, shape, reduced)
    return graph.broadcast(graph.constant((sums * offset).astype(np.int32)), shape)


def _summed(
    weights: np.ndarray, index: Sequence[Index], shape: Sequence[Index], reduced: Sequence[Index]
) -> np.ndarray:
    space = [affine.high(extent) for extent in (*shape, *reduced)]
    grid = dict(zip(axis_symbols(space), np.ix_(*map(np.arange, space))))
    terms = weights[tuple(affine.evaluate(part, grid) for part in index)]
    kept = np.broadcast_shapes(terms.shape, (1,) * len(shape) + tuple(space[len(shape) :]))
    return np.broadcast_to(terms, kept).sum(axis=tuple(range(len(shape), len(space))), dtype=np.int64)
