"""A layer's operand, and the copying of its windows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from barejax.graph.layer import Layer, Slide
from barejax.loops import intrinsics, ir, nests
from barejax.loops.builder import Builder
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Stored, Tensor, inside
from barejax.support import affine
from barejax.support.affine import Affine, Index, Symbol
from barejax.support.dtypes import I8, I16, I32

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


class Copier:
    """Copies int8 into a buffer of bytes, as they are or `widened` to int16."""

    def __init__(self, builder: Builder, buffer: ir.Buffer, filler: int = 0, widened: bool = False) -> None:
        self.builder, self.buffer, self.filler, self.widened = builder, buffer, filler, widened

    def window(self, place: Index, image: Image, rows: Slide, columns: Slide, pixel: Index) -> None:
        """All the terms of one result."""
        builder, depth = self.builder, image.shape[3]
        number, row, column = affine.unflatten(pixel, (image.shape[0], rows.count, columns.count))
        top, left = row * rows.stride - rows.before, column * columns.stride - columns.before
        words = depth >= 4 or not self.widened
        joins = image.strides[2] * columns.dilation == depth and (depth % 4 == 0 or depth < 4 or not self.widened)

        def tap(y: Index, x: Index, pixels: int, is_there: bool = True) -> None:
            source = image.buffer, image.address(number, top + y * rows.dilation, left + x * columns.dilation)
            self.run(place + (y * columns.size + x) * depth, pixels * depth, source if is_there else None, words)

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

    def run(self, place: Index, count: int, source: tuple[ir.Buffer, Index] | None, words: bool = True) -> None:
        """`count` neighbours from `source`, or of the filler."""
        builder, done = self.builder, 0
        for chunk in self._chunks(place, source) if words else (1,):
            chunks, unroll = (count - done) // chunk, builder.tuning.unroll
            for tile in _runs(builder, chunks, unroll):
                offsets = [done + i * chunk for i in tile]
                values = [self._read(source, offset, chunk) for offset in offsets]
                for offset, value in zip(offsets, values):
                    self._write(place + offset, value)
            done += chunks * chunk

    def _chunks(self, place: Index, source: tuple[ir.Buffer, Index] | None) -> tuple[int, ...]:
        target = self.builder.target
        if target.kernel == "helium" and not self.widened:
            return 16, 8, 4, 1
        is_aligned = _in_words(place) and (source is None or source[0].space == "workspace" and _in_words(source[1]))
        return (4, 1) if is_aligned or target.architecture == "arm" and target.wide_multiply else (1,)

    def _read(self, source: tuple[ir.Buffer, Index] | None, offset: Index, chunk: int) -> Scalar:
        builder = self.builder
        if source is None:
            word = (self.filler & 0xFF) * 0x01010101
            return (
                builder.constant(word, I32) if chunk == 4 else builder.constant(self.filler, self.buffer.dtype, chunk)
            )
        buffer, index = source[0], source[1] + offset
        return builder.load_as(I32, buffer, index) if chunk == 4 else builder.load(buffer, index, chunk)

    def _write(self, place: Index, value: Scalar) -> None:
        if not self.widened:
            self.builder.store_as(self.buffer, place, value)
        elif value.dtype == I8:
            self.builder.store_as(self.buffer, 2 * place, value.astype(I16))
        else:
            self.builder.store_as(self.buffer, 2 * place, intrinsics.even_bytes(value))
            self.builder.store_as(self.buffer, 2 * place + 4, intrinsics.odd_bytes(value))


def _in_words(index: Index) -> bool:
    return all(n % 4 == 0 for n in ([index.constant, *index.terms.values()] if isinstance(index, Affine) else [index]))


def _looped(builder: Builder, counts: tuple[int, int]) -> Iterator[tuple[Index, ...]]:
    with nests.loops(builder, counts) as position:
        yield position


def _runs(builder: Builder, count: int, width: int) -> Iterator[list[Index]]:
    """`width` at a time, and without a loop if there are few."""
    for tile in nests.tiles(builder, count, count if 0 < count <= width * width else 2 * width):
        for first in range(0, len(tile), width):
            yield tile[first : first + width]
