"""Copies what the windows of one channel cover, with its padding, so that they read it without tests."""

import math
from collections.abc import Sequence

from barejax.loops import nests
from barejax.loops.kernels.contraction import Contraction, Point
from barejax.loops.scalar import Scalar
from barejax.support import affine, dtypes
from barejax.support.affine import Affine, Index, Symbol


def only(index: Index, symbols: Sequence[Symbol]) -> Index:
    """The part of an index that these symbols contribute."""
    return sum((affine.of(symbol) * (affine.coefficient(index, symbol) or 0) for symbol in symbols), 0)


class Plane:
    """Each element is `lanes` neighbouring channels. If `widened`, int8 becomes int16, in a buffer of bytes."""

    def __init__(self, problem: Contraction, moving: Sequence[Symbol], lanes: int, widened: bool) -> None:
        self.lhs, self.builder, self.lanes, self.widened = problem.lhs, problem.builder, lanes, widened
        self._offsets = [only(part, moving) for part in self.lhs.index]
        self._spans = [affine.high(offset) - affine.low(offset) + 1 for offset in self._offsets]
        self._shape = list(self._spans)
        if widened:  # so that pairs are aligned
            last = max(d for d, extent in enumerate(self._shape) if extent > 1)
            self._shape[last] += self._shape[last] % 2
        dtype = dtypes.I8 if widened else self.lhs.tensor.dtype
        self.buffer = self.builder.buffer(dtype, math.prod(self._shape) * lanes << widened)

    def address(self, point: Point) -> Index:
        position = [affine.substitute(offset, point) - affine.low(offset) for offset in self._offsets]
        return affine.flatten(position, self._shape) * self.lanes

    def _store(self, index: Index, value: Scalar) -> None:
        if self.widened:
            self.builder.store_as(self.buffer, 2 * index, value.astype(dtypes.I16))
        else:
            self.builder.store(self.buffer, index * self.lanes, self.builder.splat(value, self.lanes))

    def clear(self) -> None:
        with self.builder.loop(math.prod(self._shape)) as i:
            self._store(i, self.builder.constant(self.lhs.filler or 0, self.lhs.tensor.dtype))

    def fill(self, outer: Point) -> None:
        starts, counts, corner = [], [], []
        extents = affine.static(self.lhs.tensor.shape)
        for part, offset, span, extent in zip(self.lhs.index, self._offsets, self._spans, extents):
            first = affine.substitute(part - offset, outer) + affine.low(offset)
            skipped = 0 if isinstance(first, Affine) else max(-first, 0)
            starts.append(skipped)
            counts.append(span if isinstance(first, Affine) else max(min(span, extent - first) - skipped, 0))
            corner.append(first + skipped)
        if 0 in counts:
            return
        width = next((n for n in reversed(counts) if n > 1), 1) if self.builder.tuning.unroll > 1 else 1
        for batch in nests.positions(self.builder, tuple(counts), False, width if width <= 6 else 4):
            elements = [self.lhs.tensor.at(tuple(a + i for a, i in zip(corner, position))) for position in batch]
            for position, element in zip(batch, elements):
                self._store(affine.flatten([a + i for a, i in zip(starts, position)], self._shape), element)
