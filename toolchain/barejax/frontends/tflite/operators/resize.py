"""Image resizing. Which pixels each result comes from, and with what weights, is worked out at import."""

import jax.numpy as jnp
import numpy as np

from barejax.frontends.tflite.layer import FLOAT, INT8, INT16, Layer, Rule, require
from barejax.transforms.int8.fixed_point import Array, round_half_away, shift_right_rounded

_SPATIAL_AXES = (1, 2)


def _span(layer: Layer, axis: int) -> tuple[int, int]:
    """How many steps of the input make how many of the output."""
    source, target = layer.input(0).shape, layer.output.shape
    require(len(source) == len(target) == 4, "its tensors must have four dimensions")
    require(layer.integers(1) == list(target[1:3]), "its size is not that of its output")
    corner = int(layer.option("AlignCorners") and target[axis] > 1)
    return source[axis] - corner, target[axis] - corner


def _centres(layer: Layer, axis: int) -> np.ndarray:
    source, target = _span(layer, axis)
    half = np.float32(0.5 if layer.option("HalfPixelCenters") else 0)
    return (np.arange(layer.output.shape[axis], dtype=np.float32) + half) * (np.float32(source) / np.float32(target))


def _take(x: Array, indices: np.ndarray, axis: int) -> Array:
    return jnp.take(x, indices.clip(0, x.shape[axis] - 1).astype(np.int32), axis, mode="clip")


def _nearest(layer: Layer) -> Array:
    layer.expect(FLOAT, INT8, INT16)
    x = layer.value(0)
    for axis in _SPATIAL_AXES:
        x = _take(x, (round_half_away if layer.option("AlignCorners") else np.floor)(_centres(layer, axis)), axis)
    return x


def _bilinear(layer: Layer) -> Array:
    layer.expect(FLOAT, INT8)
    x, half_pixel = layer.value(0), layer.option("HalfPixelCenters")
    require(not (half_pixel and layer.option("AlignCorners")), "it sets both align_corners and half_pixel_centers")
    unit, dtype = (1 << 10, np.int32) if layer.is_quantized else (1, np.float32)
    x = x.astype(dtype)
    for axis in _SPATIAL_AXES:
        if layer.is_quantized:
            source, target = _span(layer, axis)
            step = (unit * source + target // 2) // target
            positions = np.arange(layer.output.shape[axis]) * step + (step // 2 - unit // 2) * half_pixel
        else:
            positions = _centres(layer, axis) - np.float32(0.5 * half_pixel)
        below, weights = np.divmod(positions, unit)
        weights = weights.astype(dtype).reshape([-1 if i == axis else 1 for i in range(4)])
        x = _take(x, below, axis) * (unit - weights) + _take(x, below + 1, axis) * weights
    return shift_right_rounded(x, 20).astype(np.int8) if layer.is_quantized else x


RULES: dict[str, Rule] = {"RESIZE_NEAREST_NEIGHBOR": _nearest, "RESIZE_BILINEAR": _bilinear}
