"""Operators that normalise each row. An integer softmax looks its exponentials up in a table."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.tflite.layer import FLOAT, INT8, INT16, Layer, Rule, require
from barejax.frontends.tflite.transcendental import (
    exp_of_negative,
    interpolate_int16,
    inverse_square_root,
    log_of_sum,
    one_over_one_plus,
)
from barejax.transforms.int8.affine import UNBOUNDED
from barejax.transforms.int8.fixed_point import (
    Array,
    multiply_and_shift,
    multiply_q31,
    quantize_multiplier,
    rescale,
    shift_right_rounded,
)
from barejax.transforms.int8.layers import look_up


def _logits(step: float) -> np.ndarray:
    """-step * i in Q5, for each distance i from a row's maximum that Q5 has room for."""
    factor = min(step, 15.0) * 2**26  # beyond 8, only a distance of 0 is left
    require(factor > 1, "its input scale times beta is too small")
    farthest = min((31 << 26) >> int(quantize_multiplier(factor)[1]), 255)
    return rescale(-np.arange(farthest + 1, dtype=np.int32), factor)


def _exponentials(x: jax.Array, logits: np.ndarray) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each element's distance from its row's maximum, its exponential in Q0, and their sum in Q12."""
    require(x.shape[-1] < 4096, "an int8 row may have at most 4,095 elements")
    table = np.append(np.trim_zeros(exp_of_negative(logits, 5), "b"), np.int32(0))[:256]
    distance = jnp.max(x, -1, keepdims=True).astype(np.int32) - x.astype(np.int32)
    exponentials = look_up(table, jnp.minimum(distance, len(table) - 1))
    return distance, exponentials, jnp.sum(((exponentials >> 11) + 1) >> 1, -1, np.int32, keepdims=True)


def _softmax_int8(layer: Layer) -> Array:
    x, target = layer.value(0), layer.output_affine
    bits = 8 * target.dtype.itemsize
    layer.expect_output(2.0**-bits, -(2 ** (bits - 1)))
    _, exponentials, total = _exponentials(x, _logits(layer.option("Beta") * layer.affine(0).scale))
    zeros = lax.clz(total)
    reciprocal = one_over_one_plus((total << zeros) & 0x7FFFFFFF)
    # A shift of 32 or more, from a sum of 512 or more, leaves 0.
    return target.store(((multiply_q31(exponentials, reciprocal) >> jnp.minimum(42 - bits - zeros, 31)) + 1) >> 1)


def _softmax_int16(layer: Layer) -> Array:
    x, target = layer.value(0), layer.output_affine
    layer.expect_output(2**-15, 0)
    require(x.shape[-1] <= 65536, "an int16 row may have at most 65,536 elements")
    difference = x.astype(np.int32) - jnp.max(x, -1, keepdims=True).astype(np.int32)
    position = rescale(difference, layer.affine(0).scale * layer.option("Beta") / (10 / 65535)) + 32767
    exponentials = interpolate_int16(np.exp, (-10, 0), position.clip(-32768, 32767))
    total = jnp.sum(exponentials, -1, np.int32, keepdims=True)
    zeros = lax.clz(total)
    fraction = ((((total << (zeros - 1)) >> 13) + 1) >> 1) - (3 << 15)
    reciprocal = interpolate_int16(lambda x: 1 / (1 + x).astype(np.float32), (0, 1), fraction.clip(-32768, 32767))
    return target.store((((exponentials * reciprocal) >> (30 - zeros)) + 1) >> 1)


def _softmax(layer: Layer) -> Array:
    if layer.input(0).dtype == INT8 and layer.output.dtype in (INT8, INT16):
        return _softmax_int8(layer)
    layer.expect(FLOAT, INT8, INT16)
    if layer.is_quantized:
        return _softmax_int16(layer)
    x, beta = layer.value(0), layer.option("Beta")
    return jax.nn.softmax(x if beta == 1 else x * np.float32(beta))


def _log_softmax(layer: Layer) -> Array:
    layer.expect(FLOAT, INT8)
    if not layer.is_quantized:
        return jax.nn.log_softmax(layer.value(0))
    layer.expect_output(1 / 16, 127)
    logits = _logits(layer.affine(0).scale)
    distance, _, total = _exponentials(layer.value(0), logits)
    # Whatever is below -17 saturates, and from there the subtraction cannot overflow.
    floor = np.int32(-17 << 26)
    table = np.append(logits[logits > floor], floor)[:256]
    result = look_up(table, jnp.minimum(distance, len(table) - 1)) - log_of_sum(total)
    return layer.output_affine.store(shift_right_rounded(result, 22))


def _l2_normalization(layer: Layer) -> Array:
    layer.expect(FLOAT, INT8)
    require(layer.bounds == UNBOUNDED, "it must have no fused activation")
    x = layer.value(0)
    if not layer.is_quantized:
        return x / jnp.maximum(jnp.sqrt(jnp.sum(x * x, -1, keepdims=True)), np.float32(1e-6))
    require(x.shape[-1] <= 8192, "an int8 row may have at most 8,192 elements")
    x = layer.affine(0).centre(x)
    multiplier, shift = inverse_square_root(jnp.sum(x * x, -1, np.int32, keepdims=True))
    return layer.output_affine.saturate(multiply_and_shift(x, multiplier, shift + 7))


RULES: dict[str, Rule] = {"SOFTMAX": _softmax, "LOG_SOFTMAX": _log_softmax, "L2_NORMALIZATION": _l2_normalization}
