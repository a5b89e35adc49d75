"""float16 and bfloat16 to and from float32, in integer operations: few C libraries have these helpers."""

import numpy as np

from barejax.loops.builder import Builder
from barejax.loops.scalar import Scalar
from barejax.support.dtypes import BF16, F32, F64, U16, U32


def widen(x: Scalar) -> Scalar:
    if x.constant is not None:
        return x.builder.constant(x.constant, F32)
    if x.dtype == BF16:
        return (x.bitcast(U16).astype(U32) << 16).bitcast(F32)
    return x.builder.call(_from_half, x.bitcast(U16))


def narrow(x: Scalar, dtype: np.dtype) -> Scalar:
    """Round a float32 or a float64 to nearest, ties to even."""
    if x.dtype == F64:
        x = x.astype(F32) if dtype == BF16 else x.builder.call(_round_to_odd, x)
    if x.constant is not None:
        return x.builder.constant(x.constant, dtype)
    return x.builder.call(_to_bfloat if dtype == BF16 else _to_half, x).bitcast(dtype)


def _round_to_odd(builder: Builder, x: Scalar) -> Scalar:
    """To a float32 that a second rounding takes where a single one would have gone."""
    nearest = x.astype(F32)
    back = nearest.astype(F64)
    toward_zero = nearest.bitcast(U32) - (abs(back) > abs(x)).astype(U32)
    return (toward_zero | ((back < x) | (back > x)).astype(U32)).bitcast(F32)


def _from_half(builder: Builder, half: Scalar) -> Scalar:
    bits = half.astype(U32)
    magnitude = bits & 0x7FFF
    normal = (magnitude << 13) + builder.select(magnitude >= 0x7C00, bits.like(255 - 31 << 23), 127 - 15 << 23)
    result = builder.branch(magnitude < 0x400, lambda: (magnitude.astype(F32) * 2.0**-24).bitcast(U32), lambda: normal)
    return (result | (bits & 0x8000) << 16).bitcast(F32)


def _to_half(builder: Builder, x: Scalar) -> Scalar:
    bits = x.bitcast(U32)
    magnitude = bits & 0x7FFFFFFF

    def subnormal() -> Scalar:
        """A float32 of 0.5 has the spacing of float16's subnormals, so the addition rounds."""
        return (magnitude.bitcast(F32) + 0.5).bitcast(U32) - (126 << 23)

    def normal() -> Scalar:
        rounded = magnitude - (127 - 15 << 23) + 0xFFF + (magnitude >> 13 & 1) >> 13
        return builder.select(magnitude > 0x7F800000, 0x7E00, rounded.minimum(0x7C00))

    return (builder.branch(magnitude < 127 - 14 << 23, subnormal, normal) | bits >> 16 & 0x8000).astype(U16)


def _to_bfloat(builder: Builder, x: Scalar) -> Scalar:
    bits = x.bitcast(U32)
    rounded = bits + 0x7FFF + (bits >> 16 & 1)
    return (builder.select((bits & 0x7FFFFFFF) > 0x7F800000, bits | 0x400000, rounded) >> 16).astype(U16)
