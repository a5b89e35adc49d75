"""Exact arithmetic on fixed-point arrays. Each array's bounds are known, so nothing ever wraps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
from jax import lax

WIDEST = 61  # bits of magnitude; an int64 then has room for one more sum


def container(bits: int) -> np.dtype:
    return np.dtype(f"int{max(8, 1 << (bits - 1).bit_length())}")


def word_limits(bits: int) -> tuple[int, int]:
    return -(1 << bits - 1), (1 << bits - 1) - 1


def fraction_for(magnitude: float, bits: int) -> int:
    """The most fractional bits with which a word still holds `magnitude`."""
    if not magnitude:
        return bits - 1
    fraction = bits - 1 - math.frexp(magnitude)[1]
    return fraction - (round(math.ldexp(magnitude, fraction)) > word_limits(bits)[1])


def working_type(*bounds: int) -> type[np.signedinteger]:
    return np.int32 if min(bounds) >= -(1 << 31) and max(bounds) < 1 << 31 else np.int64


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Fixed:
    """The real numbers `data / 2**fraction`. Every element of `data` is from `low` to `high`."""

    data: Any
    fraction: int = field(metadata={"static": True})
    low: int = field(metadata={"static": True})
    high: int = field(metadata={"static": True})

    @property
    def magnitude_bits(self) -> int:
        return max(-self.low, self.high, 0).bit_length()

    def fits(self, bits: int) -> bool:
        return word_limits(bits)[0] <= self.low and self.high <= word_limits(bits)[1]

    def working(self, *bounds: int) -> Any:
        """The data, wide enough for results within `bounds`."""
        return self.data.astype(working_type(self.low, self.high, *bounds))

    def stored(self, bits: int) -> Fixed:
        return replace(self, data=self.data.astype(container(bits)))


def quantize(values: np.ndarray, fraction: int, limits: tuple[int, int]) -> Fixed:
    """A constant, rounded and saturated."""
    scaled = np.rint(np.ldexp(values.astype(np.float64), fraction))
    data = np.asarray(np.clip(scaled, float(limits[0]), float(limits[1]))).astype(np.int64)
    low, high = (int(data.min()), int(data.max())) if data.size else (0, 0)
    return Fixed(data.astype(working_type(low, high)), fraction, low, high)


def quantize_to_word(values: np.ndarray, bits: int) -> Fixed:
    """A constant at its best precision, without the low bits that are all zero: 0.5 is then no multiplication."""
    sizes = np.abs(values.astype(np.float64))
    fixed = quantize(values, fraction_for(sizes[np.isfinite(sizes)].max(initial=0), bits), word_limits(bits))
    used = int(np.bitwise_or.reduce(fixed.data, axis=None))
    idle = (used & -used).bit_length() - 1 if used else 0
    return quantize(values, fixed.fraction - idle, (fixed.low >> idle, fixed.high >> idle)).stored(bits)


def rescale(x: Fixed, fraction: int) -> Fixed:
    """Round to nearest, with halves going up. Adding bits is exact, and the caller sees that they fit."""
    shift = x.fraction - fraction
    if not shift or x.low == x.high == 0:
        return replace(x, fraction=fraction)
    if shift < 0:
        low, high = x.low << -shift, x.high << -shift
        return Fixed(x.working(low, high) << -shift, fraction, low, high)
    shift = min(shift, x.magnitude_bits + 1)
    half = 1 << shift - 1
    return Fixed(
        (x.working(x.high + half, 1 << shift) + half) >> shift, fraction, x.low + half >> shift, x.high + half >> shift
    )


def clip(x: Fixed, low: int, high: int) -> Fixed:
    bottom, top = (min(max(end, low), high) for end in (x.low, x.high))
    data = x.working(bottom, top)
    if x.low < low:
        data = lax.max(data, data.dtype.type(low))
    if x.high > high:
        data = lax.min(data, data.dtype.type(high))
    return Fixed(data, x.fraction, bottom, top)


def approach(x: Fixed, fraction: int, bits: int) -> Fixed:
    """Rescale, but first bring in whatever is so far outside a word of `bits` that it might overflow."""
    shift = fraction - x.fraction
    if shift <= 0 or x.magnitude_bits + shift <= WIDEST:
        return rescale(x, fraction)
    shift = min(shift, bits)
    low, high = word_limits(bits)
    return replace(rescale(clip(x, (low >> shift) - 1, (high >> shift) + 1), x.fraction + shift), fraction=fraction)


def shorten(x: Fixed, magnitude_bits: int) -> Fixed:
    """Round away low bits until no more than so many are left."""
    excess = x.magnitude_bits - magnitude_bits
    return rescale(x, x.fraction - excess - 1) if excess > 0 else x


def align(values: Sequence[Fixed], widest: int = WIDEST) -> list[Fixed]:
    """The same numbers with one binary point, and of one type."""
    nonzero = [x for x in values if x.magnitude_bits] or values
    room = min(x.fraction + widest - 1 - x.magnitude_bits for x in nonzero)
    values = [rescale(x, min(max(x.fraction for x in nonzero), room)) for x in values]
    bounds = [end for x in values for end in (x.low, x.high)]
    return [replace(x, data=x.working(*bounds)) for x in values]


def add(left: Fixed, right: Fixed, sign: int = 1) -> Fixed:
    left, right = align([left, right])
    low, high = (
        (left.low + right.low, left.high + right.high) if sign > 0 else (left.low - right.high, left.high - right.low)
    )
    a, b = left.working(low, high, right.low, right.high), right.working(low, high, left.low, left.high)
    return Fixed(a + b if sign > 0 else a - b, left.fraction, low, high)


def factors(left: Fixed, right: Fixed, terms: int = 1) -> tuple[Fixed, Fixed, int, int]:
    """Operands whose product, summed `terms` times, fits an int64, and the bounds of that sum."""
    room = WIDEST - (terms - 1).bit_length()
    left = shorten(left, max(room - right.magnitude_bits, room // 2))
    right = shorten(right, room - left.magnitude_bits)
    corners = [terms * a * b for a in (left.low, left.high) for b in (right.low, right.high)]
    return left, right, min(*corners, 0), max(*corners, 0)


def multiply(left: Fixed, right: Fixed) -> Fixed:
    is_square = left is right
    left, right, low, high = factors(left, right)
    bounds = low, high, left.low, left.high, right.low, right.high
    return Fixed(
        left.working(*bounds) * right.working(*bounds), left.fraction + right.fraction, 0 if is_square else low, high
    )


def absolute(x: Fixed) -> Fixed:
    high = max(-x.low, x.high)
    return x if x.low >= 0 else Fixed(abs(x.working(high)), x.fraction, 0, high)
