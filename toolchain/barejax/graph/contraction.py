"""Brings matrix products and convolutions to one form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Value
from barejax.support import dtypes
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
    attributes: dict[str, Any] = {
        "reduced": tuple(reduced),
        "lhs": lhs.index,
        "rhs": rhs.index,
        "filler": 0 if padded else None,
    }
    (total,) = graph.node("contract", (lhs.value, rhs.value), [(accumulator, shape)], **attributes)
    return graph.convert(graph.reshape(total, final_shape or shape), dtype)


def _as_accumulated(graph: GraphBuilder, x: Value, dtype: np.dtype, accumulator: np.dtype) -> Value:
    wraps_alike = dtypes.is_integer(dtype) and dtypes.is_integer(x.dtype)
    exact = wraps_alike or dtype in dtypes.HALVES and dtypes.is_float(x.dtype)
    return graph.convert(x if exact else graph.convert(x, dtype), accumulator)
