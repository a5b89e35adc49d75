"""Operators that change an element's type or scale."""

import jax.numpy as jnp
import numpy as np

from barejax.frontends.tflite.layer import FLOAT, INT8, INT16, INT32, UINT8, Layer, Rule, require
from barejax.transforms.int8.fixed_point import Array, rescale


def _quantize(layer: Layer) -> Array:
    x, target = layer.value(0), layer.output_affine
    if x.dtype == FLOAT:
        require(target.dtype in (INT8, UINT8, INT16), "it must take float32 to int8, uint8 or int16")
        return target.quantize(x)
    require({x.dtype, target.dtype} <= {INT8, UINT8, INT16, INT32}, f"it takes {x.dtype} to {target.dtype}")
    source = layer.affine(0)
    centred = source.centre(x)
    return target.store(centred if source.scale == target.scale else rescale(centred, source.scale / target.scale))


def _dequantize(layer: Layer) -> Array:
    x, tensor = layer.value(0), layer.input(0)
    if x.dtype == np.float16:
        return x.astype(np.float32)
    require(x.dtype in (INT8, UINT8, INT16), "its input must be int8, uint8, int16 or float16")
    if len(tensor.scales) <= 1:
        return layer.affine(0).dequantize(x)
    require(0 <= tensor.channel_axis < x.ndim, "its scales belong to no dimension")
    shape = [-1 if axis == tensor.channel_axis else 1 for axis in range(x.ndim)]
    centred = x.astype(np.int32) - tensor.zero_points.astype(np.int32).reshape(shape)
    return centred.astype(np.float32) * tensor.scales.reshape(shape)


def _cast(layer: Layer) -> Array:
    x, dtype = layer.value(0), layer.output.dtype
    if isinstance(x, np.ndarray):
        return x.astype(dtype)
    require(dtype != np.int64, "int64 is supported only for constants")
    return jnp.astype(x, dtype)


RULES: dict[str, Rule] = {"QUANTIZE": _quantize, "DEQUANTIZE": _dequantize, "CAST": _cast}
