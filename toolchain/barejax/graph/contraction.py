"""Brings matrix products and convolutions to the one form that the kernel generator takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Value, apply_map, axis_symbols
from barejax.support import affine, dtypes
from barejax.support.affine import Index


@dataclass(frozen=True)
class Factor:
    """A tensor, and where a term of the sum reads it."""

    value: Value
    index: tuple[Index, ...]


def contract(
    graph: GraphBuilder,
    lhs: Factor,
    rhs: Factor,
    shape: Sequence[Index],
    reduced: Sequence[Index],
    dtype: np.dtype,
    padded: bool = False,
    final_shape: Sequence[Index] | None = None,
) -> Value:
    """The sum over `reduced` of `lhs * rhs`. Their indices are over `axes(shape + reduced)`.

    If `padded`, `lhs` may be read outside its shape, where it is zero. The result is reshaped to `final_shape`.
    """
    if 0 in (*shape, *reduced, *lhs.value.shape):
        return graph.full(final_shape or shape, 0, dtype)
    accumulator = dtypes.F32 if dtype in dtypes.HALVES else dtype
    if dtype.kind in "iub" and dtype.itemsize <= 4:
        accumulator = dtypes.I32  # the low bits of a sum do not depend on the high ones
    lhs, rhs = (replace(f, value=graph.known(_as_accumulated(graph, f.value, dtype, accumulator))) for f in (lhs, rhs))
    if lhs.value.constant is not None and rhs.value.constant is None and not padded:
        lhs, rhs = rhs, lhs
    offset = 0
    if accumulator == dtypes.I32:
        rhs = replace(rhs, value=_narrowed(graph, rhs.value))
        source, offset = _split_offset(lhs.value) if rhs.value.constant is not None else (lhs.value, 0)
        source = _narrowed(graph, source)
        if source.dtype == dtypes.U8 and rhs.value.constant is not None:
            source, offset = graph.bitcast(graph.apply("xor", source, 128), dtypes.I8), offset + 128
        if padded and not dtypes.limits(source.dtype)[0] <= -offset <= dtypes.limits(source.dtype)[1]:
            source, offset = lhs.value, 0
        lhs = replace(lhs, value=source)
    rhs = _through_view(rhs)
    lhs = lhs if padded else _through_view(lhs)
    attributes: dict[str, Any] = {
        "reduced": tuple(reduced),
        "lhs": lhs.index,
        "rhs": rhs.index,
        "filler": -offset if padded else None,
    }
    (total,) = graph.node("contract", (lhs.value, rhs.value), [(accumulator, shape)], **attributes)
    total = graph.reshape(total, final_shape or shape)
    if offset:  # after the reshape, so that it merges with a bias
        total = graph.apply("add", total, graph.reshape(_weight_sums(graph, rhs, shape, reduced, offset), total.shape))
    return graph.convert(total, dtype)


def _as_accumulated(graph: GraphBuilder, x: Value, dtype: np.dtype, accumulator: np.dtype) -> Value:
    wraps_alike = dtypes.is_integer(dtype) and dtypes.is_integer(x.dtype)
    exact = wraps_alike or dtype in dtypes.HALVES and dtypes.is_float(x.dtype)
    return graph.convert(x if exact else graph.convert(x, dtype), accumulator)


def _narrowed(graph: GraphBuilder, x: Value) -> Value:
    """An int32 tensor in the narrowest type that is known to hold it."""
    if x.constant is not None:
        least, greatest = int(x.constant.min()), int(x.constant.max())
        dtype = next(
            t
            for t in (dtypes.I8, dtypes.I16, dtypes.I32)
            if -(1 << t.itemsize * 8 - 1) <= least and greatest < 1 << t.itemsize * 8 - 1
        )
        return graph.convert(x, dtype)
    if x.node and x.op == "convert" and x.node.operands[0].dtype in (dtypes.I8, dtypes.U8, dtypes.I16):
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
    space = [affine.high(extent) for extent in (*shape, *reduced)]
    grid = dict(zip(axis_symbols(space), np.ix_(*map(np.arange, space))))
    terms = weights.value.constant[tuple(affine.evaluate(part, grid) for part in weights.index)]
    kept = np.broadcast_shapes(terms.shape, (1,) * len(shape) + tuple(space[len(shape) :]))
    sums = np.broadcast_to(terms, kept).sum(axis=tuple(range(len(shape), len(space))), dtype=np.int64)
    return graph.broadcast(graph.constant((sums * offset).astype(np.int32)), shape)
