"""Builds the tensor graph, folding constants, sharing equal nodes and composing views as it goes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from barejax.graph import folding
from barejax.graph.ir import Node, Region, Value, apply_map, axes, compact
from barejax.locations import Location
from barejax.support import affine, dtypes
from barejax.support.affine import Index

Type = tuple[np.dtype, Sequence[Index]]
_PREDICATES = {"eq", "ne", "lt", "le", "gt", "ge", "is_finite"}
_ON_BOOLS = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and", "subtract": "xor"}


class GraphBuilder:
    def __init__(self) -> None:
        self.location: Location | None = None
        self._nodes: list[Node] = []
        self._scopes: list[dict[Hashable, tuple[Value, ...]]] = []
        self._constants: dict[Hashable, Value] = {}

    def region(self, types: Sequence[Type], body: Callable[..., Sequence[Value]]) -> Region:
        return self.region_of(tuple(Value(dtype, tuple(shape)) for dtype, shape in types), body)

    def region_of(self, arguments: tuple[Value, ...], body: Callable[..., Sequence[Value]]) -> Region:
        saved = self._nodes, self.location
        self._nodes = []
        self._scopes.append({})
        results = tuple(body(*arguments))
        region = Region(arguments, _needed(self._nodes, results), results)
        self._scopes.pop()
        self._nodes, self.location = saved
        return region

    def node(
        self,
        op: str,
        operands: Sequence[Value],
        types: Sequence[Type],
        regions: Sequence[Region] = (),
        has_effects: bool = False,
        **attributes: object,
    ) -> tuple[Value, ...]:
        shapes = tuple((dtype, tuple(shape)) for dtype, shape in types)
        has_effects = has_effects or any(node.has_effects for region in regions for node in region.nodes)
        if not has_effects and all(0 in shape for _, shape in shapes):
            return tuple(self.empty(dtype, shape) for dtype, shape in shapes)
        node = Node(op, tuple(operands), attributes, tuple(regions), self.location, has_effects=has_effects)
        node.results = tuple(Value(dtype, shape, node) for dtype, shape in shapes)
        known = all(x.constant is not None or x.node is not None and x.node.is_foldable for x in operands)
        node.is_foldable = known and folding.can_fold(node)
        return self.append(node)

    def append(self, node: Node) -> tuple[Value, ...]:
        """The results of the node, or of an equal one that is already there, or the constant that it comes to."""
        if node.has_effects:
            self._nodes.append(node)
            return node.results
        types = tuple((x.dtype, x.shape) for x in node.results)
        key = (node.op, node.operands, types, node.regions, tuple(node.attributes.items()))
        for scope in reversed(self._scopes):
            if key in scope:
                return scope[key]
        if node.is_foldable and (folding.is_costly(node) or all(x.constant is not None for x in node.operands)):
            array = folding.fold(node.result, folding.COSTLY_GROWTH if folding.is_costly(node) else folding.FREE_GROWTH)
            if array is not None:
                return (self.constant(array),)
        self._nodes.append(node)
        self._scopes[-1][key] = node.results
        return node.results

    # Sources

    def constant(self, array: object, dtype: np.dtype | None = None) -> Value:
        array = np.asarray(array, dtype)
        return self.intern(Value(array.dtype, array.shape, constant=array))

    def intern(self, value: Value) -> Value:
        """The one value for all constants that are equal to this one."""
        assert value.constant is not None
        distinct = compact(value.constant)
        return self._constants.setdefault((value.dtype, value.shape, distinct.shape, distinct.tobytes()), value)

    def empty(self, dtype: np.dtype, shape: Sequence[Index]) -> Value:
        return self.constant(np.zeros([affine.high(extent) for extent in shape], dtype))

    def full(self, shape: Sequence[Index], number: object, dtype: np.dtype) -> Value:
        return self.broadcast(self.constant(dtypes.wrap(number, dtype)), shape)

    def index(self, shape: Sequence[Index], index: Index, dtype: np.dtype = dtypes.I32) -> Value:
        return self.convert(self.node("index", (), [(dtypes.I32, shape)], index=(index,))[0], dtype)

    def known(self, value: Value) -> Value:
        """`value` as a constant, if it can be worked out now."""
        array = folding.fold(value, folding.COSTLY_GROWTH)
        return value if array is None else self.constant(array)

    # Elementwise

    def apply(self, op: str, *operands: Any, dtype: np.dtype | None = None, **attributes: Any) -> Value:
        """An elementwise operation. Numbers and scalars are broadcast to the other operands."""
        tensors = [x for x in operands if isinstance(x, Value)]
        shape = max((x.shape for x in tensors), key=len)
        operand_type = tensors[-1].dtype
        values = [x if isinstance(x, Value) else self.full((), x, operand_type) for x in operands]
        values = [x if len(x.shape) == len(shape) else self.broadcast(x, shape) for x in values]
        dtype = dtype or (dtypes.BOOL if op in _PREDICATES else operand_type)
        op = _ON_BOOLS.get(op, op) if dtype == dtypes.BOOL else op
        return self.node(op, values, [(dtype, shape)], **attributes)[0]

    def convert(self, x: Value, dtype: np.dtype) -> Value:
        return x if x.dtype == dtype else self.apply("convert", x, dtype=dtype)

    def bitcast(self, x: Value, dtype: np.dtype) -> Value:
        return x if x.dtype == dtype else self.apply("bitcast", x, dtype=dtype)

    # Data movement

    def view(self, x: Value, shape: Sequence[Index], index: Sequence[Index]) -> Value:
        """The tensor of `shape` whose element at `axes(shape)` is `x[index]`."""
        shape = tuple(shape)
        index = tuple(
            0 if n == 1 else affine.assume(i, 0, affine.high(n) - 1) for i, n in zip(index, x.shape, strict=True)
        )
        if 0 in shape or 0 in x.shape:
            return self.empty(x.dtype, shape)
        if shape == x.shape and index == axes(shape):
            return x
        if x.node and x.op == "view":
            return self.view(x.node.operands[0], shape, apply_map(x.node["index"], x.shape, index))
        if x.node and x.op == "concatenate":
            dimension, start = x.node["dimension"], 0
            for piece in x.node.operands:
                inner = index[dimension] - start
                if affine.low(inner) >= 0 and affine.high(inner) < affine.low(piece.shape[dimension]):
                    return self.view(piece, shape, (*index[:dimension], inner, *index[dimension + 1 :]))
                start += piece.shape[dimension]
        return self.node("view", (x,), [(x.dtype, shape)], index=index)[0]

    def broadcast(self, x: Value, shape: Sequence[Index], dimensions: Sequence[int] | None = None) -> Value:
        """`dimensions` says where each axis of `x` goes; by default they are the last."""
        dimensions = range(len(shape) - len(x.shape), len(shape)) if dimensions is None else dimensions
        return self.view(x, shape, [axes(shape)[dimension] for dimension in dimensions])

    def reshape(self, x: Value, shape: Sequence[Index]) -> Value:
        if 0 in shape:
            return self.empty(x.dtype, shape)
        if [n for n in shape if n != 1] == [n for n in x.shape if n != 1]:
            kept = (axis for axis, n in zip(axes(shape), shape) if n != 1)
            return self.view(x, shape, [0 if n == 1 else next(kept) for n in x.shape])
        return self.view(x, shape, affine.unflatten(affine.flatten(axes(shape), shape), x.shape))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        return self.broadcast(x, [x.shape[axis] for axis in order], [list(order).index(i) for i in range(len(order))])

    def pick(self, x: Value, dimension: int, position: int) -> Value:
        """`x` at one position of an axis, without that axis."""
        shape = x.shape[:dimension] + x.shape[dimension + 1 :]
        return self.view(x, shape, (*axes(shape)[:dimension], position, *axes(shape)[dimension:]))

    def concatenate(self, pieces: Sequence[Value], dimension: int) -> Value:
        shape = list(pieces[0].shape)
        shape[dimension] = sum(piece.shape[dimension] for piece in pieces)
        pieces = [piece for piece in pieces if piece.shape[dimension] != 0] or pieces[:1]
        if len(pieces) == 1:
            return pieces[0]
        return self.node("concatenate", pieces, [(pieces[0].dtype, shape)], dimension=dimension)[0]

    def stack(self, pieces: Sequence[Value]) -> Value:
        """Join along a new last axis."""
        return self.concatenate([self.reshape(x, (*x.shape, 1)) for x in pieces], len(pieces[0].shape))

    def unstack(self, x: Value) -> tuple[Value, ...]:
        return tuple(self.pick(x, len(x.shape) - 1, i) for i in range(affine.high(x.shape[-1])))

    def pad(
        self, x: Value, filler: Value, low: Sequence[Index], high: Sequence[Index], interior: Sequence[int]
    ) -> Value:
        """As in StableHLO: a negative amount cuts."""
        spread = [n + affine.maximum(n - 1, 0) * gap for n, gap in zip(x.shape, interior)]
        shape = [a + n + b for a, n, b in zip(low, spread, high)]
        before, after = ([affine.maximum(amount, 0) for amount in side] for side in (low, high))
        whole = tuple(a + n + b for a, n, b in zip(before, spread, after))
        if 0 in x.shape:
            return self.broadcast(filler, shape)
        if whole != x.shape:
            x = self.node("pad", (x, filler), [(x.dtype, whole)], low=tuple(before), interior=tuple(interior))[0]
        return self.view(x, shape, [axis + kept - wanted for axis, kept, wanted in zip(axes(shape), before, low)])

    def gather(self, x: Value, shape: Sequence[Index], index: Sequence[Index], offsets: dict[int, Value]) -> Value:
        """A view with int32 `offsets`, of the result's shape, added along some dimensions. It must stay within x."""
        index, offsets = _absorb_uniform(index, offsets)
        if not offsets or 0 in x.shape:
            return self.view(x, shape, index)
        operands = (self.known(x), *offsets.values())
        return self.node("gather", operands, [(x.dtype, shape)], index=index, dimensions=tuple(offsets))[0]

    def scatter(
        self,
        targets: Sequence[Value],
        updates: Sequence[Value],
        index: Sequence[Index],
        offsets: dict[int, Value],
        valid: Value,
        combine: Region | None = None,
    ) -> Sequence[Value]:
        """Without `combine`, an update replaces the element."""
        if 0 in updates[0].shape or valid.uniform is not None and not valid.uniform:
            return targets
        index, offsets = _absorb_uniform(index, offsets)
        operands = [*targets, self.broadcast(valid, updates[0].shape), *offsets.values(), *updates]
        types, regions = [(x.dtype, x.shape) for x in targets], [combine] if combine else []
        return self.node("scatter", operands, types, regions, index=index, dimensions=tuple(offsets))


def _needed(nodes: Sequence[Node], results: Sequence[Value]) -> list[Node]:
    wanted, kept = {x.node for x in results}, []
    for node in reversed(nodes):
        if node in wanted or node.has_effects:
            kept.append(node)
            wanted.update(x.node for x in node.inputs)
    return kept[::-1]


def _absorb_uniform(index: Sequence[Index], offsets: dict[int, Value]) -> tuple[tuple[Index, ...], dict[int, Value]]:
    """Move the offsets that are one known number into the index."""
    fixed = {dimension: int(x.uniform) for dimension, x in offsets.items() if x.uniform is not None}
    moved = tuple(part + fixed.get(dimension, 0) for dimension, part in enumerate(index))
    return moved, {dimension: x for dimension, x in offsets.items() if dimension not in fixed}
