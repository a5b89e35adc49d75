"""Gathers the terms of a few rows into a small buffer, so that the tile reads them in order and without tests."""

from collections.abc import Callable

import numpy as np

from barejax.loops import intrinsics, nests
from barejax.loops.kernels.contraction import Contraction, Operand, Point
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Stored, inside
from barejax.support import affine, dtypes
from barejax.support.affine import Index, Symbol


class Panel:
    """`rows` rows of `length` elements. If `widened`, int8 becomes int16, in a buffer of bytes."""

    def __init__(self, problem: Contraction, rows: int, length: int, widened: bool = False) -> None:
        self.problem, self.builder, self.length, self.widened = problem, problem.builder, length, widened
        lhs, depth = problem.lhs, problem.depth
        self.buffer = self.builder.buffer(dtypes.I8 if widened else lhs.tensor.dtype, rows * length << widened)
        # The innermost axes are one run, for as long as they are evenly spaced and never leave the tensor.
        clipped = {symbol for part in lhs.padded_parts for symbol in affine.symbols(part)}
        split = len(depth.symbols)
        while split and depth.symbols[split - 1] not in clipped and lhs.stride(depth[split - 1 :]) is not None:
            split -= 1
        self._taps, self._run = depth[:split], depth[split:]
        in_words = isinstance(lhs.tensor, Stored) and lhs.tensor.dtype == dtypes.I8 and lhs.stride(self._run) == 1
        sizes = {"dsp": (4,), "helium": (16, 8, 4)}.get(self.builder.target.kernel, ()) if in_words else ()
        self._chunk = next((size for size in sizes if self._run.size % size == 0), 1)

    @property
    def order(self) -> np.ndarray:
        """For each place in four, the term that it holds: widening a word parts the even bytes from the odd."""
        return np.array([0, 2, 1, 3] if self.widened and self._chunk > 1 else [0, 1, 2, 3])

    def fill(self, point: Callable[[Index], Point], rows: int) -> None:
        builder, lhs = self.builder, self.problem.lhs
        unclipped = Operand(lhs.tensor, lhs.index)
        with builder.loop(rows) as row, nests.loops(builder, self._taps.extents) as taps:
            at = {**point(row), **dict(zip(self._taps.symbols, taps))}
            start = row * self.length + affine.flatten(taps, self._taps.extents) * self._run.size
            is_inside = inside(builder, lhs.position(at | self._run.point(0)), lhs.tensor.shape)
            if is_inside.constant is not None:
                return self._copy(start, unclipped if is_inside.constant else None, at)
            with builder.if_(is_inside):
                self._copy(start, unclipped, at)
            with builder.else_():
                return self._copy(start, None, at)

    def _copy(self, start: Index, source: Operand | None, at: dict[Symbol, Index]) -> None:
        """One run, from `source` or of the filler."""
        for tile in nests.tiles(self.builder, self._run.size // self._chunk, self.builder.tuning.unroll):
            chunks = [self._read(source, at, i * self._chunk) if source else self._filler() for i in tile]
            for i, chunk in zip(tile, chunks):
                self._write(start + i * self._chunk, chunk)

    def _filler(self) -> Scalar:
        filler = self.problem.lhs.filler or 0
        if self._chunk == 4:
            return self.builder.constant((filler & 0xFF) * 0x01010101, dtypes.I32)
        return self.builder.constant(filler, self.problem.lhs.tensor.dtype, self._chunk)

    def _read(self, source: Operand, at: dict[Symbol, Index], offset: Index) -> Scalar:
        if self._chunk == 1:
            return source.at(at | self._run.point(offset))
        assert isinstance(source.tensor, Stored)
        buffer, address = source.tensor.buffer, source.address(at | self._run.point(offset))
        if self._chunk == 4:
            return self.builder.load_as(dtypes.I32, buffer, address)
        return self.builder.load(buffer, address, self._chunk)

    def _write(self, index: Index, chunk: Scalar) -> None:
        builder = self.builder
        if not self.widened:
            builder.store_as(self.buffer, index, chunk)
        elif self._chunk == 1:
            builder.store_as(self.buffer, 2 * index, chunk.astype(dtypes.I16))
        else:
            builder.store_as(self.buffer, 2 * index, intrinsics.even_bytes(chunk))
            builder.store_as(self.buffer, 2 * index + 4, intrinsics.odd_bytes(chunk))
