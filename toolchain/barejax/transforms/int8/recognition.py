"""Finds the groups of primitives in a traced function that could be computed in integers."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from barejax.transforms.inliner import Node, Value
from barejax.transforms.int8.calibration import Range
from barejax.transforms.int8.layer import MOST_DWARFED, Layer, extend, fold, is_affine, is_float, varying
from barejax.transforms.int8.tables import Table, table_ending_at

MAX_TERMS = 32768  # so that a sum of products and its bias fit in int32

PRODUCTS = {"conv_general_dilated": "convolution", "dot_general": "dense"}
_PAIRS = {"add": "add", "add_any": "add", "sub": "subtract", "mul": "multiply"}


def weighted_layer(node: Node) -> Layer | None:
    if node.name not in PRODUCTS or not is_float(node) or len(varying(node)) != 1:
        return None
    side = int(node.inputs[1].is_constant)
    weights, rank = node.inputs[side], node.outputs[0].aval.ndim
    shape, numbers = weights.shape, node.params["dimension_numbers"]
    if node.name == "dot_general":
        if numbers[1][0]:  # batch dimensions
            return None
        summed = tuple(numbers[0][side])
        free = tuple(length for axis, length in enumerate(shape) if axis not in summed)
        channels = (1,) * (rank - len(free)) + free if side else free + (1,) * (rank - len(free))
    else:
        if not side or node.params["batch_group_count"] != 1:
            return None
        summed = tuple(numbers.rhs_spec[1:])
        channels = tuple(shape[numbers.rhs_spec[0]] if axis == numbers.out_spec[1] else 1 for axis in range(rank))
    if math.prod(shape[axis] for axis in summed) > MAX_TERMS or not np.isfinite(weights.numbers()).all():
        return None
    return Layer(PRODUCTS[node.name], node, varying(node), [node], channels, weights, summed)


def _squares(node: Node) -> Layer | None:
    """A sum of squares, which is what the normalisations start from."""
    square = node.inputs[0].producer if node.name == "reduce_sum" and is_float(node) else None
    if not square or len(square.outputs[0].users) != 1:
        return None
    if square.name == "square" or square.name == "integer_pow" and square.params["y"] == 2:
        return Layer("variance", node, square.inputs, [square, node])
    is_square = square.name == "mul" and square.inputs[0] is square.inputs[1]
    return Layer("variance", node, square.inputs[:1], [square, node]) if is_square else None


def _factors(layer: Layer) -> None:
    """x * (statistic * weights), as layer norms write it, has the weights as its gain."""
    for i, operand in enumerate(layer.inputs):
        node = operand.producer
        if node and node.name == "mul" and len(operand.users) == 1 and len(varying(node)) == 1:
            (inner,), (gain,) = varying(node), (x.numbers() for x in node.inputs if x.is_constant)
            if inner.aval.size < operand.aval.size and np.isfinite(gain).all():
                layer.inputs[i], layer.gain = inner, layer.gain * gain
                layer.nodes.insert(0, node)


def _terms(node: Node) -> int:
    return (
        node.inputs[0].aval.size // node.outputs[0].aval.size
        if node.name == "reduce_sum"
        else (math.prod(node.params["window_dimensions"]))
    )


def _other_layer(node: Node, ranges: Mapping[Value, Range]) -> Layer | None:
    if not is_float(node) or not all(value in ranges for value in varying(node) + node.outputs):
        return None
    shape, operands = node.outputs[0].shape, varying(node)
    if node.name in ("reduce_sum", "reduce_window_sum") and _terms(node) < 2**15:
        return Layer("pool", node, operands, [node])
    if node.name == "concatenate":
        return Layer("concatenate", node, list(node.inputs), [node])
    if is_affine(node):
        layer = Layer("scale", node, operands, [node], shape)
        return layer if fold(layer, node, np.arange(math.prod(shape)).reshape(shape), ranges) else None
    if len(operands) != 2:
        return None
    if node.name == "dot_general":
        terms = math.prod(operands[0].shape[axis] for axis in node.params["dimension_numbers"][0][0])
        return Layer("product", node, operands, [node]) if terms <= MAX_TERMS else None
    if node.name not in _PAIRS:
        return None
    layer = Layer(_PAIRS[node.name], node, operands, [node], shape)
    if layer.kind == "multiply":
        _factors(layer)
        return layer
    smaller, larger = sorted(ranges[value].largest for value in operands)
    return None if 0 < smaller < larger / MOST_DWARFED else layer


def find_layers(nodes: Sequence[Node], ranges: Mapping[Value, Range]) -> tuple[list[Layer], dict[Layer, Table]]:
    """In the order of their last nodes. `ranges` has only the tensors that are finite."""
    layers: list[Layer] = []
    tables: dict[Layer, Table] = {}
    taken: set[Node] = set()

    def add(layer: Layer | None) -> None:
        if layer and all(value in ranges or value.is_constant for value in (*layer.inputs, layer.output)):
            if layer.kind not in ("table", "variance", "concatenate"):
                extend(layer, ranges, taken)
            taken.update(layer.nodes)
            layers.append(layer)

    for node in nodes:
        add(weighted_layer(node) or _squares(node))
    for node in reversed(nodes):
        if node not in taken and (layer := table_ending_at(node, taken, ranges)):
            tables[layer] = Table(layer, ranges[layer.inputs[0]])
            add(layer if tables[layer].is_accurate else None)
    for node in nodes:
        if node not in taken:
            add(_other_layer(node, ranges))
    order = {node: position for position, node in enumerate(nodes)}
    return sorted(layers, key=lambda layer: order[layer.nodes[-1]]), tables
