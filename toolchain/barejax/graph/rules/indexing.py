"""Reads and writes at positions that are only known at run time."""

from collections.abc import Sequence
from typing import Any

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Value, axes
from barejax.graph.rules.reductions import promoted, scalar_region
from barejax.graph.rules.sizes import sizes
from barejax.graph.rules.table import Op, Parts, each_part, flat, regroup, rule
from barejax.support import affine, dtypes
from barejax.support.affine import Index, Shape


def _widened(graph: GraphBuilder, start: Value) -> Value:
    """In a type that holds any size."""
    return graph.convert(start, dtypes.I32) if start.dtype.itemsize < 4 else start


def _clamped(graph: GraphBuilder, start: Value, last: Index) -> Value:
    if last == 0:
        return graph.full(start.shape, 0, dtypes.I32)
    if start.uniform is not None and isinstance(last, int):
        return graph.full(start.shape, min(max(int(start.uniform), 0), last), dtypes.I32)
    start = graph.apply("maximum", _widened(graph, start), 0)
    return graph.convert(graph.apply("minimum", start, graph.index((), last, start.dtype)), dtypes.I32)


def _offsets(graph: GraphBuilder, x: Value, shape: Shape, starts: Sequence[Value]) -> dict[int, Value]:
    clamped = [_clamped(graph, start, n - size) for start, n, size in zip(starts, x.shape, shape)]
    return {d: start if start.uniform is not None else graph.broadcast(start, shape) for d, start in enumerate(clamped)}


def window_at(graph: GraphBuilder, x: Value, shape: Shape, starts: Sequence[Value]) -> Value:
    return graph.gather(x, shape, axes(shape), _offsets(graph, x, shape, starts))


@each_part("dynamic_slice")
def _dynamic_slice(op: Op, x: Value, *starts: Value) -> Value:
    return window_at(op.graph, x, op["slice_sizes"], starts)


@each_part("dynamic_update_slice")
def _dynamic_update_slice(op: Op, x: Value, update: Value, *starts: Value) -> Value:
    if update.shape == x.shape:
        return update
    offsets = _offsets(op.graph, x, update.shape, starts)
    return op.graph.scatter([x], [update], axes(update.shape), offsets, op.graph.constant(True))[0]


class _Windows:
    """The layout that gather and scatter share: each batch position names the start of one window."""

    def __init__(self, graph: GraphBuilder, numbers: Any, names: Sequence[str], indices: Value) -> None:
        self.graph = graph
        self.window_axes, collapsed, self.batching, self.index_batching, self.indexed = (
            list(getattr(numbers, name)) for name in names
        )
        self.dropped = collapsed + self.batching
        vector = numbers.index_vector_dim
        if vector == len(indices.shape):
            indices = graph.reshape(indices, (*indices.shape, 1))
        self.starts = [graph.pick(indices, vector, i) for i in range(len(self.indexed))]
        self.batch_shape = indices.shape[:vector] + indices.shape[vector + 1 :]
        self.index_batching = [d - (d > vector) for d in self.index_batching]
        self.batch_axes = [d for d in range(len(self.batch_shape) + len(self.window_axes)) if d not in self.window_axes]

    def kept(self, rank: int) -> list[int]:
        return [d for d in range(rank) if d not in self.dropped]

    def index(self, rank: int, shape: Shape) -> list[Index]:
        position = dict(zip(self.kept(rank), self.window_axes))
        position.update({d: self.batch_axes[b] for d, b in zip(self.batching, self.index_batching)})
        return [axes(shape)[position[d]] if d in position else 0 for d in range(rank)]

    def spread(self, x: Value, shape: Shape) -> Value:
        return self.graph.broadcast(x, shape, self.batch_axes)


@each_part("gather", "dynamic_gather")
def _gather(op: Op, x: Value, indices: Value, *slice_sizes: Value) -> Value:
    names = "offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims start_index_map"
    windows = _Windows(op.graph, op["dimension_numbers"], names.split(), indices)
    window = sizes(op, *slice_sizes) if slice_sizes else op["slice_sizes"]
    extents = dict(zip(windows.batch_axes, windows.batch_shape))
    extents.update({axis: window[d] for axis, d in zip(windows.window_axes, windows.kept(len(x.shape)))})
    shape = tuple(extents[axis] for axis in sorted(extents))
    offsets = {
        d: windows.spread(_clamped(op.graph, start, x.shape[d] - (1 if d in windows.dropped else window[d])), shape)
        for d, start in zip(windows.indexed, windows.starts)
    }
    return op.graph.gather(x, shape, windows.index(len(x.shape), shape), offsets)


@rule("scatter")
def _scatter(op: Op) -> list[Parts]:
    """As in XLA, a window that does not lie wholly within the operand is skipped."""
    graph, count = op.graph, len(op.operands) // 2
    like, (indices,) = promoted(op, op.operands), op.operands[count]
    targets, updates = flat(like), flat(promoted(op, op.operands[count + 1 :]))
    names = "update_window_dims inserted_window_dims input_batching_dims scatter_indices_batching_dims"
    numbers = op["scatter_dimension_numbers"]
    windows = _Windows(graph, numbers, [*names.split(), "scattered_dims_to_operand_dims"], indices)
    extents, shape = targets[0].shape, updates[0].shape
    window = {d: shape[axis] for d, axis in zip(windows.kept(len(extents)), windows.window_axes)}
    valid, offsets = graph.full(windows.batch_shape, True, dtypes.BOOL), {}
    for d, start in zip(windows.indexed, windows.starts):
        start = _widened(graph, start)
        last = affine.maximum(extents[d] - window.get(d, 1), 0)
        inside = graph.apply(
            "and", graph.apply("ge", start, 0), graph.apply("le", start, graph.index((), last, start.dtype))
        )
        valid = graph.apply("and", valid, inside)
        offsets[d] = windows.spread(graph.convert(start, dtypes.I32), shape)
    combine = scalar_region(op, 0, like * 2)
    replaces = combine.results == combine.arguments[len(targets) :]
    index, valid = windows.index(len(extents), shape), windows.spread(valid, shape)
    results = graph.scatter(targets, updates, index, offsets, valid, None if replaces else combine)
    return regroup(results, like)
