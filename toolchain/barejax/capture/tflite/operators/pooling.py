"""Pooling and reductions."""

import numpy as np
from jax import lax

from barejax.capture.tflite.layer import FLOAT, INT8, INT16, Layer, Rule, clamp, require
from barejax.quantization.fixed_point import Array
from barejax.quantization.layers import Window, divide_rounded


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
    mean = divide_rounded(window.sum(x.astype(np.int32)), window.counts(x.shape))
    return layer.output_affine.saturate(mean, layer.bounds)


RULES: dict[str, Rule] = {"AVERAGE_POOL_2D": _average_pool}
