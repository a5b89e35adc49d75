"""The fixed-point functions whose roundings TensorFlow Lite Micro's results depend on.

Qn is an int32 with n integer bits and 31 - n fractional bits.
"""

import math
from collections.abc import Callable

import jax
import numpy as np
from jax import lax

from barejax.transforms.int8.fixed_point import Array, multiply_q31, round_half_away, shift_right_rounded, where
from barejax.transforms.int8.layers import look_up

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


def _shift_left_saturating(x: Array, bits: Array) -> Array:
    """For x >= 0."""
    return where(x > ONE >> bits, np.int32(ONE), x << bits)


def _repeat(step: Callable[[Array], Array], count: int, value: Array) -> Array:
    if isinstance(value, jax.Array):  # a loop is less code
        return lax.fori_loop(np.int32(0), np.int32(count), lambda _, value: step(value), value)
    for _ in range(count):
        value = step(value)
    return value


def _two_over_one_plus(x: Array) -> Array:
    """2 / (1 + x) in Q2, for x in [0, 1) in Q0, by Newton's method."""
    half = (x >> 1) + (1 << 30)

    def refine(estimate: Array) -> Array:
        return estimate + (multiply_q31(estimate, (1 << 29) - multiply_q31(half, estimate)) << 2)

    return _repeat(refine, 3, _fixed(48 / 17, 2) + multiply_q31(half, _fixed(-32 / 17, 2)))


def one_over_one_plus(x: Array) -> Array:
    """1 / (1 + x) in Q0, for x in [0, 1) in Q0."""
    return _shift_left_saturating(_two_over_one_plus(x), 1)


def log_of_sum(x: jax.Array) -> jax.Array:
    """log(x) in Q5, for x >= 1 in Q12: a rational function of x brought near 2**(-1/4) by a power of sqrt(2)."""
    root = 2**0.25
    zeros, lower_zeros = lax.clz(x), lax.clz(multiply_q31(x, _fixed(root**-2)))
    odd = _shift_left_saturating(multiply_q31(x << (zeros - 1), _fixed(root**-2)), 1)
    reduced = lax.min(odd, _shift_left_saturating(x, lower_zeros - 1))
    power = lax.max(((12 - zeros) << 25) + (1 << 23), ((13 - lower_zeros) << 25) - (1 << 23))  # in Q6
    difference = 2 * (reduced - _fixed(1 / root))
    mean = reduced - (difference >> 2)
    square = multiply_q31(difference, difference)
    cubic = multiply_q31(multiply_q31(difference, square), _fixed(11 / 240 * root))
    series = _fixed(2 / root - root) + difference + multiply_q31(square, _fixed(root / 20))
    inverse = one_over_one_plus(multiply_q31(mean, series) + multiply_q31(difference, _fixed(root / 4)))
    numerator = shift_right_rounded(multiply_q31(difference, reduced) + cubic, 6)
    return (multiply_q31(power, _fixed(math.log(2))) + multiply_q31(numerator, inverse)) << 1


def logistic_q4(x: np.ndarray) -> np.ndarray:
    """In Q0."""
    positive = one_over_one_plus(exp_of_negative(-abs(x), 4))
    return np.select([x > 0, x < 0], [positive, ONE - positive], _fixed(1 / 2))


def tanh_q4(x: np.ndarray) -> np.ndarray:
    """In Q0."""
    return np.sign(x) * _shift_left_saturating(_two_over_one_plus(exp_of_negative(-abs(x), 5)) - (1 << 29), 2)


def inverse_square_root(x: Array) -> tuple[Array, Array]:
    """The multiplier and shift of 1 / sqrt(x), for an integer below 2**29. They are 1's where x <= 1."""
    positive = x.clip(min=2)
    zeros = lax.clz(positive) if isinstance(x, jax.Array) else 32 - np.frexp(positive)[1]
    pairs = ((zeros - 1) >> 1) - 1
    half = shift_right_rounded((positive << (2 * pairs)) >> 1, 1)  # of the normalised x, in Q3

    def refine(root: Array) -> Array:
        cube = _shift_left_saturating(multiply_q31(multiply_q31(root, root), root), 6)
        return _shift_left_saturating(multiply_q31(root, _fixed(1.5, 3)) - multiply_q31(half, cube), 3)

    root = multiply_q31(_repeat(refine, 5, half * 0 + _fixed(1, 3)), _fixed(math.sqrt(1 / 2)))
    shift = pairs - 11
    return where(x > 1, root << shift.clip(min=0), np.int32(ONE)), where(x > 1, shift.clip(max=0), np.int32(0))


def _sigmoid_table() -> np.ndarray:
    """2**16 * sigmoid(i / 24), each raised by half of what interpolating from it would fall short by."""
    start, middle, end = (2**16 / (1 + np.exp(-(np.arange(255) + part) / 24)) for part in (0, 0.5, 1))
    return np.append(np.round(start + (middle - (start + end) / 2) / 2), 0xFFFF).astype(np.uint16)


def _interpolate_sigmoid(x: jax.Array, bits: int, beyond: int) -> jax.Array:
    """The table at abs(x) / 2**bits, with `bits` more fractional bits."""
    table, index = _sigmoid_table(), (abs(x) >> bits).clip(max=255)
    steps = np.diff(table, append=table[-1:])
    below, step = (look_up(values, index).astype(np.int32) for values in (table, steps))
    return where(index < 255, (below << bits) + (abs(x) & ((1 << bits) - 1)) * step, np.int32(beyond))


def logistic_int16(x: jax.Array) -> jax.Array:
    """With 15 fractional bits, for x in steps of 1 / (3 * 2**12)."""
    y = _interpolate_sigmoid(x, 9, 0x7FFF << 10)
    return where(x >= 0, y + (1 << 9), (1 << 25) + (1 << 9) - 1 - y) >> 10


def tanh_int16(x: jax.Array) -> jax.Array:
    """With 15 fractional bits, for x in steps of 1 / (3 * 2**12)."""
    y = _interpolate_sigmoid(x, 8, 0xFFFF << 8) - (1 << 23)
    return where(x >= 0, y + (1 << 7), (1 << 7) - 1 - y) >> 8


def interpolate_int16(function: Callable[[np.ndarray], np.ndarray], span: tuple[int, int], x: jax.Array) -> jax.Array:
    """`function`, whose values lie within 1 of 0, from 513 samples of the span that the int16 values `x` cover."""
    single = np.float32
    low, width = single(span[0]), single(span[1] - span[0]) / single(65535) * single(65535)
    gain = single(65536) / (single(2) / single(65535) * single(65535))
    step = width / single(512)
    points = low + np.arange(513, dtype=single) * step
    ends, middles = (function(p.astype(np.float64)).astype(single) * gain for p in (points, points[:-1] + step / 2))
    samples = round_half_away(ends)
    errors = round_half_away((ends[1:] + samples[:-1]) / 2) - round_half_away(middles)
    table = np.clip(samples - np.append(round_half_away(errors / 2), 0), -32768, 32767).astype(np.int16)
    below, above = (look_up(table, (x >> 7) + start).astype(np.int32) for start in (256, 257))
    return below + (((above - below) * (x & 0x7F) + 64) >> 7)
