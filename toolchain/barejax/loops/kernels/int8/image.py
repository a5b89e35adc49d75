"""A layer's operand, and the copying of its windows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from barejax.graph.layer import Layer, Slide
from barejax.loops import ir, nests
from barejax.loops.builder import Builder
from barejax.loops.copies import Copier
from barejax.loops.tensors import Stored, Tensor, inside
from barejax.support import affine
from barejax.support.affine import Index, Symbol
from barejax.support.dtypes import I8

_STRAIGHT_CHUNKS = 32  # up to this many are copied without a loop


@dataclass(frozen=True)
class Image:
    """[batch, rows, columns, channels] in a buffer, with each pixel's channels side by side."""

    buffer: ir.Buffer
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: Index = 0

    @classmethod
    def dense(cls, buffer: ir.Buffer, shape: tuple[int, ...]) -> "Image":
        return cls(buffer, shape, affine.static(affine.row_major_strides(shape)))

    @classmethod
    def of(cls, tensor: Tensor) -> "Image":
        """A tensor that is laid out in any other way is copied."""
        shape = affine.static(tensor.shape)
        if isinstance(tensor, Stored):
            symbols = [Symbol("i", 0, n - 1) for n in shape]
            address = tensor.address(tuple(affine.of(symbol) if symbol.high else 0 for symbol in symbols))
            strides = [affine.coefficient(address, symbol) if symbol.high else 1 for symbol in symbols]
            if strides[3] == 1 and all(stride is not None and stride > 0 for stride in strides):
                return cls(tensor.buffer, shape, tuple(n or 0 for n in strides), tensor.address((0, 0, 0, 0)))
        return cls.dense(nests.copy_of(tensor).buffer, shape)

    def address(self, image: Index, row: Index, column: Index) -> Index:
        return self.start + affine.dot((image, row, column), self.strides[:3])


@contextmanager
def only_below(builder: Builder, number: Index, count: int) -> Iterator[Index]:
    """Runs the body only if `number` is below `count`."""
    if affine.high(number) < count:
        yield number
    else:
        with builder.if_(builder.scalar(number) < count):
            yield affine.assume(number, 0, count - 1)


def with_padding(builder: Builder, image: Image, layer: Layer) -> tuple[Image, Layer]:
    """Where pixels have few channels, testing each costs more than a padded copy of a small image does."""
    slides, (images, *_, depth) = (layer.rows, layer.columns), image.shape
    lengths = [max(x.before, 0) + x.length + max(x.after, 0) for x in slides]
    clear = np.prod([np.mean([len(x.taps(i)) == x.size for i in range(x.count)]) for x in slides])
    size = images * lengths[0] * lengths[1] * depth
    if depth >= 4 or clear > 0.9 or size > max(1024, layer.rows.count * layer.columns.count * layer.channels // 4):
        return image, layer
    wide = Image.dense(builder.buffer(I8, size), (images, *lengths, depth))
    copier, (top, left) = Copier(builder, wide.buffer, layer.filler), (max(x.before, 0) for x in slides)
    whole = image.strides[2] == depth or image.shape[2] == 1
    with nests.step(builder, size):
        copier.run(0, size, None)
        with nests.loops(builder, (*image.shape[:2], 1 if whole else image.shape[2])) as (n, y, x):
            source = (image.buffer, image.address(n, y, x))
            copier.run(wide.address(n, top + y, left + x), depth * (image.shape[2] if whole else 1), source)
    rows, columns = (replace(x, length=n, before=min(x.before, 0)) for x, n in zip(slides, lengths))
    return wide, replace(layer, rows=rows, columns=columns)


def widened_order(depth: int) -> np.ndarray:
    """The channel at each place in a widened pixel: widening a word parts its even bytes from its odd."""
    whole = depth - depth % 4
    return np.concatenate([np.arange(whole).reshape(-1, 4)[:, [0, 2, 1, 3]].ravel(), np.arange(whole, depth)])


def gather(copier: Copier, place: Index, image: Image, rows: Slide, columns: Slide, pixel: Index) -> None:
    """Copy all the terms of one result."""
    builder, depth = copier.builder, image.shape[3]
    number, row, column = affine.unflatten(pixel, (image.shape[0], rows.count, columns.count))
    top, left = row * rows.stride - rows.before, column * columns.stride - columns.before
    words = depth >= 4 or not copier.widened
    joins = image.strides[2] * columns.dilation == depth and (depth % 4 == 0 or depth < 4 or not copier.widened)

    def tap(y: Index, x: Index, pixels: int, is_there: bool = True) -> None:
        source = image.buffer, image.address(number, top + y * rows.dilation, left + x * columns.dilation)
        copier.run(place + (y * columns.size + x) * depth, pixels * depth, source if is_there else None, words)

    def whole() -> None:
        pixels = columns.size if joins else 1
        counts = (rows.size, columns.size // pixels)
        is_short = counts[0] * counts[1] * pixels * depth <= _STRAIGHT_CHUNKS * (4 if depth % 4 == 0 else 1.25)
        for y, x in np.ndindex(counts) if is_short and builder.tuning.unroll > 1 else _looped(builder, counts):
            tap(y, x, pixels)

    if not rows.is_padded and not columns.is_padded:
        return whole()
    room = [max(x.length - x.span + 1, 0) for x in (rows, columns)]
    is_clear = inside(builder, (top, left), room) if all(room) else builder.constant(False, np.bool_)
    with builder.if_(is_clear):
        if all(room):
            whole()
    with builder.else_(), nests.loops(builder, (rows.size, columns.size)) as (y, x):
        position = (top + y * rows.dilation, left + x * columns.dilation)
        with builder.if_(inside(builder, position, image.shape[1:3])):
            tap(y, x, 1)
        with builder.else_():
            return tap(y, x, 1, is_there=False)


def _looped(builder: Builder, counts: tuple[int, int]) -> Iterator[tuple[Index, ...]]:
    with nests.loops(builder, counts) as position:
        yield position
