"""Elementwise operators of one operand. Each int8 form is worked out at import, for a table of 256 bytes."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.tflite import transcendental
from barejax.frontends.tflite.layer import BOOL, FLOAT, INT8, INT16, Layer, Rule, require
from barejax.transforms.int8.affine import Affine, clamp
from barejax.transforms.int8.fixed_point import (
    Array,
    multiply_and_shift,
    quantize_multiplier,
    rescale,
    round_half_away,
    shift_right_rounded,
    where,
)
from barejax.transforms.int8.layers import tabulate

# Takes the layer and its input less the zero point, and gives the output less its zero point, in int32.
IntegerForm = Callable[[Layer, Array], Array]


def _unary(real: Callable[[Array], Array], int8: IntegerForm | None = None, int16: IntegerForm | None = None) -> Rule:
    forms = {dtype: form for dtype, form in ((INT8, int8), (INT16, int16)) if form}

    def rule(layer: Layer) -> Array:
        layer.expect(FLOAT, *forms)
        x = layer.value(0)
        if not layer.is_quantized:
            return real(x)

        def apply(x: Array) -> Array:
            return layer.output_affine.store(forms[x.dtype](layer, layer.affine(0).centre(x)))

        return tabulate(apply, x) if x.dtype == INT8 else apply(x)

    return rule


def _ratio(layer: Layer) -> float:
    return layer.affine(0).scale / layer.output_affine.scale


def _to_output_scale(layer: Layer, x: Array) -> Array:
    return x if _ratio(layer) == 1 else rescale(x, _ratio(layer))


def _relu(layer: Layer, x: Array) -> Array:
    return _to_output_scale(layer, x).clip(min=0)


def _abs(layer: Layer, x: Array) -> Array:
    return _to_output_scale(layer, abs(x))


def _relu6(layer: Layer) -> Array:
    layer.expect(FLOAT, INT8, INT16)
    if not layer.is_quantized:
        return clamp(layer.value(0), (0, 6))
    require(layer.affine(0) == layer.output_affine, "it must not change the scale")
    return layer.output_affine.saturate(layer.value(0), (0, 6))


def _leaky_relu(layer: Layer) -> Array:
    alpha = np.float32(layer.option("Alpha"))

    def integer(layer: Layer, x: Array) -> Array:
        factor = layer.affine(0).scale * float(alpha) / layer.output_affine.scale
        return where(x >= 0, _to_output_scale(layer, x), rescale(x, abs(factor)) * (-1 if alpha < 0 else 1))

    return _unary(lambda x: jnp.where(x > 0, x, x * alpha), integer, integer)(layer)


def _prelu(layer: Layer) -> Array:
    layer.expect(FLOAT, INT8, INT16)
    x, alpha = layer.value(0), layer.value(1)
    if not layer.is_quantized:
        require(alpha.dtype == FLOAT, "its slopes must be float32")
        return jnp.where(x >= 0, x, x * alpha)
    source, slopes, target = layer.affine(0), layer.affine(1), layer.output_affine
    x = source.centre(x)
    negative = rescale(x * slopes.centre(alpha), source.scale * slopes.scale / target.scale)
    return target.store(jnp.where(x >= 0, rescale(x, source.scale / target.scale), negative))


def _elu(layer: Layer, x: np.ndarray) -> np.ndarray:
    real = np.float32(layer.affine(0).scale) * x.astype(np.float32)
    real = np.where(real < 0, np.exp(real.astype(np.float64)).astype(np.float32) - 1, real)
    return round_half_away(real * (1 / np.float32(layer.output_affine.scale))).clip(-255, 255).astype(np.int32)


def _hard_swish(layer: Layer, x: np.ndarray) -> np.ndarray:
    """In the 16-bit arithmetic of the reference, on an input with 7 more bits."""

    def narrow_multiplier(scale: float) -> tuple[int, int]:
        multiplier, shift = quantize_multiplier(layer.affine(0).scale / 128 / scale)
        return min((int(multiplier) + (1 << 15)) >> 16, 0x7FFF), int(shift)

    def shift_left(x: np.ndarray, bits: int) -> np.ndarray:
        return np.clip(x.astype(np.int64) << bits, -32768, 32767).astype(np.int32)

    x = x << 7
    multiplier, shift = narrow_multiplier(3 / 32768)
    gate = (shift_left(x, max(shift - 1, 0)) * multiplier + (1 << 14)) >> 15
    gate = shift_left(gate, 1) if shift > 0 else shift_right_rounded(gate, -shift)
    multiplier, shift = narrow_multiplier(layer.output_affine.scale)
    require(shift <= 0, "its output scale is too small for its input scale")
    product = ((gate + (1 << 15)) >> 1) * ((x * multiplier + (1 << 14)) >> 15)
    return shift_right_rounded(np.sign(product) * (abs(product) >> 15), -shift)


def _rsqrt(layer: Layer, x: Array) -> Array:
    """Negative inputs, at which the reference stops, give the result for 1."""
    divisor = math.sqrt(layer.affine(0).scale) * layer.output_affine.scale
    multiplier, shift = transcendental.inverse_square_root(x)
    root = multiply_and_shift(np.ones(1, np.int32), multiplier, shift + 20).reshape(x.shape)
    return where(x == 0, np.int32(1 << 16), rescale(root, 2.0**-20 / divisor))


def _s_curve_int8(function: Callable[[np.ndarray], np.ndarray], output: Affine) -> IntegerForm:
    def form(layer: Layer, x: np.ndarray) -> np.ndarray:
        layer.expect_output(output.scale, output.zero_point)
        factor = layer.affine(0).scale * 2**27  # to Q4
        radius = (15 << 27) * 2.0 ** -int(quantize_multiplier(factor)[1]) // 1
        inside = shift_right_rounded(function(rescale(x, factor)), 31 + round(math.log2(output.scale)))
        return np.select([x <= -radius, x >= radius], [np.int32(-256), np.int32(256)], inside)

    return form


def _s_curve_int16(function: Callable[[jax.Array], jax.Array], exact_powers: tuple[int, ...]) -> IntegerForm:
    def form(layer: Layer, x: jax.Array) -> jax.Array:
        layer.expect_output(2**-15, 0)
        scale = layer.affine(0).scale
        require(layer.affine(0).zero_point == 0 and scale < 2, "its input needs a zero point of 0 and a scale below 2")
        for power in exact_powers:
            if abs(math.log2(scale) - power) < 1e-3:
                return function(x * (3 << (power + 12)))
        multiplier, shift = scale * 3 * 2**12, 0
        while multiplier <= 32767 / 2 and shift <= 30:
            multiplier, shift = 2 * multiplier, shift + 1
        return function((x * int(multiplier) + (1 << shift >> 1)) >> shift)

    return form


def _logical_not(layer: Layer) -> Array:
    layer.expect(BOOL)
    return ~layer.value(0)


RULES: dict[str, Rule] = {
    "RELU": _unary(lambda x: clamp(x, (0, math.inf)), _relu, _relu),
    "RELU6": _relu6,
    "RELU_N1_TO_1": _unary(lambda x: clamp(x, (-1, 1))),
    "LEAKY_RELU": _leaky_relu,
    "PRELU": _prelu,
    "ELU": _unary(jax.nn.elu, _elu),
    "HARD_SWISH": _unary(jax.nn.hard_swish, _hard_swish),
    "LOGISTIC": _unary(
        lax.logistic,
        _s_curve_int8(transcendental.logistic_q4, Affine(1 / 256, -128)),
        _s_curve_int16(transcendental.logistic_int16, (-12,)),
    ),
    "TANH": _unary(
        lax.tanh,
        _s_curve_int8(transcendental.tanh_q4, Affine(1 / 128, 0)),
        _s_curve_int16(transcendental.tanh_int16, (-12, -11)),
    ),
    "ABS": _unary(lax.abs, _abs, _abs),
    "RSQRT": _unary(lax.rsqrt, _rsqrt, _rsqrt),
    "NEG": _unary(lax.neg),
    "SQUARE": _unary(lax.square),
    "SQRT": _unary(lax.sqrt),
    "EXP": _unary(lax.exp),
    "LOG": _unary(lax.log),
    "SIN": _unary(lax.sin),
    "COS": _unary(lax.cos),
    "FLOOR": _unary(lax.floor),
    "CEIL": _unary(lax.ceil),
    "ROUND": _unary(functools.partial(lax.round, rounding_method=lax.RoundingMethod.TO_NEAREST_EVEN)),
    "LOGICAL_NOT": _logical_not,
}
