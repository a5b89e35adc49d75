"""Square and cube roots."""

import math

from barejax.loops.mathlib.floats import below, bits, format_of, helper, is_negative, is_zero, select, unpack
from barejax.loops.scalar import Scalar
from barejax.support import dtypes


def sqrt(x: Scalar) -> Scalar:
    in_hardware = x.builder.target.fpu in format_of(x).pick(("single", "double"), ("double",))
    return x.hardware_sqrt() if in_hardware else _software_sqrt(x)


def rsqrt(x: Scalar) -> Scalar:
    return 1 / sqrt(x)


@helper
def _software_sqrt(x: Scalar) -> Scalar:
    """Correctly rounded, one bit at a time."""
    builder, form = x.builder, format_of(x)

    def regular() -> Scalar:
        mantissa, biased = unpack(x)
        shift = mantissa.leading_zeros() - (dtypes.bits(x.dtype) - form.fraction_bits - 1)
        exponent = biased.astype(form.integer) - shift - form.bias
        rest = builder.variable(mantissa << shift + 1 + (exponent & 1))
        twice_root, digit = builder.variable(mantissa.like(0)), builder.variable(mantissa.like(2 * form.unit))
        with builder.while_(lambda: digit.get().ne(0)):
            trial = twice_root.get() + digit.get()
            with builder.if_(trial <= rest.get()):
                rest.set(rest.get() - trial)
                twice_root.set(trial + digit.get())
            rest.set(rest.get() << 1)
            digit.set(digit.get() >> 1)
        # A root never lies halfway between two floats, so the one extra bit decides the rounding.
        rounded = twice_root.get() + 2 >> 2
        return (rounded + ((exponent >> 1) + form.bias - 1 << form.fraction_bits)).bitcast(x.dtype)

    ordinary = (bits(x) > 0) & below(x, math.inf)
    return builder.branch(ordinary, regular, lambda: select(is_negative(x) & ~is_zero(x), math.nan, x))


@helper
def cbrt(x: Scalar) -> Scalar:
    form = format_of(x)
    subnormal = below(x, 2.0 ** (1 - form.bias))
    size = select(subnormal, abs(x) * 2.0**54, abs(x))
    # A float's bits are nearly its logarithm, so a third of them is within 6% of the root.
    spare = dtypes.bits(x.dtype) - 32
    third = (bits(size) >> spare).astype(dtypes.U32) / 3 + (form.bits_of(1) >> spare) * 2 // 3
    root = x.builder.variable((third.astype(form.integer) << spare).bitcast(x.dtype))
    with x.builder.loop(form.pick(3, 4)):
        guess = root.get()
        root.set(guess - (guess - size / (guess * guess)) * (1 / 3))
    result = select(subnormal, root.get() * 2.0**-18, root.get()).copysign(x)
    return select(below(x, math.inf) & ~is_zero(x), result, x)
