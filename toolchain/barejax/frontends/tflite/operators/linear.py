"""Convolutions and matrix products."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.tflite.layer import FLOAT, INT8, INT16, INT32, Layer, Rule, require
from barejax.frontends.tflite.operators.weights import dynamic_product, sums_with_zero_point
from barejax.transforms.int8.affine import clamp
from barejax.transforms.int8.fixed_point import Array, rescale, rescale_wide

Contraction = Callable[[Array, Array], jax.Array]  # its result has the output channels last
_INT32_CODE = 2  # in the schema's TensorType
_LAYOUTS = ("NHWC", "HWIO", "NHWC")


def dense(x: Array, weights: Array) -> jax.Array:
    """x @ weights.T"""
    return lax.dot_general(x, weights, (((x.ndim - 1,), (1,)), ((), ())))


def widen(weights: Array) -> jax.Array:
    """Integer weights as int32. The constant itself stays narrow."""
    return jnp.asarray(weights).astype(np.int32)


def wide_sum(contract: Contraction, x: Array, weights: Array, bias: np.ndarray) -> tuple[jax.Array, jax.Array]:
    """contract(x, weights) + bias for int16 `x`, as the `high` and `low` of `rescale_wide`."""
    require(np.all((bias > -(2**46)) & (bias < 2**46)), "its bias is beyond 2**46")
    bias_high, bias_low = (bias >> 16).astype(np.int32), (bias & 0xFFFF).astype(np.int32)
    x = x.astype(np.int32)
    upper, lower = contract(x >> 8, widen(weights)), contract(x & 0xFF, widen(weights))
    require(weights.size <= upper.shape[-1] << 16, "an int16 sum may have at most 65,536 terms")
    return (upper >> 8) + (lower >> 16) + bias_high, ((upper & 0xFF) << 8) + (lower & 0xFFFF) + bias_low


def _factors(layer: Layer, channel_axis: int) -> Array:
    """What takes the integer sums to the output's scale: one factor, or one for each channel."""
    weights = layer.input(1)
    if len(weights.scales) == 1:
        return layer.affine(0).scale * layer.affine(1).scale / layer.output_affine.scale
    require(
        weights.channel_axis == channel_axis and len(weights.scales) == weights.shape[channel_axis],
        "its weights must have one scale, or one for each output channel",
    )
    return layer.affine(0).scale * weights.scales.astype(np.float64) / layer.output_affine.scale


def _linear(layer: Layer, contract: Contraction, x: Array, weights: Array, channel_axis: int) -> Array:
    """Contracts, adds the bias of input 2 and applies the activation."""
    layer.expect(FLOAT, INT8, INT16)
    stored = layer.input(1).dtype
    require(
        stored == INT8 or stored == x.dtype == FLOAT,
        f"it has {stored} weights and {x.dtype} activations: convert the model to float32, or wholly to integers",
    )
    bias = layer.value(2).reshape(layer.output.shape[-1]) if layer.has(2) else None
    if not layer.is_quantized:
        total = contract(x, weights) if stored == FLOAT else dynamic_product(layer, contract, x, weights)
        return clamp(total if bias is None else total + bias, layer.bounds)

    zero_point = layer.affine(1).zero_point if x.dtype == INT8 and len(layer.input(1).scales) == 1 else 0
    require(zero_point or not np.any(layer.input(1).zero_points), "its weights must have zero points of 0")
    factors = _factors(layer, channel_axis)
    narrow_bias = bias.dtype == INT32 if bias is not None else layer.option("QuantizedBiasType") == _INT32_CODE
    if x.dtype == INT16 and not narrow_bias:
        require(layer.affine(0).zero_point == layer.output_affine.zero_point == 0, "int16 needs zero points of 0")
        require(bias is None or bias.dtype in (INT16, np.int64), "its bias must be int16, int32 or int64")
        bias = np.zeros((), np.int64) if bias is None else layer.constant(2).ravel().astype(np.int64)
        return layer.output_affine.store(rescale_wide(*wide_sum(contract, x, weights, bias), factors), layer.bounds)

    require(bias is None or narrow_bias, "its bias must be int32")
    total = sums_with_zero_point(contract, layer.affine(0).centre(x), weights, zero_point)
    return layer.output_affine.store(rescale(total if bias is None else total + bias, factors), layer.bounds)


def _convolution(layer: Layer, channel_axis: int, to_hwio: tuple[int, ...]) -> Array:
    x, weights = layer.value(0), layer.value(1)
    require(x.ndim == weights.ndim == 4, "its input and weights must have four dimensions")
    weights = weights.transpose(to_hwio)
    contract = functools.partial(
        lax.conv_general_dilated,
        window_strides=layer.pair("Stride{}"),
        padding=layer.padding,
        rhs_dilation=layer.pair("Dilation{}Factor"),
        dimension_numbers=_LAYOUTS,
        feature_group_count=x.shape[3] // weights.shape[2],
    )
    return _linear(layer, contract, x, weights, channel_axis)


def _transpose_convolution(layer: Layer) -> Array:
    # Its inputs are the output's shape, the weights, the image and the bias.
    order = [2, 1, 3] if layer.has(3) else [2, 1]
    inputs, values = [layer.input(i) for i in order], [layer.value(i) for i in order]
    layer = dataclasses.replace(layer, inputs=inputs, values=values, options={**layer.options, "QuantizedBiasType": 0})
    x, weights, strides = layer.value(0), layer.value(1), layer.pair("Stride{}")
    require(x.ndim == weights.ndim == len(layer.output.shape) == 4, "its tensors must have four dimensions")
    sizes, lengths = weights.shape[1:3], layer.output.shape[1:3]
    cropped = [int(before) for before, _ in lax.padtype_to_pads(lengths, sizes, strides, layer.padding)]
    padding = [
        (size - 1 - crop, length + crop - (source - 1) * stride - 1)
        for size, crop, length, source, stride in zip(sizes, cropped, lengths, x.shape[1:3], strides)
    ]
    contract = functools.partial(
        lax.conv_general_dilated,
        window_strides=(1, 1),
        padding=padding,
        lhs_dilation=strides,
        dimension_numbers=_LAYOUTS,
    )
    flipped = weights[:, ::-1, ::-1].transpose(1, 2, 3, 0)
    return _linear(layer, contract, x, flipped, channel_axis=0)


def _fully_connected(layer: Layer) -> Array:
    require(layer.option("WeightsFormat") == 0, "its weights are shuffled")
    x, weights = layer.value(0), layer.value(1)
    require(weights.ndim == 2, "its weights must have two dimensions")
    x = x.reshape(*layer.output.shape[:-1], weights.shape[1])
    return _linear(layer, dense, x, weights, channel_axis=0)


def _batch_matmul(layer: Layer) -> Array:
    layer.expect(FLOAT, INT8, operands=2)
    a, b = (layer.value(i).mT if layer.option(name) else layer.value(i) for i, name in enumerate(("AdjX", "AdjY")))
    if not layer.is_quantized:
        return jnp.matmul(a, b)
    total = jnp.matmul(layer.affine(0).centre(jnp.asarray(a)), layer.affine(1).centre(jnp.asarray(b)))
    target = layer.output_affine
    return target.store(rescale(total, layer.affine(0).scale * layer.affine(1).scale / target.scale))


RULES: dict[str, Rule] = {
    "CONV_2D": lambda layer: _convolution(layer, 0, (1, 2, 3, 0)),
    "DEPTHWISE_CONV_2D": lambda layer: _convolution(layer, 3, (1, 2, 0, 3)),
    "TRANSPOSE_CONV": _transpose_convolution,
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
}
