"""Choices for int8 layers that take a view of the whole network."""

from dataclasses import replace

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Node, Region, Value
from barejax.graph.layer import Layer, instruction_set
from barejax.graph.rewriting import Rewriter
from barejax.graph.settings import Settings
from barejax.support import affine, dtypes

_LEAST_WINOGRAD_BUDGET = 16 << 10


def layer_forms(region: Region, settings: Settings) -> Region:
    layers: dict[Node | None, Layer] = {node: node["layer"] for node in region.walk() if node.op == "layer"}
    if not layers:
        return region
    _store_unsigned(region, layers)
    _keep_in_place(layers)
    if settings.winograd and instruction_set(settings.target) == "dsp":
        _choose_winograd(layers)

    def pattern(graph: GraphBuilder, node: Node) -> Value | None:
        return layers[rewriter.original].apply(graph, node.operands[0]) if node.op == "layer" else None

    rewriter = Rewriter(pattern)
    return rewriter.rebuilt(region)


def _store_unsigned(region: Region, layers: dict[Node | None, Layer]) -> None:
    """A depthwise kernel leaves out the padding, which must therefore be 0. After a ReLU it is, in uint8."""
    readers = [node for node, layer in layers.items() if node and layer.spread and layer.filler == -128]
    others = {x for node in {*region.walk()} - {*readers} for x in node.operands}
    others.update(x for inner in region.regions() for x in inner.results)
    sources = {node.operands[0] for node in readers if node.operands[0].node in layers} - others
    for source in sources:
        layers[source.node] = layers[source.node].unsigned()
    for node in readers:
        if node.operands[0] in sources:
            layers[node] = replace(layers[node].less(-128), operand_type=dtypes.U8)


def _keep_in_place(layers: dict[Node | None, Layer]) -> None:
    """A depthwise result starts a few rows below its operand. That adds up over a network's largest layers."""
    largest = max(
        affine.high(x.size) * x.dtype.itemsize for node in layers if node for x in node.operands + node.results
    )
    sinking = [node for node, layer in layers.items() if node and layer.can_stay and node.result.size == largest]
    for node in sinking if len(sinking) > 1 else ():
        layers[node] = replace(layers[node], stays=True)


def _gains_from_winograd(layer: Layer) -> bool:
    slides = (layer.rows, layer.columns)
    has_tiles = all((x.size, x.stride, x.dilation, x.count % 2) == (3, 1, 1, 0) and x.count >= 8 for x in slides)
    # Its sums are four times too large. They fit, with up to 1,024 channels of 9 terms.
    return has_tiles and not layer.spread and layer.channels >= 16 and layer.weights.shape[3] in range(16, 1025, 2)


def _choose_winograd(layers: dict[Node | None, Layer]) -> None:
    """Nine bytes of weights become 32. The weights may grow by half in all, first where each is used most often."""
    budget = max(sum(layer.weights.size for layer in layers.values()) // 2, _LEAST_WINOGRAD_BUDGET)
    for node, layer in sorted(layers.items(), key=lambda item: -item[1].rows.count * item[1].columns.count):
        growth = layer.weights.size * 23 // 9
        if growth <= budget and _gains_from_winograd(layer):
            layers[node], budget = replace(layer, winograd=True), budget - growth
