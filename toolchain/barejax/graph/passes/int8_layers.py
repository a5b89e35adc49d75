"""Makes one `layer` of an int8 product and its requantisation, for the cores that have kernels for it."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Node, Region, Value, apply_map, axes, axis_symbols
from barejax.graph.layer import Layer
from barejax.graph.rewriting import Rewriter
from barejax.graph.settings import Settings
from barejax.graph.windows import find_windows
from barejax.support import affine, dtypes
from barejax.support.affine import Index

_MOST_TERMS = 8192  # in a sum: a kernel keeps them all in RAM
_MOST_DEPTHWISE_TAPS = 100  # each is code of its own


def int8_layers(region: Region, settings: Settings) -> Region:
    if not settings.kernels or settings.target.architecture not in ("arm", "riscv"):
        return region
    if not any(node.op == "rounding_shift" for node in region.walk()):
        return region
    uses = Counter(x for node in region.walk() for x in node.operands)
    uses.update(x for inner in region.regions() for x in inner.results)
    types = (dtypes.I8, dtypes.I16) if settings.target.kernel == "dsp" else (dtypes.I8,)

    def pattern(graph: GraphBuilder, node: Node) -> Value | None:
        narrows = node.op == "convert" and node.operands[0].dtype == dtypes.I32 and node.result.dtype in types
        if not narrows or not rewriter.original or not affine.is_static(node.result.shape):
            return None
        return _layer(rewriter, _Trail(graph, rewriter.original.operands[0], uses), node.result.dtype, settings)

    rewriter = Rewriter(pattern)
    return rewriter.rebuilt(region)


class _Trail:
    """Follows a value back through rearrangements and operations with constants, while nothing else reads it."""

    def __init__(self, graph: GraphBuilder, value: Value, uses: Mapping[Value, int]) -> None:
        self._graph, self._value, self._uses = graph, value, uses
        self.shape = affine.static(value.shape)
        self.position: tuple[Index, ...] = axes(self.shape)
        self._grid = dict(zip(axis_symbols(self.shape), np.ix_(*map(np.arange, self.shape))))

    def spread_out(self, index: Index) -> np.ndarray:
        return affine.evaluate(index, self._grid)

    def next(self, *ops: str) -> Node | None:
        """The operation that made the value, if it is one of these."""
        while (node := self._value.node) and self._uses[self._value] == 1:
            if node.op != "view" or node.operands[0].size != node.result.size:
                return node if node.op in ops else None
            self.position, self._value = apply_map(node["index"], node.result.shape, self.position), node.operands[0]
        return None

    def take(self, *ops: str) -> tuple[Node, np.ndarray] | None:
        """Steps over such an operation, and gives its constant for each element of the value that was first."""
        node = self.next(*ops)
        constant = node and self._graph.known(node.operands[1]).constant
        if node is None or constant is None:
            return None
        self._value = node.operands[0]
        index = [self.spread_out(part) if step else 0 for part, step in zip(self.position, constant.strides)]
        return node, np.asarray(constant[tuple(index)], np.int64)


def _clamp_and_zero(trail: _Trail, dtype: np.dtype) -> tuple[tuple[int, int], int] | None:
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
    """Below a few results, gathering the terms costs more than the routine saves."""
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


def _layer(graph: Rewriter, trail: _Trail, dtype: np.dtype, settings: Settings) -> Value | None:
    ending = _clamp_and_zero(trail, dtype)
    shift, scale = trail.take("rounding_shift"), trail.take("high_multiply")
    bias = np.zeros((), np.int64)
    while addition := trail.take("add"):
        bias = bias + addition[1]
    product = trail.next("contract")
    if not (
        ending and shift and scale and scale[0]["normalized"] and product and _is_worth_a_kernel(product, settings)
    ):
        return None
    if not (windows := find_windows(product)):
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
