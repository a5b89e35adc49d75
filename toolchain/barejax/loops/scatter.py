"""Operations that write a tensor part by part."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from barejax.graph.ir import Node
from barejax.loops import elements, nests
from barejax.loops.context import Context
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Position, Registers, Stored, Tensor, assume_inside
from barejax.support import affine
from barejax.support.affine import Index


def write_pieces(node: Node, place: Stored, operands: Sequence[Tensor]) -> None:
    """A concatenation, or a padding."""

    def write(piece: Tensor, starts: Sequence[Index], steps: Sequence[int]) -> None:
        part = place.view(piece.shape, lambda at: tuple(a + i * k for a, i, k in zip(starts, at, steps)))
        nests.write([(part, piece)], nests.is_straight(piece))

    if node.op == "pad":
        nests.write([(place, operands[1].view(place.shape, lambda _: ()))])
        write(operands[0], node["low"], [gap + 1 for gap in node["interior"]])
        return
    starts: list[Index] = [0] * len(place.shape)
    for piece in operands:
        write(piece, starts, [1] * len(starts))
        starts[node["dimension"]] += piece.shape[node["dimension"]]


def scatter(context: Context, node: Node, straight: bool) -> Sequence[Tensor]:
    """Updates are applied in row-major order, so the last of equal indices wins."""
    builder, operands, count = context.builder, context.operands(node), len(node.results)
    targets, (valid, *offsets), updates = operands[:count], operands[count:-count], operands[-count:]
    shape = updates[0].shape

    def combined(old: Sequence[Scalar], new: list[Scalar]) -> list[Scalar]:
        return context.scalars(node.regions[0], [*old, *new]) if node.regions else new

    def address(position: Position) -> Index:
        where = elements.offset_position(node, shape, offsets, position)
        return affine.flatten(assume_inside(where, targets[0].shape), targets[0].shape)

    if straight:
        rows = list(zip(*(Registers.of(target).elements for target in targets)))
        for position in np.ndindex(affine.static(shape)):
            applies, new = valid.at(position), [update.at(position) for update in updates]
            # An offset that is not valid may be anything, so it must not enter arithmetic that assumes a range.
            safe = [
                Registers(builder, (), [builder.select(applies, x.at(position), 0)]).view(shape, lambda _: ())
                for x in offsets
            ]
            where = elements.offset_position(node, shape, safe, position)
            chosen = builder.scalar(affine.flatten(where, targets[0].shape))
            for i, row in enumerate(rows):
                if (hit := applies & chosen.eq(i)).constant is None or hit.constant:
                    rows[i] = tuple(builder.select(hit, a, b) for a, b in zip(combined(row, new), row))
        return [Registers(builder, target.shape, column) for target, column in zip(targets, zip(*rows))]

    places = [nests.copy_of(target) for target in targets]
    with nests.step(builder, updates[0].size):
        for position in _each(updates[0], 2 * sum(len(x.nodes) for x in node.regions), valid.cost == 0):
            applies = valid.at(position)
            with contextlib.nullcontext() if applies.constant else builder.if_(applies):
                if applies.constant is None or applies.constant:
                    index, new = address(position), [update.at(position) for update in updates]
                    old = [builder.load(place.buffer, index) for place in places if node.regions]
                    for place, element in zip(places, combined(old, new)):
                        builder.store(place.buffer, index, element)
    return places


def _each(update: Tensor, combining_cost: int, is_cheap: bool) -> Iterator[Position]:
    if nests.is_straight(update):
        yield from np.ndindex(affine.static(update.shape))
        return
    width = nests.unrolling(update.builder, update.cost + combining_cost + 1) if is_cheap else 1
    for batch in nests.positions(update.builder, update.shape, False, width):
        yield from batch
