"""The element types that compiled programs use."""

import functools
from typing import Any

import ml_dtypes
import numpy as np

BOOL = np.dtype(np.bool_)
I8, I16, I32, I64 = (np.dtype(f"int{bits}") for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
F16, F32, F64 = (np.dtype(f"float{bits}") for bits in (16, 32, 64))
BF16 = np.dtype(ml_dtypes.bfloat16)
C64, C128 = np.dtype(np.complex64), np.dtype(np.complex128)

HALVES = (F16, BF16)
BY_MLIR_NAME: dict[str, np.dtype] = {
    "i1": BOOL,
    **{f"i{8 * t.itemsize}": t for t in (I8, I16, I32, I64)},
    **{f"ui{8 * t.itemsize}": t for t in (U8, U16, U32, U64)},
    "f16": F16,
    "bf16": BF16,
    "f32": F32,
    "f64": F64,
    "complex<f32>": C64,
    "complex<f64>": C128,
}


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or dtype == BF16


def is_integer(dtype: np.dtype) -> bool:
    return dtype.kind in "iu"


def bits(dtype: np.dtype) -> int:
    return 1 if dtype == BOOL else 8 * dtype.itemsize


def signed(dtype: np.dtype) -> np.dtype:
    """The signed integer type of the same size."""
    return np.dtype(f"i{dtype.itemsize}")


def unsigned(dtype: np.dtype) -> np.dtype:
    """The unsigned integer type of the same size."""
    return np.dtype(f"u{dtype.itemsize}")


def real_part(dtype: np.dtype) -> np.dtype:
    """The type of each half of a complex number; any other type is its own."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


@functools.cache
def limits(dtype: np.dtype) -> tuple[int, int]:
    """The least and greatest value of an integer type or of bool."""
    width = bits(dtype)
    return (-(1 << width - 1), (1 << width - 1) - 1) if dtype.kind == "i" else (0, (1 << width) - 1)


def wrap(number: Any, dtype: np.dtype) -> Any:
    """`number` as a NumPy scalar of `dtype`. Integers wrap around."""
    if is_integer(dtype):
        low, high = limits(dtype)
        return dtype.type((int(number) - low) % (high - low + 1) + low)
    with np.errstate(all="ignore"):
        return dtype.type(number)
