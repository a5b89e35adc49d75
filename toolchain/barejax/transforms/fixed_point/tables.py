"""Nonlinear functions as tables with linear interpolation.

Those with a pole or an infinite slope at zero are looked up on the mantissa, and the exponent becomes a shift.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.transforms.fixed_point.arithmetic import (
    Fixed,
    absolute,
    add,
    clip,
    container,
    multiply,
    quantize_to_word,
    rescale,
    word_limits,
    working_type,
)

Function = Callable[[np.ndarray], np.ndarray]

_SAMPLES = 1 << 16
_LONGEST_MANTISSA = 24  # the largest table is no more accurate than this


def _most_segments(bits: int) -> int:
    """1,024 entries of 18 bits fill one block RAM."""
    return 1024 if bits <= 18 else 8192


def look_up(function: Function, x: Fixed, fraction: int, bits: int) -> Fixed:
    """`function(x)` to within about one unit, if the table's size allows. It may pass the limits of a word."""
    limit = float(1 << bits - 1)

    def exact(points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.clip(np.ldexp(function(np.ldexp(points, -x.fraction)), fraction), -2 * limit, 2 * limit)

    def spread(low: float, high: float) -> np.ndarray:
        return np.unique(np.linspace(low, high, _SAMPLES).round())

    # The table leaves out the ends where the result is flat, saturated or undefined.
    points = spread(x.low, x.high)
    defined = points[~np.isnan(exact(points))]
    points = defined if defined.size else points
    changes = np.flatnonzero(np.diff(np.rint(np.clip(np.nan_to_num(exact(points)), -limit - 1, limit))))
    first, last = map(int, points[[changes[0], changes[-1] + 1] if changes.size else [0, 0]])
    points = spread(first, last)

    for shift in reversed(range((last - first).bit_length() + 1)):
        nodes = first + (np.arange(((last - first) >> shift) + 2) << shift).astype(np.float64)
        values = exact(nodes)
        values = np.rint(np.where(np.isnan(values), np.nan_to_num(exact(np.array([float(last)]))), values))
        if (
            len(nodes) > _most_segments(bits) // 2 + 1
            or np.abs(np.interp(points, nodes, values) - exact(points)).max() <= 1
        ):
            break
    return _interpolate(values.astype(np.int64), clip(x, first, last), first, shift, fraction)


def _table(values: np.ndarray, index: jnp.ndarray) -> jnp.ndarray:
    stored = values.astype(container(int(np.abs(values).max()).bit_length() + 1))
    return jnp.asarray(stored).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _interpolate(values: np.ndarray, x: Fixed, first: int, shift: int, fraction: int) -> Fixed:
    low, high = int(values.min()), int(values.max())
    offset = x.working(first, x.high - first, 1 << shift) - first
    index = (offset >> shift).astype(np.int32)
    type_ = working_type(low, high, high - low + 1 << shift, low - high << shift)
    result = _table(values[:-1], index).astype(type_)
    if shift:
        rest = (offset & (1 << shift) - 1).astype(type_)
        result += (_table(np.diff(values), index).astype(type_) * rest + (1 << shift - 1)) >> shift
    return Fixed(result, fraction, low, high)


def _normalize(x: Fixed, precision: int, step: int) -> tuple[Fixed, Fixed]:
    """A mantissa from 1 to 2**step, and the whole number e for which x = mantissa * 2**(step * e).

    Zero and below count as the smallest positive value.
    """
    x = rescale(x, x.fraction + x.fraction % step)
    x = clip(x, 1, max(x.high, 1))
    top = (x.magnitude_bits - 1) // step * step
    data = x.working(1 << top + step)
    place = (8 * data.dtype.itemsize - 1 - lax.clz(data)) & -step
    mantissa = Fixed(data << top - place, top, 1 << top, (1 << top + step) - 1)
    ends = (-x.fraction // step, (top - x.fraction) // step)
    exponent = Fixed((place.astype(np.int32) - x.fraction) >> step - 1, 0, *ends)
    return rescale(mantissa, min(top, precision)), exponent


def _scale(x: Fixed, exponent: Fixed, sign: int, fraction: int, bits: int) -> Fixed:
    """`x * 2**(sign * exponent)` with `fraction` bits. It may pass the limits of a word of `bits`."""
    base = x.fraction - fraction
    fewest, most = sorted(base - sign * end for end in (exponent.low, exponent.high))
    shift = base - exponent.data if sign > 0 else base + exponent.data
    data = x.working(2 * x.low - 1, 2 * x.high + 2)
    down = jnp.clip(shift, 0, min(max(most, 0), x.magnitude_bits + 1)).astype(data.dtype)
    data = ((2 * data >> down) + 1) >> 1
    bound = (max(-x.low, x.high) >> max(fewest, 0)) + 1
    if fewest < 0:
        up, (low, high) = jnp.clip(-shift, 0, min(-fewest, bits)).astype(np.int64), word_limits(bits)
        data, bound = jnp.clip(data.astype(np.int64), (low >> up) - 1, (high >> up) + 1) << up, 1 << bits + 1
    return Fixed(data, fraction, -bound if x.low < 0 else 0, bound)


def _on_mantissa(function: Function, x: Fixed, bits: int, step: int = 1) -> tuple[Fixed, Fixed]:
    precision = min(bits, _LONGEST_MANTISSA)
    mantissa, exponent = _normalize(x, precision, step)
    return look_up(function, mantissa, precision - 1, precision + 2), exponent


def divide(dividend: Fixed, divisor: Fixed, fraction: int, bits: int) -> Fixed:
    reciprocal, exponent = _on_mantissa(np.reciprocal, absolute(divisor), bits)
    if divisor.low < 0:
        signed = jnp.where(divisor.data < 0, -reciprocal.data, reciprocal.data)
        reciprocal = replace(reciprocal, data=signed, low=-reciprocal.high)
    return _scale(multiply(dividend, reciprocal), exponent, -1, fraction, bits)


def square_root(x: Fixed, fraction: int, bits: int) -> Fixed:
    root = _scale(*_on_mantissa(np.sqrt, x, bits, step=2), 1, fraction, bits)
    return replace(root, data=jnp.where(x.data > 0, root.data, 0))


def inverse_square_root(x: Fixed, fraction: int, bits: int) -> Fixed:
    return _scale(*_on_mantissa(lambda m: m**-0.5, x, bits, step=2), -1, fraction, bits)


def logarithm(x: Fixed, fraction: int, bits: int) -> Fixed:
    of_mantissa, exponent = _on_mantissa(np.log, x, bits)
    return add(of_mantissa, multiply(exponent, quantize_to_word(np.array(math.log(2)), min(bits + 4, 32))))
