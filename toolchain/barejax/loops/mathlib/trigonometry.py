"""Sine, cosine, tangent and atan2."""

import math
from fractions import Fraction

import numpy as np

from barejax.loops.mathlib.floats import (
    below,
    bits,
    format_of,
    helper,
    is_nan,
    is_negative,
    is_zero,
    nearest_multiple,
    select,
    size_bits,
    split_constant,
    unpack,
)
from barejax.loops.mathlib.series import PI, fit, polynomial
from barejax.loops.scalar import Scalar
from barejax.support import dtypes


def _reduce(x: Scalar) -> tuple[Scalar, Scalar]:
    """The int32 q, of which the last two bits count, and the r within pi / 4 for which |x| is q pi / 2 + r."""
    builder, form = x.builder, format_of(x)
    quadrant, angle = builder.variable(builder.constant(0, dtypes.I32)), builder.variable(x)
    with builder.if_(below(x, form.pick(200.0, 1e6))):
        whole, count = nearest_multiple(abs(x) * float(2 / PI))
        rest = abs(x)
        for part in split_constant(PI / 2, *form.pick((16, 33), (32, 65))):
            rest -= whole * part
        quadrant.set(count)
        angle.set(rest)
    with builder.else_():
        count, rest = _reduce_large(x)
        quadrant.set(count)
        angle.set(select(below(x, math.inf), rest, math.nan))
    return quadrant.get(), angle.get()


def _reduce_large(x: Scalar) -> tuple[Scalar, Scalar]:
    """Multiply in integers by just those bits of 2 / pi that matter at this exponent, as Payne and Hanek do."""
    builder, form = x.builder, format_of(x)
    count, padding = form.pick((3, 1), (6, 2))
    words = [int(2 / PI * 2 ** (32 * n)) % 2**32 for n in range(1, form.bias // 32 + count + 2)]
    table = builder.table(np.array([0] * padding + words, np.uint32))
    mantissa, exponent = unpack(x)
    first_bit = exponent - (form.bias + form.fraction_bits + 2 - 32 * padding)
    shift = (first_bit & 31).astype(dtypes.U32)
    loaded = [builder.load(table, (first_bit >> 5) + n) for n in range(count + 1)]
    window = [high << shift | low >> 1 >> 31 - shift for high, low in zip(loaded, loaded[1:])][::-1]

    # The product, lowest word first. Its top two bits are the quadrant.
    product = [shift.like(0)] * count
    for place in range(x.dtype.itemsize // 4):
        limb, carry = (mantissa >> 32 * place).astype(dtypes.U32).astype(dtypes.U64), builder.constant(0, dtypes.U64)
        for n in range(place, count):
            total = limb * window[n - place].astype(dtypes.U64) + product[n].astype(dtypes.U64) + carry
            product[n], carry = total.astype(dtypes.U32), total >> 32
    negative = (product[-1] << 2).astype(dtypes.I32) >> 31
    sizes = [word ^ negative.astype(dtypes.U32) for word in product]
    sizes[-1] &= 2**29 - 1
    fraction = sizes[0].astype(x.dtype)
    for word in sizes[1:]:
        fraction = fraction * 2.0**-32 + word.astype(x.dtype)
    angle = fraction * float(PI / 2**31)
    return (product[-1] >> 30).astype(dtypes.I32) - negative, select(negative < 0, -angle, angle)


def _sine_term(n: int) -> Fraction:
    return Fraction((-1) ** (n + 1), math.factorial(2 * n + 3))


def _cosine_term(n: int) -> Fraction:
    return Fraction((-1) ** n, math.factorial(2 * n + 4))


def _small_sine(r: Scalar) -> Scalar:
    z = r * r
    return r + r * z * polynomial(z, fit(_sine_term, 0, 0.62, format_of(r).pick(2, 5)))


def _small_cosine(r: Scalar) -> Scalar:
    z = r * r
    return 1 + z * (z * polynomial(z, fit(_cosine_term, 0, 0.62, format_of(r).pick(2, 5))) - 0.5)


@helper
def _shifted_sine(x: Scalar, quarters: Scalar) -> Scalar:
    """sin(|x| + quarters * pi / 2)."""
    quadrant, r = _reduce(x)
    quadrant += quarters
    size = x.builder.branch((quadrant & 1).eq(0), lambda: _small_sine(r), lambda: _small_cosine(r))
    return select((quadrant & 2).eq(0), size, -size)


def sin(x: Scalar) -> Scalar:
    return _shifted_sine(x, is_negative(x).astype(dtypes.I32) * 2)


def cos(x: Scalar) -> Scalar:
    return _shifted_sine(x, x.builder.constant(1, dtypes.I32))


@helper
def _sine_and_cosine(x: Scalar) -> Scalar:
    """Both float32 in one integer, the cosine in the high half."""
    quadrant, r = _reduce(x)
    sine, cosine = (bits(part).astype(dtypes.U32) for part in (_small_sine(r), _small_cosine(r)))
    even, quadrant = (quadrant & 1).eq(0), quadrant.astype(dtypes.U32)
    low = select(even, sine, cosine) ^ (quadrant << 30 ^ bits(x).astype(dtypes.U32)) & 1 << 31
    high = select(even, cosine, sine) ^ quadrant + 1 << 30 & 1 << 31
    return low.astype(dtypes.U64) | high.astype(dtypes.U64) << 32


def sin_and_cos(x: Scalar) -> tuple[Scalar, Scalar]:
    """Of a float32, with one reduction. The bits are those of `sin` and `cos`."""
    both = _sine_and_cosine(x)
    return both.astype(dtypes.U32).bitcast(x.dtype), (both >> 32).astype(dtypes.U32).bitcast(x.dtype)


@helper
def tan(x: Scalar) -> Scalar:
    quadrant, r = _reduce(x)
    sine, cosine, even = _small_sine(r), _small_cosine(r), (quadrant & 1).eq(0)
    size = select(even, sine, -cosine) / select(even, cosine, sine)
    return select(is_negative(x), -size, size)


def _arctangent_term(n: int) -> Fraction:
    return Fraction((-1) ** (n + 1), 2 * n + 3)


@helper
def atan2(y: Scalar, x: Scalar) -> Scalar:
    form = format_of(x)
    steep = size_bits(y) > size_bits(x)
    small, large = select(steep, abs(x), abs(y)), select(steep, abs(y), abs(x))
    # Near the diagonal, the angle is measured from there. Halving keeps the sum finite.
    diagonal = (small + small >= large) & ~is_zero(small) & (below(large, math.inf) | ~below(small, math.inf))
    scale = select(below(large, 4), 1, x.like(0.5))
    top = select(diagonal, (small - large) * scale, small)
    bottom = select(diagonal, small * scale + large * scale, large)
    t = select(size_bits(y).eq(size_bits(x)), 0, top / bottom)
    angle = t + t * (t * t) * polynomial(t * t, fit(_arctangent_term, 0, 0.25, form.pick(5, 12)))

    eighths = diagonal.astype(dtypes.I32)
    eighths = select(steep, 2 - eighths, eighths)
    eighths = select(is_negative(x), 4 - eighths, eighths).astype(x.dtype)
    high, low = split_constant(PI / 4, form.fraction_bits - 2)
    size = eighths * high + (select(steep ^ is_negative(x), -angle, angle) + eighths * low)
    return select(is_nan(x) | is_nan(y), math.nan, size.copysign(y))
