"""tanh and erf. Networks call them in their inner loops, so they are short polynomials from a table."""

import functools
import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from barejax.loops.mathlib.exponentials import expm1
from barejax.loops.mathlib.floats import below, format_of, helper, is_nan, nearest_multiple, select
from barejax.loops.mathlib.series import economise, polynomial
from barejax.loops.scalar import Scalar
from barejax.support import dtypes

Taylor = Callable[[float, int], list[float]]
"""The first so many Taylor coefficients of a function at a point."""

_STEP = 0.25


def _tanh_taylor(centre: float, count: int) -> list[float]:
    # From y' = 1 - y^2.
    series = [math.tanh(centre), math.cosh(centre) ** -2]
    for n in range(2, count):
        series.append(-sum(a * b for a, b in zip(series, reversed(series))) / n)
    return series


def _erf_taylor(centre: float, count: int) -> list[float]:
    # From y'' = -2 x y'.
    series = [math.erf(centre), 2 / math.sqrt(math.pi) * math.exp(-centre * centre)]
    for n in range(2, count):
        series.append(-2 * (centre * (n - 1) * series[-1] + (n - 2) * series[-2]) / (n * (n - 1)))
    return series


@functools.cache
def _rows(taylor: Taylor, limit: float, degree: int) -> np.ndarray:
    """A polynomial around each multiple of the step. Its constant term is exact, so tiny arguments stay accurate."""
    rows = []
    for centre in np.arange(0, limit + _STEP, _STEP):
        value, *rest = taylor(float(centre), degree + 8)
        rows.append([value, *economise([Fraction(c) for c in rest], -_STEP / 2, _STEP / 2, degree - 1)])
    return np.array(rows)


def _sigmoid(x: Scalar, taylor: Taylor, limit: float, degree: int) -> Scalar:
    """An odd function that rounds to 1 from `limit` on."""
    builder = x.builder

    def from_table() -> Scalar:
        table = builder.table(_rows(taylor, limit, degree).astype(x.dtype))
        centre, row = nearest_multiple(abs(x), _STEP)
        start = builder.index(row * (degree + 1))
        return polynomial(abs(x) - centre, [builder.load(table, start + n) for n in range(degree + 1)])

    return builder.branch(below(x, limit), from_table, lambda: select(is_nan(x), x, 1)).copysign(x)


def tanh(x: Scalar) -> Scalar:
    """Where barejax orders the instructions, it is inline and has no branch, so that two of them interleave."""
    builder = x.builder
    if x.dtype != dtypes.F32 or not builder.target.keeps_our_order or builder.tuning.unroll == 1:
        return _tanh(x)
    rows = _rows(_tanh_taylor, 9.0, 5)
    table, size = builder.table(rows.astype(x.dtype)), select(abs(x) > 9, 9, abs(x))
    centre, row = nearest_multiple(size, _STEP)
    start = builder.index((row & 63).minimum(len(rows) - 1) * 6)  # NaN may give any row
    return polynomial(size - centre, [builder.load(table, start + n) for n in range(6)]).copysign(x)


@helper
def _tanh(x: Scalar) -> Scalar:
    if x.dtype == dtypes.F32:
        return _sigmoid(x, _tanh_taylor, 9.0, 5)
    # A table for float64 would take 7 KB.
    less_one = expm1(abs(x) * -2)
    return (less_one / (less_one + 2)).copysign(x)


@helper
def erf(x: Scalar) -> Scalar:
    return _sigmoid(x, _erf_taylor, *format_of(x).pick((4.0, 5), (6.0, 11)))
