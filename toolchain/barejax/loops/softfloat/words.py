"""The parts of a float32, which is carried as a uint32, and the integer operations that some cores lack."""

import functools
from collections.abc import Callable

import numpy as np

from barejax.loops.intrinsics import pinned
from barejax.loops.scalar import Operand, Scalar
from barejax.registry import Target
from barejax.support.dtypes import I32, I64, U32, U64

SIGN, INFINITY, NAN, ONE = 0x80000000, 0x7F800000, 0x7FC00000, 0x3F800000
UNIT = 1 << 23  # one step of the exponent
BIAS = 127


def routine(body: Callable[..., Scalar]) -> Callable[..., Scalar]:
    """Make a function a subroutine of the program, which is never copied into its callers."""
    with_builder = functools.wraps(body)(lambda _, *arguments: body(*arguments))
    return functools.wraps(body)(lambda *arguments: arguments[0].builder.call(with_builder, *arguments, inline=False))


def bits_of(number: float) -> int:
    return int(np.float32(number).view(np.uint32))


def select(condition: Scalar, yes: Operand, no: Operand) -> Scalar:
    return condition.builder.select(condition, yes, no)


def cases(*choices: tuple[Scalar, Callable[[], Scalar]], otherwise: Callable[[], Scalar]) -> Scalar:
    """Run only the first choice whose condition holds."""
    if not choices:
        return otherwise()
    (condition, compute), *rest = choices
    return condition.builder.branch(condition, compute, lambda: cases(*rest, otherwise=otherwise))


def size(x: Scalar) -> Scalar:
    return x & SIGN - 1


def is_negative(x: Scalar) -> Scalar:
    return x.astype(I32) < 0


def counts_zeros(target: Target) -> bool:
    """In one instruction."""
    return target.wide_multiply if target.architecture == "arm" else "+zbb" in target.llvm_features


@routine
def count_zeros(x: Scalar) -> Scalar:
    count = x.like(0)
    for step in (16, 8, 4):
        is_short = (x >> 32 - step).eq(0)
        x, count = select(is_short, x << step, x), select(is_short, count + step, count)
    table = x.builder.table(np.array([4 - n.bit_length() for n in range(16)], np.uint8))
    return count + x.builder.load(table, x >> 28).astype(U32)


@routine
def _long_product(a: Scalar, b: Scalar) -> Scalar:
    (a_high, a_low), (b_high, b_low) = ((x >> 16, x & 0xFFFF) for x in (a, b))
    middle = pinned(a_high * b_low + (a_low * b_low >> 16))  # or LLVM sees what this is, and calls its own helper
    high = a_high * b_high + (middle >> 16) + (a_low * b_high + (middle & 0xFFFF) >> 16)
    return joined(high, a * b)


def long_product(a: Scalar, b: Operand) -> Scalar:
    """Of two uint32, as a uint64."""
    b = a.like(b)
    return a.astype(U64) * b.astype(U64) if a.builder.target.wide_multiply else _long_product(a, b)


def top_half(a: Scalar, b: Scalar) -> Scalar:
    """Of the product of two int32, to within two units."""
    if a.builder.target.wide_multiply:
        return (a.astype(I64) * b.astype(I64) >> 32).astype(I32)
    (a_high, a_low), (b_high, b_low) = ((x >> 16, x & 0xFFFF) for x in (a, b))
    return a_high * b_high + (a_high * b_low >> 16) + (a_low * b_high >> 16) + 1


def halves(x: Scalar) -> tuple[Scalar, Scalar]:
    return (x >> 32).astype(U32), x.astype(U32)


def joined(high: Scalar, low: Operand) -> Scalar:
    return high.astype(U64) << 32 | high.like(low).astype(U64)


def shifted_down(x: Scalar, count: Scalar) -> Scalar:
    """A uint64, by an int32 that is not negative. The Cortex-M0 would call the compiler's helper."""
    (high, low), count = halves(x), count.minimum(63).astype(U32)
    few = count & 31
    return select(count < 32, joined(high >> few, low >> few | high << 1 << 31 - few), (high >> few).astype(U64))


def normalized(x: Scalar) -> tuple[Scalar, Scalar]:
    """Of a uint32 or a uint64 that is not 0: 32 bits from the first 1 on, and as an int32 how many 0s came before.

    The last of the 32 bits is also set if any after it is.
    """
    if x.dtype == U32:
        zeros = x.leading_zeros() & 31
        return x << zeros, zeros.astype(I32)
    high, low = halves(x)
    is_short = high.eq(0)
    high, low = select(is_short, low, high), select(is_short, 0, low)
    zeros = high.leading_zeros() & 31
    mantissa = high << zeros | low >> 1 >> 31 - zeros | (low << zeros).ne(0).astype(U32)
    return mantissa, select(is_short, zeros + 32, zeros).astype(I32)


def unpack(x: Scalar) -> tuple[Scalar, Scalar]:
    """The m with its top bit set and the int32 e for which a finite |x| that is not 0 is m / 2**31 * 2**(e - BIAS)."""
    builder, field = x.builder, (x << 1 >> 24).astype(I32)
    mantissa, exponent = builder.variable(x << 8 | SIGN), builder.variable(field)
    with builder.if_(field.eq(0)):
        short, zeros = normalized(x << 9)
        mantissa.set(short)
        exponent.set(-zeros)
    return mantissa.get(), exponent.get()


def rounded(truncated: Scalar, rest: Scalar) -> Scalar:
    """To nearest, and a tie to even. `rest` has the bits after the last place.

    Here and elsewhere, `pinned` keeps a rare case a branch. LLVM would compute both sides, from larger constants.
    """

    def up() -> Scalar:
        result = pinned(truncated + 1)
        return truncated.builder.branch(pinned(rest << 1).eq(0), lambda: pinned(result >> 1) << 1, lambda: result)

    return truncated.builder.branch(is_negative(rest), up, lambda: truncated)


@routine
def float_pack(sign: Scalar, mantissa: Scalar, exponent: Scalar) -> Scalar:
    """Undoes `unpack`, with rounding, for any exponent. Only the top bit of `sign` counts."""

    def subnormal() -> Scalar:
        shift = (1 - exponent).minimum(31).astype(U32)
        short = mantissa >> shift | (mantissa << 32 - shift).ne(0).astype(U32)
        return rounded(short >> 8, short << 24)

    field = (exponent - 1).astype(U32)
    return sign & SIGN | cases(
        (field < 254, lambda: rounded((field << 23) + (mantissa >> 8), mantissa << 24)),
        (exponent > 0, lambda: sign.like(INFINITY)),
        otherwise=subnormal,
    )


def scaled(sign: Scalar, x: Scalar, power: Operand) -> Scalar:
    """The float nearest to x * 2**power, for a uint32 or a uint64."""

    def regular() -> Scalar:
        mantissa, zeros = normalized(x)
        return float_pack(sign, mantissa, zeros.like(power) + (BIAS + 8 * x.dtype.itemsize - 1) - zeros)

    return x.builder.branch(x.ne(0), regular, lambda: sign & SIGN)
