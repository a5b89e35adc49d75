"""Runs a chain of stages a row at a time. A line buffer moves its rows up, so a window is always in one place."""

from collections.abc import Sequence

from barejax.graph.bands import with_rows
from barejax.graph.chain import Source, Stage
from barejax.graph.ir import Node, Value
from barejax.loops import nests
from barejax.loops.builder import Builder
from barejax.loops.context import Context
from barejax.loops.tensors import Computed, Constant, Position, Stored, Tensor
from barejax.support import affine
from barejax.support.affine import Index


class _LineBuffer:
    def __init__(self, builder: Builder, stage: Stage, row: Value) -> None:
        self.builder, self.stage, self.row = builder, stage, row
        self.buffer = builder.buffer(row.dtype, stage.kept * row.size)
        self.fill(0, stage.kept)

    def rows(self, first: int, count: int) -> Stored:
        axis = self.stage.axis

        def address(position: Position) -> Index:
            within = affine.flatten(with_rows(position, axis, 0), self.row.shape)
            return (first + position[axis]) * self.row.size + within

        return Stored(self.builder, self.buffer, with_rows(self.row.shape, axis, count), address)

    def _flat(self, first: int, count: int) -> Stored:
        return Stored(self.builder, self.buffer, (count * self.row.size,), lambda at: first * self.row.size + at[0])

    def fill(self, first: int, count: int) -> None:
        if self.stage.filler is not None:
            place, filler = self._flat(first, count), self.builder.constant(self.stage.filler, self.row.dtype)
            _copy(place, Computed(self.builder, place.dtype, place.shape, lambda _: filler))

    def make_room(self) -> None:
        if self.stage.kept > 1:
            _copy(self._flat(0, self.stage.kept - 1), self._flat(1, self.stage.kept - 1))


def _copy(place: Stored, tensor: Tensor) -> None:
    with nests.step(place.builder, place.size):
        nests.write([(place, tensor)], nests.is_straight(tensor))


def _rows_of(tensor: Tensor, axis: int, first: Index, count: int) -> Tensor:
    return tensor.view(with_rows(tensor.shape, axis, count), lambda at: with_rows(at, axis, first + at[axis]))


def rows(context: Context, node: Node, straight: bool) -> Sequence[Tensor]:
    builder, stages = context.builder, node["chain"]
    operands = [x if isinstance(x, Stored | Constant) else nests.copy_of(x) for x in context.operands(node)]
    result = nests.allocate(Tensor(builder, node.result.dtype, node.result.shape))
    lines = [_LineBuffer(builder, stage, region.results[0]) for stage, region in zip(stages[:-1], node.regions)]

    def window(source: Source, y: Index) -> Tensor:
        if source.slot is not None:
            return lines[source.number].rows(source.slot, source.window.rows)
        first = source.window.stride * y + source.window.low
        return _rows_of(operands[source.number], source.window.axis, first, source.window.rows)

    with builder.loop(stages[-1].phase + (stages[-1].count - 1) * stages[-1].period + 1) as tick:
        for stage, region, line in zip(stages, node.regions, [*lines, None]):
            builder.location = next((inner.location for inner in reversed(region.nodes)), node.location)
            since = builder.scalar(tick - stage.phase)
            with builder.if_((since >= 0) & (since % stage.period).eq(0)):
                number = since / stage.period
                if line:
                    line.make_room()
                with builder.if_(number < stage.count):
                    y = builder.index(builder.within(number, 0, stage.count - 1))
                    (row,) = context.region(region, [window(source, y) for source in stage.sources])
                    place = line.rows(stage.kept - 1, 1) if line else _rows_of(result, stage.axis, y, 1)
                    assert isinstance(place, Stored)
                    _copy(place, row)
                if line:
                    with builder.else_():
                        line.fill(stage.kept - 1, 1)
    return [result]
