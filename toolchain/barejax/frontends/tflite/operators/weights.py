"""Products whose weights are int8 but not as the kernels take them: with float activations, or with a zero point."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.tflite.layer import Layer, require
from barejax.transforms.int8.fixed_point import Array

Contraction = Callable[[Array, Array], Array]  # of a matrix [outputs, inputs], or of a filter in HWIO order


def _wide(weights: Array) -> Array:
    return jnp.asarray(weights).astype(np.int32)


def sums_with_zero_point(contract: Contraction, x: Array, weights: Array, zero_point: int) -> Array:
    """contract(x, weights - zero_point). If it can, the zero point multiplies one sum that all outputs share."""
    if not zero_point:
        return contract(x, _wide(weights))
    centred = weights.astype(np.int32) - np.int32(zero_point)
    is_grouped = weights.ndim == 4 and weights.shape[2] != x.shape[3]
    if is_grouped or not isinstance(centred, np.ndarray) or np.array_equal(centred, centred.astype(np.int8)):
        return contract(x, centred)
    ones = np.ones_like(centred[:1] if weights.ndim == 2 else centred[..., :1])
    shared = contract(x, ones) * np.int32(zero_point)
    return contract(x, _wide(weights)) - shared


def dynamic_product(layer: Layer, contract: Contraction, x: Array, weights: Array) -> Array:
    """As LiteRT does it: each row or image is quantised to the range that it has in this call."""
    tensor, is_dense = layer.input(1), weights.ndim == 2
    require(
        len(tensor.scales) in (1, layer.output.shape[-1]), "its weights must have one scale, or one for each output"
    )
    require(not np.any(tensor.zero_points), "its weights must have zero points of 0")
    axes = (-1,) if is_dense else (1, 2, 3)
    is_depthwise = "DepthMultiplier" in layer.options
    if not (layer.option("AsymmetricQuantizeInputs") if is_dense else len(tensor.scales) > 1 or is_depthwise):
        largest = abs(x).max(axes, keepdims=True)
        steps = lax.round(x * jnp.where(largest > 0, 127 / largest, 0)).clip(-127, 127).astype(np.int8)
        return contract(steps.astype(np.int32), _wide(weights)).astype(np.float32) * (largest / 127 * tensor.scales)
    low, high = jnp.minimum(x.min(axes, keepdims=True), 0), jnp.maximum(x.max(axes, keepdims=True), 0)
    scale = jnp.where(high > low, (high - low) / 255, 1)
    zero = lax.round(-128 - low / scale).clip(-128, 127)
    steps = lax.round(zero + x * (1 / scale)).clip(-128, 127).astype(np.int8).astype(np.int32)
    if is_dense or weights.shape[:2] == (1, 1):  # no padding, so the zero point can come off the sums
        sums = weights.astype(np.int32).sum(1 if is_dense else (0, 1, 2), np.int32)
        total = contract(steps, _wide(weights)) - zero.astype(np.int32) * sums
    else:
        total = contract((steps - zero.astype(np.int32)).astype(np.int16).astype(np.int32), _wide(weights))
    return total.astype(np.float32) * (scale * tensor.scales)
