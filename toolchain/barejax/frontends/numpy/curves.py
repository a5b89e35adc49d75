"""Polynomials and interpolants that were made beforehand, evaluated at run-time values."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from barejax.frontends.numpy import building, values
from barejax.frontends.numpy.indexing import get
from barejax.frontends.numpy.values import Numeric

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from scipy.interpolate import PPoly, interp1d

_SERIES = {"polyval", "chebval", "legval", "lagval", "hermval", "hermeval"}


def _piecewise(curve: PPoly, x: ArrayLike, nu: int = 0) -> Numeric:
    curve, x = curve.derivative(nu) if nu else curve, building.array(x, float)
    if curve.extrapolate == "periodic":
        x = curve.x[0] + (x - curve.x[0]) % (curve.x[-1] - curve.x[0])
    piece = np.clip(np.searchsorted(curve.x, x, "right") - 1, 0, len(curve.x) - 2)
    trailing = (..., *[None] * (curve.c.ndim - 2))
    offset = (x - get(curve.x, piece))[trailing]
    y = functools.reduce(lambda total, term: total * offset + term, [get(row, piece) for row in curve.c])
    return y if curve.extrapolate else np.where(((x < curve.x[0]) | (x > curve.x[-1]))[trailing], np.nan, y)


def _linear(curve: interp1d, x: ArrayLike) -> Numeric:
    x = building.array(x, float)
    piece = np.clip(np.searchsorted(curve.x, x) - 1, 0, len(curve.x) - 2)
    y = get(np.diff(curve.y) / np.diff(curve.x), piece) * (x - get(curve.x, piece)) + get(curve.y, piece)
    is_below, is_above = x < curve.x[0], x > curve.x[-1]
    if isinstance(curve.fill_value, str):
        return y
    if curve.bounds_error:
        values.fails((is_below | is_above).read().raw, ValueError, "a value is outside the range of interp1d")
        return y
    below, above = curve.fill_value if isinstance(curve.fill_value, tuple) else [curve.fill_value] * 2
    return np.where(is_below, below, np.where(is_above, above, y))


def in_place_of(function: Any) -> Callable[..., Numeric] | None:
    kinds = {kind.__name__ for kind in type(function).__mro__}
    if isinstance(function, np.poly1d):
        return functools.partial(np.polyval, function.coeffs)
    is_series = getattr(function, "__module__", "").startswith("numpy.polynomial")
    if "ABCPolyBase" in kinds or (is_series and getattr(function, "__name__", "") in _SERIES):
        return lambda x, *more: function(building.operand(x), *more)  # they need only arithmetic of `x`
    if "PPoly" in kinds and function.axis == 0 and function.x[0] < function.x[-1]:
        return functools.partial(_piecewise, function)
    if "interp1d" in kinds and function._kind == "linear" and function.y.ndim == 1:
        return functools.partial(_linear, function)
    return None
