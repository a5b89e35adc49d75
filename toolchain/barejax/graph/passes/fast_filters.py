"""Two levels of the fast FIR algorithm: four results take nine filters of a quarter of the length, and not sixteen.

For two results of two taps, with m = (h0 + h1) x1: y0 = h0 (x0 - x1) + m, and y1 = m + h1 (x2 - x1). The same holds
where each h is every other tap of a long filter, and it can be applied to itself.
"""

from typing import Any

import numpy as np

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Node, Region, Value, axes, axis_symbols
from barejax.graph.rewriting import rewrite
from barejax.graph.settings import Settings
from barejax.support import affine, dtypes

_FEWEST_TAPS = 48
_RESULTS = range(128, 513)  # the scratch is about three times the signal

_SAMPLES = np.array([[1, -1, 0], [0, 1, 0], [0, -1, 1]])
_TAPS = np.array([[1, 0], [1, 1], [0, 1]])
_SUMS = np.array([[1, 1, 0], [0, 1, 1]])
# In the product of two levels, column (a, b) stands for sample 2 a + b.
_BEFORE = np.kron(_SAMPLES, _SAMPLES) @ np.eye(7)[[2 * a + b for a in range(3) for b in range(3)]]


def fast_filters(region: Region, settings: Settings) -> Region:
    target = settings.target
    is_scalar = target.fpu != "none" and not target.fused_multiply_add and target.kernel != "helium"
    applies = is_scalar and settings.spends_ram and not settings.strict and not target.is_host
    return rewrite(region, _fast, needs=["contract"]) if applies else region


def _fast(graph: GraphBuilder, node: Node) -> Value | None:
    if node.op != "contract" or node.result.dtype != dtypes.F32 or node["filler"] is not None:
        return None
    (signal, weights), space = node.operands, (*node.result.shape, *node["reduced"])
    moving = [symbol for symbol in axis_symbols(space) if symbol.high]
    if weights.constant is None or len(moving) != 2 or not affine.is_static((*space, *signal.shape)):
        return None
    count, length = (symbol.high + 1 for symbol in moving)
    start = affine.flatten(node["lhs"], signal.shape) - affine.of(moving[0]) - affine.of(moving[1])
    is_filter = isinstance(start, int) and count == node.result.size
    if not is_filter or any(moving[0] in affine.symbols(part) for part in node["rhs"]):
        return None
    if length < _FEWEST_TAPS or count not in _RESULTS:
        return None
    taps = weights.constant[tuple(affine.evaluate(part, {moving[1]: np.arange(length)}) for part in node["rhs"])]
    if np.count_nonzero(taps) < 0.75 * length or not np.isfinite(taps).all():
        return None
    span = (count + length - 1,)
    samples = graph.view(graph.reshape(signal, (signal.size,)), span, [axes(span)[0] + start])
    return graph.reshape(_filtered(graph, samples, taps, count), node.result.shape)


def _filtered(graph: GraphBuilder, samples: Value, taps: np.ndarray, count: int) -> Value:
    blocks, depth = -(-count // 4), -(-len(taps) // 4)
    steps = blocks + depth - 1
    samples = graph.pad(samples, graph.constant(0, dtypes.F32), [0], [4 * steps + 3 - samples.size], [0])
    short = np.kron(_TAPS, _TAPS) @ np.pad(taps, (0, 4 * depth - len(taps))).astype(np.float64).reshape(depth, 4).T

    def product(x: Value, factors: np.ndarray, shape: tuple[int, int], reduced: int, **attributes: Any) -> Value:
        operands, types = (x, graph.constant(factors, dtypes.F32)), [(dtypes.F32, shape)]
        return graph.node("contract", operands, types, reduced=(reduced,), filler=None, **attributes)[0]

    step, part, k = axes((steps, 9, 7))
    mixed = product(samples, _BEFORE, (steps, 9), 7, lhs=(4 * step + k,), rhs=(part, k), unrolled=1)
    block, part, k = axes((blocks, 9, depth))
    sums = product(mixed, short, (blocks, 9), depth, lhs=(block + k, part), rhs=(part, k))
    block, phase, k = axes((blocks, 4, 9))
    results = product(sums, np.kron(_SUMS, _SUMS), (blocks, 4), 9, lhs=(block, k), rhs=(phase, k), unrolled=1)
    return graph.view(graph.reshape(results, (4 * blocks,)), (count,), axes((count,)))
