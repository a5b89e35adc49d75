"""`scipy.signal.find_peaks`. The peaks are a selection of the samples' positions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.numpy import arrays, building, selections, values
from barejax.frontends.numpy.selections import Selection
from barejax.frontends.numpy.values import NUMPY_BOOL, Kind, NdArray

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    _Limits = ArrayLike | Sequence[ArrayLike | None]  # the least, or that and the greatest

_Round = tuple[int | jax.Array, jax.Array, jax.Array]


def _local_maxima(x: jax.Array) -> jax.Array:
    """Of a flat top, the middle sample counts."""
    at, last, differs = jnp.arange(len(x)), len(x) - 1, x[1:] != x[:-1]
    start = lax.cummax(jnp.where(jnp.append(True, differs), at, 0))
    end = lax.cummin(jnp.where(jnp.append(differs, True), at, last), reverse=True)
    return (at == (start + end) // 2) & (x[jnp.maximum(start - 1, 0)] < x) & (x[jnp.minimum(end + 1, last)] < x)


def _apart(x: jax.Array, is_peak: jax.Array, distance: jax.Array) -> jax.Array:
    """The highest peak removes its neighbours first. Of equal ones that is the last."""
    at = jnp.arange(len(x))

    def keep_highest(state: _Round) -> _Round:
        rounds, waiting, kept = state
        highest = len(x) - 1 - jnp.argmax(jnp.where(waiting, x, -jnp.inf)[::-1])
        return rounds + 1, waiting & (abs(at - highest) >= distance), kept | (at == highest)

    start: _Round = 0, is_peak, jnp.zeros_like(is_peak)
    return lax.while_loop(lambda state: (state[0] < len(x) // 2) & state[1].any(), keep_highest, start)[2]


def _prominences(x: jax.Array, is_peak: jax.Array) -> jax.Array:
    at = jnp.arange(len(x))

    def of_peak(peak: jax.Array) -> jax.Array:
        is_higher = ~(x <= x[peak])
        left = (at <= peak) & (at > jnp.max(at, where=is_higher & (at < peak), initial=-1))
        right = (at >= peak) & (at < jnp.min(at, where=is_higher & (at > peak), initial=len(x)))
        return x[peak] - jnp.maximum(*(jnp.min(x, where=side, initial=jnp.inf) for side in (left, right)))

    return lax.map(lambda i: lax.cond(is_peak[i], of_peak, lambda _: x.dtype.type(0), i), at)


def _within(numbers: NdArray, limits: _Limits) -> jax.Array | np.ndarray | bool:
    low, high = limits if isinstance(limits, tuple | list) else (limits, None)
    tests = [test(numbers, end) for test, end in ((np.greater_equal, low), (np.less_equal, high)) if end is not None]
    return functools.reduce(operator.and_, (arrays.read(test).raw for test in tests), True)


def find_peaks(
    x: ArrayLike, height: _Limits | None = None, *, distance: ArrayLike | None = None, prominence: _Limits | None = None
) -> tuple[Selection, dict[str, Selection]]:
    x = building.array(x, float)
    if x.ndim != 1:
        raise ValueError("x must be a 1-D array")
    raw = jnp.asarray(values.held(arrays.read(x)))
    properties: dict[str, Any] = {}
    is_peak = _local_maxima(raw)
    if height is not None:
        is_peak, properties["peak_heights"] = is_peak & _within(x, height), x
    if distance is not None:
        is_peak = _apart(raw, is_peak, jnp.maximum(values.cast(arrays.read(distance), raw.dtype), 1))
    if prominence is not None:
        properties["prominences"] = arrays.fresh(values.make(_prominences(raw, is_peak), Kind(x.dtype)))
        is_peak &= _within(properties["prominences"], prominence)
    mask = values.make(is_peak, NUMPY_BOOL)
    found = {name: selections.under(mask, items) for name, items in properties.items()}
    return selections.under(mask, arrays.copied(np.arange(len(x)))), found
