"""Finds the layers of a traced function that can be computed in int8, with what folds into each."""

import math
from dataclasses import dataclass, field

import jax.numpy as jnp
import numpy as np
from jax import core
from jax.extend.core import JaxprEqn

from barejax.transforms.int8.affine import UNBOUNDED, Bounds
from barejax.transforms.int8.trace import Node, Trace, Value

MAX_TERMS = 32768  # so that a sum of products and its bias fit in int32

PRODUCTS = {"conv_general_dilated": "convolution", "dot_general": "dense"}
_KINDS = PRODUCTS | {"add": "add", "sub": "subtract", "reduce_sum": "pool", "reduce_window_sum": "pool"}
_RESHAPES = {"reshape", "squeeze", "broadcast_in_dim", "copy", "convert_element_type"}
_MAXIMA = {"reduce_window_max", "reduce_max"}
_SELECTIONS = _RESHAPES | _MAXIMA | {"transpose", "slice", "rev"}

# The new gain and offset of `gain * x + offset` after an operation with a constant, by the side that x is on.
_FOLDS = {
    ("add", 0): lambda gain, offset, c: (gain, offset + c),
    ("add", 1): lambda gain, offset, c: (gain, offset + c),
    ("sub", 0): lambda gain, offset, c: (gain, offset - c),
    ("sub", 1): lambda gain, offset, c: (-gain, c - offset),
    ("mul", 0): lambda gain, offset, c: (gain * c, offset * c),
    ("mul", 1): lambda gain, offset, c: (gain * c, offset * c),
    ("div", 0): lambda gain, offset, c: (gain / c, offset / c),
}


@dataclass(eq=False)
class Layer:
    """moves(clip(gain * head(inputs) + offset, bounds)), with a gain and an offset for each channel."""

    nodes: list[Node]  # the head, and what folds into it
    inputs: list[Value]
    channel_shape: tuple[int, ...] = ()  # broadcasts against the head's result
    weights: Value | None = None
    summed_axes: tuple[int, ...] = ()  # of the weights
    gain: np.ndarray = field(default_factory=lambda: np.ones(1))
    offset: np.ndarray = field(default_factory=lambda: np.zeros(1))
    bounds: Bounds = UNBOUNDED
    moves: list[Node] = field(default_factory=list)

    @property
    def head(self) -> Node:
        return self.nodes[0]

    @property
    def kind(self) -> str:
        return _KINDS[self.head.name]

    @property
    def output(self) -> Value:
        return self.nodes[-1].outputs[0]


@dataclass(frozen=True)
class Plan:
    trace: Trace
    layers: list[Layer]
    wanted_as_int8: set[Value]
    float_products: list[Node]  # the products that stay in float, and the loops and branches that hold any


def plan_layers(trace: Trace) -> Plan:
    # Forwards: what could be int8. A sum is worth it only if it follows a product.
    candidates: dict[Node, Layer] = {}
    could_be_int8: set[Value] = set()
    folded: set[Node] = set()
    for node in trace.nodes:
        if node in folded:
            continue
        if layer := _product(node) or _sum(node, could_be_int8):
            _extend(layer)
            folded.update(layer.nodes)
            candidates[layer.nodes[-1]] = layer
            could_be_int8.add(layer.output)
        elif kept_operand(node) in could_be_int8:
            could_be_int8.add(node.outputs[0])

    # Backwards: what has to be. Results that only float operations read are not rounded to int8 on the way.
    layers: list[Layer] = []
    wanted: set[Value] = set()
    for node in reversed(trace.nodes):
        if (layer := candidates.get(node)) and (layer.weights or layer.output in wanted):
            layers.append(layer)
            wanted.update(layer.inputs)
        elif (operand := kept_operand(node)) and node.outputs[0] in wanted:
            wanted.add(operand)
    heads = {layer.head for layer in layers}
    left = [n for n in trace.nodes if n not in heads and _holds_product(n.equation) and not _is_constant(n)]
    return Plan(trace, layers[::-1], wanted, left)


def kept_operand(node: Node) -> Value | None:
    """The operand whose scale the result can keep, because the node only selects elements or clips them."""
    if not _is_float(node):
        return None
    if node.name in _SELECTIONS and node.inputs[0].aval.dtype == node.outputs[0].aval.dtype:
        return node.inputs[0]
    if node.name == "pad" and _scalar(node.inputs[1]) == 0:
        return node.inputs[0]
    return next(value for value in node.inputs if not value.is_constant) if clip_bounds(node) else None


def clip_bounds(node: Node) -> Bounds | None:
    """The range to which the node clips one operand, if that range holds 0."""
    varying = [value for value in node.inputs if not value.is_constant]
    if node.name not in ("max", "min", "clamp") or len(varying) != 1:
        return None
    if varying[0].aval.shape != node.outputs[0].aval.shape or (node.name == "clamp" and node.inputs[1].is_constant):
        return None
    limits = [_scalar(value) for value in node.inputs if value.is_constant]
    low, high = {"max": [*limits, math.inf], "min": [-math.inf, *limits], "clamp": limits}[node.name]
    return (low, high) if low <= 0 <= high else None


def _scalar(value: Value) -> float:
    """The one number that fills a constant, or else NaN."""
    distinct = np.unique(value.numbers() if value.is_constant else [])
    return float(distinct[0]) if len(distinct) == 1 else math.nan


def _is_float(node: Node) -> bool:
    return bool(node.outputs) and all(
        jnp.issubdtype(value.aval.dtype, jnp.floating) and value.aval.size for value in node.inputs + node.outputs
    )


def _is_constant(node: Node) -> bool:
    return all(value.is_constant for value in node.inputs)


def _holds_product(equation: JaxprEqn) -> bool:
    inner = (e for jaxpr in core.jaxprs_in_params(equation.params) for e in jaxpr.eqns)
    return equation.primitive.name in PRODUCTS or any(map(_holds_product, inner))


def _product(node: Node) -> Layer | None:
    if node.name not in PRODUCTS or not _is_float(node) or node.inputs[0].is_constant == node.inputs[1].is_constant:
        return None
    side = int(node.inputs[1].is_constant)
    weights, rank = node.inputs[side], node.outputs[0].aval.ndim
    shape, numbers = weights.aval.shape, node.params["dimension_numbers"]
    if node.name == "dot_general":
        if numbers[1][0]:  # batch dimensions
            return None
        summed = tuple(numbers[0][side])
        free = tuple(length for axis, length in enumerate(shape) if axis not in summed)
        channel_shape = free if side else free + (1,) * (rank - len(free))
    else:
        if not side or node.params["batch_group_count"] != 1:
            return None
        summed = tuple(numbers.rhs_spec[1:])
        channel_shape = (shape[numbers.rhs_spec[0]],) + (1,) * (rank - 1 - numbers.out_spec[1])
    if math.prod(shape[axis] for axis in summed) > MAX_TERMS or not np.isfinite(weights.numbers()).all():
        return None
    channels = math.prod(channel_shape)
    return Layer([node], [node.inputs[1 - side]], channel_shape, weights, summed, np.ones(channels), np.zeros(channels))


def _sum(node: Node, could_be_int8: set[Value]) -> Layer | None:
    if node.name not in _KINDS or node.name in PRODUCTS or not could_be_int8.intersection(node.inputs):
        return None
    if any(value.is_constant or value.aval.size >= 2**23 for value in node.inputs):
        return None
    return Layer([node], list(node.inputs))


def _extend(layer: Layer) -> None:
    """Folds in the chain after the head: bias and batch normalisation, then clips, with reshapes anywhere."""
    channels: np.ndarray | None  # the channel of each element, for as long as the chain is linear
    channels = np.broadcast_to(np.arange(len(layer.gain)).reshape(layer.channel_shape), layer.output.aval.shape)
    while len(layer.output.users) == 1 and (node := layer.output.users[0]) and _is_float(node):
        result = node.outputs[0].aval
        is_kept = kept_operand(node) is layer.output
        if bounds := clip_bounds(node):
            layer.bounds, channels = (max(bounds[0], layer.bounds[0]), min(bounds[1], layer.bounds[1])), None
        elif is_kept and node.name in _MAXIMA:
            channels = None
        elif is_kept and node.name == "transpose":
            channels = None if channels is None else channels.transpose(node.params["permutation"])
        elif is_kept and node.name in _RESHAPES and result.size == layer.output.aval.size:
            is_plain = node.name != "reshape" or node.params["dimensions"] is None
            channels = channels.reshape(result.shape) if channels is not None and is_plain else None
        elif channels is None or not _fold(layer, node, channels):
            return
        if is_kept and not bounds:
            layer.moves.append(node)
        layer.nodes.append(node)


def _fold(layer: Layer, node: Node, channels: np.ndarray) -> bool:
    side = node.inputs.index(layer.output)
    fold = _FOLDS.get((node.name, side))
    if not fold or not node.inputs[1 - side].is_constant or node.outputs[0].aval.shape != channels.shape:
        return False
    constant = np.broadcast_to(node.inputs[1 - side].numbers(), channels.shape)
    by_channel = np.zeros(len(layer.gain))
    by_channel[channels] = constant
    with np.errstate(all="ignore"):
        gain, offset = fold(layer.gain, layer.offset, by_channel)
    if not np.array_equal(by_channel[channels], constant) or not np.isfinite([gain, offset]).all():
        return False
    if not layer.weights and (gain[0] <= 0 or offset[0]):
        return False
    layer.gain, layer.offset = gain, offset
    return True
