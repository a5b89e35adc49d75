"""The fixed-point exponential and reciprocal whose roundings TensorFlow Lite Micro's results depend on.

Qn is an int32 with n integer bits and 31 - n fractional bits.
"""

import math

import numpy as np
from jax import lax

from barejax.quantization.fixed_point import Array, multiply_q31, shift_right_rounded

ONE = 2**31 - 1  # the nearest in Q0


def _fixed(real: float, integer_bits: int = 0) -> np.int32:
    return np.int32(round(real * 2 ** (31 - integer_bits)))


def exp_of_negative(x: np.ndarray, integer_bits: int) -> np.ndarray:
    """exp(x) in Q0, for x <= 0 with at most 5 integer bits."""
    quarter = 1 << (29 - integer_bits)
    rest = (x & (quarter - 1)) - quarter
    # A Taylor series about -1/8 for the part in [-1/4, 0), and then a factor for each higher bit.
    t = (rest << integer_bits) + _fixed(1 / 8)
    square = multiply_q31(t, t)
    higher = shift_right_rounded(multiply_q31(square, square), 2) + multiply_q31(square, t)
    series = t + shift_right_rounded(multiply_q31(higher, _fixed(1 / 3)) + square, 1)
    result = _fixed(math.exp(-1 / 8)) + multiply_q31(series, _fixed(math.exp(-1 / 8)))
    for bit in range(integer_bits + 2):
        result = np.where((rest - x) & (quarter << bit), multiply_q31(result, _fixed(math.exp(-(2**bit) / 4))), result)
    return np.where(x == 0, np.int32(ONE), result)


def _double(x: Array) -> Array:
    """2 * x for x >= 0, saturating."""
    return x + x.clip(max=ONE - x)


def two_over_one_plus(x: Array) -> Array:
    """2 / (1 + x) in Q2, for x in [0, 1) in Q0, by three steps of Newton's method."""
    half = (x >> 1) + (1 << 30)

    def refine(estimate: Array) -> Array:
        return estimate + (multiply_q31(estimate, (1 << 29) - multiply_q31(half, estimate)) << 2)

    estimate = _fixed(48 / 17, 2) + multiply_q31(half, _fixed(-32 / 17, 2))
    if isinstance(x, np.ndarray):
        return refine(refine(refine(estimate)))
    return lax.fori_loop(np.int32(0), np.int32(3), lambda _, estimate: refine(estimate), estimate)


def one_over_one_plus(x: Array) -> Array:
    """1 / (1 + x) in Q0, for x in [0, 1) in Q0."""
    return _double(two_over_one_plus(x))
