"""The layout of float32 and float64, so that each function is written once for both."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeVar

import numpy as np

from barejax.loops.scalar import Operand, Scalar
from barejax.support import dtypes

T = TypeVar("T")


@dataclass(frozen=True)
class Format:
    dtype: np.dtype
    fraction_bits: int
    bias: int

    @property
    def integer(self) -> np.dtype:
        return dtypes.signed(self.dtype)

    @property
    def unit(self) -> int:
        """One step of the exponent field."""
        return 1 << self.fraction_bits

    @property
    def sign_bit(self) -> int:
        return 1 << dtypes.bits(self.dtype) - 1

    def pick(self, single: T, double: T) -> T:
        return single if self.dtype == dtypes.F32 else double

    def bits_of(self, number: float) -> int:
        return int(np.array(number, self.dtype).view(self.integer))

    def power_of_two(self, exponent: Scalar) -> Scalar:
        """For the exponent of a normal number."""
        return ((exponent + self.bias).astype(self.integer) << self.fraction_bits).bitcast(self.dtype)


_FORMATS = {dtypes.F32: Format(dtypes.F32, 23, 127), dtypes.F64: Format(dtypes.F64, 52, 1023)}


def format_of(x: Scalar) -> Format:
    return _FORMATS[x.dtype]


def helper(body: Callable[..., Scalar]) -> Callable[..., Scalar]:
    """Make a function a subroutine of the program, in which float operations are neither fused nor reordered."""
    with_builder = functools.wraps(body)(lambda _, *arguments: body(*arguments))
    return functools.wraps(body)(lambda *arguments: arguments[0].builder.call(with_builder, *arguments))


def select(condition: Scalar, yes: Operand, no: Operand) -> Scalar:
    return condition.builder.select(condition, yes, no)


def bits(x: Scalar) -> Scalar:
    return x.bitcast(format_of(x).integer)


def size_bits(x: Scalar) -> Scalar:
    """The bits of |x|. They are in the order of the sizes, and cheaper to compare, above all without an FPU."""
    return bits(x) & format_of(x).sign_bit - 1


def below(x: Scalar, limit: float) -> Scalar:
    """|x| < limit, which is false for NaN."""
    return size_bits(x) < format_of(x).bits_of(limit)


def is_nan(x: Scalar) -> Scalar:
    return size_bits(x) > format_of(x).bits_of(np.inf)


def is_zero(x: Scalar) -> Scalar:
    return size_bits(x).eq(0)


def is_negative(x: Scalar) -> Scalar:
    """Whether the sign bit is set."""
    return bits(x) < 0


def unpack(x: Scalar) -> tuple[Scalar, Scalar]:
    """The integer m and the int32 e >= 1 for which a finite |x| is m * 2^(e - bias - fraction_bits)."""
    form = format_of(x)
    exponent = (size_bits(x) >> form.fraction_bits).maximum(1)
    return size_bits(x) - (exponent - 1 << form.fraction_bits), exponent.astype(dtypes.I32)


def nearest_multiple(x: Scalar, step: float = 1.0) -> tuple[Scalar, Scalar]:
    """The multiple of a power of two that is nearest to a small x, and as an int32 which multiple that is."""
    form = format_of(x)
    # Adding this leaves no bits below the step, so the addition does the rounding.
    shifter = 1.5 * form.unit * step
    shifted = x + shifter
    return shifted - shifter, (bits(shifted) - form.bits_of(shifter)).astype(dtypes.I32)


def shortened(x: Scalar, factors: int = 2) -> Scalar:
    """x with so few bits that a product of that many such numbers is exact."""
    precision = format_of(x).fraction_bits + 1
    return (bits(x) & -(1 << precision - precision // factors)).bitcast(x.dtype)


def split_constant(value: Fraction, *widths: int) -> list[float]:
    """Parts that add up to a positive value. All but the last end at the given bits after the binary point."""
    parts: list[Fraction] = []
    for width in widths:
        parts.append(Fraction((value - sum(parts)) * 2**width // 1, 2**width))
    return [float(part) for part in (*parts, value - sum(parts))]
