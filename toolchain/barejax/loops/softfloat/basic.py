"""Addition, multiplication, division and the square root, each rounded as IEEE 754 asks."""

import numpy as np

from barejax.loops.intrinsics import pinned
from barejax.loops.scalar import Scalar
from barejax.loops.softfloat.words import (
    BIAS,
    INFINITY,
    NAN,
    SIGN,
    UNIT,
    cases,
    float_pack,
    halves,
    is_negative,
    long_product,
    rounded,
    routine,
    scaled,
    select,
    size,
    unpack,
)
from barejax.support.dtypes import I32, U32


@routine
def float_add(a: Scalar, b: Scalar) -> Scalar:
    """The smaller operand is added to the larger one's own bits, so a sum that keeps its exponent needs no packing."""
    builder = a.builder
    first, second = builder.variable(a), builder.variable(b)
    with builder.if_(a << 1 < b << 1):
        first.set(pinned(b))
        second.set(a)
    large, small = first.get(), second.get()
    exponent = large << 1 >> 24
    gap = exponent - (small << 1 >> 24)

    def regular() -> Scalar:
        mantissa = small << 8 | SIGN
        whole, rest = mantissa >> 8 >> gap, mantissa << 24 - gap

        def is_level(total: Scalar) -> Scalar:
            return ((total ^ large) >> 23).eq(0)

        def grown(total: Scalar) -> Scalar:
            base = pinned(large >> 23) << 23
            twice = total - base + UNIT
            return rounded(base + (twice >> 1), twice << 31 | rest >> 1)

        def added() -> Scalar:
            total = large + whole
            return builder.branch(is_level(total), lambda: rounded(total, rest), lambda: grown(total))

        def subtracted() -> Scalar:
            total, left = large - whole - rest.ne(0).astype(U32), -rest
            return builder.branch(is_level(total), lambda: rounded(total, left), lambda: _shrunk(large, total, left))

        return builder.branch(is_negative(large ^ small), subtracted, added)

    def other() -> Scalar:
        return _float_add_any(large, small)

    # Between these exponents, no sum overflows or is subnormal.
    return builder.branch(gap <= 24, lambda: builder.branch(exponent - 50 < 204, regular, other), other)


def _shrunk(large: Scalar, total: Scalar, rest: Scalar) -> Scalar:
    """A difference that has lost its leading bit. If it has lost more than one, it is exact."""
    builder, base = large.builder, pinned(large >> 23) << 23
    twice = total << 9 >> 8 | rest >> 31

    def cancelled() -> Scalar:
        mantissa, start = builder.variable(twice << 1), builder.variable(base - 3 * UNIT)

        def shift(*steps: int) -> None:
            for step in steps:
                with builder.if_((mantissa.get() >> 24 - step).eq(0)):
                    mantissa.set(pinned(mantissa.get() << step))
                    start.set(start.get() - step * UNIT)

        with builder.if_((twice >> 19).eq(0)):
            shift(16, 8, 4)
            start.set(select(twice.eq(0), 3 * UNIT, start.get()))  # which the last two steps take to 0
        shift(2, 1)
        return start.get() + mantissa.get()

    return builder.branch((twice >> 23).ne(0), lambda: rounded(base - 2 * UNIT + twice, rest << 1), cancelled)


@routine
def _float_add_any(large: Scalar, small: Scalar) -> Scalar:
    def regular() -> Scalar:
        (a, exponent), (b, lower) = unpack(large), unpack(small)
        gap = (exponent - lower).minimum(30).astype(U32)
        a, b = a >> 1, b >> 1 >> gap | (b << 31 - gap).ne(0).astype(U32)
        total = select(is_negative(large ^ small), a - b, a + b)
        return scaled(select(total.eq(0), 0, large), total, exponent - (BIAS + 30))

    return cases(
        (size(large) >= INFINITY, lambda: select((large ^ small).eq(SIGN), NAN, large)),
        (size(small).eq(0), lambda: select(size(large).eq(0), large & small, large)),
        (size(large) - size(small) >= 26 * UNIT, lambda: large),
        otherwise=regular,
    )


def _product(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """Of two mantissas: the top word, and a word that is 0 if the other is."""
    if a.builder.target.wide_multiply:
        return halves(long_product(a, b))
    a, b = pinned(a), pinned(b) >> 8
    a_high, a_low = a >> 16, a >> 8 & 255
    low = a_low * b
    middle = a_high * (b & 255) + (low >> 8)
    return a_high * (b >> 8) + (middle >> 8), (middle | low) << 24


@routine
def float_multiply(a: Scalar, b: Scalar) -> Scalar:
    builder = a.builder

    def regular() -> Scalar:
        high, low = _product(a << 8 | SIGN, b << 8 | SIGN)
        carry = high >> 31
        # The signs add up in the bit above the exponents.
        up = ((a >> 23) + (b >> 23) + carry - (BIAS + 1) << 23) + ((high >> 6 >> carry) + 1 >> 1)
        return builder.branch(low.eq(0), lambda: select((high << 25 - carry).eq(SIGN), up & ~1, up), lambda: up)

    def is_moderate(x: Scalar) -> Scalar:
        """No product of two such numbers overflows or is subnormal."""
        return (x << 1 >> 24) - 64 < 126

    def other() -> Scalar:
        return _float_multiply_any(a, b)

    return builder.branch(is_moderate(a), lambda: builder.branch(is_moderate(b), regular, other), other)


@routine
def _float_multiply_any(a: Scalar, b: Scalar) -> Scalar:
    def regular() -> Scalar:
        (x, first), (y, second) = unpack(a), unpack(b)
        high, low = _product(x, y)
        carry = high >> 31
        return float_pack(a ^ b, high << 1 - carry | low.ne(0).astype(U32), first + second - BIAS + carry.astype(I32))

    sign, smaller, larger = (a ^ b) & SIGN, size(a).minimum(size(b)), size(a).maximum(size(b))
    return cases(
        (larger >= INFINITY, lambda: select(smaller.eq(0), NAN, sign | larger)),
        (smaller.eq(0), lambda: sign),
        otherwise=regular,
    )


def _is_special(x: Scalar) -> Scalar:
    """0, infinite or NaN."""
    return size(x) - 1 >= INFINITY - 1


@routine
def float_divide(a: Scalar, b: Scalar) -> Scalar:
    """Twelve bits at a time, from a reciprocal that is never too large. It needs only 32-bit products."""
    builder = a.builder

    def regular() -> Scalar:
        (dividend, first), (divisor, second) = unpack(a), unpack(b)
        is_less = (dividend < divisor).astype(U32)
        rest, divisor = dividend >> 8 - is_less, divisor >> 8
        seeds = builder.table((np.rint(2**16 / (np.arange(128, 256) + 0.5)) - 256).astype(np.uint8))
        seed = builder.load(seeds, divisor >> 16 & 127).astype(U32) + 256
        error = (-(seed * divisor)).astype(I32)
        reciprocal = (seed << 7) + (seed.astype(I32) * (error >> 8) >> 17).astype(U32)  # 2**39 / divisor
        quotient = rest.like(0)
        for _ in range(2):
            digits = (rest >> 10) * reciprocal >> 17
            quotient, rest = (quotient << 12) + digits, (rest << 12) - digits * divisor
        for _ in range(2):
            fits = rest >= divisor
            quotient, rest = select(fits, quotient + 1, quotient), select(fits, rest - divisor, rest)
        return float_pack(a ^ b, quotient << 7 | rest.ne(0).astype(U32), first - second + BIAS - is_less.astype(I32))

    def special() -> Scalar:
        is_undefined = (size(a) > INFINITY) | (size(b) > INFINITY) | size(a).eq(size(b))
        return select(is_undefined, NAN, (a ^ b) & SIGN | select(size(a) > size(b), a.like(INFINITY), 0))

    return builder.branch(_is_special(a) | _is_special(b), special, regular)


@routine
def float_sqrt(x: Scalar) -> Scalar:
    """Each step adds what is left of the square, times the inverse root. No step overshoots."""
    builder = x.builder

    def regular() -> Scalar:
        mantissa, exponent = unpack(x)
        square = mantissa >> 7 + (exponent & 1).astype(U32)  # from 1 to 4, times 2**23
        seeds = builder.table((np.rint(512 / np.sqrt((np.arange(32, 128) + 0.5) / 32)) - 256).astype(np.uint8))
        seed = builder.load(seeds, ((square >> 18) - 32).minimum(95)).astype(U32) + 256
        error = (-(seed * seed * ((square >> 9) + 1))).astype(I32)
        inverse = (seed << 7) + (seed.astype(I32) * (error >> 8) >> 18).astype(U32)  # 2**16 / root
        root = (square >> 9) * inverse >> 18
        root = (root << 12) + (((square << 1) - root * root) * inverse >> 17)
        root += ((square << 25) - root * root >> 14) * inverse >> 27
        root += ((square << 25) - root * root > root << 1).astype(U32)
        # A root never lies halfway between two floats, so the one extra bit decides the rounding.
        return ((exponent + BIAS >> 1) - 1 << 23).astype(U32) + (root + 1 >> 1)

    return builder.branch(x - 1 < INFINITY - 1, regular, lambda: select(x > SIGN, NAN, x))
