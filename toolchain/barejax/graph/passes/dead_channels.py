"""Removes the channels between int8 layers that never change, or that nothing reads.

Bounds on each channel go forwards through the layers. A channel whose bounds meet is folded into its readers' biases.
"""

from dataclasses import replace

import numpy as np

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Node, Region, Value
from barejax.graph.layer import Layer
from barejax.graph.rewriting import Rewriter
from barejax.graph.settings import Settings

_IN_A_WORD = 4  # kernels are quickest on a multiple of this many channels
_USUAL_SHIFTS = range(1, 14)  # with which a bias of 32 bits gives any level exactly

Bounds = tuple[np.ndarray, np.ndarray]


def dead_channels(region: Region, settings: Settings) -> Region:
    layers: dict[Node, Layer] = {}
    bounds: dict[Value, Bounds] = {}
    for node in region.walk():
        if node.op == "layer":
            layers[node], bounds[node.result] = _bounded(node["layer"], bounds.get(node.operands[0]))
    if not layers:
        return region
    kept = _kept_channels(region, layers, bounds)

    def pattern(graph: GraphBuilder, node: Node) -> Value | None:
        if (old := rewriter.original) not in layers:
            return None
        assert old is not None
        layer, source = layers[old].only(kept[old.result]), old.operands[0]
        if source in kept and not layer.spread:
            folded = layer.weights.sum((1, 2)) @ np.where(kept[source], 0, bounds[source][0])
            layer = replace(layer, weights=layer.weights[..., kept[source]], bias=layer.bias + folded)
        return layer.apply(graph, node.operands[0])

    rewriter = Rewriter(pattern)
    return rewriter.rebuilt(region)


def _bounded(layer: Layer, operand: Bounds | None) -> tuple[Layer, Bounds]:
    """The layer without the weights of its constant channels, and the bounds of its result."""
    least, greatest = layer.sum_range(operand)
    low, high = layer.result_of(np.stack([least, greatest], 1)).T
    multiplier, shift = _scale_of_constants(layer)
    bias = np.round(np.ldexp(low - layer.zero, 31 + shift) / multiplier).astype(np.int64)
    plain = {"bias": bias, "multiplier": multiplier, "shift": shift}
    numbers = {name: np.where(low < high, getattr(layer, name), number) for name, number in plain.items()}
    layer = replace(layer, weights=layer.weights * (low < high)[:, None, None, None], **numbers)
    if layer.table is None:
        return layer, (low, high)
    reached = layer.table[np.arange(256).clip(low[:, None] + 128, high[:, None] + 128)].astype(np.int64)
    return layer, (reached.min(1), reached.max(1))


def _scale_of_constants(layer: Layer) -> tuple[int, int]:
    """Their own are often extreme. A layer of one scale keeps it, so that its channels can share constants."""
    multiplier, shift = int(layer.multiplier[0]), int(layer.shift[0])
    is_kept = layer.has_one_scale and multiplier >= 1 << 30 and shift in _USUAL_SHIFTS
    return (multiplier, shift) if is_kept else (1 << 30, 8)


def _kept_channels(region: Region, layers: dict[Node, Layer], bounds: dict[Value, Bounds]) -> dict[Value, np.ndarray]:
    """A mask for each layer's result. A depthwise layer shares its operand's."""
    masks: dict[Value, np.ndarray] = {}
    for node, layer in layers.items():
        shared = masks.get(node.operands[0]) if layer.spread == 1 else None
        masks[node.result] = np.full(layer.channels, bool(layer.spread)) if shared is None else shared
    read_whole = [x for inner in region.regions() for x in inner.results]
    read_whole += [x for node in region.walk() if node not in layers or layers[node].spread > 1 for x in node.operands]
    for value in masks.keys() & read_whole:
        masks[value][:] = True
    for node, layer in reversed(layers.items()):
        if layer.spread:
            continue
        mask, source = masks[node.result], node.operands[0]
        mask[np.flatnonzero(~mask)[: -mask.sum() % _IN_A_WORD if mask.any() else _IN_A_WORD]] = True
        if source in masks:
            low, high = bounds[source]
            varies = (low < high) | layer.is_padded & (low != layer.filler)
            masks[source] |= varies & layer.weights[mask].any((0, 1, 2))
    return masks
