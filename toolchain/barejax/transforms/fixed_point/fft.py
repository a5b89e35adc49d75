"""Fourier transforms, in place. Each pass scales by just what the worst input needs, so none saturates."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.errors import CompileError
from barejax.transforms.arrays import Integer
from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.fixed_point.arithmetic import Fixed
from barejax.transforms.fixed_point.datapath import Datapath
from barejax.transforms.fixed_point.emitter import Emitter
from barejax.transforms.inliner import Node

Point = tuple[Array, Array]  # the real and the imaginary part

_ROUNDING = 16  # more than a pass can add to a modulus by rounding its results


def _radices(size: int) -> list[int] | None:
    found: list[int] = []
    for radix in (4, 2, 3, 5, 7):
        while size % radix == 0:
            found, size = [*found, radix], size // radix
    return found if size == 1 else None


def _digit_reversed(indices: np.ndarray, radices: list[int]) -> np.ndarray:
    if not radices:
        return indices
    return np.concatenate([_digit_reversed(indices[m :: radices[-1]], radices[:-1]) for m in range(radices[-1])])


def _load(array: Array | np.ndarray, *index: Integer) -> Array:
    starts = [jnp.asarray(i, np.int32) for i in index]
    element = lax.dynamic_slice(array, starts, (1,) * len(index), allow_negative_indices=False)
    return element.reshape(()).astype(np.int32)


def _point(array: Any, *index: Integer) -> Point:
    return _load(array, *index, 0), _load(array, *index, 1)


def _store(array: Array, index: Integer, point: Point) -> Array:
    for part, value in enumerate(point):
        starts = jnp.asarray(index, np.int32), np.int32(part)
        array = lax.dynamic_update_slice(array, value.reshape(1, 1), starts, allow_negative_indices=False)
    return array


def _loop(count: int, body: Callable[[Integer, Array], Array], start: Array) -> Array:
    return body(0, start) if count == 1 else lax.fori_loop(np.int32(0), np.int32(count), body, start)


def _uninitialized(length: int) -> Array:
    return lax.composite(lambda: jnp.zeros((length, 2), np.int32), name="barejax.uninitialized")()


def _plus(a: Point, b: Point) -> Point:
    return a[0] + b[0], a[1] + b[1]


def _minus(a: Point, b: Point) -> Point:
    return a[0] - b[0], a[1] - b[1]


def _butterfly(points: list[Point], sign: int) -> list[Point]:
    """Of 1, 2 or 4 points."""
    if len(points) < 4:
        return [_plus(*points), _minus(*points)] if len(points) == 2 else points
    (even, first), (odd, second) = _butterfly(points[::2], sign), _butterfly(points[1::2], sign)
    turned = [(first[0] - second[1], first[1] + second[0]), (first[0] + second[1], first[1] - second[0])][::sign]
    return [_plus(even, odd), turned[0], _minus(even, odd), turned[1]]


@dataclass
class _Transform:
    """Keeps the scale of one signal as it goes through the passes."""

    path: Datapath
    sign: int
    fraction: int
    modulus: float  # no point is further from zero

    @property
    def _twiddle_bits(self) -> int:
        """The data lose bits to scaling, so in a 32-bit product they get the larger share."""
        return min(self.path.bits, 30) - 1 if self.path.is_fpga else 12

    @property
    def _largest(self) -> float:
        bits = min(self.path.bits + 3, 31) if self.path.is_fpga else 31 if self.path.keeps_top_half else 19
        return 2.0**bits * 0.995

    def _make_room(self, growth: float, least: int = 0) -> int:
        """The shift after which the points can grow by so much."""
        shift = max(math.ceil(math.log2(self.modulus * growth * 1.001 / self._largest)), least)
        self.modulus, self.fraction = self.modulus * growth * 1.001 / 2**shift + _ROUNDING, self.fraction - shift
        return shift

    def _shifted(self, point: Point, shift: int) -> Point:
        real, imag = (x << -shift if shift < 0 else x >> shift if shift else x for x in point)
        return real, imag

    def _twiddles(self, units: np.ndarray, shift: int) -> Array:
        bits = 32 - shift if self.path.keeps_top_half else self._twiddle_bits
        table = fx.quantize(np.stack([units.real, units.imag], -1), bits, (1 - (1 << 31), (1 << 31) - 1))
        return jnp.asarray(table.data)

    def _turned(self, point: Point, unit: Point, shift: int) -> Point:
        if self.path.keeps_top_half:
            (a, b), (c, s), times = point, unit, self.path.top_half
            return jnp.subtract(times(a, c), times(b, s)), jnp.add(times(a, s), times(b, c))
        dtype = np.int32 if self._largest * 2**self._twiddle_bits < 2**31 else np.int64
        a, b, c, s = (x.astype(dtype) for x in (*point, *unit))
        shift += self._twiddle_bits
        real, imag = (((x >> shift - 1) + 1 >> 1).astype(np.int32) for x in (a * c - b * s, a * s + b * c))
        return real, imag

    def _pass(self, buffer: Array, size: int, length: int, radix: int, read: Callable[..., Point] | None) -> Array:
        """Merge each `radix` spectra of `length` points. The first pass takes its points from `read`."""
        is_plain = 4 % radix == 0
        multiplies = length > 1 or not is_plain
        shift = self._make_room(radix, int(self.path.keeps_top_half) if multiplies else -32)
        # An odd butterfly is all multiplications, so its own factors go into the twiddles.
        frequencies = np.arange(length)[:, None, None] + length * np.arange(1 if is_plain else radix)[:, None]
        turns = frequencies * np.arange(1, radix) / (length * radix)
        table = self._twiddles(np.exp(self.sign * 2j * np.pi * turns), shift) if multiplies else None

        def column(k: Integer, buffer: Array) -> Array:
            units = [[_point(table, k, j, m) for m in range(radix - 1)] for j in range(turns.shape[1] * multiplies)]

            def butterfly(group: Integer, buffer: Array) -> Array:
                places = [group * (length * radix) + k + m * length for m in range(radix)]
                first, *rest = [read(group, m) if read else _point(buffer, at) for m, at in enumerate(places)]
                rows = [[self._turned(x, unit, shift) for x, unit in zip(rest, row)] for row in units]
                first, rows = self._shifted(first, shift), rows or [[self._shifted(x, shift) for x in rest]]
                if is_plain:
                    results = _butterfly([first, *rows[0]], self.sign)
                else:
                    results = [(sum((x for x, _ in row), first[0]), sum((y for _, y in row), first[1])) for row in rows]
                for at, point in zip(places, results):
                    buffer = _store(buffer, at, point)
                return buffer

            return _loop(size // (length * radix), butterfly, buffer)

        return _loop(length, column, buffer)

    def complex(self, signal: Array, size: int, spare: int = 0) -> Array:
        """The spectrum of the first `size` rows, in an array with `spare` more."""
        radices = _radices(size) or [1]
        radices = [1, *radices] if 4 % radices[0] else radices  # the first pass scales, and does not multiply
        starts = _digit_reversed(np.arange(size), radices)[:: radices[0]]
        order = jnp.asarray(starts.astype(fx.container(size.bit_length() + 1)))

        def read(group: Integer, m: int) -> Point:
            return _point(signal, jnp.clip(_load(order, group), 0, starts.max()) + m * (size // radices[0]))

        buffer = _uninitialized(size + spare)
        for i, radix in enumerate(radices):
            buffer = self._pass(buffer, size, math.prod(radices[:i]), radix, None if i else read)
        return buffer

    def untangle(self, source: Array | None, buffer: Array, half: int) -> Array:
        """Between the spectrum of a real signal, and that of its even samples plus i times its odd ones."""
        before = self._make_room(2, 0)
        # The sum and the difference cannot both be at their largest.
        shift = self._make_room(2**0.5, int(self.path.keeps_top_half))
        self.fraction += 1
        table = self._twiddles(self.sign * 1j * np.exp(self.sign * 1j * np.pi * np.arange(half // 2 + 1) / half), shift)

        def pair(k: Integer, buffer: Array) -> Array:
            a, b = (self._shifted(_point(buffer if source is None else source, at), before) for at in (k, half - k))
            if source is not None:  # a real signal has no imaginary part at either end
                a, b = ((x[0], jnp.where(k == 0, 0, x[1])) for x in (a, b))
            even = self._shifted((a[0] + b[0], a[1] - b[1]), shift)
            odd = self._turned((a[0] - b[0], a[1] + b[1]), _point(table, k), shift)
            return _store(_store(buffer, k, _plus(even, odd)), half - k, (even[0] - odd[0], odd[1] - even[1]))

        return _loop(half // 2 + 1, pair, buffer)


def _along_last(path: Datapath, x: Fixed, kind: str, size: int) -> Fixed:
    """The data have a last axis for the two parts, unless they are real."""
    sign, is_halved = (1 if kind.startswith("I") else -1), kind.endswith("RFFT")
    scales: list[_Transform] = []

    def one(row: Array) -> Array:
        scales.append(run := _Transform(path, sign, int(x.fraction), max(int(-x.low), int(x.high), 1) * 2**0.5))
        if kind == "RFFT":
            buffer = run.complex(row.reshape(-1, 2), size // 2, spare=1)
            return run.untangle(None, _store(buffer, size // 2, _point(buffer, 0)), size // 2)
        if kind == "IRFFT":
            tangled = run.untangle(row, _uninitialized(size // 2 + 1), size // 2)
            return run.complex(tangled, size // 2).reshape(size)
        return run.complex(row, size)

    batch = x.data.shape[: -1 if kind == "RFFT" else -2]
    rows = jnp.asarray(x.data).reshape(-1, *x.data.shape[len(batch) :])
    data = one(rows[0])[None] if len(rows) == 1 else lax.map(one, rows)
    bound = min(math.ceil(scales[-1].modulus), (1 << 31) - 1)
    result = Fixed(data.reshape(*batch, *data.shape[1:]), scales[-1].fraction, -bound, bound)
    if sign < 0:
        return result
    terms = size // 2 if is_halved else size
    if terms & terms - 1:
        return path.multiply(result, fx.constant(1 / terms))
    return replace(result, fraction=result.fraction + terms.bit_length() - 1)


def check_length(node: Node) -> None:
    if _radices(size := node.params["fft_lengths"][-1]) is None:
        raise CompileError(
            f"an FFT in fixed point needs a length with no prime factor above 7, not {size}\n"
            "  try: pad the signal, as with n=scipy.fft.next_fast_len(length, real=True)",
            node.location,
        )


def transform(emitter: Emitter, node: Node) -> Fixed:
    """Along the last axis, and of even length if the signal is real. The rest has been rewritten to that."""
    path, (value,) = emitter.formats.path(node.outputs[0]), node.inputs
    x = emitter.factor(value, node, by_element=False)
    x = emitter.rounded(value, path.shorten(x, path.bits - 1 + 2 * (path.bits <= 16)))
    return _along_last(path, x, node.params["fft_type"].name, node.params["fft_lengths"][-1])
