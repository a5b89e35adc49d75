"""Loop nests that write tensors to buffers."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from barejax.loops import ir
from barejax.loops.builder import Builder, Lane
from barejax.loops.copies import copy_bytes
from barejax.loops.tensors import Position, Registers, Stored, Tensor
from barejax.support import affine, dtypes
from barejax.support.affine import Index, Shape

_OUTLINED_ELEMENTS = 128
_LONG_COPY = 96  # elements
VECTOR_LANES = 4


@contextlib.contextmanager
def loops(builder: Builder, shape: Sequence[Index]) -> Iterator[Position]:
    with contextlib.ExitStack() as stack:
        yield tuple(stack.enter_context(builder.loop(extent)) for extent in shape)


def tiles(builder: Builder, count: Index, width: int) -> Iterator[list[Index]]:
    """Yields `width` neighbouring indices inside a loop, and then, after it, those that are left."""
    if isinstance(count, affine.Affine):
        width = 1
    if affine.high(count) >= width:
        with builder.loop(count // width) as tile:
            yield [tile * width + offset for offset in range(width)]
    if isinstance(count, int) and count % width:
        yield list(range(count - count % width, count))


def lanes_for(builder: Builder, *types: np.dtype) -> int:
    """How many elements of these types an instruction can take. Helium flushes subnormals, so strict code avoids it."""
    usable = all(t.itemsize <= 4 and t not in dtypes.HALVES for t in types) and not builder.strict
    return VECTOR_LANES if builder.target.kernel == "helium" and builder.tuning.kernels and usable else 1


def vector_tiles(builder: Builder, count: Index, width: int, lanes: int) -> Iterator[list[Index]]:
    """Like `tiles`, but each index is a vector of `lanes` for as long as whole vectors are left."""
    if lanes == 1 or not isinstance(count, int) or count < lanes:
        yield from tiles(builder, count, width)
        return
    lane = affine.of(Lane(lanes))
    for tile in tiles(builder, count // lanes, width):
        yield [index * lanes + lane for index in tile]
    if count % lanes:
        yield list(range(count - count % lanes, count))


def unrolling(builder: Builder, cost: int) -> int:
    """How many copies of a loop body with this cost are worth their flash."""
    return builder.tuning.unroll if cost <= 12 else min(builder.tuning.unroll, 2) if cost <= 16 else 1


def positions(builder: Builder, shape: Shape, flat: bool, width: int = 1, lanes: int = 1) -> Iterator[list[Position]]:
    """Every position of `shape` in row-major order, a few at a time, from inside the loops that reach them."""
    space = [affine.size(shape)] if flat else [n for n in shape if n != 1] or [1]
    with loops(builder, space[:-1]) as outer:
        for tile in vector_tiles(builder, space[-1], width, lanes):
            if flat:
                yield [affine.unflatten(index, shape) for index in tile]
            else:
                yield [_with_unit_axes((*outer, index), shape) for index in tile]


def _down_columns(builder: Builder, shape: Shape, tensors: Sequence[Tensor]) -> Iterator[list[Position]]:
    """Every position, a few rows at a time. They share what is broadcast down a column, such as a channel's gain."""
    *outer, rows, columns = [1, 1, *(n for n in shape if n != 1)]
    with loops(builder, outer) as at:
        for tile in tiles(builder, rows, builder.tuning.unroll):
            with builder.loop(columns) as column:
                batch = [_with_unit_axes((*at, row, column)[2:], shape) for row in tile]
                for position, tensor in itertools.product(batch, tensors):
                    tensor.load(position)
                yield batch


def _with_unit_axes(position: Position, shape: Shape) -> Position:
    remaining = iter(position)
    return tuple(0 if n == 1 else next(remaining) for n in shape)


def step(
    builder: Builder, work: Index, copy: tuple[ir.Buffer, ir.Buffer] | None = None
) -> contextlib.AbstractContextManager:
    """A group of statements that touch about `work` elements."""
    return builder.group(builder.tuning.outline and affine.high(work) >= _OUTLINED_ELEMENTS, copy)


def write(pairs: Sequence[tuple[Stored, Tensor]], unrolled: bool = False) -> None:
    """Evaluate tensors of one shape into their places, in one loop nest."""
    builder, shape = pairs[0][1].builder, pairs[0][1].shape
    if 0 in shape or len(pairs) == 1 and copy_bytes(*pairs[0]):
        return
    tensors = [tensor for pair in pairs for tensor in pair]
    if unrolled:
        batches: Iterator[list[Position]] = ([position] for position in np.ndindex(affine.static(shape)))
    else:
        width = unrolling(builder, cost := sum(tensor.cost for tensor in tensors))
        if (
            cost <= 2
            and width > 1
            and affine.high(pairs[0][1].size) >= _LONG_COPY
            and builder.target.integer_registers > 8
        ):
            width *= 2
        lanes = lanes_for(builder, *(x.dtype for x in tensors)) if all(x.has_vector_form for x in tensors) else 1
        flat = all(tensor.flat for tensor in tensors)
        is_narrow = all(place.dtype in (dtypes.I8, dtypes.I16) for place, _ in pairs)
        has_room = builder.tuning.unroll > 1 and builder.target.integer_registers > 8
        if is_narrow and has_room and not flat and lanes == 1 and 16 < cost <= 28:
            batches = _down_columns(builder, shape, [tensor for _, tensor in pairs])
        else:
            batches = positions(builder, shape, flat, width, lanes)
    for batch in batches:
        store(pairs, batch)


def store(pairs: Sequence[tuple[Stored, Tensor]], batch: Sequence[Position]) -> None:
    """All is read before anything is written, so that a result can take the place of an operand."""
    elements = [(place, position, tensor.at(position)) for position in batch for place, tensor in pairs]
    for place, position, element in elements:
        place.builder.store(place.buffer, place.address(position), element)


def allocate(like: Tensor) -> Stored:
    return Stored(like.builder, like.builder.buffer(like.dtype, like.size), like.shape)


def is_straight(tensor: Tensor) -> bool:
    """Whether straight-line code beats a loop, for which the operands would first have to be stored."""
    tuning = tensor.builder.tuning
    if not isinstance(size := tensor.size, int) or size == 0:
        return False
    if isinstance(tensor, Registers):
        return True
    return size <= tuning.tiny or size <= tuning.small and 2 * tensor.in_registers > size and tensor.cost < 20


def assign(place: Stored, tensor: Tensor) -> None:
    """Fill all of `place`. A copy of a whole buffer is marked, and the memory plan removes it if it can."""
    is_own = isinstance(tensor, Registers) and tensor.block is tensor.builder.block and tensor.size != 1
    if isinstance(tensor, Registers) and is_own and place.buffer.space == "output" and tensor.builder.tuning.kernels:
        tensor.store_at_once(place)
        return
    whole = isinstance(tensor, Stored) and tensor.is_dense and tensor.buffer.space in ("workspace", "state")
    copy = (place.buffer, tensor.buffer) if whole and isinstance(tensor, Stored) else None
    with step(tensor.builder, tensor.size, copy):
        write([(place, tensor.reshape(place.shape) if 0 not in place.shape else place)], is_straight(tensor))


def copy_of(tensor: Tensor) -> Stored:
    place = allocate(tensor)
    assign(place, tensor)
    return place
