"""Folds over axes, in row-major order."""

import math
from collections.abc import Sequence

import numpy as np

from barejax.graph.ir import Node
from barejax.loops import nests
from barejax.loops.context import Context
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Computed, Position, Registers, Tensor, is_flat
from barejax.support import affine

_BLOCK = 128


def _split(context: Context, node: Node) -> tuple[list[Tensor], list[Tensor]]:
    operands = context.operands(node)
    return operands[: len(node.results)], operands[len(node.results) :]


def _is_long_sum(context: Context, node: Node, count: affine.Index) -> bool:
    (combine,) = node.regions
    adds = all(x.node and x.op == "add" and {*x.node.operands} <= {*combine.arguments} for x in combine.results)
    floats = all(value.dtype.kind == "f" for value in node.results) and len(combine.nodes) == len(node.results)
    return adds and floats and affine.high(count) > 2 * _BLOCK and context.builder.tuning.sums_in_blocks


def _sum_in_blocks(
    context: Context, node: Node, xs: Sequence[Tensor], initials: Sequence[Tensor], at: Position
) -> list[Scalar]:
    """A running sum of many terms loses their low bits. XLA sums in blocks too."""
    builder, inner = context.builder, xs[0].shape[len(at) :]
    count, zeros = affine.size(inner), [Registers(builder, (), [builder.constant(0, x.dtype)]) for x in xs]
    totals = [builder.variable(initial.at(())) for initial in initials]
    block = _BLOCK * max(math.isqrt(affine.high(count)) // _BLOCK, 1)

    def add(start: affine.Index, length: affine.Index) -> None:
        parts = [x.view((length,), lambda i: (*at, *affine.unflatten(start + i[0], inner))) for x in xs]
        for total, part in zip(totals, _fold_in_order(context, node, parts, zeros, ())):
            total.set(total.get() + part)

    with builder.loop(count // block) as i:
        add(i * block, block)
    if count % block != 0:
        add(count - count % block, count % block)
    return [total.get() for total in totals]


def _fold(context: Context, node: Node, xs: Sequence[Tensor], initials: Sequence[Tensor], at: Position) -> list[Scalar]:
    is_long = _is_long_sum(context, node, affine.size(xs[0].shape[len(at) :]))
    return (_sum_in_blocks if is_long else _fold_in_order)(context, node, xs, initials, at)


def _fold_unrolled(
    context: Context, node: Node, xs: Sequence[Tensor], initials: Sequence[Tensor], at: Position
) -> list[Scalar]:
    totals = [initial.at(()) for initial in initials]
    for position in np.ndindex(affine.static(xs[0].shape[len(at) :])):
        totals = context.scalars(node.regions[0], [*totals, *(x.at((*at, *position)) for x in xs)])
    return totals


def _fold_in_order(
    context: Context, node: Node, xs: Sequence[Tensor], initials: Sequence[Tensor], at: Position
) -> list[Scalar]:
    builder, (combine,), inner = context.builder, node.regions, xs[0].shape[len(at) :]
    cost = sum(x.cost for x in xs) + 2 * len(combine.nodes)
    count = affine.size(inner)
    if isinstance(count, int) and (count == 1 or count <= builder.tuning.tiny + 1 and count * cost <= 64):
        return _fold_unrolled(context, node, xs, initials, at)
    variables = [builder.variable(initial.at(())) for initial in initials]
    flat = all(x.flat for x in xs) and is_flat(inner, lambda position: affine.flatten((*at, *position), xs[0].shape))
    width = nests.unrolling(builder, cost)
    if width > 1 and cost <= 4 and all(x.dtype.kind == "i" for x in xs):  # the loop would cost more than its terms
        width *= 2
    for batch in nests.positions(builder, inner, flat, width):
        totals = [variable.get() for variable in variables]
        for elements in [[x.at((*at, *position)) for x in xs] for position in batch]:
            totals = context.scalars(combine, totals + elements)
        for variable, total in zip(variables, totals):
            variable.set(total)
    return [variable.get() for variable in variables]


def by_element(context: Context, node: Node) -> Tensor:
    xs, initials = _split(context, node)

    def element(position: Position) -> Scalar:
        return _fold(context, node, xs, initials, position)[0]

    result = Computed(context.builder, node.result.dtype, node.result.shape, element, xs, 100, has_vector_form=False)
    result.in_registers = 0
    return result


def reduce(context: Context, node: Node, straight: bool) -> Sequence[Tensor]:
    builder, shape, (xs, initials) = context.builder, node.result.shape, _split(context, node)
    if straight:
        rows = [_fold_unrolled(context, node, xs, initials, at) for at in np.ndindex(affine.static(shape))]
        return [Registers(builder, shape, column) for column in zip(*rows)]
    if node.result.size == 1:
        return [Registers(builder, shape, [total]) for total in _fold(context, node, xs, initials, (0,) * len(shape))]
    places = [nests.allocate(Tensor(builder, value.dtype, shape)) for value in node.results]
    with nests.step(builder, xs[0].size), nests.loops(builder, shape) as at:
        for place, total in zip(places, _fold(context, node, xs, initials, at)):
            builder.store(place.buffer, place.address(at), total)
    return places


def cumulate(context: Context, node: Node, straight: bool) -> Sequence[Tensor]:
    builder, shape, axis, (xs, initials) = context.builder, node.result.shape, node["dimension"], _split(context, node)
    others = shape[:axis] + shape[axis + 1 :]

    def advance(totals: list[Scalar], outer: Position, count: affine.Index) -> tuple[Position, list[Scalar]]:
        position = (*outer[:axis], shape[axis] - 1 - count if node["reverse"] else count, *outer[axis:])
        return position, context.scalars(node.regions[0], [*totals, *(x.at(position) for x in xs)])

    if straight:
        results = {}
        for outer in np.ndindex(affine.static(others)):
            totals = [initial.at(()) for initial in initials]
            for count in range(affine.high(shape[axis])):
                position, totals = advance(totals, outer, count)
                results[affine.static(position)] = totals
        return [Registers(builder, shape, column) for column in zip(*(results[key] for key in sorted(results)))]
    places = [nests.allocate(x) for x in xs]
    with nests.step(builder, xs[0].size), nests.loops(builder, others) as at:
        variables = [builder.variable(initial.at(())) for initial in initials]
        with builder.loop(shape[axis]) as counter:
            position, totals = advance([variable.get() for variable in variables], at, counter)
            for variable, place, total in zip(variables, places, totals):
                variable.set(total)
                builder.store(place.buffer, place.address(position), total)
    return places
