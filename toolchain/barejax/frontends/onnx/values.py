"""A tensor of a model while it is traced: its array, the order of its axes, and the integers that stand for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import ModuleType

import jax.numpy as jnp
import numpy as np

from barejax.transforms.int8.affine import UNBOUNDED, Affine, Bounds, simplest
from barejax.transforms.int8.fixed_point import Array, rescale
from barejax.transforms.int8.layers import ALL_INT8, look_up


def module_for(*arrays: Array) -> ModuleType:
    """NumPy if all are constants, so that what follows from constants is one too."""
    return np if all(isinstance(x, np.ndarray | np.generic) for x in arrays) else jnp


@dataclass(frozen=True)
class Scaled:
    """clip(scale * (integers - zero), bounds). The constants are scalars, or have the rank of the integers."""

    integers: Array
    scale: np.ndarray
    zero: np.ndarray = field(default_factory=lambda: np.zeros((), np.int32))
    bounds: Bounds = UNBOUNDED

    @property
    def is_bytes(self) -> bool:
        """Whether it is what the int8 kernels take."""
        return self.integers.dtype == np.int8 and not self.scale.ndim + self.zero.ndim and self.bounds == UNBOUNDED

    def centred(self) -> Array:
        wide = self.integers.astype(np.int32)
        return wide - self.zero if self.zero.any() else wide

    def real(self, dtype: np.dtype) -> Array:
        if dtype.kind in "iu":
            return self.centred().astype(dtype)
        return (self.centred().astype(np.float32) * self.scale.astype(np.float32)).astype(dtype)

    def moved(self, move: Callable[[Array], Array]) -> Scaled:
        """After an operation that only picks or rearranges elements."""
        shape = self.integers.shape
        scale, zero = (simplest(move(np.broadcast_to(x, shape))) if x.ndim else x for x in (self.scale, self.zero))
        return Scaled(move(self.integers), scale, zero, self.bounds)

    def quantized(self, target: Affine) -> Array | None:
        """In integer arithmetic, if that can be relied on."""
        factor, centred = self.scale / target.scale, self.centred()
        is_narrow = self.integers.dtype.itemsize <= 2
        if np.all(factor == 1):
            is_same = self.integers.dtype == target.dtype and np.all(self.zero == target.zero_point)
            return self.integers if is_same and self.bounds == UNBOUNDED else target.store(centred, self.bounds)
        if self.is_bytes:
            levels = replace(self, integers=ALL_INT8).real(np.dtype(np.float32))
            return Tabulated(self.integers, levels).quantized(target)
        if np.any(factor >= (2**14 if is_narrow else 1)):  # the product could overflow
            return None
        if not factor.ndim and (bits := -np.log2(factor)) in range(1, 30):  # ties are common, and go to even
            bits = np.int32(bits)
            return target.store((centred + ((1 << bits - 1) - 1) + ((centred >> bits) & 1)) >> bits, self.bounds)
        return target.store(rescale(centred, factor), self.bounds)


@dataclass(frozen=True)
class Tabulated:
    """levels[integers + 128]: any function of one int8 tensor."""

    integers: Array
    levels: np.ndarray

    def moved(self, move: Callable[[Array], Array]) -> Tabulated:
        return Tabulated(move(self.integers), self.levels)

    def quantized(self, target: Affine) -> Array:
        limits = np.iinfo(target.dtype)
        steps = np.rint(np.nan_to_num(self.levels.astype(np.float32) / np.float32(target.scale))) + target.zero_point
        return look_up(steps.clip(limits.min, limits.max).astype(target.dtype), self.integers.astype(np.int32) + 128)


@dataclass(frozen=True)
class Value:
    """`array` is NumPy's for a constant, and a tuple of arrays for a sequence.

    `form` gives the same numbers from integers. Both are traced, and the compiler drops the one that nothing reads.
    """

    array: Array
    form: Scaled | Tabulated | None = None
    channels_last: bool = False  # the file's axis 1 is last, as the kernels like it

    @property
    def is_constant(self) -> bool:
        return isinstance(self.array, np.ndarray)

    def moved(self, move: Callable[[Array], Array]) -> Value:
        return Value(move(self.array), self.form and self.form.moved(move), self.channels_last)

    def in_file_order(self) -> Value:
        if not self.channels_last:
            return self
        return replace(self.moved(lambda x: module_for(x).moveaxis(x, -1, 1)), channels_last=False)

    def with_channels_last(self, rank: int) -> Value:
        """As it broadcasts against a tensor of that rank."""
        if self.channels_last or not self.array.ndim:
            return self
        shape = (1,) * (rank - self.array.ndim) + self.array.shape
        return replace(self.moved(lambda x: module_for(x).moveaxis(x.reshape(shape), 1, -1)), channels_last=True)
