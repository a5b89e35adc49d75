"""Stable sorts: in registers for the shortest rows, by insertion for short ones, and by merging for long ones."""

import itertools
from collections.abc import Callable, Sequence

from barejax.graph.ir import Node
from barejax.loops import intrinsics, nests
from barejax.loops.builder import Builder
from barejax.loops.context import Context
from barejax.loops.ir import Buffer
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Tensor
from barejax.support import affine, dtypes
from barejax.support.affine import Index

_LONGEST_IN_REGISTERS = 9
_LONGEST_INSERTION = 32
_Before = Callable[[list[Scalar], list[Scalar]], Scalar]


class _Row:
    """Evenly spaced elements at the same places of several buffers."""

    def __init__(self, builder: Builder, buffers: Sequence[Buffer], start: Index = 0, stride: Index = 1) -> None:
        self.builder, self.buffers, self.start, self.stride = builder, buffers, start, stride

    def __getitem__(self, i: Index | Scalar) -> list[Scalar]:
        return [self.builder.load(buffer, self.start + self.builder.index(i) * self.stride) for buffer in self.buffers]

    def __setitem__(self, i: Index | Scalar, elements: Sequence[Scalar]) -> None:
        for buffer, element in zip(self.buffers, elements):
            self.builder.store(buffer, self.start + self.builder.index(i) * self.stride, element)


def sort(context: Context, node: Node, straight: bool) -> Sequence[Tensor]:
    builder, shape, axis = context.builder, node.result.shape, node["dimension"]
    places = [nests.copy_of(x) for x in context.operands(node)]
    length, merges = shape[axis], affine.high(shape[axis]) > _LONGEST_INSERTION
    spare = _Row(builder, [builder.buffer(place.dtype, length) for place in places if merges])

    def before(a: list[Scalar], b: list[Scalar]) -> Scalar:
        return context.scalars(node.regions[0], a + b)[0]

    with nests.step(builder, places[0].size), nests.loops(builder, (*shape[:axis], 1, *shape[axis + 1 :])) as first:
        row = _Row(builder, [x.buffer for x in places], affine.flatten(first, shape), affine.size(shape[axis + 1 :]))
        if merges:
            _merge_sort(builder, row, spare, length, before)
        elif isinstance(length, int) and _suits_ranks(builder, node, length):
            _rank_sort(builder, row, length, before)
        elif affine.high(length) > 1:
            _insertion_sort(builder, row, length, before)
    return places


def _suits_ranks(builder: Builder, node: Node, length: int) -> bool:
    """With a NaN, a plain comparison of floats is no order, and two elements could get one rank."""
    tests = [x for x in node.regions[0].walk() if x.op in ("lt", "le", "gt", "ge")]
    is_ordered = not any(dtypes.is_float(x.operands[0].dtype) for x in tests)
    is_short = length <= _LONGEST_IN_REGISTERS and len(node.operands) <= 2
    return is_ordered and is_short and builder.tuning.kernels and builder.tuning.unroll > 1


def _rank_sort(builder: Builder, row: _Row, length: int, before: _Before) -> None:
    """Compares every pair. Each key is then made once, and there is no branch."""
    items, ranks = [row[i] for i in range(length)], [builder.constant(i, dtypes.I32) for i in range(length)]
    for i, j in itertools.combinations(range(length), 2):
        passes = before(items[j], items[i])
        for k, step in ((i, 1), (j, -1)):
            ranks[k] = intrinsics.pinned(builder.select(passes, ranks[k] + step, ranks[k]))
    for rank, item in zip(ranks, items):
        row[builder.within(rank, 0, length - 1)] = item


def _insertion_sort(builder: Builder, row: _Row, length: Index, before: _Before) -> None:
    with builder.loop(length - 1) as done:
        item, hole = row[done + 1], builder.variable(builder.scalar(done + 1))
        no = builder.constant(False, dtypes.BOOL)
        with builder.while_(
            lambda: builder.branch(hole.get() > 0, lambda: before(item, row[hole.get() - 1]), lambda: no)
        ):
            at = hole.get()
            row[at] = row[at - 1]
            hole.set(at - 1)
        row[hole.get()] = item


def _merge_sort(builder: Builder, row: _Row, spare: _Row, length: Index, before: _Before) -> None:
    end = builder.scalar(length)
    with builder.loop((affine.high(length) - 1).bit_length()) as level:
        width = 1 << builder.scalar(level)
        with builder.loop(length) as i:
            spare[i] = row[i]
        with builder.loop((end - 1 >> builder.scalar(level) + 1) + 1) as pair:
            start = builder.scalar(pair) * 2 * width
            middle, stop = (start + width).minimum(end), (start + 2 * width).minimum(end)
            left, right = builder.variable(start), builder.variable(middle)
            with builder.loop((stop - start).minimum(end)) as i:
                a, b = left.get(), right.get()
                both = (a < middle) & (b < stop)
                from_right = builder.branch(both, lambda: before(spare[b], spare[a]), lambda: b < stop)
                row[start + builder.scalar(i)] = spare[builder.select(from_right, b, a)]
                right.set(b + from_right.astype(dtypes.I32))
                left.set(a + (~from_right).astype(dtypes.I32))
