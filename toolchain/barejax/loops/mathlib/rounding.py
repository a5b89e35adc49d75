"""Rounding to whole numbers, and the remainder. All are exact, and need only integer instructions."""

import math
from collections.abc import Callable

from barejax.loops.mathlib.floats import (
    below,
    bits,
    format_of,
    helper,
    is_nan,
    is_negative,
    is_zero,
    select,
    size_bits,
    unpack,
)
from barejax.loops.scalar import Scalar
from barejax.support import dtypes


def _round(x: Scalar, small_becomes_one: Scalar, carry: Callable[[Scalar], Scalar]) -> Scalar:
    """Clear the bits after the binary point, having added `carry(mask of those bits)` to the size."""
    form = format_of(x)
    exponent = (size_bits(x) >> form.fraction_bits) - form.bias
    mask = form.unit - 1 >> exponent.maximum(0).minimum(form.fraction_bits)
    small = bits(x) & form.sign_bit | select(small_becomes_one, mask.like(form.bits_of(1)), 0)
    return select(exponent < 0, small, bits(x) + carry(mask) & ~mask).bitcast(x.dtype)


@helper
def floor(x: Scalar) -> Scalar:
    return _round(x, is_negative(x) & ~is_zero(x), lambda mask: select(is_negative(x), mask, 0))


@helper
def ceil(x: Scalar) -> Scalar:
    return _round(x, bits(x) > 0, lambda mask: select(is_negative(x), 0, mask))


@helper
def round_half_away(x: Scalar) -> Scalar:
    return _round(x, ~below(x, 0.5), lambda mask: mask + 1 >> 1)


@helper
def round_half_even(x: Scalar) -> Scalar:
    def carry(mask: Scalar) -> Scalar:
        return mask + (bits(x) & mask + 1).ne(0).astype(mask.dtype) >> 1

    return _round(x, size_bits(x) > format_of(x).bits_of(0.5), carry)


@helper
def remainder(x: Scalar, y: Scalar) -> Scalar:
    """C's fmod."""
    builder, form = x.builder, format_of(x)

    def long_division() -> Scalar:
        unsigned = dtypes.unsigned(x.dtype)
        (dividend, x_exponent), (divisor, y_exponent) = unpack(x), unpack(y)
        rest = builder.variable(dividend.astype(unsigned))
        spare_bits = dtypes.bits(x.dtype) - form.fraction_bits - 1
        places = (x_exponent - y_exponent).astype(dtypes.I32).maximum(0)
        with builder.loop(builder.index(places) // spare_bits + 1) as trip:
            shift = (places - builder.scalar(trip) * spare_bits).minimum(spare_bits)
            rest.set((rest.get() << shift.astype(unsigned)) % divisor.astype(unsigned))
        size = rest.get().astype(form.integer).astype(x.dtype) * (1 / form.unit)
        return (size * form.power_of_two(y_exponent - form.bias)).copysign(x)

    undefined = ~below(x, math.inf) | is_nan(y) | is_zero(y)
    return builder.branch(
        undefined | (size_bits(x) < size_bits(y)), lambda: select(undefined, math.nan, x), long_division
    )
