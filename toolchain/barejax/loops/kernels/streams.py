"""Gives each evenly moving access of a hot loop a pointer of its own.

LLVM's strength reduction prefers one index and several bases, for which a full tile has no registers left.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from barejax.loops import intrinsics, ir, nests
from barejax.loops.builder import Builder, Variable
from barejax.loops.scalar import Scalar
from barejax.support import affine, dtypes
from barejax.support.affine import Affine, Index


@dataclass
class _Cursor:
    buffer: ir.Buffer
    index: Index  # of the element that it points at
    stride: int  # in bytes
    variable: Variable
    address: Scalar


def _reach(value: Scalar) -> range:
    """The offsets that the instruction can hold."""
    if value.builder.target.architecture == "riscv":
        return range(-2048, 2048)
    if value.lanes > 1:
        return range(-500, 500)
    return range(-1020, 1020) if value.dtype.kind == "f" else range(-255, 4096)


class _Streams:
    def __init__(self, builder: Builder, counter: affine.Symbol) -> None:
        self.builder, self.counter, self.block = builder, counter, builder.block
        self.cursors: list[_Cursor] = []

    def pointer_for(self, value: Scalar, buffer: ir.Buffer, index: Index) -> tuple[Scalar, int] | None:
        builder, itemsize = self.builder, buffer.dtype.itemsize
        if builder.block is not self.block:
            return None
        for cursor in self.cursors:
            distance = index - cursor.index if cursor.buffer is buffer else None
            if isinstance(distance, int) and distance * itemsize in _reach(value):
                return cursor.address, distance * itemsize
        step = affine.coefficient(index, self.counter)
        if not step or max(x.serial for x in affine.symbols(index)) > self.counter.serial:
            return None
        start = affine.substitute(index, {self.counter: 0})
        variable = builder.before_loop(lambda: builder.variable(_address(builder, buffer, start)))
        self.cursors.append(_Cursor(buffer, index, step * itemsize, variable, variable.get()))
        return self.cursors[-1].address, 0

    def fence(self) -> None:
        """LLVM would gather the loads of several steps into one, and spill what they bring."""
        for cursor in self.cursors:
            cursor.address = intrinsics.pinned(cursor.address)


def _address(builder: Builder, buffer: ir.Buffer, index: Index) -> Scalar:
    base = Scalar(builder, dtypes.I32)
    builder.block.append(ir.AddressOf(base, buffer, builder.location))
    return base + builder.scalar(index) * buffer.dtype.itemsize


class Stream:
    """Loads through one pointer. LLVM neither merges them nor moves them, to a loop's head for example."""

    def __init__(self, builder: Builder, buffer: ir.Buffer, start: Index = 0) -> None:
        self.builder, self.buffer, self.start = builder, buffer, start
        self.pointer = _address(builder, buffer, start)

    def load(self, offset: int, dtype: np.dtype) -> Scalar:
        builder, value, index = self.builder, Scalar(self.builder, dtype), self.start + offset
        through = self.pointer, offset * self.buffer.dtype.itemsize
        builder.block.append(ir.Access(False, value, self.buffer, index, self.pointer, builder.location, through, True))
        return value


def streamed_tiles(builder: Builder, count: int, width: int) -> Iterator[list[Index]]:
    """As `nests.tiles`, for an innermost loop."""
    for tile in nests.tiles(builder, count, width):
        if not isinstance(tile[0], Affine) or builder.target.architecture not in ("arm", "riscv"):
            yield tile
            continue
        streams = _Streams(builder, next(affine.symbols(tile[0])))
        builder.streams = streams
        yield tile
        builder.streams = None
        for cursor in streams.cursors:
            cursor.variable.set(intrinsics.pinned(cursor.address + cursor.stride))
