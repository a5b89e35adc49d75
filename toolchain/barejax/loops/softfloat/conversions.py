"""Comparisons of floats, and their conversion from and to integers."""

import operator

import numpy as np

from barejax.loops.scalar import Scalar
from barejax.loops.softfloat.words import (
    BIAS,
    INFINITY,
    SIGN,
    is_negative,
    joined,
    normalized,
    rounded,
    routine,
    scaled,
    select,
    shifted_down,
)
from barejax.support.dtypes import I32, I64, U32, U64


def _is_number(x: Scalar) -> Scalar:
    return x << 1 <= INFINITY << 1


def _rank(x: Scalar) -> Scalar:
    """Integers in the order of the floats, with one for both zeros."""
    return select(is_negative(x), SIGN - x, x).astype(I32)


@routine
def _float_less(a: Scalar, b: Scalar) -> Scalar:
    return ((_rank(a) < _rank(b)) & _is_number(a) & _is_number(b)).astype(U32)


@routine
def _float_less_or_equal(a: Scalar, b: Scalar) -> Scalar:
    return ((_rank(a) <= _rank(b)) & _is_number(a) & _is_number(b)).astype(U32)


def compare(predicate: str, a: Scalar, b: Scalar) -> Scalar:
    """`predicate` is "une", or "o" and the name of an operator."""
    name = predicate[1:]
    if name in ("eq", "ne"):
        is_equal = _is_number(a) if a is b else a.eq(b) & _is_number(b) | ((a | b) << 1).eq(0)
        return is_equal if name == "eq" else ~is_equal
    if a.constant is not None or b.constant is not None:
        return getattr(operator, name)(_rank(a), _rank(b)) & _is_number(a) & _is_number(b)
    a, b = (b, a) if name.startswith("g") else (a, b)
    return (_float_less if name.endswith("t") else _float_less_or_equal)(a, b).ne(0)


@routine
def _float_from(x: Scalar) -> Scalar:
    sign = (x >> 8 * x.dtype.itemsize - 1).astype(U32) & SIGN if x.dtype.kind == "i" else x.builder.constant(0, U32)
    magnitude = select(x < 0, -x, x).astype(U32 if x.dtype.itemsize == 4 else U64)
    if magnitude.dtype == U64:
        return scaled(sign, magnitude, 0)

    def regular() -> Scalar:
        mantissa, zeros = normalized(magnitude)
        return rounded(sign + (BIAS + 30 - zeros << 23).astype(U32) + (mantissa >> 8), mantissa << 24)

    return x.builder.branch(x.ne(0), regular, lambda: sign)


def from_integer(x: Scalar) -> Scalar:
    return _float_from(x.astype(I32) if x.dtype.itemsize < 4 else x)


@routine
def _float_to_word(x: Scalar) -> Scalar:
    shift = BIAS + 31 - (x << 1 >> 24)
    magnitude = select(shift < 32, (x << 8 | SIGN) >> (shift & 31), 0)
    return select(is_negative(x), -magnitude, magnitude)


@routine
def _float_to_two_words(x: Scalar) -> Scalar:
    shift = BIAS + 63 - (x << 1 >> 24).astype(I32)
    magnitude = select(shift < 64, shifted_down(joined(x << 8 | SIGN, 0), shift.maximum(0)), 0)
    return select(is_negative(x), -magnitude, magnitude).astype(I64)


def to_integer(x: Scalar, dtype: np.dtype) -> Scalar:
    """Towards zero. The result is of no use if the type cannot hold it."""
    return (_float_to_two_words(x) if dtype.itemsize == 8 else _float_to_word(x)).astype(dtype)
