"""The elementary functions in fixed point: an exact reduction, a polynomial from a table, and one rounding."""

import functools
import math
from collections.abc import Callable
from decimal import Decimal

import numpy as np

from barejax.loops.mathlib.series import LN2, PI
from barejax.loops.scalar import Scalar
from barejax.loops.softfloat.basic import float_add, float_divide
from barejax.loops.softfloat.words import (
    BIAS,
    INFINITY,
    NAN,
    ONE,
    SIGN,
    bits_of,
    cases,
    float_pack,
    halves,
    is_negative,
    joined,
    long_product,
    normalized,
    routine,
    scaled,
    select,
    shifted_down,
    size,
    top_half,
    unpack,
)
from barejax.support.dtypes import I32, I64, U32, U64

Function = Callable[[float], float]


@functools.cache
def _rows(function: Function, segments: int, used: int, degree: int) -> np.ndarray:
    """For each of the first segments of 0 to 1, the coefficients about its middle, times 2**30."""
    nodes = np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1)) / 2
    values = [[function((row + 0.5 + node) / segments) for row in range(used)] for node in nodes]
    return np.rint(np.linalg.solve(np.vander(nodes), values).T * 2**30).astype(np.int32)


def _tabulated(function: Function, x: Scalar, bits: int, degree: int, part: float = 1) -> Scalar:
    """2**30 * function(x / 2**32), as a uint32, in 2**bits segments. x is within the first `part` of them."""
    builder, used = x.builder, math.ceil(part * 2**bits)
    table = builder.table(_rows(function, 1 << bits, used, degree))
    start, offset = builder.index((x >> 32 - bits).minimum(used - 1) * (degree + 1)), (x << bits ^ SIGN).astype(I32)
    total = builder.load(table, start)
    for n in range(1, degree + 1):
        total = top_half(total, offset) + builder.load(table, start + n)
    return total.astype(U32)


def _as_fixed(mantissa: Scalar, exponent: Scalar, fraction: int) -> Scalar:
    """An unpacked float that is below 2**(32 - fraction)."""
    return mantissa >> (BIAS + 31 - fraction - exponent).minimum(31).astype(U32)


def _times(sign: Scalar, mantissa: Scalar, exponent: Scalar, factor: Scalar) -> Scalar:
    """An unpacked float times factor / 2**30. A function that is tabulated over x stays accurate near 0 this way."""
    return scaled(sign, halves(long_product(mantissa, factor << 1))[0], exponent - (BIAS + 30))


def _over_x(function: Function, width: float, start: float = 0) -> Function:
    def ratio(place: float) -> float:
        x = start + place * width or 1e-30
        return function(x) / x

    return ratio


_SINE = _over_x(lambda turn: math.sin(turn * math.pi / 2), 1)
_TANH, _ERF, _ATAN = _over_x(math.tanh, 16), _over_x(math.erf, 4), _over_x(math.atan, 1)
_EXPM1, _LOG1P = _over_x(math.expm1, 1, -0.5), _over_x(math.log1p, 1, -0.25)
_LOG2_E = divmod(int(2**63 / LN2), 2**32)


def _quarter_turns(x: Scalar) -> Scalar:
    """|x| / (pi / 2) modulo 4, times 2**62. Only 96 bits of 2 / pi matter at each exponent, as Payne and Hanek saw."""
    builder = x.builder
    table = builder.table(np.array([0, 0, *(int(2 / PI * 2 ** (32 * n)) % 2**32 for n in range(1, 8))], np.uint32))
    first_bit = (x << 1 >> 24).maximum(88) - 88
    shift, loaded = first_bit & 31, [builder.load(table, (first_bit >> 5) + n) for n in range(4)]
    top, middle, bottom = (high << shift | low >> 1 >> 31 - shift for high, low in zip(loaded, loaded[1:]))
    mantissa = (x << 8 | SIGN) >> 8
    return joined(mantissa * top, 0) + long_product(mantissa, middle) + (long_product(mantissa, bottom) >> 32)


@routine
def _float_sine(x: Scalar, quarters: Scalar) -> Scalar:
    """sin(|x| + quarters * pi / 2)."""

    def regular() -> Scalar:
        turns = _quarter_turns(x) + joined(quarters << 30, 0)
        sign = halves(turns)[0]
        part = select(is_negative(sign << 1), ~turns, turns) << 2 | 1
        mantissa, zeros = normalized(part)
        return _times(sign, mantissa, BIAS - 1 - zeros, _tabulated(_SINE, halves(part)[0], 3, 4))

    return cases(
        (size(x) < bits_of(2**-12), lambda: select(quarters.eq(1), ONE, x)),
        (size(x) >= INFINITY, lambda: x.like(NAN)),
        otherwise=regular,
    )


def sin(x: Scalar) -> Scalar:
    return _float_sine(x, x >> 31 << 1)


def cos(x: Scalar) -> Scalar:
    return _float_sine(x, x.like(1))


def _two_to_the_less_one(x: float) -> float:
    return 2**x - 1


def _exponential(sign: Scalar, mantissa: Scalar, exponent: Scalar) -> tuple[Scalar, Scalar]:
    """Of an unpacked number below 256, whose mantissa may have a second word. The result is unpacked too."""
    (first, second), (high, low) = halves(mantissa) if mantissa.dtype == U64 else (mantissa, None), _LOG2_E
    power = long_product(first, high) + (long_product(first, low) >> 32)
    power = power if second is None else power + (long_product(second, high) >> 32)
    whole, part = halves(_signed(is_negative(sign), shifted_down(power, BIAS + 30 - exponent)))
    fraction = _tabulated(_two_to_the_less_one, part, 3, 4).astype(I32).maximum(0).minimum((1 << 30) - 1)
    return fraction.astype(U32) << 1 | SIGN, whole.astype(I32) + BIAS


@routine
def float_exp(x: Scalar) -> Scalar:
    return cases(
        (size(x) >= bits_of(128), lambda: select(x - SIGN <= INFINITY, 0, select(x < INFINITY, INFINITY, x))),
        (size(x) < bits_of(2**-26), lambda: x.like(ONE)),
        otherwise=lambda: float_pack(x.like(0), *_exponential(x, *unpack(x))),
    )


def _signed(negative: Scalar, x: Scalar) -> Scalar:
    return select(negative, -x, x)


def _from_signed(x: Scalar, power: int) -> Scalar:
    """A uint64 that holds a signed number."""
    return scaled(halves(x)[0], _signed(x.astype(I64) < 0, x), power)


def _near_zero(function: Function, x: Scalar, middle: int, part: float = 1) -> Scalar:
    mantissa, exponent = unpack(x)
    place = _signed(is_negative(x), _as_fixed(mantissa, exponent, 32)) + middle
    return _times(x, mantissa, exponent, _tabulated(function, place, 4, 4, part))


@routine
def float_expm1(x: Scalar) -> Scalar:
    def regular() -> Scalar:
        mantissa, exponent = _exponential(x, *unpack(x))
        return _from_signed(shifted_down(joined(mantissa, 0), BIAS + 31 - exponent) - (1 << 32), -32)

    return cases(
        (size(x) < bits_of(2**-25), lambda: x),
        (size(x) < bits_of(0.5), lambda: _near_zero(_EXPM1, x, 1 << 31)),
        (size(x) < bits_of(20), regular),
        otherwise=lambda: select(x - SIGN <= INFINITY, SIGN | ONE, float_exp(x)),
    )


@routine
def float_logistic(x: Scalar) -> Scalar:
    small = float_exp(x | SIGN)
    return float_divide(select(is_negative(x), small, ONE), float_add(small, x.like(ONE)))


@functools.cache
def _log_table() -> np.ndarray:
    """For each 32nd from 1 to 2: 1024 times a short number near its inverse, and 2**55 times minus that one's log."""
    inverses = [round(1024 * 32 / n) for n in range(32, 65)]
    logs = [round((Decimal(1024) / inverse).ln() * 2**55) for inverse in inverses]
    return np.array([[inverse, *divmod(log, 2**32)] for inverse, log in zip(inverses, logs)], np.uint32)


@routine
def _float_long_log(mantissa: Scalar, exponent: Scalar) -> Scalar:
    """2**55 times the logarithm, signed. It is good to 33 bits even near 1, which a power needs."""
    builder, table = mantissa.builder, _log_table()
    start = builder.index(((mantissa >> 25) + 1 >> 1).maximum(32) * 3 - 96)
    inverse, high, low = (builder.load(builder.table(table), start + n) for n in range(3))
    rest = long_product(mantissa, inverse) - (1 << 41)  # g, where the mantissa is (1 + g) / inverse
    short = (rest >> 5).astype(I32)
    series = short.like(2**31 // 6)
    for n in (5, 4, 3, 2):
        series = 2**31 // n - top_half(series, short >> 4)
    size = abs(short)
    excess = long_product(size.astype(U32), top_half(size, series).astype(U32)) >> 16  # g - log(1 + g)
    steps = abs(exponent - BIAS).astype(U32)
    whole = joined(steps * int(table[-1, 1]), 0) + long_product(steps, int(table[-1, 2]))
    return _signed(exponent < BIAS, whole) + joined(high, low) + (rest << 14) - excess


@routine
def float_log(x: Scalar) -> Scalar:
    def special() -> Scalar:
        return select(size(x).eq(0), SIGN | INFINITY, select(is_negative(x), NAN, x))

    return x.builder.branch(x - 1 < INFINITY - 1, lambda: _from_signed(_float_long_log(*unpack(x)), -55), special)


@routine
def float_log1p(x: Scalar) -> Scalar:
    def regular() -> Scalar:
        mantissa, exponent = unpack(x)
        total = _signed(is_negative(x), shifted_down(joined(mantissa, 0), BIAS + 31 - exponent)) + (1 << 32)
        mantissa, zeros = normalized(total)
        return _from_signed(_float_long_log(mantissa, BIAS + 31 - zeros), -55)

    return cases(
        (size(x) < bits_of(2**-25), lambda: x),
        (size(x) < bits_of(0.25), lambda: _near_zero(_LOG1P, x, 1 << 30, 0.75)),
        (size(x) < select(is_negative(x), x.like(ONE), bits_of(2**30)), regular),
        otherwise=lambda: float_log(select(x.eq(SIGN | ONE), 0, x)),
    )


@routine
def _float_power_of_size(x: Scalar, sign: Scalar, mantissa: Scalar, exponent: Scalar) -> Scalar:
    """A finite |x| other than 0 and 1, to the power of an unpacked float."""
    log = _float_long_log(*unpack(x))
    short, zeros = normalized(_signed(log.astype(I64) < 0, log))
    sign, product, exponent = sign ^ halves(log)[0], long_product(short, mantissa), exponent + 9 - zeros
    return cases(
        (exponent > BIAS + 7, lambda: select(is_negative(sign), 0, x.like(INFINITY))),
        otherwise=lambda: float_pack(x.like(0), *_exponential(sign, product, exponent)),
    )


@routine
def float_power(x: Scalar, y: Scalar) -> Scalar:
    # The bits of y from its units on: none for a fraction, and an odd number for an odd y.
    units = (BIAS + 23 - (y << 1 >> 24).astype(I32)).minimum(24)
    shift, mantissa = units.maximum(0).astype(U32), (y << 8 | SIGN) >> 8
    is_whole = (mantissa >> shift << shift).eq(mantissa)
    sign = select(is_whole & (units >= 0), x & mantissa >> shift << 31, 0)
    is_extreme = (size(x) - 1 >= INFINITY - 1) | size(y).eq(INFINITY)
    return cases(
        (size(y).eq(0) | x.eq(ONE), lambda: x.like(ONE)),
        ((size(x) > INFINITY) | (size(y) > INFINITY) | (x - SIGN - 1 < INFINITY - 1) & ~is_whole, lambda: x.like(NAN)),
        (size(x).eq(ONE), lambda: sign | ONE),
        (is_extreme, lambda: sign | select((size(x) > ONE) ^ is_negative(y), x.like(INFINITY), 0)),
        otherwise=lambda: sign | _float_power_of_size(x, y, *unpack(y)),
    )


@routine
def float_cbrt(x: Scalar) -> Scalar:
    def regular() -> Scalar:
        return x & SIGN | _float_power_of_size(x, x.like(0), x.like(2**33 // 3 + 1), x.builder.constant(BIAS - 2, I32))

    return x.builder.branch((size(x) - 1 < INFINITY - 1) & size(x).ne(ONE), regular, lambda: x)


def _sigmoid(x: Scalar, function: Function, width_bits: int, limit: float) -> Scalar:
    """An odd function that rounds to 1 from `limit` on. Its segments are a quarter wide."""

    def regular() -> Scalar:
        mantissa, exponent = unpack(x)
        place = _as_fixed(mantissa, exponent, 32 - width_bits)
        factor = _tabulated(function, place, width_bits + 2, 5, limit / 2**width_bits)
        return _times(x.like(0), mantissa, exponent, factor).minimum(ONE) | x & SIGN

    def special() -> Scalar:
        return select(size(x) - 1 < INFINITY, x & SIGN | ONE, x)

    return x.builder.branch(size(x) - 1 < bits_of(limit) - 1, regular, special)


@routine
def float_tanh(x: Scalar) -> Scalar:
    return _sigmoid(x, _TANH, 4, 9)


@routine
def float_erf(x: Scalar) -> Scalar:
    return _sigmoid(x, _ERF, 2, 4)


@routine
def float_atan2(y: Scalar, x: Scalar) -> Scalar:
    builder, is_steep = y.builder, size(y) > size(x)
    smaller, larger = size(y).minimum(size(x)), size(y).maximum(size(x))

    def regular() -> Scalar:
        ratio = select(smaller.eq(0), 0, select(smaller.eq(larger), ONE, float_divide(smaller, larger)))
        mantissa, exponent = unpack(ratio.maximum(1))
        place = select(ratio.eq(ONE), 2**32 - 1, _as_fixed(mantissa, exponent.minimum(BIAS - 1), 32))
        factor = _tabulated(_ATAN, place, 3, 5)

        def turned() -> Scalar:
            angle = halves(long_product(place, factor))[0]
            angle = select(is_steep, round(PI * 2**29) - angle, angle)
            return scaled(y, select(is_negative(x), round(PI * 2**30) - angle, angle), -30)

        return cases(
            (is_steep | is_negative(x), turned),
            (ratio.eq(0), lambda: y & SIGN),
            otherwise=lambda: _times(y, mantissa, exponent, factor),
        )

    return builder.branch(larger > INFINITY, lambda: y.like(NAN), regular)
