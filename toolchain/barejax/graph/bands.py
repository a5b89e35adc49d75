"""Computes a few rows of a value, from a few rows of the stored tensors that it is made of."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace

import numpy as np

from barejax.graph.builder import GraphBuilder
from barejax.graph.chain import Window
from barejax.graph.ir import Node, Value, axes, axis_symbols
from barejax.support import affine
from barejax.support.affine import Affine, Index, Shape

Read = tuple[Value, Window]


class NotByRows(Exception):
    """A row of the value needs more than neighbouring rows of its operands."""


def with_rows(shape: Shape, axis: int, rows: Index) -> Shape:
    return (*shape[:axis], rows, *shape[axis + 1 :])


def _space(node: Node) -> Shape:
    return (*node.result.shape, *node.attributes.get("reduced", ()))


def _along(node: Node, index: Sequence[Index], axis: int) -> Window | None:
    """What a row reads through an index, or None if every row reads the same."""
    row = axis_symbols(_space(node))[axis]
    moving = [(d, part) for d, part in enumerate(index) if row in affine.symbols(part)]
    if not moving:
        return None
    (dimension, part), *others = moving
    stride = affine.coefficient(part, row)
    if others or stride is None or stride < 0 or dimension in node.attributes.get("dimensions", ()):
        raise NotByRows
    assert isinstance(part, Affine)
    rest = Affine({atom: k for atom, k in part.terms.items() if atom is not row}, part.constant)
    return Window(dimension, stride, rest.low, rest.high, node.attributes.get("filler"))


def _windows(node: Node, axis: int) -> list[Window | None]:
    """For each operand, what one row of the result reads. None stands for all of it."""
    same = Window(axis)
    if len(node.results) > 1 or not all(affine.is_static(x.shape) for x in (*node.operands, node.result)):
        raise NotByRows
    if node.is_elementwise or node.op == "concatenate" and node["dimension"] != axis:
        return [same] * len(node.operands)
    if node.op in ("view", "gather"):
        return [_along(node, node["index"], axis), *[same] * (len(node.operands) - 1)]
    if node.op == "contract":
        return [_along(node, node["lhs"], axis), (rhs := _along(node, node["rhs"], axis)) and rhs._replace(filler=None)]
    if node.op == "reduce" and not node.regions[0].captures:
        return [same, None]
    if node.op == "pad" and not node["interior"][axis] and (filler := node.operands[1].uniform) is not None:
        return [Window(axis, 1, -node["low"][axis], -node["low"][axis], filler), None]
    if node.op == "layer" and axis < 3:
        layer = node["layer"]
        slide = (None, layer.rows, layer.columns)[axis]
        return [
            Window(axis, slide.stride, -slide.before, slide.span - 1 - slide.before, layer.filler) if slide else same
        ]
    raise NotByRows


def _operand_reads(node: Node, wanted: Window) -> list[Window | None]:
    found: list[Window | None] = []
    count = affine.high(node.result.shape[wanted.axis])
    for operand, inner in zip(node.operands, _windows(node, wanted.axis)):
        if (
            inner
            and inner.low >= 0
            and (count - 1) * inner.stride + inner.high < affine.high(operand.shape[inner.axis])
        ):
            inner = inner._replace(filler=None)
        if wanted.filler is not None:  # the padding of a result must come from that of its operand
            is_same = node.op == "view" or node.op == "convert" and np.can_cast(operand.dtype, node.result.dtype)
            holds = is_same and np.array(wanted.filler).astype(operand.dtype) == wanted.filler
            if not holds or not inner or inner[1:] != (1, 0, 0, None) or operand.shape[inner.axis] != count:
                raise NotByRows
            inner = inner._replace(filler=wanted.filler)
        found.append(inner and wanted.then(inner))
    return found


def _repeats_a_row(value: Value, window: Window) -> bool:
    return value.constant is not None and value.constant.strides[window.axis] == 0 and window.filler is None


def reads(root: Value, axis: int, stored: Container[Value]) -> tuple[list[Read], set[Value]]:
    """The windows of stored tensors that a row of `root` reads, and the values that it reads whole."""
    found: dict[Read, None] = {}
    whole: set[Value] = set()
    seen, pending = set(), [(root, Window(axis))]
    while pending:
        read = value, window = pending.pop()
        if read in seen or _repeats_a_row(value, window):
            continue
        seen.add(read)
        if value.node is None or value in stored and value is not root:
            found[read] = None
            continue
        for operand, inner in zip(value.node.operands, _operand_reads(value.node, window)):
            if inner:
                pending.append((operand, inner))
            else:
                whole.add(operand)
    return list(found), whole


def band(graph: GraphBuilder, read: Read, made: dict[Read, Value], outer: Callable[[Value], Value]) -> Value:
    """`made` starts with what `reads` gave. `outer` gives a value that is read whole."""
    if read not in made:
        value, window = read
        shape = with_rows(value.shape, window.axis, window.rows)
        if value.node is None:
            assert value.constant is not None
            return graph.constant(np.broadcast_to(np.take(value.constant, [0], window.axis), affine.static(shape)))
        node, inners = value.node, _operand_reads(value.node, window)
        operands = [band(graph, (x, w), made, outer) if w else outer(x) for x, w in zip(node.operands, inners)]
        graph.location = node.location
        made[read] = _for_rows(graph, node, operands, window.axis, shape)
    return made[read]


def _for_rows(graph: GraphBuilder, node: Node, operands: list[Value], axis: int, shape: Shape) -> Value:
    attributes, windows = dict(node.attributes), _windows(node, axis)
    row = {axis_symbols(_space(node))[axis]: axes(with_rows(_space(node), axis, affine.high(shape[axis])))[axis]}
    for name, window in zip(("lhs", "rhs") if node.op == "contract" else ("index",), windows):
        if name in attributes and window:
            part = attributes[name][window.axis]
            moved = affine.substitute(Affine(part.terms, part.constant - window.low), row)
            attributes[name] = (*attributes[name][: window.axis], moved, *attributes[name][window.axis + 1 :])
    if node.op == "view":
        return graph.view(operands[0], shape, attributes["index"])
    if node.op == "pad":
        attributes["low"] = with_rows(node["low"], axis, 0)
        if operands[0].shape == shape:
            return operands[0]
    if node.op == "layer":
        layer, name = replace(node["layer"], winograd=False), ("", "rows", "columns")[axis]
        if name:
            slide = replace(getattr(layer, name), length=operands[0].shape[axis], count=shape[axis], before=0)
            layer = replace(layer, **{name: slide})
        attributes["layer"] = layer
    return graph.node(node.op, operands, [(node.result.dtype, shape)], node.regions, **attributes)[0]
