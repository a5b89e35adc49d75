"""Any function of one activation, such as a gate or hard-swish, as a table."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from barejax.transforms.inliner import Node, Value
from barejax.transforms.int8.affine import Affine, Bounds, Quantized
from barejax.transforms.int8.arithmetic import weighted_sum
from barejax.transforms.int8.calibration import Range
from barejax.transforms.int8.layer import Layer, clip_bounds, is_affine, scalar, varying
from barejax.transforms.int8.layers import ALL_INT8, look_up

_ELEMENTWISE = frozenset(
    """
    abs add and atan clamp convert_element_type copy cos div eq erf erfc exp exp2 expm1 ge gt integer_pow le log log1p
    logistic lt max min mul ne neg not or select_n sin sqrt square stop_gradient sub tanh
    """.split()  # noqa: SIM905
)
_SEGMENTS = 256
_POINTS = 16 * _SEGMENTS + 1  # always as many, so that XLA compiles each primitive once


def _is_elementwise(node: Node) -> bool:
    if node.name not in _ELEMENTWISE or any(value.shape != node.outputs[0].shape for value in varying(node)):
        return False
    is_exact = node.name != "convert_element_type" or node.outputs[0].is_float
    return is_exact and not any(value.is_constant and np.isnan(scalar(value)) for value in node.inputs)


def table_ending_at(last: Node, taken: set[Node], ranges: Mapping[Value, Range]) -> Layer | None:
    """The largest group of elementwise nodes with one input, and with no result but this node's."""
    if not _is_elementwise(last) or last.outputs[0] not in ranges:
        return None
    group, frontier, best = [last], set(varying(last)), None
    while True:
        if len(frontier) == 1 and frontier <= ranges.keys():
            best = list(frontier), group[::-1]
        latest = max(frontier, key=lambda value: value.number)
        node = latest.producer
        if not node or node in taken or not _is_elementwise(node) or not set(latest.users) <= set(group):
            break
        group.append(node)
        frontier = frontier - {latest} | set(varying(node))
    if not best or all(is_affine(node) or node.name in ("copy", "stop_gradient") for node in best[1]):
        return None
    if all(clip_bounds(node) or node.name == "convert_element_type" for node in best[1]):
        return None
    return Layer("table", last, *best)


def _evaluate(nodes: Sequence[Node], source: Value, x: np.ndarray) -> np.ndarray:
    values = {source: np.resize(x, _POINTS).astype(source.dtype)}
    with jax.core.eval_context():
        for node in nodes:
            operands = [values[v] if v in values else np.full(_POINTS, scalar(v), v.dtype) for v in node.inputs]
            values[node.outputs[0]] = np.asarray(node.apply(*operands)[0])
    return values[nodes[-1].outputs[0]][: len(x)].astype(np.float64)


@dataclass(frozen=True)
class Table:
    layer: Layer
    seen: Range  # of the input

    def at(self, x: np.ndarray) -> np.ndarray:
        return _evaluate(self.layer.nodes, self.layer.inputs[0], x)

    def _changing(self, low: float, high: float) -> Bounds:
        """Without the ends over which the function is flat."""
        x = np.linspace(low, high, _POINTS)
        y = self.at(x)
        tolerance = np.ptp(y) / 2**13
        moved = [np.flatnonzero(abs(y - end) > tolerance) for end in (y[0], y[-1])]
        if not moved[0].size or not moved[1].size or moved[0][0] > moved[1][-1] + 1:
            return low, high
        return float(x[moved[0][0] - 1]), float(x[moved[1][-1] + 1])

    @functools.cached_property
    def seen_bounds(self) -> Bounds:
        """What an input of 8 bits has to cover."""
        return self._changing(min(self.seen.low, 0), max(self.seen.high, 0))

    @functools.cached_property
    def bounds(self) -> Bounds:
        """What an interpolated table covers. It has the room of a 16-bit input, unless the function runs away."""
        low, high = min(self.seen.low, 0), max(self.seen.high, 0)
        ends = self.at(np.array([low, high, 2 * low, 2 * high]))
        is_tame = abs(ends[2:]) <= 4 * self._size
        return self._changing(low * (1 + is_tame[0]), high * (1 + is_tame[1]))

    @functools.cached_property
    def _size(self) -> float:
        return float(abs(self.at(np.linspace(min(self.seen.low, 0), max(self.seen.high, 0), _POINTS))).max())

    @property
    def is_accurate(self) -> bool:
        """A function with a pole or a jump stays in float."""
        if not 0 < self._size < np.inf or not self.seen.largest:
            return False
        x = np.linspace(*self.bounds, _POINTS)
        y = self.at(x)
        return bool(abs(np.interp(x, x[::16], y[::16]) - y).max() < self._size / 200)

    @property
    def is_steep(self) -> bool:
        """Whether a step of an 8-bit input would show in the result."""
        return bool(abs(np.diff(self.at(np.linspace(*self.seen_bounds, 256)))).max() > self._size / 32)

    def __call__(self, x: Quantized, target: Affine) -> Quantized:
        limits = np.iinfo(target.dtype)

        def levels(inputs: np.ndarray, bits: int) -> np.ndarray:
            steps = np.nan_to_num(self.at(inputs)) / target.scale + target.zero_point
            return np.rint(steps.clip(limits.min, limits.max) * 2**bits)

        if x.affine.dtype == np.int8:
            entries = levels(x.affine.dequantize(ALL_INT8), 0).astype(target.dtype)
            return Quantized(look_up(entries, x.integers.astype(np.int32) + 128), target)
        (low, high), extra = self.bounds, 16 - limits.bits
        grid = Affine((high - low) / (256 * _SEGMENTS), 0, np.dtype(np.uint16))
        place = weighted_sum([(x, np.ones(()))], np.array(-low), grid).clip(0, 256 * _SEGMENTS - 1)
        entries = levels(np.linspace(low, high, _SEGMENTS + 1), extra).astype(np.int16)
        before, after = (look_up(entries, (place >> 8) + i).astype(np.int32) for i in (0, 1))
        between = (before << 8) + (after - before) * (place & 255) + (128 << extra)
        return Quantized((between >> 8 + extra).astype(target.dtype), target)
