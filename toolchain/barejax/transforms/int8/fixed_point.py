"""Multiplication of int32 values by real factors, rounded exactly as TensorFlow Lite Micro rounds it."""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap
from numpy.typing import ArrayLike

# A NumPy or a JAX array. What is written with operators alone builds tables at import, and is traced as well.
Array: TypeAlias = Any


def round_half_away(x: ArrayLike) -> np.ndarray:
    """C's `round`, where NumPy's takes ties to even."""
    x = np.asarray(x)
    whole = np.trunc(x)
    return whole + np.sign(x) * (np.abs(x - whole) >= 0.5)


def where(condition: Array, if_true: Array, if_false: Array) -> Array:
    """NumPy's if the condition is a NumPy array, and otherwise JAX's."""
    return (jnp if isinstance(condition, jax.Array) else np).where(condition, if_true, if_false)


def quantize_multiplier(factor: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The int32 `multiplier` and `shift` for `requantize`, with factor = multiplier * 2**(shift - 31)."""
    factor = np.asarray(factor, np.float64)
    if not np.all((factor >= 0) & (factor < 2.0**30)):
        raise ValueError("a ratio of scales must be at least 0 and below 2**30")
    fraction, shift = np.frexp(factor)
    multiplier = round_half_away(fraction * 2.0**31)
    carried = multiplier == 2.0**31
    multiplier, shift = np.where(carried, 2.0**30, multiplier), shift + carried
    vanishes = shift < -31
    return np.where(vanishes, 0, multiplier).astype(np.int32), np.where(vanishes, 0, shift).astype(np.int32)


def multiply_q31(a: Array, b: Array) -> Array:
    """(a * b + 2**30) >> 31, from 16-bit halves. The factors must not both be -2**31."""
    a_high, a_low, b_high, b_low = a >> 16, a & 0xFFFF, b >> 16, b & 0xFFFF
    first = a_high * b_low + (((a_low * b_low) >> 16) & 0xFFFF)
    second = a_low * b_high + (first & 0xFFFF) + (1 << 14)
    return ((a_high * b_high + (first >> 16)) << 1) + (second >> 15)


def shift_right_rounded(x: Array, bits: Array) -> Array:
    """x / 2**bits for 0 to 31 bits, with ties away from zero."""
    mask = ~(np.int32(-1) << bits)
    return (x >> bits) + ((x & mask) > (mask >> 1) - (x >> 31)).astype(np.int32)


def multiply_and_shift(x: Array, multiplier: Array, shift: Array) -> Array:
    """The arithmetic of `requantize`, for a multiplier and a shift that need not be constants."""
    right = -shift & (shift >> 31)
    return shift_right_rounded(multiply_q31(x << (shift + right), multiplier), right)


_requantize_composite = lax.composite(multiply_and_shift, name="barejax.requantize")


def requantize(accumulator: Array, multiplier: ArrayLike, shift: ArrayLike) -> jax.Array:
    """accumulator * multiplier * 2**(shift - 31) in int32, rounded twice as by TensorFlow Lite Micro.

    `multiplier` (0 to 2**31 - 1) and `shift` (-31 to 30) are constants that broadcast against the accumulator.
    """
    multiplier, shift = np.asarray(multiplier), np.asarray(shift)
    if accumulator.dtype != np.int32:
        raise TypeError(f"requantize takes an int32 accumulator, not {accumulator.dtype}")
    if multiplier.dtype.kind not in "iu" or shift.dtype.kind not in "iu":
        raise TypeError("requantize takes an integer multiplier and shift: quantize_multiplier makes them")
    if np.any((multiplier < 0) | (multiplier >= 2**31)) or np.any((shift < -31) | (shift > 30)):
        raise ValueError("requantize takes a multiplier from 0 to 2**31 - 1 and a shift from -31 to 30")

    @custom_vmap  # a composite cannot be batched by itself
    def apply(x: jax.Array) -> jax.Array:
        return _requantize_composite(x, jnp.asarray(multiplier, np.int32), jnp.asarray(shift, np.int32))

    apply.def_vmap(lambda size, batched, x: (apply(x), True))
    return apply(jnp.broadcast_to(accumulator, jnp.broadcast_shapes(accumulator.shape, multiplier.shape, shift.shape)))


def rescale(x: Array, factor: ArrayLike) -> Array:
    """int32 `x` times a real constant. A NumPy array gives a NumPy array, so that tables can be built."""
    multiplier, shift = quantize_multiplier(factor)
    if isinstance(x, jax.Array):
        return requantize(x, multiplier, shift)
    with np.errstate(over="ignore"):
        return multiply_and_shift(x, multiplier, shift)


def rescale_wide(high: jax.Array, low: jax.Array, factor: ArrayLike) -> jax.Array:
    """(high * 2**16 + low) times a real constant, as for a 64-bit accumulator: a 15-bit multiplier, rounded once."""
    multiplier, shift = quantize_multiplier(factor)
    if np.any(shift > 7):
        raise ValueError("the ratio of scales for a 64-bit accumulator must be below 128")
    multiplier = np.minimum((multiplier.astype(np.int64) + (1 << 15)) >> 16, 0x7FFF).astype(np.int32)
    high = high + (low >> 16)
    bottom = (low & 0xFFFF) * multiplier
    middle = (high & 0xFFFF) * multiplier + (bottom >> 16)
    upper_word = (high >> 16) * multiplier + (middle >> 16)
    lower_word = ((middle << 16) | (bottom & 0xFFFF)).astype(np.uint32)
    bits = 14 - shift  # one short of the whole shift, which leaves the rounding bit
    within = np.minimum(bits, 31)
    straddling = (upper_word << (32 - within)) | (lower_word >> within.astype(np.uint32)).astype(np.int32)
    return (jnp.where(bits < 32, straddling, upper_word >> np.maximum(bits - 32, 0)) + 1) >> 1
