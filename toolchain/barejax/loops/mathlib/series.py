"""Constants and polynomial approximations, derived from their series in exact arithmetic."""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from barejax.loops.scalar import Operand, Scalar

# Enough for the sine of the largest float64.
_CONSTANT_BITS = 1400


def _arctangent(inverse: int, sign: int) -> Fraction:
    """atan(1 / inverse) for a sign of -1, and atanh(1 / inverse) for 1."""
    one = 1 << _CONSTANT_BITS
    count = int(_CONSTANT_BITS / 2 / math.log2(inverse)) + 1
    return Fraction(sum(sign**n * (one // ((2 * n + 1) * inverse ** (2 * n + 1))) for n in range(count)), one)


PI = 16 * _arctangent(5, -1) - 4 * _arctangent(239, -1)
LN2 = 2 * _arctangent(3, 1)


def economise(series: Sequence[Fraction], low: float, high: float, degree: int) -> list[float]:
    """Shorten a power series for an interval by taking off Chebyshev polynomials, which is close to the best fit."""
    coefficients = list(series)
    for chebyshev in reversed(_chebyshev(low, high, len(series))[degree + 1 :]):
        weight = coefficients.pop() / chebyshev[-1]
        coefficients = [c - weight * t for c, t in zip(coefficients, chebyshev)]
    return [float(c) for c in coefficients]


@functools.cache
def _chebyshev(low: float, high: float, count: int) -> list[list[Fraction]]:
    """The coefficients of the first Chebyshev polynomials of an interval."""
    start, end = (Fraction(bound).limit_denominator(1000) for bound in (low, high))
    slope, offset, zero = 2 / (end - start), (start + end) / (start - end), Fraction(0)
    rows = [[Fraction(1)], [offset, slope]]
    while len(rows) < count:
        terms = zip([*rows[-1], zero], [zero, *rows[-1]], [*rows[-2], zero, zero])
        rows.append([2 * (offset * same + slope * lower) - before for same, lower, before in terms])
    return rows


@functools.cache
def fit(term: Callable[[int], Fraction], low: float, high: float, degree: int) -> list[float]:
    """The polynomial that stands in on an interval for the sum of term(n) x^n."""
    return economise([term(n) for n in range(2 * degree + 10)], low, high, degree)


def polynomial(x: Scalar, coefficients: Sequence[Operand]) -> Scalar:
    """Horner's rule, with the constant term first in the list."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
