"""Integer layers that imported models and `quantize` have in common."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import ArrayLike

from barejax.quantization.affine import Affine
from barejax.quantization.fixed_point import Array, rescale


def look_up(table: np.ndarray, index: jax.Array) -> jax.Array:
    """table[index], for int32 indices that are known to be in range."""
    numbers = lax.GatherDimensionNumbers(offset_dims=(), collapsed_slice_dims=(0,), start_index_map=(0,))
    return lax.gather(jnp.asarray(table), index[..., None], numbers, (1,), mode="promise_in_bounds")


def align(x: Array, source: Affine, factor: ArrayLike, headroom: int) -> Array:
    """One term of a sum: centred, with `headroom` more bits, and brought to the scale that the terms share."""
    if factor == 0.5 and headroom:  # the term with the larger scale needs no multiplication
        return source.centre(x) << (headroom - 1)
    return rescale(source.centre(x) << headroom, factor)


def divide_rounded(total: jax.Array, count: np.ndarray) -> jax.Array:
    """total / count, with ties away from zero."""
    count = count.astype(np.int32)
    return lax.div(total + jnp.where(total > 0, count // 2, -(count // 2)), jnp.broadcast_to(count, total.shape))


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
