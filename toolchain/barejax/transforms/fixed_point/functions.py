"""Division, roots, logarithms and angles. The first three look up the mantissa, and the exponent becomes a shift."""

from __future__ import annotations

import math
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.fixed_point.arithmetic import Fixed, Note, Numbers, like
from barejax.transforms.fixed_point.datapath import Datapath
from barejax.transforms.fixed_point.tables import look_up


def _normalize(x: Fixed, step: int = 1) -> tuple[Fixed, Fixed]:
    """A mantissa from 1 to 2**step, and the whole number e for which x = mantissa * 2**(step * e).

    Zero and below count as the smallest positive value.
    """
    x = fx.shorten(x, 30, rounds=False) if not x.fits(32) else x
    x = fx.clip(x, 1, (1 << 31) - 1)
    data = jnp.asarray(x.working())
    zeros = lax.clz(data)
    exponent, mantissa = like(31 - x.fraction, data) - zeros, data << zeros - 1
    low, high = (fx.exponent_of(end) - 1 - x.fraction for end in (x.low, x.high))
    if step == 2:
        mantissa, exponent, low, high = mantissa >> (~exponent & 1), exponent >> 1, low >> 1, high >> 1
    return Fixed(mantissa, 31 - step, 1 << 31 - step, (1 << 31) - 1), Fixed(exponent, 0, low, high)


def _scale(path: Datapath, x: Fixed, exponent: Fixed, reach: Numbers, note: Note | None = None) -> Fixed:
    """`x * 2**exponent`, saturated a little beyond `reach`. A `reach` of 0 is not known, and stands for 1."""
    bits = min(path.bits + 6, 30) if path.is_fpga else 30
    certain = x.bits - x.fraction + exponent.high
    fraction = fx.compact(bits - np.minimum(certain, fx.exponent_of(reach)), x.is_zero)
    fewest, most = (x.fraction - fraction - end for end in (exponent.high, exponent.low))
    data, shift = jnp.asarray(x.working()), like(x.fraction - fraction, exponent.data) - exponent.data
    if np.any(most > 0):
        data = data >> jnp.clip(shift, 0, 8 * data.dtype.itemsize - 1).astype(data.dtype)
    up = jnp.clip(-shift, 0, bits).astype(data.dtype)
    if np.any((x.bits - fewest > bits) & ~x.is_zero):
        top = like((1 << bits) - 1, data) >> up
        if note:
            note((data > top) | (data < ~top))
        data = jnp.clip(data, ~top, top) if np.any(x.low < 0) else jnp.minimum(data, top)
    data = data << up if np.any(fewest < 0) else data
    low, high = np.where(x.low < 0, -1 << bits, 0), np.where(x.high > 0, (1 << bits) - 1, 0)
    return Fixed(data.astype(np.int32), fraction, low, high)


def divide(path: Datapath, dividend: Fixed, divisor: Fixed, reach: Numbers, note: Note | None = None) -> Fixed:
    mantissa, exponent = _normalize(fx.absolute(divisor))
    reciprocal = look_up(path, np.reciprocal, mantissa)
    if np.any(divisor.low < 0):
        signed = jnp.where(divisor.data < 0, -reciprocal.data, reciprocal.data)
        reciprocal = replace(reciprocal, data=signed, low=-reciprocal.high)
    # The reciprocal may halve it, so the dividend gets twice the room.
    return path.multiply(_scale(path, dividend, -exponent, 2 * reach, note), reciprocal)


def square_root(path: Datapath, x: Fixed) -> Fixed:
    mantissa, exponent = _normalize(x, step=2)
    root = _scale(path, look_up(path, np.sqrt, mantissa), exponent, np.sqrt(np.where(x.size, x.size, 1)) * 1.001)
    return replace(root, data=jnp.where(x.data > 0, root.data, 0))


def _inverse_root(x: np.ndarray) -> np.ndarray:
    return x**-0.5


def inverse_square_root(path: Datapath, x: Fixed, reach: Numbers, note: Note) -> Fixed:
    mantissa, exponent = _normalize(x, step=2)
    return _scale(path, look_up(path, _inverse_root, mantissa), -exponent, reach, note)


def logarithm(path: Datapath, x: Fixed) -> Fixed:
    mantissa, exponent = _normalize(x)
    return path.add(look_up(path, np.log, mantissa), path.multiply(exponent, fx.constant(math.log(2))))


def _sine_of_turns(turns: np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * turns)


def sine(path: Datapath, x: Fixed, quarters: int) -> Fixed:
    """sin(x + quarters * pi / 2). Sine and cosine share a table of one turn, unless the angle is small."""
    if x.size.max() <= 0.5:
        return look_up(path, np.cos if quarters else np.sin, x)
    turns = path.multiply(fx.uniform(x), fx.constant(0.5 / math.pi))
    turns = fx.rescale(turns, min(int(turns.fraction), path.bits + 8, 30), rounds=False)
    bits = max(int(turns.fraction), 2)
    data = turns.working() << min(bits - int(turns.fraction), bits)  # only whole turns are lost
    phase = (data & (1 << bits) - 1) + (quarters << bits - 2) & (1 << bits) - 1
    return look_up(path, _sine_of_turns, Fixed(phase, bits, 0, (1 << bits) - 1))


def arctangent(path: Datapath, y: Fixed, x: Fixed) -> Fixed:
    """The angle of the point (x, y)."""
    height, width = path.align(fx.absolute(y), fx.absolute(x))
    high = np.maximum(height.high, width.high)
    smaller, larger = (
        Fixed(pick(height.data, width.data), height.fraction, 0, high) for pick in (jnp.minimum, jnp.maximum)
    )
    ratio = fx.uniform(divide(path, smaller, larger, 0.99))
    angle = look_up(path, np.arctan, fx.clip(ratio, 0, 1 << int(ratio.fraction)))
    angle = fx.rescale(angle, min(int(angle.fraction), 28))
    quarter, half = (round(math.ldexp(part, int(angle.fraction))) for part in (math.pi / 2, math.pi))
    data = jnp.where(height.data > width.data, quarter - angle.working(), angle.working())
    data = jnp.where(x.data < 0, half - data, data)
    bound = half + max(-int(angle.low), 0)
    return Fixed(jnp.where(y.data < 0, -data, data), angle.fraction, -bound, bound)
