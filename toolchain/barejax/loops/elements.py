"""For each operation that can be computed one element at a time: the tensor that does so."""

from collections.abc import Callable, Sequence

from barejax.graph.ir import Node, apply_map
from barejax.loops import arithmetic
from barejax.loops.builder import Builder
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Computed, Position, Tensor, assume_inside, inside, is_flat
from barejax.support import affine, dtypes
from barejax.support.affine import Index


def _elementwise(builder: Builder, node: Node, operands: Sequence[Tensor]) -> Tensor:
    def element(position: Position) -> Scalar:
        return arithmetic.compute(node, [x.at(position) for x in operands])

    cost, has_vector_form = arithmetic.cost(node), arithmetic.has_vector_form(node)
    result = Computed(builder, node.result.dtype, node.result.shape, element, operands, cost, has_vector_form)
    result.same_position = [x for x in operands if x.shape == result.shape]
    return result


def _view(builder: Builder, node: Node, operands: Sequence[Tensor]) -> Tensor:
    return operands[0].view(node.result.shape, lambda position: apply_map(node["index"], node.result.shape, position))


def _index(builder: Builder, node: Node, operands: Sequence[Tensor]) -> Tensor:
    def index(position: Position) -> Index:
        return apply_map(node["index"], node.result.shape, position)[0]

    result = Computed(builder, dtypes.I32, node.result.shape, lambda position: builder.scalar(index(position)))
    result.flat = is_flat(result.shape, index)
    return result


def offset_position(node: Node, shape: affine.Shape, offsets: Sequence[Tensor], position: Position) -> Position:
    """Where a gather reads, or a scatter writes, for a position of `shape`."""
    index = list(apply_map(node["index"], shape, position))
    for dimension, offset in zip(node["dimensions"], offsets):
        index[dimension] += offset.builder.index(offset.at(position))
    return tuple(index)


def _gather(builder: Builder, node: Node, operands: Sequence[Tensor]) -> Tensor:
    source, *offsets = operands

    def element(position: Position) -> Scalar:
        return source.at(assume_inside(offset_position(node, node.result.shape, offsets, position), source.shape))

    result = Computed(builder, source.dtype, node.result.shape, element, operands, has_vector_form=False)
    start = lambda position: affine.flatten(apply_map(node["index"], result.shape, position), source.shape)  # noqa: E731
    result.flat = result.flat and is_flat(result.shape, start)
    result.in_registers = 0
    return result


def _pad(builder: Builder, node: Node, operands: Sequence[Tensor]) -> Tensor:
    source, filler = operands
    steps = [gap + 1 for gap in node["interior"]]
    spans = [(n - 1) * step + 1 for n, step in zip(source.shape, steps)]

    def element(position: Position) -> Scalar:
        shifted = [index - low for index, low in zip(position, node["low"])]
        hits = inside(builder, shifted, spans)
        for index, low, step in zip(position, node["low"], steps):
            hits &= builder.scalar((index + -low % step) % step).eq(0)
        within = [index // step for index, step in zip(assume_inside(shifted, spans), steps)]
        return builder.branch(hits, lambda: source.at(tuple(within)), lambda: filler.at(()))

    result = Computed(builder, source.dtype, node.result.shape, element, operands, 6, has_vector_form=False)
    result.flat = False
    return result


def _concatenate(builder: Builder, node: Node, pieces: Sequence[Tensor]) -> Tensor:
    """Only for known positions: in a loop, each piece is written to its place."""
    dimension = node["dimension"]
    owners = [(piece, i) for piece in pieces for i in range(affine.high(piece.shape[dimension]))]

    def element(position: Position) -> Scalar:
        piece, index = owners[affine.static(position)[dimension]]
        return piece.at((*position[:dimension], index, *position[dimension + 1 :]))

    result = Computed(builder, node.result.dtype, node.result.shape, element, cost=max(x.cost for x in pieces))
    result.in_registers = sum(min(x.in_registers, affine.high(x.size)) for x in pieces)
    return result


_RULES: dict[str, Callable[[Builder, Node, Sequence[Tensor]], Tensor]] = {
    "view": _view,
    "index": _index,
    "gather": _gather,
    "pad": _pad,
    "concatenate": _concatenate,
}


def by_element(builder: Builder, node: Node, operands: Sequence[Tensor]) -> Tensor:
    return _RULES.get(node.op, _elementwise)(builder, node, operands)
