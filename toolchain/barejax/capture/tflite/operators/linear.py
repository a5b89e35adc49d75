"""Convolutions and matrix products."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.tflite.layer import FLOAT, INT8, INT16, INT32, Layer, Rule, clamp, require
from barejax.capture.tflite.reader import Tensor
from barejax.quantization.fixed_point import Array, rescale, rescale_wide

Contraction = Callable[[Array, Array], jax.Array]  # its result has the output channels last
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
    return (upper >> 8) + (lower >> 16) + bias_high, ((upper & 0xFF) << 8) + (lower & 0xFFFF) + bias_low


def _weight_scales(weights: Tensor, channel_axis: int) -> np.ndarray:
    require(
        len(weights.scales) == 1
        or (weights.channel_axis == channel_axis and len(weights.scales) == weights.shape[channel_axis]),
        "its weights must have one scale, or one for each output channel",
    )
    return weights.scales.astype(np.float64) if len(weights.scales) > 1 else np.float64(weights.scales[0])


def _linear(layer: Layer, contract: Contraction, x: Array, weights: Array, factor: Callable[[], Array]) -> Array:
    """Contracts, adds the bias of input 2 and applies the activation. `factor` takes integer sums to the output."""
    layer.expect(FLOAT, INT8, INT16)
    stored = layer.input(1).dtype
    require(
        stored == (INT8 if layer.is_quantized else FLOAT),
        f"it has {stored} weights and {x.dtype} activations: convert the model to float32, or wholly to integers",
    )
    bias = layer.value(2).reshape(layer.output.shape[-1]) if layer.has(2) else None
    if not layer.is_quantized:
        total = contract(x, weights)
        return clamp(total if bias is None else total + bias, layer.bounds)

    narrow_bias = bias.dtype == INT32 if bias is not None else layer.option("QuantizedBiasType") == 2
    if x.dtype == INT16 and not narrow_bias:
        require(layer.affine(0).zero_point == layer.output_affine.zero_point == 0, "int16 needs zero points of 0")
        require(bias is None or bias.dtype == np.int64, "its bias must be int32 or int64")
        require(weights.size <= layer.output.shape[-1] << 16, "an int16 sum may have at most 65,536 terms")
        bias = np.zeros((), np.int64) if bias is None else layer.constant(2).ravel()
        return layer.output_affine.store(rescale_wide(*wide_sum(contract, x, weights, bias), factor()), layer.bounds)

    require(bias is None or narrow_bias, "its bias must be int32")
    total = contract(layer.affine(0).centre(x), widen(weights))
    return layer.output_affine.store(rescale(total if bias is None else total + bias, factor()), layer.bounds)


def _channel_factors(layer: Layer, channel_axis: int) -> Array:
    require(not np.any(layer.input(1).zero_points), "its weights must have zero points of 0")
    return layer.affine(0).scale * _weight_scales(layer.input(1), channel_axis) / layer.output_affine.scale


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
    return _linear(layer, contract, x, weights, lambda: _channel_factors(layer, channel_axis))


def tensor_factor(source: Tensor, weights: Tensor, target: Tensor) -> np.float64:
    """The factor for weights with one scale, whose product with the input's scale is rounded to float32."""
    return np.float64(source.scales[0] * weights.scales[0]) / np.float64(target.scales[0])


def _fully_connected(layer: Layer) -> Array:
    require(layer.option("WeightsFormat") == 0, "its weights are shuffled")
    x, weights = layer.value(0), layer.value(1)
    require(weights.ndim == 2, "its weights must have two dimensions")
    x = x.reshape(*layer.output.shape[:-1], weights.shape[1])
    if not layer.is_quantized or len(layer.input(1).scales) != 1:
        return _linear(layer, dense, x, weights, lambda: _channel_factors(layer, 0))
    if layer.affine(1).zero_point:
        require(x.dtype == INT8, "its weights must have a zero point of 0")
        weights = layer.affine(1).centre(weights)
    return _linear(layer, dense, x, weights, lambda: tensor_factor(layer.input(0), layer.input(1), layer.output))


RULES: dict[str, Rule] = {
    "CONV_2D": lambda layer: _convolution(layer, 0, (1, 2, 3, 0)),
    "DEPTHWISE_CONV_2D": lambda layer: _convolution(layer, 3, (1, 2, 0, 3)),
    "FULLY_CONNECTED": _fully_connected,
}
