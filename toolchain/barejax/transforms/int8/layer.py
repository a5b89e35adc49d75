"""A group of primitives that is computed in integers as one, and what may follow its head within it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from barejax.transforms.inliner import Node, Value
from barejax.transforms.int8.affine import UNBOUNDED, Bounds, simplest
from barejax.transforms.int8.calibration import RESHAPES, Range

MOST_DWARFED = 64  # a term that is this much smaller than its sum would be rounded away

_MAXIMA = {"reduce_window_max", "reduce_max"}
_SELECTIONS = RESHAPES | _MAXIMA | {"transpose", "slice", "split", "rev", "dynamic_slice"}

# The new gain and offset of `gain * x + offset` after an operation with a constant, by the side that x is on.
_FOLDS = {
    ("add", 0): lambda gain, offset, c: (gain, offset + c),
    ("add", 1): lambda gain, offset, c: (gain, offset + c),
    ("sub", 0): lambda gain, offset, c: (gain, offset - c),
    ("sub", 1): lambda gain, offset, c: (-gain, c - offset),
    ("mul", 0): lambda gain, offset, c: (gain * c, offset * c),
    ("mul", 1): lambda gain, offset, c: (gain * c, offset * c),
    ("div", 0): lambda gain, offset, c: (gain / c, offset / c),
    ("neg", 0): lambda gain, offset, c: (-gain, -offset),
}


@dataclass(eq=False)
class Layer:
    """moves(clip(gain * head(inputs) + offset, bounds)). Gain and offset broadcast against the head's result."""

    kind: str
    head: Node
    inputs: list[Value]
    nodes: list[Node]  # all that it replaces, in order
    channel_shape: tuple[int, ...] = ()  # the gain and the offset may vary only as an array of this shape does
    weights: Value | None = None
    summed_axes: tuple[int, ...] = ()  # of the weights
    gain: np.ndarray = field(default_factory=lambda: np.ones(()))
    offset: np.ndarray = field(default_factory=lambda: np.zeros(()))
    bounds: Bounds = UNBOUNDED
    moves: list[Node] = field(default_factory=list)

    @property
    def output(self) -> Value:
        return self.nodes[-1].outputs[0]


def varying(node: Node) -> list[Value]:
    return [value for value in node.inputs if not value.is_constant]


def scalar(value: Value) -> float:
    """The one number that fills a constant, or else NaN."""
    distinct = np.unique(value.numbers() if value.is_constant else [])
    return float(distinct[0]) if len(distinct) == 1 else math.nan


def is_float(node: Node) -> bool:
    return bool(node.outputs) and all(value.is_float and value.aval.size for value in node.inputs + node.outputs)


def is_affine(node: Node) -> bool:
    """Whether the node scales or shifts one activation by a constant, and keeps its shape."""
    operands = varying(node)
    is_fold = len(operands) == 1 and (node.name, node.inputs.index(operands[0])) in _FOLDS
    return is_fold and is_float(node) and operands[0].shape == node.outputs[0].shape


def kept_operand(node: Node) -> Value | None:
    """The operand whose scale the results can keep, because the node only selects elements or clips them."""
    if not node.inputs or not node.outputs or not all(x.is_float and x.aval.size for x in node.outputs):
        return None
    if node.name in _SELECTIONS and node.inputs[0].dtype == node.outputs[0].dtype and not node.inputs[0].is_constant:
        return node.inputs[0]
    if node.name == "pad" and scalar(node.inputs[1]) == 0:
        return node.inputs[0]
    return varying(node)[0] if clip_bounds(node) else None


def clip_bounds(node: Node) -> Bounds | None:
    """The range to which the node clips one operand, if that range holds 0."""
    if node.name not in ("max", "min", "clamp") or len(varying(node)) != 1:
        return None
    if varying(node)[0].shape != node.outputs[0].shape or (node.name == "clamp" and node.inputs[1].is_constant):
        return None
    limits = [scalar(value) for value in node.inputs if value.is_constant]
    low, high = {"max": [*limits, math.inf], "min": [-math.inf, *limits], "clamp": limits}[node.name]
    return (low, high) if low <= 0 <= high else None


def extend(layer: Layer, ranges: Mapping[Value, Range], taken: set[Node]) -> None:
    """Folds in the chain after the head: bias and batch normalisation, then clips, with reshapes anywhere."""
    channels: np.ndarray | None  # the channel of each element, for as long as the chain is linear
    channels = np.arange(math.prod(layer.channel_shape)).reshape(layer.channel_shape)
    channels = np.broadcast_to(channels, layer.output.shape)
    while len(layer.output.users) == 1 and (node := layer.output.users[0]) and is_float(node):
        if (
            node in taken
            or len(node.outputs) != 1
            or node.outputs[0] not in ranges
            or not _are_siblings(layer.head, node)
        ):
            return
        result, is_kept = node.outputs[0], kept_operand(node) is layer.output
        if bounds := clip_bounds(node):
            layer.bounds, channels = (max(bounds[0], layer.bounds[0]), min(bounds[1], layer.bounds[1])), None
        elif is_kept and node.name in _MAXIMA:
            channels = None
        elif is_kept and node.name == "transpose":
            channels = None if channels is None else channels.transpose(node.params["permutation"])
        elif is_kept and node.name in RESHAPES and result.aval.size == layer.output.aval.size:
            is_plain = node.name != "reshape" or node.params["dimensions"] is None
            channels = channels.reshape(result.shape) if channels is not None and is_plain else None
        elif channels is None or not is_affine(node) or not fold(layer, node, channels, ranges):
            return
        if is_kept and not bounds:
            layer.moves.append(node)
        layer.nodes.append(node)


def _are_siblings(first: Node, second: Node) -> bool:
    """Whether they are inside the same loops and branches."""
    outer = [[id(x) for x in node.callers if x.primitive.name in ("scan", "while", "cond")] for node in (first, second)]
    return outer[0] == outer[1]


def fold(layer: Layer, node: Node, channels: np.ndarray, ranges: Mapping[Value, Range]) -> bool:
    (operand,) = varying(node)
    side = node.inputs.index(operand)
    constant = np.broadcast_to(node.inputs[1 - side].numbers() if len(node.inputs) == 2 else 0.0, channels.shape)
    by_channel = np.zeros(math.prod(layer.channel_shape))
    by_channel[channels] = constant
    with np.errstate(all="ignore"):
        gain, offset = _FOLDS[node.name, side](layer.gain, layer.offset, by_channel.reshape(layer.channel_shape))
    if not np.array_equal(by_channel[channels], constant) or not np.isfinite(gain + offset).all():
        return False
    if (
        not layer.weights
        and node.name in ("add", "sub")
        and abs(constant).max() > MOST_DWARFED * ranges[operand].largest
    ):
        return False  # such as the mask of attention
    if layer.kind in ("pool", "product") and (np.any(gain <= 0) or np.any(offset)):
        return False
    layer.gain, layer.offset = simplest(np.asarray(gain)), simplest(np.asarray(offset))
    return True
