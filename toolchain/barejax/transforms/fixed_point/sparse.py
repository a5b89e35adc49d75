"""Products with a small matrix that is mostly zeros and ones, as those of a Kalman filter are, term by term."""

from __future__ import annotations

import functools
import operator

import jax.numpy as jnp
import numpy as np

from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.fixed_point.arithmetic import Fixed
from barejax.transforms.fixed_point.datapath import Datapath

_MOST_TERMS = 64


def _known(x: Fixed) -> np.ndarray:
    """The value of each element of the one matrix, or NaN if it varies."""
    values = np.where(x.low == x.high, np.ldexp(x.low.astype(np.float64), -x.fraction), np.nan)
    return np.broadcast_to(values, x.data.shape)[0]


def _share_multiplied(x: Fixed) -> float:
    known = _known(x)
    return 1.0 if np.count_nonzero(known) > _MOST_TERMS else float(np.mean(known != fx.nearest_power(known)))


def _rows(path: Datapath, matrix: Fixed, other: Fixed) -> Fixed:
    known, length = _known(matrix), other.data.shape[1]
    column = functools.cache(lambda k: other.rearranged(operator.itemgetter((0, slice(None), k))))

    def term(i: int, k: int) -> Fixed:
        if np.isnan(value := known[i, k]):
            return path.multiply(column(k), matrix.rearranged(operator.itemgetter((0, i, k))))
        is_power = value == fx.nearest_power(value)
        return path.shift(column(k), value) if is_power else path.multiply(column(k), fx.constant(value))

    terms = [[term(i, int(k)) for k in np.flatnonzero(row)] for i, row in enumerate(known)]
    rows = [functools.reduce(path.add, row) if row else fx.constant(np.zeros(length)) for row in terms]
    fraction, low, high = (
        np.stack([np.broadcast_to(getattr(row, name), length) for row in rows]) for name in ("fraction", "low", "high")
    )
    return Fixed(jnp.stack([row.working() for row in rows]), fraction, low, high)


def sparse_product(path: Datapath, left: Fixed, right: Fixed) -> Fixed | None:
    """Each operand has the axes batch, row and term. None if the product is better taken whole."""
    shares = _share_multiplied(left), _share_multiplied(right)
    if len(left.data) > 1 or min(shares) > 0.5:
        return None
    return _rows(path, left, right) if shares[0] <= shares[1] else _rows(path, right, left).rearranged(lambda x: x.T)
