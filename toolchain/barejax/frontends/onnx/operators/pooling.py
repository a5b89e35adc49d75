"""Pooling."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.models import require
from barejax.frontends.onnx import integers
from barejax.frontends.onnx.operation import Layout, Op, rule
from barejax.frontends.onnx.operators.linear import Padding, padding, spans, spatial
from barejax.frontends.onnx.operators.reductions import as_index, limits, widened
from barejax.frontends.onnx.reader import check_shape
from barejax.frontends.onnx.values import Scaled, Value
from barejax.transforms.int8.affine import simplest
from barejax.transforms.int8.fixed_point import Array


@dataclass(frozen=True)
class _Window:
    lengths: tuple[int, ...]
    sizes: list[int]
    strides: list[int]
    dilations: list[int]
    given: Padding
    padding: Padding  # with what `ceil_mode` adds

    @classmethod
    def of(cls, op: Op) -> "_Window":
        require(op.rank > 2, "its input has no spatial axis")
        lengths = op[0].shape[1:-1]
        sizes = list(lengths) if op.name.startswith("Global") else op.attribute("kernel_shape")
        strides, given, whole = spatial(op, "strides"), padding(op, sizes), []
        for length, span, step, (before, after) in zip(lengths, spans(op, sizes), strides, given, strict=True):
            last = -(-(length + before + after - span) // step) * step
            if op.attribute("ceil_mode", 0) and op.attribute("auto_pad", "NOTSET") == "NOTSET":
                # A window may not start in the padding at the end.
                after = last - step * (last >= length + before) + span - length - before
            whole.append((before, after))
        check_shape([length + sum(pair) for length, pair in zip(lengths, whole)])
        check_shape(sizes)
        return cls(lengths, sizes, strides, spatial(op, "dilations"), given, whole)

    def reduce(self, x: Array, start: Array, combine: object) -> Array:
        if tuple(self.sizes) == self.lengths and not np.any(self.padding) and max(self.dilations) == 1:
            axes = tuple(range(1, len(self.sizes) + 1))
            if combine in (lax.add, lax.max):
                return (
                    jnp.sum(x, axes, x.dtype, keepdims=True) if combine is lax.add else jnp.max(x, axes, keepdims=True)
                )
        sizes, strides, dilations = ((1, *entries, 1) for entries in (self.sizes, self.strides, self.dilations))
        assert callable(combine)
        return lax.reduce_window(x, start, combine, sizes, strides, [(0, 0), *self.padding, (0, 0)], None, dilations)

    def counts(self, with_padding: bool) -> np.ndarray:
        counts = np.ones(1, np.int64)
        for axis, (length, size) in enumerate(zip(self.lengths, self.sizes)):
            (before, after), gap = self.padding[axis], self.dilations[axis]
            starts = np.arange(-before, length + after - (size - 1) * gap, self.strides[axis])
            low, high = (-before, length + self.given[axis][1]) if with_padding else (0, length)
            first, last = (np.clip(-((starts - edge) // gap), 0, size) for edge in (low, high))
            counts = counts[..., None] * (last - first)
        return simplest(counts[..., None])


@rule("MaxPool GlobalMaxPool", Layout.IMAGE, selects=True)
def _max_pool(op: Op) -> list[Array]:
    x, window = op[0], _Window.of(op)
    lowest = limits(x.dtype)[0]
    if not op.wants(1):
        return [window.reduce(x, lowest, lax.max)]
    count, channels = math.prod(window.lengths), x.shape[-1]
    within = np.arange(count, dtype=np.int32).reshape(
        window.lengths, order="F" if op.attribute("storage_order", 0) else "C"
    )
    planes = np.arange(len(x) * channels, dtype=np.int32).reshape(len(x), *[1] * within.ndim, channels)

    def larger(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        first = (a[0] > b[0]) | (a[0] == b[0]) & (a[1] < b[1])
        return jnp.where(first, a[0], b[0]), jnp.where(first, a[1], b[1])

    values, places = window.reduce((x, planes * count + within[..., None]), (lowest, np.int32(2**31 - 1)), larger)
    return [values, as_index(places)]


@rule("AveragePool GlobalAveragePool", Layout.IMAGE)
def _average_pool(op: Op) -> Value:
    x, window = op[0], _Window.of(op)
    with_padding = bool(op.attribute("count_include_pad", 0))
    is_disputed = with_padding and max(window.dilations) > 1 and np.any(np.greater(window.padding, window.given))
    require(not is_disputed, "runtimes disagree on how to count a dilated window that ceil_mode takes past the padding")
    counts = np.maximum(window.counts(with_padding), 1)
    if (form := integers.as_bytes(op.value(0))) and math.prod(window.sizes) < 2**22:
        total = window.reduce(form.centred(), np.int32(0), lax.add)
        return integers.from_scaled(op, Scaled(total, np.asarray(form.scale / counts)), x.dtype)
    wide = widened(x)
    return op.result((window.reduce(wide, wide.dtype.type(0), lax.add) / counts.astype(wide.dtype)).astype(x.dtype))


@rule("LpPool GlobalLpPool", Layout.IMAGE)
def _norm_pool(op: Op) -> Array:
    power = op.attribute("p", 2)
    x = widened(op[0])
    return (_Window.of(op).reduce(abs(x) ** power, x.dtype.type(0), lax.add) ** (1 / power)).astype(op[0].dtype)


@rule("MaxUnpool")
def _unpool(op: Op) -> Array:
    x, sizes = op[0], op.attribute("kernel_shape")
    pads = np.reshape(op.attribute("pads", [0] * 2 * len(sizes)), (2, -1)).sum(0).tolist()
    axes = zip(x.shape[2:], spatial(op, "strides"), sizes, pads, strict=True)
    shape = [*x.shape[:2], *((n - 1) * step + size - pad for n, step, size, pad in axes)]
    require(op.numbers(2, "", shape) == shape, "with an output_shape of its own, runtimes disagree on what it means")
    return jnp.zeros(math.prod(shape), x.dtype).at[op[1].ravel()].set(x.ravel(), mode="drop").reshape(shape)
