"""Fixed-point arrays, and the moving of their binary points. The bounds of each element are known, so nothing wraps.

A format or a bound is a NumPy array that broadcasts to the data: one number for all elements, or one for each.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

Data: TypeAlias = jax.Array | np.ndarray  # integers: a JAX array, or a NumPy array for a constant
Numbers: TypeAlias = np.ndarray | np.number | float  # known while compiling: a NumPy array or a number
Note: TypeAlias = Callable[[jax.Array], None]  # is told which elements saturate


def container(bits: int) -> np.dtype:
    return np.dtype(f"int{max(8, 1 << (int(bits) - 1).bit_length())}")


def word_limits(bits: int) -> tuple[int, int]:
    return -(1 << bits - 1), (1 << bits - 1) - 1


def exponent_of(size: Numbers) -> np.ndarray:
    """The least e for which `size` is below 2**e. For a whole number, that is its length in bits."""
    return np.frexp(np.asarray(size, np.float64))[1].astype(np.int64)


def nearest_power(x: np.ndarray) -> np.ndarray:
    """Of two, with a sign, or 0."""
    return np.sign(x) * 2.0 ** np.rint(np.log2(np.where(x, abs(x), 1)))


def fraction_for(size: Numbers, bits: int) -> np.ndarray:
    """The most fractional bits with which a word still holds `size`."""
    fraction = bits - 1 - exponent_of(size)
    return fraction - (np.rint(np.ldexp(size, fraction)) > word_limits(bits)[1])


def working_type(*bounds: Numbers) -> np.dtype:
    fits = all(np.all((bound >= -(1 << 31)) & (bound < 1 << 31)) for bound in bounds)
    return np.dtype(np.int32 if fits else np.int64)


def compact(numbers: ArrayLike, ignored: ArrayLike = False) -> np.ndarray:
    """One number, if all that matter are the same."""
    given = np.asarray(numbers, np.int64)
    every, skipped = np.broadcast_arrays(given, ignored)
    kept = every[~skipped] if not skipped.all() else every.ravel()[:1]
    if not kept.size or (kept == kept[0]).all():
        return np.asarray(kept[0] if kept.size else 0)
    return np.where(skipped, kept.min(), every) if skipped.any() else given


@dataclass(frozen=True, eq=False)
class Fixed:
    """The real numbers `data / 2**fraction`. Each element of `data` is from `low` to `high`."""

    data: Data
    fraction: np.ndarray
    low: np.ndarray
    high: np.ndarray

    if TYPE_CHECKING:  # __post_init__ makes arrays of the numbers

        def __init__(self, data: Data, fraction: Numbers, low: Numbers, high: Numbers) -> None: ...

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", compact(self.low))
        object.__setattr__(self, "high", compact(self.high))
        object.__setattr__(self, "fraction", compact(self.fraction, self.is_zero))

    @property
    def is_zero(self) -> np.ndarray:
        return (self.low == 0) & (self.high == 0)

    @property
    def is_constant(self) -> bool:
        return not isinstance(self.data, jax.Array)

    @property
    def is_uniform(self) -> bool:
        return not (self.fraction.ndim or self.low.ndim or self.high.ndim)

    @property
    def bits(self) -> np.ndarray:
        """Of each element, without its sign."""
        return exponent_of(np.maximum(np.maximum(self.high, ~self.low), 0))

    @property
    def size(self) -> np.ndarray:
        """The largest real magnitude of each element."""
        return np.ldexp(np.maximum(self.high, -self.low).astype(np.float64), -self.fraction)

    def fits(self, bits: int) -> bool:
        return bool(np.all(self.low >= word_limits(bits)[0]) and np.all(self.high <= word_limits(bits)[1]))

    def working(self, *bounds: Numbers) -> Data:
        """The data, wide enough for results within `bounds`."""
        return self.data.astype(working_type(self.low, self.high, *bounds))

    def stored(self, bits: int) -> Fixed:
        return replace(self, data=self.data.astype(container(bits)))

    def rearranged(self, move: Callable[[Data], Any]) -> Fixed:
        """`move` takes JAX's arrays and NumPy's alike."""
        parts = (self.fraction, self.low, self.high)
        return Fixed(move(self.data), *(move(np.broadcast_to(x, self.data.shape)) if x.ndim else x for x in parts))

    def __neg__(self) -> Fixed:
        return Fixed(-self.working(-self.low), self.fraction, -self.high, -self.low)


def like(numbers: Numbers, data: Data) -> np.ndarray:
    return np.asarray(numbers).astype(data.dtype)


def quantize(values: np.ndarray, fraction: Numbers, limits: tuple[Numbers, Numbers]) -> Fixed:
    """A constant, rounded and saturated."""
    scaled = np.rint(np.ldexp(values.astype(np.float64), fraction))
    data = np.asarray(np.clip(scaled, *limits)).astype(np.int64)
    return Fixed(data.astype(working_type(data)), fraction, data, data)


def constant(values: ArrayLike, bits: int = 32, by_element: bool = True) -> Fixed:
    """At the best precision, and without the low bits that are all zero: 0.5 is then no multiplication."""
    real = np.asarray(values, np.float64)
    sizes = np.where(np.isfinite(real), np.abs(real), 0)
    fraction = fraction_for(sizes if by_element else sizes.max(initial=0), bits)
    data = np.asarray(quantize(real, fraction, word_limits(bits)).data, np.int64)
    used = data if by_element else np.bitwise_or.reduce(data, axis=None)
    idle = np.maximum(exponent_of(used & -used) - 1, 0)
    exact = np.asarray(data >> idle)
    result = Fixed(exact.astype(np.int32), fraction - idle, exact, exact)
    return result if by_element else loosened(result)


def loosened(x: Fixed) -> Fixed:
    """With one pair of bounds for all elements."""
    return replace(x, low=x.low.min(), high=x.high.max())


def rescale(x: Fixed, fraction: Numbers, rounds: bool = True) -> Fixed:
    """Round to nearest with halves going up, or else down. Adding bits is exact, and the caller sees that they fit."""
    shift = compact(x.fraction - fraction, x.is_zero)
    if not shift.any() or x.is_zero.all():
        return replace(x, fraction=np.asarray(fraction))
    up, half = np.maximum(-shift, 0), (shift > 0) & (rounds or x.is_constant)
    down = np.minimum(np.maximum(shift, 0) - half, 8 * working_type(x.low, x.high).itemsize - 1)
    low, high = ((((end << up) >> down) + half) >> half for end in (x.low, x.high))
    data = x.working(low, high)
    if up.any():
        data = data << like(up, data)
    if down.any():
        data = data >> like(down, data)
    if half.any():  # in two steps, the half needs neither a constant nor room
        one = like(half, data)
        has_room = np.all(x.high >> down < np.iinfo(data.dtype).max)
        data = (data + one) >> one if has_room else (data >> one) + (data & one)
    return Fixed(np.asarray(data) if x.is_constant else data, fraction, low, high)


def clip(x: Fixed, low: Numbers, high: Numbers, note: Note | None = None) -> Fixed:
    bottom, top = (np.clip(end, low, high) for end in (x.low, x.high))
    library, data, outside = np if x.is_constant else jnp, x.working(bottom, top), list[Any]()
    if np.any(x.low < low):
        limit = like(compact(low) if np.ndim(low) == 0 else bottom, data)
        outside.append(data < limit if note else None)
        data = library.maximum(data, limit)
    if np.any(x.high > high):
        limit = like(compact(high) if np.ndim(high) == 0 else top, data)
        outside.append(data > limit if note else None)
        data = library.minimum(data, limit)
    if note and outside:
        note(functools.reduce(jnp.logical_or, outside))
    return Fixed(data, x.fraction, bottom, top) if outside else x


def saturate(x: Fixed, fraction: Numbers, bits: int, rounds: bool = True, note: Note | None = None) -> Fixed:
    """In a word of `bits`, with `fraction` of them fractional."""
    x, (low, high) = rescale(x, np.minimum(x.fraction, fraction), rounds), word_limits(bits)
    up = compact(np.clip(fraction - x.fraction, 0, bits - 1), x.is_zero)
    x = clip(x, low >> up, high >> up, note)
    return replace(rescale(x, x.fraction + up), fraction=np.asarray(fraction)).stored(bits)


def shorten(x: Fixed, bits: Numbers, rounds: bool = True) -> Fixed:
    """Drop low bits until the magnitude is at most 2**bits."""
    return rescale(x, x.fraction - np.maximum(magnitude_bits(x) - bits, 0), rounds)


def magnitude_bits(x: Fixed) -> np.ndarray:
    """The least m for which the data are from -2**m to 2**m."""
    return exponent_of(np.maximum(np.maximum(x.high, -x.low) - 1, 0))


def common_fraction(values: Sequence[Fixed], size: Numbers, room: int) -> np.ndarray:
    """The finest of their formats with which each of them, and also `size`, has at most `room` bits."""
    nothing = 1 << 20
    finest = functools.reduce(np.maximum, [np.where(x.is_zero, -nothing, x.fraction) for x in values])
    fitting = [np.where(x.is_zero, nothing, x.fraction + room - x.bits) for x in values]
    fitting.append(np.where(size > 0, room - exponent_of(size * (1 + 2.0 ** (3 - room))), nothing))
    return compact(functools.reduce(np.minimum, fitting, finest), finest == -nothing).clip(-2000, None)


def align(values: Sequence[Fixed], room: int, rounds: bool = True, size: Numbers = 0.0) -> list[Fixed]:
    """The same numbers with one binary point for each element, and of one type."""
    fraction = common_fraction(values, size, room)
    values = [clip(rescale(x, fraction, rounds), *word_limits(room + 1)) for x in values]
    bounds = [end for x in values for end in (x.low, x.high)]
    return [Aligned(x.working(*bounds), fraction, x.low, x.high) for x in values]


class Aligned(Fixed):
    """It keeps the binary point that it was given even where it is zero, because others share it."""

    def __post_init__(self) -> None:
        fraction = self.fraction
        super().__post_init__()
        object.__setattr__(self, "fraction", fraction)


def uniform(x: Fixed) -> Fixed:
    """With one format and one pair of bounds for all elements."""
    if x.fraction.ndim:
        room = max(int(x.bits.max()), 15)
        fraction = min(x.fraction.max(), compact(x.fraction + room - x.bits, x.is_zero).min())
        x = clip(rescale(x, fraction), *word_limits(room + 1))
    return loosened(x)


def absolute(x: Fixed) -> Fixed:
    if np.all(x.low >= 0):
        return x
    x = clip(x, -np.iinfo(working_type(x.low, x.high)).max, x.high.max())
    return Fixed(cast(Data, abs(x.working())), x.fraction, 0, np.maximum(x.high, -x.low))
