"""Pooling and reductions."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.array_utils import normalize_axis_index

from barejax.frontends.tflite.layer import BOOL, FLOAT, INT8, INT16, INT32, Layer, Rule, require
from barejax.transforms.int8.affine import clamp
from barejax.transforms.int8.fixed_point import Array, quantize_multiplier, requantize
from barejax.transforms.int8.layers import Window, mean_rounded


def _window(layer: Layer) -> Window:
    shape = layer.input(0).shape
    require(len(shape) == 4, "its input must have four dimensions")
    sizes, strides = (1, *layer.pair("Filter{}", "Height", "Width"), 1), (1, *layer.pair("Stride{}"), 1)
    padding = lax.padtype_to_pads(shape, sizes, strides, layer.padding)
    return Window(sizes, strides, tuple((int(before), int(after)) for before, after in padding))


def _average_pool(layer: Layer) -> Array:
    layer.expect(FLOAT, INT8, INT16)
    x, window = layer.value(0), _window(layer)
    if not layer.is_quantized:
        return clamp(window.sum(x) / window.counts(x.shape).astype(np.float32), layer.bounds)
    mean = mean_rounded(window.sum(x.astype(np.int32)), window.counts(x.shape), x.dtype)
    return layer.output_affine.saturate(mean, layer.bounds)


def _max_pool(layer: Layer) -> Array:
    layer.expect(FLOAT, INT8, INT16)
    largest = _window(layer).max(layer.value(0))
    return layer.output_affine.saturate(largest, layer.bounds) if layer.is_quantized else clamp(largest, layer.bounds)


def _l2_pool(layer: Layer) -> Array:
    layer.expect(FLOAT)
    x, window = layer.value(0), _window(layer)
    return clamp(jnp.sqrt(window.sum(x * x) / window.counts(x.shape).astype(np.float32)), layer.bounds)


def _axes(layer: Layer) -> tuple[int, ...]:
    return tuple(sorted({normalize_axis_index(axis, len(layer.input(0).shape)) for axis in layer.integers(1)}))


def _sum(layer: Layer, *, mean: bool) -> Array:
    layer.expect(FLOAT, INT8, INT16)
    x, axes, keep = layer.value(0), _axes(layer), bool(layer.option("KeepDims"))
    if not layer.is_quantized:
        return (jnp.mean if mean else jnp.sum)(x, axes, keepdims=keep)
    source, target, count = layer.affine(0), layer.output_affine, math.prod(x.shape[axis] for axis in axes)
    require(count, "it reduces an empty tensor")
    multiplier, shift = map(int, quantize_multiplier(source.scale / target.scale))
    if mean:
        bits = min(count.bit_length() - 1, 31 + shift)
        multiplier, shift = (multiplier << bits) // count, shift - bits
    total = jnp.sum(x, axes, np.int32, keepdims=keep) - np.int32(source.zero_point * count)
    return target.store(requantize(total, multiplier, shift))


def _reduction(function: Callable[..., Array], *dtypes: np.dtype) -> Rule:
    def rule(layer: Layer) -> Array:
        layer.expect(*dtypes)
        require(not layer.is_quantized or layer.affine(0) == layer.output_affine, "it must not change the scale")
        return function(layer.value(0), _axes(layer), keepdims=bool(layer.option("KeepDims")))

    return rule


def _position(layer: Layer, function: Callable[..., Array]) -> Array:
    require(layer.output.dtype == INT32, "its output must be int32")
    (axis,) = _axes(layer)
    return function(layer.value(0), axis, np.int32)


def _cumulative_sum(layer: Layer) -> Array:
    layer.expect(FLOAT)
    x, (axis,), reverse = layer.value(0), _axes(layer), bool(layer.option("Reverse"))
    if layer.option("Exclusive"):
        step = (-1, 1, 0) if reverse else (1, -1, 0)
        x = lax.pad(x, np.float32(0), [step if i == axis else (0, 0, 0) for i in range(x.ndim)])
    return lax.cumsum(x, axis, reverse)


RULES: dict[str, Rule] = {
    "AVERAGE_POOL_2D": _average_pool,
    "MAX_POOL_2D": _max_pool,
    "L2_POOL_2D": _l2_pool,
    "MEAN": lambda layer: _sum(layer, mean=True),
    "SUM": lambda layer: _sum(layer, mean=False),
    "REDUCE_MAX": _reduction(jnp.max, FLOAT, INT8),
    "REDUCE_MIN": _reduction(jnp.min, FLOAT, INT8),
    "REDUCE_ALL": _reduction(jnp.all, BOOL),
    "ARG_MAX": lambda layer: _position(layer, lax.argmax),
    "ARG_MIN": lambda layer: _position(layer, lax.argmin),
    "CUMSUM": _cumulative_sum,
}
