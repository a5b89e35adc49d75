"""Exponentials, logarithms and powers."""

import math
from fractions import Fraction

from barejax.loops.mathlib.floats import (
    Format,
    below,
    bits,
    format_of,
    helper,
    is_nan,
    is_negative,
    is_zero,
    nearest_multiple,
    select,
    shortened,
    size_bits,
    split_constant,
)
from barejax.loops.mathlib.rounding import floor
from barejax.loops.mathlib.series import LN2, fit, polynomial
from barejax.loops.scalar import Scalar
from barejax.support import dtypes


def _ln2(form: Format) -> list[float]:
    """ln 2 in two parts, the first so short that its product with any exponent is exact."""
    return split_constant(LN2, form.pick(15, 40))


def _saturation(form: Format) -> float:
    """Beyond this size, the exponential is 0 or infinite."""
    return form.pick(105, 746)


def _exp_term(n: int) -> Fraction:
    return Fraction(1, math.factorial(n + 2))


def _exp_parts(x: Scalar, tail: Scalar | None = None) -> tuple[Scalar, Scalar]:
    """The int32 k and the small p for which exp(x + tail) is 2^k (1 + p)."""
    form = format_of(x)
    ln2_high, ln2_low = _ln2(form)
    whole, k = nearest_multiple((x if tail is None else x + tail) * float(1 / LN2))
    high, low = x - whole * ln2_high, whole * -ln2_low
    low = low if tail is None else low + tail
    r = high + low
    return k, high + (low + r * r * polynomial(r, fit(_exp_term, -0.35, 0.35, form.pick(4, 10))))


def _scaled(x: Scalar, k: Scalar) -> Scalar:
    """x * 2^k in two steps, so that it overflows and underflows as it should."""
    form = format_of(x)
    return x * form.power_of_two(k >> 1) * form.power_of_two(k - (k >> 1))


@helper
def exp(x: Scalar) -> Scalar:
    limit = _saturation(format_of(x))
    k, p = _exp_parts(select(abs(x) > limit, x.like(limit).copysign(x), x))
    return _scaled(p + 1, k)


@helper
def expm1(x: Scalar) -> Scalar:
    form = format_of(x)
    highest = form.pick(89, 710)
    k, p = _exp_parts(select(x > highest, highest, select(x < -40, -40, x)))
    # 2^k itself may be too large.
    half = form.power_of_two(k - 1)
    return select(below(x, 0.25 / form.unit), x, (half * p + (half - 0.5)) * 2)


@helper
def logistic(x: Scalar) -> Scalar:
    small = exp(-abs(x))
    return select(is_negative(x), small, 1) / (small + 1)


def _log_term(n: int) -> Fraction:
    return Fraction(2, 2 * n + 3)


def _log_tail_term(n: int) -> Fraction:
    return _log_term(n + 1)


def _log_parts(x: Scalar) -> tuple[Scalar, Scalar]:
    """The whole k and the m between 0.707 and 1.415 for which a positive, finite x is 2^k m."""
    form = format_of(x)
    subnormal = bits(x) < form.unit
    normal = x.builder.branch(subnormal, lambda: x * float(form.unit), lambda: x)
    steps = bits(normal) - form.bits_of(0.5**0.5) & -form.unit
    k = (steps >> form.fraction_bits).astype(dtypes.I32)
    return select(subnormal, k - form.fraction_bits, k).astype(x.dtype), (bits(normal) - steps).bitcast(x.dtype)


def _is_positive_and_finite(x: Scalar) -> Scalar:
    return (bits(x) - 1).bitcast(dtypes.unsigned(x.dtype)) < format_of(x).bits_of(math.inf) - 1


def _log_of_edge(x: Scalar) -> Scalar:
    return select(is_zero(x), -math.inf, select(is_negative(x), math.nan, x))


@helper
def log(x: Scalar) -> Scalar:
    def regular() -> Scalar:
        form = format_of(x)
        ln2_high, ln2_low = _ln2(form)
        k, m = _log_parts(x)
        f = m - 1
        s = f / (m + 1)
        # log(m) is s (2 + series), and 2 s is f - s f.
        series = s * s * polynomial(s * s, fit(_log_term, 0, 0.0295, form.pick(2, 7)))
        return k * ln2_high + (f - (s * (f - series) - k * ln2_low))

    return x.builder.branch(_is_positive_and_finite(x), regular, lambda: _log_of_edge(x))


@helper
def log1p(x: Scalar) -> Scalar:
    total = x + 1
    # What the addition rounded away changes the logarithm by that much over the total.
    corrected = select(_is_positive_and_finite(total), log(total) + (x - (total - 1)) / total, log(total))
    return select(is_zero(x), x, corrected)


def _long_log(x: Scalar) -> tuple[Scalar, Scalar]:
    """log(x) as a number of half the precision and a remainder, which together have ten more bits than one float."""
    form = format_of(x)
    ln2_high, ln2_low = _ln2(form)
    k, m = _log_parts(x)
    f, inverse = m - 1, 1 / (m + 1)
    s_high, divisor_high = shortened(f * inverse), shortened(m + 1)
    s_low = (f - s_high * divisor_high - s_high * (m - (divisor_high - 1))) * inverse
    s = s_high + s_low
    # The series is 2 s + 2/3 s^3 + ..., and its second term needs extra bits too.
    short = shortened(s, factors=3)
    cube = short * short * short
    cubic = shortened(cube * (2 / 3))
    cubic_low = (cube * 2 - cubic * 3 + (s_high - short + s_low) * 2 * (s * (s + short) + short * short)) * (1 / 3)
    z = s * s
    rest = cubic_low + s * z * z * polynomial(z, fit(_log_tail_term, 0, 0.0295, form.pick(2, 7)))
    whole = k * ln2_high
    high = shortened(whole + (s * 2 + cubic + rest))
    return high, whole - high + s_high * 2 + cubic + (rest + s_low * 2 + k * ln2_low)


@helper
def _power_of_size(size: Scalar, y: Scalar) -> Scalar:
    log_high, log_low = _long_log(size)
    estimate = y * select(_is_positive_and_finite(size), log_high + log_low, _log_of_edge(size))

    def regular() -> Scalar:
        y_high = shortened(y)
        product, tail = y_high * log_high, (y - y_high) * log_high + y * log_low
        total = product + tail
        k, p = _exp_parts(total, product - total + tail)
        return _scaled(p + 1, k)

    def saturated() -> Scalar:
        return select(is_nan(estimate), estimate, select(is_negative(estimate), 0, size.like(math.inf)))

    return size.builder.branch(below(estimate, _saturation(format_of(size))), regular, saturated)


@helper
def _power(x: Scalar, y: Scalar) -> Scalar:
    one = format_of(x).bits_of(1)
    trivial = is_zero(y) | bits(x).eq(one) | size_bits(x).eq(one) & ~is_nan(y)
    size = select(trivial, 1, _power_of_size(abs(x), y))

    def of_negative() -> Scalar:
        whole, even = bits(floor(y)).eq(bits(y)), bits(floor(y * 0.5)).eq(bits(y * 0.5))
        undefined = ~whole & below(x, math.inf) & ~is_zero(x)
        return select(undefined, math.nan, select(whole & ~even, -size, size))

    return x.builder.branch(is_negative(x), of_negative, lambda: size)


def power(x: Scalar, y: Scalar) -> Scalar:
    if y.constant is not None and y.constant in (-1, 1, 2):
        return 1 / x if y.constant == -1 else x if y.constant == 1 else x * x
    return _power(x, y)
