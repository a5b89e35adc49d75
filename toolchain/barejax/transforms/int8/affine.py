"""How the integers of a quantised array stand for real numbers."""

import math
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.transforms.int8.fixed_point import Array, round_half_away

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-math.inf, math.inf)


@dataclass(frozen=True)
class Affine:
    """real = scale * (integer - zero_point)"""

    scale: float
    zero_point: int
    dtype: np.dtype = np.dtype(np.int8)

    @classmethod
    def covering(cls, bounds: Bounds, finest: float = 0.0, bits: int = 8, symmetric: bool = False) -> "Affine":
        """The form that spans `bounds` and holds 0 exactly, with a scale of at least `finest`.

        With more than 8 bits it is a symmetric int16, and one bit is room for values beyond those that were seen.
        """
        low, high = min(bounds[0], 0.0), max(bounds[1], 0.0)
        if bits > 8 or symmetric:
            step = max(-low, high) / (2 ** (bits - 2) if bits > 8 else 127)
            return cls(float(np.float32(max(step, finest, 1e-30))), 0, np.dtype(np.int16 if bits > 8 else np.int8))
        scale = float(np.float32(max((high - low) / 255, finest, 1e-30)))
        return cls(scale, min(round(-low / scale) - 128, 127))

    @property
    def reach(self) -> int:
        """The greatest magnitude of what `centre` gives."""
        limits = np.iinfo(self.dtype)
        return max(limits.max - self.zero_point, self.zero_point - limits.min)

    def centre(self, x: Array) -> Array:
        """`x` in int32, less the zero point."""
        x = x.astype(np.int32)
        return x - np.int32(self.zero_point) if self.zero_point else x

    def store(self, centred: Array, bounds: Bounds = UNBOUNDED) -> Array:
        """The inverse of `centre`, which saturates at the type's limits and at the real `bounds`."""
        return self.saturate(centred + np.int32(self.zero_point) if self.zero_point else centred, bounds)

    def saturate(self, x: Array, bounds: Bounds = UNBOUNDED) -> Array:
        low, high = self.levels(bounds)
        return x.clip(x.dtype.type(low), x.dtype.type(high)).astype(self.dtype)

    def levels(self, bounds: Bounds) -> tuple[int, int]:
        """The integers nearest to the real `bounds`."""
        limits = np.iinfo(self.dtype)
        with np.errstate(over="ignore"):
            steps = np.array(bounds, np.float32) / np.float32(self.scale)
        steps = round_half_away(np.clip(steps.astype(np.float64), -(2.0**33), 2.0**33))
        low, high = np.clip(steps + self.zero_point, limits.min, limits.max)
        return int(low), int(high)

    def quantize(self, real: Array) -> jax.Array:
        limits = np.iinfo(self.dtype)
        # Compilers multiply by the reciprocal of a constant divisor, which moves values that are near a tie.
        halves = (real / lax.optimization_barrier(jnp.float32(self.scale / 2))).astype(np.int32)
        # Whole half steps are enough to round with ties away from zero, and integers clip in one instruction.
        halves = jnp.clip(halves, -4 * 2**limits.bits, 4 * 2**limits.bits - 1)
        return self.saturate(halves + (halves >> 31) + np.int32(1 + 2 * self.zero_point) >> 1)

    def nearest(self, real: np.ndarray) -> np.ndarray:
        """`quantize` for a constant, with ties to even."""
        limits = np.iinfo(self.dtype)
        steps = np.rint(np.nan_to_num(real.astype(np.float32)).astype(np.float64) / self.scale) + self.zero_point
        return np.asarray(steps.clip(limits.min, limits.max), self.dtype)

    def quantize_quickly(self, real: Array) -> jax.Array:
        """`quantize` without the division, and with ties upwards."""
        limits = np.iinfo(self.dtype)
        above_lowest = real.astype(np.float32) * np.float32(1 / self.scale) + (self.zero_point - limits.min + 0.5)
        return (jnp.clip(above_lowest, 0, limits.max - limits.min).astype(np.int32) + limits.min).astype(self.dtype)

    def dequantize(self, x: Array) -> Array:
        return self.centre(x).astype(np.float32) * np.float32(self.scale)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Quantized:
    integers: Array
    affine: Affine = field(metadata={"static": True})


def simplest(constant: np.ndarray) -> np.ndarray:
    """The constant with a length of 1 on each axis along which it does not change, and a scalar if that is all."""
    for axis in range(constant.ndim):
        first = constant[(slice(None),) * axis + (slice(1),)]
        constant = first if constant.strides[axis] == 0 or np.all(constant == first) else constant
    return constant.reshape(()) if constant.size == 1 else constant


def clamp(x: Array, bounds: Bounds) -> Array:
    """An activation on values that are not quantised."""
    low, high = bounds
    x = x if low == -math.inf else jnp.maximum(x, x.dtype.type(low))
    return x if high == math.inf else jnp.minimum(x, x.dtype.type(high))
