"""Smooth functions as tables of short polynomials: straight lines for short words, and up to quartics for long ones."""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.fixed_point.arithmetic import Fixed
from barejax.transforms.fixed_point.datapath import Datapath

Function = Callable[[np.ndarray], np.ndarray]

_MOST_BITS = 28  # a float32 has fewer
_PROBES = np.linspace(0, 1, 13)


def precision_of(path: Datapath) -> int:
    return min(path.bits, _MOST_BITS)


def _most_segments(path: Datapath, degree: int) -> int:
    """1,024 entries of 18 bits fill one block RAM."""
    return 1024 if path.is_fpga else 256 if degree == 1 else 64 if degree < 4 else 512


@functools.lru_cache(256)
def _plan(
    function: Function, path: Datapath, low: int, high: int, scale: int, limit: float
) -> tuple[int, int, int, int, np.ndarray]:
    """The first and last input that matter, the result's fraction, the bits of a segment, and the coefficients."""

    def real(points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return function(np.ldexp(points, -scale))

    # The table leaves out the ends where the result is flat or saturated.
    points = np.unique(np.linspace(low, high, 1 << 13).round())
    values = np.clip(real(points), -limit, limit)
    fraction = int(fx.fraction_for(np.abs(values).max(), precision_of(path)))
    changes = np.flatnonzero(np.diff(np.rint(np.ldexp(values, fraction))))
    first, last = map(int, points[[changes[0], changes[-1] + 1] if changes.size else [0, 0]])

    for degree in range(1, 5):
        nodes = (1 - np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))) / 2
        for shift in reversed(range((last - first).bit_length() + 1)):
            starts = first + (np.arange(((last - first) >> shift) + 1) << shift).astype(np.float64)
            if not shift:
                return first, last, fraction, 0, real(starts)[None]
            with np.errstate(all="ignore"):
                rows = np.linalg.solve(np.vander(nodes), real(starts + np.ldexp(nodes, shift)[:, None]))
                error = np.abs(np.vander(_PROBES, degree + 1) @ rows - real(starts + np.ldexp(_PROBES, shift)[:, None]))
            is_full = 2 * len(starts) > _most_segments(path, degree)
            if np.ldexp(error.max(), fraction) <= 1 or is_full and degree == 4:
                return first, last, fraction, shift, rows
            if is_full:
                break
    raise AssertionError


def look_up(path: Datapath, function: Function, x: Fixed, limit: float = 2.0**200) -> Fixed:
    """`function(x)` to within about two units of a word. Beyond `limit` it need not grow."""
    x = fx.uniform(x)
    x = fx.shorten(x, min(path.bits + 8, 30), rounds=False)
    first, last, fraction, shift, rows = _plan(function, path, int(x.low), int(x.high), int(x.fraction), limit)
    offset = fx.clip(x, first, last).working(first, last - first) - first
    index = (offset >> shift).astype(np.int32)
    is_long = path.keeps_top_half

    def coefficient(values: np.ndarray) -> Fixed:
        table = fx.quantize(values, fraction + (2 if is_long else 0), fx.word_limits(62))
        stored = jnp.asarray(table.stored(int(table.bits.max()) + 1).data)
        data = stored.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return Fixed(data, table.fraction, table.low.min(), table.high.max())

    within = Fixed(offset & (1 << shift) - 1, shift, 0, (1 << shift) - 1)
    within = within if is_long else fx.shorten(within, path.bits - 2, rounds=False)
    total = coefficient(rows[0])
    for row in rows[1:]:
        term, product = coefficient(row), path.multiply(total, within)
        total = path.add(term, fx.rescale(product, np.minimum(product.fraction, term.fraction), not is_long))
    return total
