"""`x[x > 0]` and `x[:n]`: arrays whose length is known only at run time, kept as all the items and a mask."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends import session
from barejax.frontends.numpy import arrays, spans, values
from barejax.frontends.numpy.spans import Span
from barejax.frontends.numpy.values import INT, NUMPY_BOOL, NdArray, StandIn, Value


@dataclass(frozen=True, eq=False, repr=False)
class Selection(StandIn):
    items: StandIn  # an array; for a slice, the very one that it is a view of
    mask: Value  # along the first axis
    key: Hashable  # selections with one key have one mask
    # For a slice that has a fixed length unless it runs off the end:
    window: Callable[[StandIn], StandIn] | None = None

    def read(self) -> Value:
        if self.window is None or session.current().trials:
            raise session.refusal(
                "the length of this selection is known only at run time"
                "\n  try: reduce it, as with .sum() or .max(), or keep every item with np.where(mask, x, y)"
            )
        return arrays.read(self.window(self.items))

    @property
    def length(self) -> Value:
        return values.make(jnp.sum(self.mask.raw, dtype=np.int32), INT, Span(0, values.count(self.mask.shape)))

    @property
    def shape(self) -> tuple[Value | int, ...]:
        return (self.length, *self.items.shape[1:])

    def filled(self, filler: values.Number) -> NdArray:
        """All the items, with this in place of those that are not selected."""
        mask = values.make(self.mask.raw.reshape(-1, *[1] * (self.items.ndim - 1)), NUMPY_BOOL)
        return np.where(mask, self.items, filler)

    def position(self, index: object) -> Value:
        """Where the item with this index lies among all the items."""
        index, mask = arrays.read(index), self.mask.raw
        if index.shape:
            self.read()
        raw, length = values.cast(index, values.I32), self.length.raw
        values.fails((raw >= length) | (raw < -length), IndexError, "the selection has too few items")
        if index.span.constant in (0, -1):
            found = jnp.argmax(mask) if index.span.constant == 0 else len(mask) - 1 - jnp.argmax(mask[::-1])
        else:
            found = jnp.argmax(jnp.cumsum(mask) > jnp.where(raw < 0, raw + length, raw))
        return values.make(found, INT, Span(0, values.count(mask.shape) - 1))


def under(mask: Value, items: StandIn) -> Selection:
    if mask.shape != items.shape[: len(mask.shape)]:
        raise IndexError(f"a mask of shape {mask.shape} does not match an array of shape {items.shape}")
    flat = items if len(mask.shape) == 1 else items.reshape(-1, *items.shape[len(mask.shape) :])
    return Selection(flat, values.make(jnp.ravel(mask.raw), NUMPY_BOOL), mask.key)


def item_by_item(function: Callable[..., Any], operands: Sequence[Any]) -> Selection | None:
    """The result of an elementwise function, if the operands are selections with one mask, or broadcast over them."""
    chosen = [operand for operand in operands if isinstance(operand, Selection)]
    if not chosen:
        return None
    first, rank = chosen[0], chosen[0].items.ndim
    if any(other.key != first.key or other.items.ndim != rank for other in chosen):
        return None
    if any(np.ndim(other) >= rank for other in operands if not isinstance(other, Selection)):
        return None
    return replace(first, items=function(*(x.items if isinstance(x, Selection) else x for x in operands)))


def _count(chosen: Selection, axis: int | None) -> Value | int:
    return chosen.length if axis == 0 else chosen.length * math.prod(chosen.items.shape[1:])


def _plain(function: Callable[..., NdArray], filler: int) -> Callable[..., NdArray]:
    return lambda chosen, axis, **more: function(chosen.filled(chosen.items.dtype.type(filler)), axis=axis, **more)


def _limit(dtype: np.dtype, is_high: bool, span: Span) -> np.generic:
    span = span if dtype.kind in "biu" else spans.of_dtype(dtype)
    return dtype.type(span.high if is_high else span.low)


def _extreme(
    function: Callable[..., NdArray], is_high: bool, chosen: Selection, axis: int | None, **more: object
) -> NdArray:
    if "initial" not in more:
        values.fails(~jnp.any(chosen.mask.raw), ValueError, f"{function.__name__} of an empty selection")
    return function(chosen.filled(_limit(chosen.items.dtype, is_high, chosen.items.read().span)), axis=axis, **more)


def _place_of(extreme: Callable[..., NdArray], chosen: Selection, axis: int | None) -> NdArray:
    if chosen.items.ndim > 1:
        chosen.read()
    hits = (chosen.items == extreme(chosen, None)) | (chosen.items != chosen.items)
    return (np.cumsum(arrays.fresh(chosen.mask)) - 1)[np.argmax(hits & chosen.mask)]


def _mean(chosen: Selection, axis: int | None) -> NdArray:
    items = chosen.items if chosen.items.dtype.kind in "fc" else chosen.items.astype(float)
    return np.sum(replace(chosen, items=items).filled(0), axis=axis) / _count(chosen, axis)


def _var(chosen: Selection, axis: int | None, ddof: int = 0) -> NdArray:
    squares = replace(chosen, items=abs(chosen.items - _mean(chosen, axis)) ** 2)
    return np.sum(squares.filled(0), axis=axis) / values.converted(np.maximum(_count(chosen, axis) - ddof, 0), INT)


def _ignoring_nan(function: Callable[..., NdArray], chosen: Selection, *arguments: object, **options: Any) -> NdArray:
    items = chosen.items if chosen.items.dtype.kind == "f" else chosen.items.astype(float)
    floats = replace(chosen, items=items)
    has_nan = np.isnan(floats.filled(0)).any(axis=options["axis"])
    return np.where(has_nan, np.nan, function(floats.filled(np.nan), *arguments, **options))


def _steps(chosen: Selection) -> Selection:
    """From the selected item before each."""
    mask = chosen.mask.raw
    latest = lax.cummax(jnp.where(mask, jnp.arange(len(mask), dtype=np.int32), -1))[:-1]
    before = chosen.items[values.make(jnp.maximum(latest, 0), INT, Span(0, values.count(mask.shape) - 1))]
    steps = chosen.items[1:] != before if before.dtype == bool else chosen.items[1:] - before
    return under(values.make(mask[1:] & (latest >= 0), NUMPY_BOOL), steps)


_min, _max = functools.partial(_extreme, np.min, True), functools.partial(_extreme, np.max, False)

# By name. Each takes the selection, and an axis that is None or 0.
REDUCTIONS: dict[str, Callable[..., NdArray]] = {
    **{name: _plain(getattr(np, name), 0) for name in ("sum", "nansum", "any", "count_nonzero")},
    **{name: _plain(getattr(np, name), 1) for name in ("prod", "nanprod", "all")},
    **dict.fromkeys(("min", "amin"), _min),
    **dict.fromkeys(("max", "amax"), _max),
    **dict.fromkeys(("mean", "average"), _mean),
    "ptp": lambda chosen, axis: _max(chosen, axis) - _min(chosen, axis),
    "argmin": functools.partial(_place_of, _min),
    "argmax": functools.partial(_place_of, _max),
    "var": _var,
    "std": lambda chosen, axis, ddof=0: np.sqrt(_var(chosen, axis, ddof)),
    "norm": _plain(np.linalg.norm, 0),
    **{
        name: functools.partial(_ignoring_nan, getattr(np, f"nan{name}"))
        for name in ("median", "percentile", "quantile")
    },
}


def reduced(
    function: Callable[..., StandIn], chosen: Selection, *arguments: object, **options: object
) -> NdArray | None:
    """Call a NumPy function whose first argument is a selection. The result is None if it cannot take one."""
    name, rest = function.__name__, list(arguments)
    if name in ("dot", "matmul", "inner") and isinstance(other := rest[0], Selection) and other.key == chosen.key:
        return function(*(x.filled(x.items.dtype.type(0)) for x in (chosen, other))) if chosen.items.ndim == 1 else None
    if name in ("clip", "where", "round"):
        return item_by_item(functools.partial(function, **options), [chosen, *rest])
    if name == "diff" and chosen.items.ndim == 1 and not rest and not options:
        return _steps(chosen)
    leading = [rest.pop(0)] if rest and name in ("percentile", "quantile") else []
    if name not in REDUCTIONS or (name == "norm" and (rest or "ord" in options)) or len(rest) > 1:
        return None
    axis = rest[0] if rest else options.pop("axis", None)
    if isinstance(axis, int) and axis % chosen.items.ndim:
        return replace(chosen, items=function(chosen.items, *leading, axis=axis, **options))
    if not isinstance(axis, int | None) or options.keys() - {"ddof", "initial", "q", "dtype"}:
        return None
    return REDUCTIONS[name](chosen, *leading, axis=axis if axis is None else 0, **options)
