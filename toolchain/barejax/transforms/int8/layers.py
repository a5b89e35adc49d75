"""Integer layers that imported models and `quantize` have in common."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.transforms.int8.affine import Affine
from barejax.transforms.int8.fixed_point import Array

ALL_INT8 = np.arange(-128, 128, dtype=np.int8)


def look_up(table: np.ndarray, index: jax.Array) -> jax.Array:
    """table[index], for int32 indices that are known to be in range."""
    numbers = lax.GatherDimensionNumbers(offset_dims=(), collapsed_slice_dims=(0,), start_index_map=(0,))
    return lax.gather(jnp.asarray(table), index[..., None], numbers, (1,), mode="promise_in_bounds")


def tabulate(function: Callable[[np.ndarray], np.ndarray], x: jax.Array) -> jax.Array:
    """function(x) for int8 `x`, from a table of all its values."""
    return look_up(function(ALL_INT8), x.astype(np.int32) + 128)


@dataclass(frozen=True)
class WeightedSum:
    """(first * a + second * b + offset) >> shift: a sum of int8 arrays in two multiplications."""

    first: int
    second: int
    offset: int
    shift: int

    @classmethod
    def nearest(cls, a: Affine, b: Affine, target: Affine, sign: int = 1) -> "WeightedSum | None":
        """For a + sign * b, with as many fractional bits as int32 has room for. None if that is too few."""
        first, second = a.scale / target.scale, sign * b.scale / target.scale
        shift = 31 - math.ceil(math.log2(256 * (first + abs(second)) + 130))
        if shift < 12:
            return None
        first, second = round(first * 2**shift), round(second * 2**shift)
        offset = ((2 * target.zero_point + 1) << (shift - 1)) - first * a.zero_point - second * b.zero_point
        return cls(first, second, offset, shift)

    def matching(self, table: np.ndarray) -> "WeightedSum | None":
        """A neighbour of this sum that, clipped to the table's range, is table[a + 128, b + 128] for every pair."""
        a, b, table = ALL_INT8.astype(np.int64)[:, None], ALL_INT8.astype(np.int64), table.astype(np.int64)
        above_floor, below_ceiling = table > table.min(), table < table.max()
        if not above_floor.any():
            return None
        for first, second in itertools.product(*([n, n - 1, n + 1] for n in (self.first, self.second))):
            products = first * a + second * b
            gaps = (table << self.shift) - products
            offset = int(gaps[above_floor].max())
            if offset < gaps[below_ceiling].min() + (1 << self.shift) and np.abs(products + offset).max() < 2**31:
                return WeightedSum(first, second, offset, self.shift)
        return None

    def __call__(self, a: Array, b: Array) -> Array:
        total = a.astype(np.int32) * np.int32(self.first) + b.astype(np.int32) * np.int32(self.second)
        return (total + np.int32(self.offset)) >> self.shift


def mean_rounded(total: jax.Array, count: np.ndarray, dtype: np.dtype) -> jax.Array:
    """total / count with ties away from zero, for a sum of `count` values of `dtype`."""
    count = count.astype(np.int32)
    magnitude = abs(total) + count // 2
    if dtype == np.int8 and count.max() <= 255:
        # Exact while magnitude * count < 2**23. Unlike a division, it is quick on every core and has a vector form.
        quotient = (magnitude * -(-(1 << 23) // count)) >> 23
    else:
        quotient = lax.div(magnitude, jnp.broadcast_to(count, total.shape))
    return jnp.where(total < 0, -quotient, quotient)


@dataclass(frozen=True)
class Window:
    """A pooling window, with an entry for every dimension."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]

    def sum(self, x: jax.Array) -> jax.Array:
        if axes := self._whole_axes(x.shape):
            return jnp.sum(x, axes, x.dtype, keepdims=True)
        return lax.reduce_window(x, np.zeros((), x.dtype), lax.add, self.sizes, self.strides, self.padding)

    def max(self, x: jax.Array) -> jax.Array:
        if axes := self._whole_axes(x.shape):
            return jnp.max(x, axes, keepdims=True)
        lowest = np.array(-np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min, x.dtype)
        return lax.reduce_window(x, lowest, lax.max, self.sizes, self.strides, self.padding)

    def counts(self, shape: Sequence[int]) -> np.ndarray:
        """How many elements, padding apart, each window holds. It broadcasts against the pooled array."""
        counts = np.ones((), np.int64)
        for length, size, stride, (before, after) in zip(shape, self.sizes, self.strides, self.padding):
            starts = np.arange(-before, length + after - size + 1, stride)
            along = np.minimum(starts + size, length) - np.maximum(starts, 0)
            counts = counts[..., None] * (along[:1] if np.all(along == along[:1]) else along)
        return counts

    def _whole_axes(self, shape: Sequence[int]) -> tuple[int, ...]:
        """The axes to reduce, if one window covers each of them and nothing else is pooled."""
        axes = tuple(axis for axis, pair in enumerate(zip(self.sizes, self.strides)) if pair != (1, 1))
        whole = all(self.sizes[axis] == shape[axis] for axis in axes) and not np.any(self.padding)
        return axes if whole else ()
