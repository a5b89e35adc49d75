"""Makes one `layer` of an int8 product and its requantisation, for the cores that have kernels for it."""

from dataclasses import replace

import numpy as np

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Node, Region, Value
from barejax.graph.layer import Layer, instruction_set
from barejax.graph.passes.dead_channels import dead_channels
from barejax.graph.rewriting import Rewriter
from barejax.graph.settings import Settings
from barejax.graph.trail import Trail, count_uses
from barejax.graph.windows import find_windows
from barejax.support import affine, dtypes

_FEWEST_TERMS = 100  # below this, the settings ask for small code
_ROUTINE_BYTES = 500
_ON_NUMBERS = {"add": np.add, "minimum": np.minimum, "maximum": np.maximum}
_MOST_TERMS = 8192  # in a sum: a kernel keeps them all in RAM
_MOST_DEPTHWISE_TAPS = 64  # each is code of its own, which a branch of the Cortex-M0 must cross


def int8_layers(region: Region, settings: Settings) -> Region:
    if not settings.kernels or not instruction_set(settings.target):
        return region
    if not region.has("rounding_shift"):
        return region
    uses = count_uses(region)
    types = (dtypes.I8, dtypes.I16) if instruction_set(settings.target) == "dsp" else (dtypes.I8,)

    def pattern(graph: GraphBuilder, node: Node) -> Value | None:
        narrows = node.op == "convert" and node.operands[0].dtype == dtypes.I32 and node.result.dtype in types
        if not narrows or not rewriter.original or not affine.is_static(node.result.shape):
            return None
        return _layer(rewriter, Trail(graph, rewriter.original.operands[0], uses), node.result.dtype, settings)

    rewriter = Rewriter(pattern)
    layered = _with_tables(rewriter.rebuilt(region))
    wants_least_flash = not settings.for_speed and settings.straight_terms < _FEWEST_TERMS
    return region if wants_least_flash and not _saves_flash(layered, settings) else layered


def _saves_flash(region: Region, settings: Settings) -> bool:
    """Routines take more flash than the general kernels, unless they leave enough dead channels out."""
    before, after = (
        [x["layer"] for x in y.walk() if x.op == "layer"] for y in (region, dead_channels(region, settings))
    )
    return sum(x.weights.size for x in before) > sum(x.weights.size + 12 * x.channels + _ROUTINE_BYTES for x in after)


def _clamp_and_zero(trail: Trail, dtype: np.dtype) -> tuple[tuple[int, int], int] | None:
    limits, zero, clamps = np.array(dtypes.limits(dtypes.I32)), 0, []
    while clamp := trail.take("minimum", "maximum"):
        clamps.append(clamp)
    for node, bound in reversed(clamps):
        limits = (np.minimum if node.op == "minimum" else np.maximum)(limits, bound.flat[0])
    if addition := trail.take("add"):
        clamps.append(addition)
        zero = int(addition[1].flat[0])
    is_uniform = all(np.ptp(numbers) == 0 for _, numbers in clamps)
    (low, high), (least, greatest) = map(int, limits), dtypes.limits(dtype)
    return ((low, high), zero) if is_uniform and least <= low < high <= greatest else None


def _is_worth_a_kernel(node: Node, settings: Settings) -> bool:
    """For one result, or a few terms in all, gathering them costs more than the routine saves."""
    x, weights = node.operands
    is_static = affine.is_static((*node.result.shape, *node["reduced"], *x.shape))
    if weights.constant is None or not x.dtype == weights.dtype == dtypes.I8 or not is_static:
        return False
    results, terms = affine.high(node.result.size), affine.high(affine.size(node["reduced"]))
    return results > 1 and results * terms > settings.small and terms <= _MOST_TERMS


def _has_a_kernel(layer: Layer) -> bool:
    """The kernels take it that no sum wraps round, on the way through the rounding either."""
    largest = np.abs(np.array(layer.sum_range()) + layer.bias).max(0)
    if np.any(largest >= np.where(layer.shift > 2, 2**31, 2**30)) or abs(layer.zero) > 128:
        return False
    return not layer.spread or layer.weights[0].size <= _MOST_DEPTHWISE_TAPS and layer.dtype == dtypes.I8


def _layer(graph: Rewriter, trail: Trail, dtype: np.dtype, settings: Settings) -> Value | None:
    ending = _clamp_and_zero(trail, dtype)
    shift, scale = trail.take("rounding_shift"), trail.take("high_multiply")
    bias: np.ndarray = np.zeros((), np.int64)
    while addition := trail.take("add"):
        bias = bias + addition[1]
    product = trail.next("contract")
    if not (ending and shift and scale and scale[0]["normalized"] and product):
        return None
    if not _is_worth_a_kernel(product, settings) or not (windows := find_windows(product)):
        return None
    weights, position = windows.weights(), windows.position(trail.position)
    channel, by_channel = trail.spread_out(position[3]), []
    for numbers in (bias.astype(np.int32), scale[1], shift[1] + 1):
        places, numbers = np.broadcast_arrays(channel, numbers)
        by_channel.append(np.full(len(weights), numbers.flat[0], np.int64))
        by_channel[-1][places] = numbers
        if not np.array_equal(by_channel[-1][places], numbers):
            return None
    limits, zero = ending[0], ending[1] + shift[0]["offset"]
    slides, (bias, multiplier, bits) = (windows.rows.slide, windows.columns.slide), by_channel
    layer = Layer(
        *slides, weights, windows.spread, product["filler"] or 0, bias, multiplier, bits, zero, limits, dtype=dtype
    )
    if not _has_a_kernel(layer):
        return None
    graph.location = product.location
    return graph.view(layer.apply(graph, windows.operand(graph, graph.new(product.operands[0]))), trail.shape, position)


def _with_tables(region: Region) -> Region:
    """An activation that is a table becomes part of the layer before it."""
    uses = count_uses(region)

    def pattern(graph: GraphBuilder, node: Node) -> Value | None:
        if node.op != "gather" or not rewriter.original or not affine.is_static(node.result.shape):
            return None
        table = node.operands[0].constant
        if table is None or table.dtype != dtypes.I8 or table.ndim != 1 or node["index"] != (0,):
            return None
        trail, steps = Trail(graph, rewriter.original.operands[1], uses), []
        while step := trail.take(*_ON_NUMBERS):
            steps.append(step)
        widening = trail.step_over("convert")
        source = trail.next("layer") if widening and widening.result.dtype == dtypes.I32 else None
        if not source or source.result.dtype != dtypes.I8 or source["layer"].table is not None:
            return None
        index = np.arange(-128, 128, dtype=np.int32)
        for operation, numbers in reversed(steps):
            index = _ON_NUMBERS[operation.op](index, np.int32(numbers.flat[0]))
        if any(np.ptp(numbers) for _, numbers in steps):
            return None
        graph.location, layer = source.location, replace(source["layer"], table=table.take(index, mode="clip"))
        return graph.view(layer.apply(graph, rewriter.new(source.operands[0])), trail.shape, trail.position)

    rewriter = Rewriter(pattern)
    return rewriter.rebuilt(region)
