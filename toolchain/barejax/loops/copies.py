"""Copies runs of bytes a word or a vector at a time, where the core and the alignment allow."""

from collections.abc import Iterator, Sequence

from barejax.loops import intrinsics, ir
from barejax.loops.builder import Builder
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Stored, Tensor
from barejax.support import affine
from barejax.support.affine import Affine, Index, Symbol
from barejax.support.dtypes import I8, I16, I32, U8

_LEAST_BYTES = 16


def copy_bytes(place: Stored, tensor: Tensor) -> bool:
    """Does nothing, and says so, unless both are runs of bytes."""
    builder, count = place.builder, tensor.size
    if not (builder.tuning.kernels and isinstance(tensor, Stored) and tensor.dtype in (I8, U8)):
        return False
    if not isinstance(count, int) or count < _LEAST_BYTES or builder.target.architecture not in ("arm", "riscv"):
        return False
    to, start = _start(place), _start(tensor)
    if to is not None and start is not None:
        Copier(builder, place.buffer).run(to, count, (tensor.buffer, start))
    return to is not None and start is not None


def _start(tensor: Stored) -> Index | None:
    """Where the elements begin, if they are side by side and in order."""
    counter = Symbol("i", 0, affine.high(tensor.size) - 1)
    is_run = affine.coefficient(tensor.address(affine.unflatten(affine.of(counter), tensor.shape)), counter) == 1
    return tensor.address((0,) * len(tensor.shape)) if is_run else None


class Copier:
    """Copies into a buffer of bytes. If `widened`, int8 becomes int16, and a word's even bytes come before its odd."""

    def __init__(self, builder: Builder, buffer: ir.Buffer, filler: int = 0, widened: bool = False) -> None:
        self.builder, self.buffer, self.filler, self.widened = builder, buffer, filler, widened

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
        is_aligned = all(_is_aligned(*end) for end in ((self.buffer, place), source) if end)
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


def _is_aligned(buffer: ir.Buffer, index: Index) -> bool:
    steps = [index.constant, *index.terms.values()] if isinstance(index, Affine) else [index]
    return buffer.space == "workspace" and all(step % 4 == 0 for step in steps)


def _runs(builder: Builder, count: int, width: int) -> Iterator[Sequence[Index]]:
    """`width` at a time, and without a loop if there are few."""
    looped = 0 if count <= width * width else count - count % (2 * width)
    if looped:
        with builder.loop(looped // (2 * width)) as trip:
            yield from ([(2 * trip + half) * width + i for i in range(width)] for half in (0, 1))
    yield from (range(first, min(first + width, count)) for first in range(looped, count, width))
