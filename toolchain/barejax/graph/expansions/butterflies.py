"""Discrete Fourier transforms of a few points, as straight-line code on real scalars."""

from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

import jax
import numpy as np
from jax import lax

Part = jax.Array | None
"""A real scalar, or None where it is known to be zero."""


def _add(a: Part, b: Part) -> Part:
    return b if a is None else a if b is None else lax.add(a, b)


def _negate(a: Part) -> Part:
    return None if a is None else lax.neg(a)


def _subtract(a: Part, b: Part) -> Part:
    return _negate(b) if a is None else a if b is None else lax.sub(a, b)


def _multiply(a: Part, factor: float | jax.Array) -> Part:
    return None if a is None else lax.mul(a, a.dtype.type(factor) if isinstance(factor, float) else factor)


@dataclass(frozen=True)
class Point:
    """A complex scalar whose zero parts cost nothing."""

    real: Part
    imag: Part = None

    def __add__(self, other: "Point") -> "Point":
        return Point(_add(self.real, other.real), _add(self.imag, other.imag))

    def __sub__(self, other: "Point") -> "Point":
        return Point(_subtract(self.real, other.real), _subtract(self.imag, other.imag))

    def conjugate(self) -> "Point":
        return Point(self.real, _negate(self.imag))

    def scaled(self, factor: float | jax.Array) -> "Point":
        return Point(_multiply(self.real, factor), _multiply(self.imag, factor))

    def times_i(self) -> "Point":
        return Point(_negate(self.imag), self.real)

    def times(self, real: float | jax.Array, imag: float | jax.Array) -> "Point":
        a, b = self.scaled(real), self.scaled(imag)
        return Point(_subtract(a.real, b.imag), _add(a.imag, b.real))

    def turned(self, turns: Fraction) -> "Point":
        """Multiply by exp(2 pi i turns). Quarter turns are free, and eighths need two multiplications."""
        if turns.denominator == 8:
            return (self + self.times_i()).scaled(0.5**0.5).turned(turns - Fraction(1, 8))
        if 4 % turns.denominator == 0:
            return reduce(lambda point, _: point.times_i(), range(int(turns * 4) % 4), self)
        return self.times(*_unit(turns))


def _unit(turns: Fraction) -> tuple[float, float]:
    angle = 2 * np.pi * float(turns % 1)
    return float(np.cos(angle)), float(np.sin(angle))


def transform(points: list[Point], sign: int) -> list[Point]:
    """The sums of points[t] exp(sign 2 pi i t k / n), for each k."""
    count = len(points)
    radix = 4 if count > 4 and count % 4 == 0 else next((p for p in range(2, count) if count % p == 0), count)
    if radix == count:
        return _prime_transform(points, sign)
    length, is_real = count // radix, all(point.imag is None for point in points)
    parts = [transform(points[start::radix], sign) for start in range(radix)]
    result: dict[int, Point] = {}
    for k in range(length // 2 + 1 if is_real else length):
        column = [part[k].turned(Fraction(sign * k * start, count)) for start, part in enumerate(parts)]
        result |= {k + length * j: point for j, point in enumerate(transform(column, sign))}
    return [result[k] if k in result else result[count - k].conjugate() for k in range(count)]


def _prime_transform(points: list[Point], sign: int) -> list[Point]:
    count, first = len(points), points[0]
    if count <= 2:
        return [first + points[1], first - points[1]] if count == 2 else points
    # Points t and -t share their cosine, and so do results k and -k.
    half = range(1, count // 2 + 1)
    sums, differences = {t: points[t] + points[-t] for t in half}, {t: points[t] - points[-t] for t in half}
    result = {0: sum(sums.values(), first)}
    for k in half:
        units = {t: _unit(Fraction(sign * t * k, count)) for t in half}
        even = sum((sums[t].scaled(units[t][0]) for t in half), first)
        odd = sum((differences[t].scaled(units[t][1]) for t in half), Point(None)).times_i()
        result[k], result[count - k] = even + odd, even - odd
    return [result[k] for k in range(count)]
