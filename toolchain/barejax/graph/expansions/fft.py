"""Fast Fourier transforms of any length.

Each pass of Stockham's algorithm merges `radix` spectra of `length` points into one, reading one buffer and writing
another in natural order. The radices are as large as the registers allow, because loads and stores cost as much as the
arithmetic. Of a real signal's spectra only the lower halves are computed and kept. A length with a large prime factor
becomes a convolution of a smoother length, as Bluestein showed.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.graph.expansions.butterflies import Point, transform
from barejax.graph.expansions.frame import Frame, Scalar, Variable, batched, load, store, uninitialized
from barejax.graph.expansions.operation import Expansion, Operation, Rule

# 16 complex points, or 32 real ones, fill the 32 registers of an FPU.
LARGEST_RADIX = 16


@cache
def _radices(size: int, largest: int = LARGEST_RADIX) -> tuple[int, ...] | None:
    """The fewest and most even radices, largest first, whose product is `size`."""
    if size == 1:
        return ()
    plans = []
    for radix in range(2, largest + 1):
        smooth = all(radix % prime for prime in (17, 19, 23, 29, 31))
        if size % radix == 0 and smooth and (rest := _radices(size // radix, min(radix, LARGEST_RADIX))) is not None:
            plans.append((radix, *rest))
    return min(plans, key=lambda plan: (len(plan), plan), default=None)


@dataclass(frozen=True)
class _Pass:
    """Merges `radix * groups` spectra of `length` points into `groups` longer ones."""

    radix: int
    length: int
    groups: int
    halved: bool

    def kept(self, length: int) -> int:
        return length // 2 + 1 if self.halved else length

    @property
    def short_size(self) -> int:
        return self.radix * self.groups * self.kept(self.length)

    @property
    def long_size(self) -> int:
        return self.groups * self.kept(self.radix * self.length)

    def short_places(self, group: Scalar, k: Scalar) -> list[Scalar]:
        first, stride = group * self.kept(self.length) + k, self.groups * self.kept(self.length)
        return [first + stride * j for j in range(self.radix)]

    def long_places(self, group: Scalar, k: Scalar) -> list[tuple[Scalar, bool]]:
        """Where frequency k + length * j is, for each j, and whether it is the conjugate that is kept there."""
        start = group * self.kept(self.radix * self.length)
        direct = self.radix if not self.halved else self.radix // 2 + 1 if self.length == 1 else (self.radix + 1) // 2
        up, down = start + k, start - k
        return [
            (up + self.length * j, False) if j < direct else (down + self.length * (self.radix - j), True)
            for j in range(self.radix)
        ]

    def twiddle(self, points: list[Point], k: Scalar, sign: int) -> list[Point]:
        if self.length == 1:
            return points
        turns = np.outer(np.arange(self.kept(self.length)), np.arange(1, self.radix)) / (self.radix * self.length)
        angles = sign * 2 * np.pi * turns
        table = jnp.asarray(np.stack([np.cos(angles), np.sin(angles)], -1), jnp.result_type(points[0].real))
        return points[:1] + [p.times(load(table, k, j, 0), load(table, k, j, 1)) for j, p in enumerate(points[1:])]

    def run(self, shape: tuple[int, int], like: jax.Array, butterfly: Callable[..., None]) -> jax.Array:
        frame = Frame()
        result = frame.variable(uninitialized(shape, jnp.finfo(like.dtype).dtype))

        @frame.loop(0, self.groups)
        def _(group: Scalar) -> None:
            frame.loop(0, self.kept(self.length))(lambda k: butterfly(result, group, k))

        return result.value


def _passes(radices: tuple[int, ...], halved: bool) -> list[_Pass]:
    return [
        _Pass(radix, int(np.prod(radices[:i])), int(np.prod(radices[i + 1 :])), halved)
        for i, radix in enumerate(radices)
    ]


def _read(array: jax.Array, place: Scalar, mirrored: bool = False) -> Point:
    value = load(array, place)
    point = Point(lax.real(value), lax.imag(value)) if jnp.iscomplexobj(value) else Point(value)
    return point.conjugate() if mirrored else point


def _write(array: Variable, place: Scalar, point: Point) -> None:
    for i, part in enumerate((point.real, point.imag)[: array.shape[1]]):
        array[place, i] = 0 if part is None else part


def _as_complex(pairs: jax.Array) -> jax.Array:
    """The passes write real and imaginary parts side by side, which is how a program's results are laid out."""
    return lax.complex(pairs[:, 0], pairs[:, 1])


def _merge(short: jax.Array, step: _Pass, sign: int, scale: float) -> jax.Array:
    def butterfly(long: Variable, group: Scalar, k: Scalar) -> None:
        points = step.twiddle([_read(short, place) for place in step.short_places(group, k)], k, sign)
        results = list(zip(transform(points, sign), step.long_places(group, k)))
        # In the order in which the last additions give them, so that their registers are free soonest.
        stride = step.radix // 4 if step.radix % 4 == 0 else 1
        for point, (place, mirrored) in itertools.chain(*(results[start::stride] for start in range(stride))):
            if not (mirrored and step.length == 1):
                point = point if scale == 1 else point.scaled(scale)
                _write(long, place, point.conjugate() if mirrored else point)

    pairs = step.run((step.long_size, 2), short, butterfly)
    if step.halved and step.groups == 1:
        # These are zero already, but perhaps with the wrong sign, which would show in their angle.
        for place in _real_places(step.radix * step.length):
            pairs = store(pairs, 0, place, 1)
    return _as_complex(pairs)


def _split(long: jax.Array, step: _Pass, scale: float) -> jax.Array:
    """Undo `_merge` for a real signal."""

    def butterfly(short: Variable, group: Scalar, k: Scalar) -> None:
        points = [_read(long, place, mirrored) for place, mirrored in step.long_places(group, k)]
        for point, place in zip(step.twiddle(transform(points, 1), k, 1), step.short_places(group, k)):
            _write(short, place, point if scale == 1 else point.scaled(scale))

    if step.length == 1:
        return step.run((step.short_size, 1), long, butterfly)[:, 0]
    return _as_complex(step.run((step.short_size, 2), long, butterfly))


def _complex_fft(signal: jax.Array, sign: int, scale: float = 1) -> jax.Array:
    radices = _radices(len(signal))
    if radices is None:
        return _bluestein(signal, sign, scale)
    for step in _passes(radices, halved=False):
        signal = _merge(signal, step, sign, scale if step.groups == 1 else 1)
    return signal


def _bluestein(signal: jax.Array, sign: int, scale: float) -> jax.Array:
    size, dtype = len(signal), jnp.result_type(signal, 1j)
    padded = next(n for n in itertools.count(2 * size - 1) if 30**64 % n == 0)
    chirp = np.exp(sign * 1j * np.pi * (np.arange(size) ** 2 % (2 * size)) / size)
    kernel = np.concatenate([chirp, np.zeros(padded - 2 * size + 1), chirp[:0:-1]]).conj()
    response = (np.fft.fft(kernel) * scale / padded).astype(dtype)

    # The inverse transform is the forward one between two conjugations, so a loop lets both share their code.
    def transform_once(turn: jax.Array, values: jax.Array) -> jax.Array:
        spectrum = _complex_fft(values, -1)
        return jnp.where(turn == 0, spectrum * response, spectrum).conj()

    start = jnp.pad(signal * chirp.astype(dtype), (0, padded - size))
    return lax.fori_loop(np.int32(0), np.int32(2), transform_once, start)[:size] * chirp.astype(dtype)


def _real_places(size: int) -> tuple[int, ...]:
    """Where the spectrum of a real signal has no imaginary part."""
    return (0, size // 2) if size % 2 == 0 else (0,)


def _real_ends(spectrum: jax.Array, size: int) -> jax.Array:
    for place in _real_places(size):
        spectrum = store(spectrum, load(spectrum, place).real, place)
    return spectrum


def _real_fft(signal: jax.Array) -> jax.Array:
    size = len(signal)
    radices = _radices(size, 2 * LARGEST_RADIX)
    if radices is None:
        return _real_ends(_bluestein(signal, -1, 1)[: size // 2 + 1], size)
    for step in _passes(radices, halved=True):
        signal = _merge(signal, step, -1, 1)
    return signal.astype(jnp.result_type(signal, 1j))


def _inverse_real_fft(spectrum: jax.Array, size: int) -> jax.Array:
    """Imaginary parts at the real places only reach the imaginary part of the result, which is never computed."""
    radices = _radices(size, 2 * LARGEST_RADIX)
    if radices is None:
        return _bluestein(jnp.concatenate([spectrum, spectrum[(size - 1) // 2 : 0 : -1].conj()]), 1, 1 / size).real
    for step in reversed(_passes(radices, halved=True)):
        spectrum = _split(spectrum, step, 1 / size if step.length == 1 else 1)
    return spectrum.real


def _along(axis: int, function: Callable[[jax.Array], jax.Array], array: jax.Array) -> jax.Array:
    rows = jnp.moveaxis(array, axis, -1)
    return jnp.moveaxis(batched(function, rows.shape[:-1])(rows), -1, axis)


def _expand(operation: Operation) -> Expansion:
    kind, lengths = operation.attributes["fft_type"], np.atleast_1d(operation.attributes["fft_length"]).tolist()
    (result,) = operation.results

    def fft(array: jax.Array) -> list[jax.Array]:
        if array.size == 0 or result.size == 0:
            return [jnp.zeros(result.shape, result.dtype)]
        if kind == "RFFT":
            array = _along(-1, _real_fft, array)
        for axis in range(-len(lengths), -1 if kind.endswith("RFFT") else 0):
            sign, scale = (1, 1 / lengths[axis]) if kind.startswith("I") else (-1, 1)
            array = _along(axis, partial(_complex_fft, sign=sign, scale=scale), array)
        return [_along(-1, partial(_inverse_real_fft, size=lengths[-1]), array) if kind == "IRFFT" else array]

    return fft


RULES: dict[str, Rule] = {"stablehlo.fft": _expand}
