"""Arithmetic that the factorisations share, for real and complex numbers alike."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.graph.expansions.frame import Scalar


def choose(condition: Scalar, yes: Scalar, no: Scalar) -> jax.Array:
    """`jnp.where` for values of one shape, without the nested call that it leaves in the module."""
    dtype = jnp.result_type(yes, no)
    shape = jnp.shape(condition)
    return lax.select(condition, jnp.full(shape, yes, dtype), jnp.full(shape, no, dtype))


def times_real(value: Scalar, factor: Scalar) -> jax.Array:
    """Multiply by a real number without promoting it, which would double the work and turn infinity into NaN."""
    return lax.complex(value.real * factor, value.imag * factor) if jnp.iscomplexobj(value) else value * factor


def magnitude(value: Scalar) -> jax.Array:
    """A size within a factor of 1.42 of the absolute value, by which LAPACK too picks its pivots."""
    return abs(value.real) + abs(value.imag) if jnp.iscomplexobj(value) else abs(value)


def squared(value: Scalar) -> jax.Array:
    """The square of the absolute value."""
    return value.real * value.real + value.imag * value.imag if jnp.iscomplexobj(value) else value * value


def with_sign_of(size: Scalar, sign: Scalar) -> jax.Array:
    """Give the sign bit of `sign` to a `size` that is not negative."""
    return choose(lax.bitcast_convert_type(sign, f"i{sign.dtype.itemsize}") < 0, -size, size)


def binade(size: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A normal power of two near `size` and its reciprocal. Scaling by them is exact."""
    info, integer = jnp.finfo(size.dtype), np.dtype(f"i{size.dtype.itemsize}").type
    unit, two_biases = 1 << info.nmant, (2 * info.maxexp - 2) << info.nmant
    exponent = lax.bitcast_convert_type(size, integer) & integer(two_biases + unit)
    exponent = lax.clamp(integer(unit), exponent, integer(two_biases - unit))
    return lax.bitcast_convert_type(exponent, size.dtype), lax.bitcast_convert_type(two_biases - exponent, size.dtype)


def hypot(x: jax.Array, y: jax.Array) -> jax.Array:
    """The length of a vector, with no overflow or underflow on the way."""
    scale, inverse = binade(abs(x) + abs(y))
    return lax.sqrt(squared(x * inverse) + squared(y * inverse)) * scale


def roundoff(dtype: np.dtype) -> float:
    return float(jnp.finfo(dtype).eps) / 2
