"""`x[i]` and `x[i] = v` on NumPy's arrays."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends import session
from barejax.frontends.numpy import arrays, building, selections, spans, values
from barejax.frontends.numpy.arrays import Array, Lens
from barejax.frontends.numpy.selections import Selection
from barejax.frontends.numpy.values import I32, NUMPY_BOOL, StandIn, Value
from barejax.support.jax_internals import DimensionExpression

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

WHOLE = slice(None)
Parts = tuple[object, ...]


def _normal(index: object, rank: int) -> Parts:
    """The parts of an index: `Value` for what is known at run time, and no ellipsis."""
    parts = tuple(map(_part, index if isinstance(index, tuple) else (index,)))
    spare = rank - sum(map(_axes_taken, parts))
    if spare < 0:
        raise IndexError(f"too many indices for an array of {rank} dimensions")
    at = next((i for i, part in enumerate(parts) if part is Ellipsis), len(parts))
    return (*parts[:at], *[WHOLE] * spare, *parts[at + 1 :])


def _part(part: object) -> object:
    if isinstance(part, slice):
        return slice(*map(_part, (part.start, part.stop, part.step)))
    if isinstance(part, list | tuple | range):
        part = building.array(part) if len(part) else np.zeros(0, int)
    if isinstance(part, Selection) or not arrays.is_run_time(part):
        return np.array(part) if isinstance(part, np.ndarray | jax.Array) else part
    value = arrays.read(part)
    if not value.kind.is_whole:
        raise IndexError(f"an index must be an integer or a boolean, not {value.kind.dtype}")
    return value


def _is_mask(part: object) -> TypeGuard[Value]:
    return isinstance(part, Value) and any(kind.dtype == bool for kind in part.spans)


def _axes_taken(part: object) -> int:
    if _is_mask(part) or (isinstance(part, np.ndarray) and part.dtype == bool):
        return len(part.shape)
    return part is not None and part is not Ellipsis


def _is_fancy(part: object) -> bool:
    return isinstance(part, Selection) or bool(getattr(part, "shape", ()))


def _moves(part: object) -> TypeGuard[slice]:
    return isinstance(part, slice) and any(isinstance(end, Value) for end in (part.start, part.stop, part.step))


def _axis(parts: Parts, at: int) -> int:
    return sum(map(_axes_taken, parts[:at]))


def _position(value: Value) -> jax.Array | np.ndarray:
    return values.cast(value, I32) if value.clipped is None else value.clipped


def _fixed_length(part: slice) -> int | None:
    if not (isinstance(part.start, Value) and isinstance(part.stop, Value)) or isinstance(part.step, Value):
        return None
    (first, start), (last, stop) = (end.offset or (end.key, 0) for end in (part.start, part.stop))
    length = stop - start if first == last else spans.subtract(part.stop.span, part.start.span).constant
    return length if length and length > 0 and (part.step is None or part.step > 0) else None


def _is_inside(part: slice, size: int) -> bool:
    length = _fixed_length(part)
    if length is None or not isinstance(size, int) or spans.subtract(part.stop.span, part.start.span).constant is None:
        return False
    return part.start.span.low >= 0 and part.stop.span.high <= size


def _check_inside(part: slice, size: int) -> None:
    start, stop = (_position(values.checked(end, spans.of_dtype(I32), "a slice")) for end in (part.start, part.stop))
    is_outside = (start < 0) | (stop > size) | (stop - start != _fixed_length(part))
    values.fails(is_outside, IndexError, "a slice runs off the end of its array")


def _is_outside(index: np.ndarray, size: int) -> bool:
    return index.dtype != bool and isinstance(size, int) and bool(np.any((index >= size) | (index < -size)))


def _lens(parts: Parts, shape: tuple[int, ...]) -> Lens:
    """Slices that move have a fixed length here."""
    starts: list[jax.Array | np.ndarray | np.int32] = [np.int32(0)] * len(shape)
    sizes, index = list(shape), list(parts)
    for at, part in enumerate(parts):
        axis = _axis(parts, at)
        if _moves(part):
            starts[axis], sizes[axis] = _position(part.start), _fixed_length(part) or 0
            index[at] = slice(None, None, part.step)
        elif isinstance(part, Value):
            if not isinstance(shape[axis], int) or not spans.Span(-shape[axis], shape[axis] - 1).holds(part.span):
                session.may_raise(IndexError)
            index[at] = _position(part)
        elif isinstance(part, int | np.integer | np.ndarray) and _is_outside(np.asarray(part), shape[axis]):
            raise IndexError(f"index {part} is out of bounds for axis {axis} with size {shape[axis]}")
    inner, key = tuple(index), tuple(map(_key, parts))
    if not any(map(_moves, parts)):
        return Lens(lambda whole: whole[inner], lambda whole, new: whole.at[inner].set(new), key)
    return Lens(
        lambda whole: lax.dynamic_slice(whole, starts, sizes)[inner],
        lambda whole, new: lax.dynamic_update_slice(
            whole, lax.dynamic_slice(whole, starts, sizes).at[inner].set(new), starts
        ),
        key,
    )


def _key(part: object) -> Hashable:
    if isinstance(part, slice):
        return tuple(map(_key, (part.start, part.stop, part.step)))
    if isinstance(part, Value | np.ndarray):
        return "key", arrays.read(part).key
    return str(part) if isinstance(part, DimensionExpression) else part


def _keeps_packing(parts: Parts) -> bool:
    slices = [part for part in parts if isinstance(part, slice)]
    rest = parts[next((at for at, part in enumerate(parts) if isinstance(part, slice)), 0) + 1 :]
    return all(part is None or (isinstance(part, slice) and _key(part) == (None,) * 3) for part in rest) and all(
        part.step is None for part in slices
    )


def _uncertain(parts: Parts, shape: tuple[int, ...]) -> int | None:
    """The place of a part that takes a number of items that is known only at run time."""
    for at, part in enumerate(parts):
        if _is_mask(part) or isinstance(part, Selection):
            return at
        if _moves(part) and not _is_inside(part, shape[_axis(parts, at)]):
            return at
    return None


def _slice_mask(part: slice, size: int) -> Value:
    def end(value: object, default: int) -> int | jax.Array:
        if value is None:
            return default
        raw = _position(arrays.read(np.clip(values.converted(arrays.read(value), values.INT), -size, size)))
        return jnp.where(raw < 0, raw + size, raw)

    if not isinstance(size, int) or isinstance(part.step, Value) or (part.step or 1) < 1:
        raise session.refusal(
            "the length of this slice is known only at run time\n  try: a fixed length, as in i : i + 4"
        )
    start, places = end(part.start, 0), jnp.arange(size, dtype=I32)
    mask = (places >= start) & (places < end(part.stop, size))
    mask = mask & ((places - start) % part.step == 0) if part.step else mask
    return values.make(mask, NUMPY_BOOL, key=values.key_for(_key(part), size))


def _opened(array: Array, parts: Parts, at: int) -> tuple[Array, Value, int]:
    """The view in which the uncertain part takes everything, its mask, and the axis of the view where that starts."""
    part, others = parts[at], parts[:at] + parts[at + 1 :]
    if not isinstance(part, slice | Value) or any(_is_fancy(x) or _is_mask(x) for x in others):
        raise session.refusal("this index takes a number of items that is known only at run time\n  try: np.where")
    mask = _slice_mask(part, array.shape[_axis(parts, at)]) if isinstance(part, slice) else part
    view = get(array, (*parts[:at], *[WHOLE] * len(mask.shape), *parts[at + 1 :]))
    if not isinstance(view, Array) or not mask.shape:
        raise session.refusal("this index takes a number of items that is known only at run time\n  try: np.where")
    return view, mask, sum(isinstance(x, slice | None) for x in parts[:at])


def _window(part: slice) -> Callable[[StandIn], StandIn] | None:
    def take(items: StandIn) -> StandIn:
        _check_inside(part, items.shape[0])
        return items.through(_lens((part,), items.shape), False)

    return take if _fixed_length(part) else None


def _as_array(thing: object) -> Array:
    thing = arrays.current(thing)
    if isinstance(thing, np.ndarray):
        try:
            return arrays.mutable(thing)
        except session.Refusal:
            pass  # a view that can be read, though not written
    return thing if isinstance(thing, Array) else Array(arrays.Buffer(value := arrays.read(thing)), value.shape)


def get(container: object, index: object) -> Any:
    if isinstance(container, Selection):
        return _from_selection(container, index)
    array = _as_array(container)
    parts = _normal(index, len(array.shape))
    if (at := _uncertain(parts, array.shape)) is None:
        lens = _lens(parts, array.shape)
        if any(map(_is_fancy, parts)):
            return arrays.fresh(arrays.seen_through(array.read(), lens), array.is_packed and _is_fancy(parts[0]))
        return array.through(lens, array.is_packed and _keeps_packing(parts))
    if at == 0 and isinstance(chosen := parts[0], Selection) and chosen.items.dtype != bool:
        return replace(chosen, items=get(array, (chosen.filled(0), *parts[1:])))
    view, mask, axis = _opened(array, parts, at)
    part = parts[at]
    if axis and isinstance(part, slice) and _fixed_length(part) and not session.current().trials:
        _check_inside(part, view.shape[axis])
        return view.through(_lens((*[WHOLE] * axis, part), view.shape), False)
    if axis:
        raise session.refusal("only the first axis can have a length that is known at run time\n  try: transpose first")
    if isinstance(part, slice):
        return replace(selections.under(mask, view), window=_window(part))
    return selections.under(mask, arrays.copied(view))


def _from_selection(chosen: Selection, index: object) -> StandIn:
    first, *rest = index if isinstance(index, tuple) else (index,)
    if isinstance(first, Selection) and first.key == chosen.key and first.items.dtype == bool and not rest:
        mask = arrays.read(first.items & chosen.mask)
        return Selection(arrays.copied(chosen.items), mask, (chosen.key, mask.key))
    if isinstance(first, slice) and _key(first) == (None,) * 3 and not any(map(_is_fancy, rest)):
        return replace(chosen, items=get(chosen.items, index))
    if chosen.window or not arrays.is_numeric(first) or _is_fancy(first):
        chosen.read()
        assert chosen.window is not None
        return get(chosen.window(chosen.items), index)
    return get(chosen.items, (chosen.position(first), *rest))


def _for_storing(thing: object, array: StandIn) -> Value:
    value, kind = arrays.read(thing), array.content().kind
    if values.INT in value.spans and kind.dtype.kind in "iu" and not value.span.fits(kind.dtype):
        if value.is_known:
            raise OverflowError(f"Python integer {value.raw} out of bounds for {kind.dtype}")
        session.may_raise(OverflowError)
    return values.converted(value, kind)


def assign(container: Any, index: object, thing: Any) -> None:
    thing = building.operand(thing)
    if isinstance(container, Selection):
        if index is not Ellipsis and _key(index) != (None,) * 3:
            return assign(container.items, container.position(index), thing)
        return _assign_under(container.items, container.mask, container.key, 0, thing)
    array = arrays.mutable(container)
    parts = _normal(index, len(array.shape))
    while (at := _uncertain(parts, array.shape)) is not None:
        part = parts[at]
        if not isinstance(part, slice) or not _fixed_length(part) or isinstance(thing, Selection) or not np.ndim(thing):
            view, mask, axis = _opened(array, parts, at)
            if not (isinstance(thing, Selection) and thing.window and thing.key != mask.key):
                return _assign_under(view, mask, mask.key, axis, thing)
            thing = thing.read()
            if isinstance(part, slice) and _fixed_length(part):
                continue
            return _assign_under(view, mask, mask.key, axis, thing)
        session.give_up_trial("a slice may run off the end of its array")
        for place, other in enumerate(parts):
            if _moves(other):
                _check_inside(other, array.shape[_axis(parts, place)])
        break
    value, lens = _for_storing(thing, array), _lens(parts, array.shape)
    rank = len(jax.eval_shape(lens.get, jax.ShapeDtypeStruct(array.shape, bool)).shape) if value.shape else 0
    if len(value.shape) > rank:
        value = arrays.read(np.reshape(value, value.shape[len(value.shape) - rank :]))
    is_whole = all(isinstance(part, slice) and _key(part) == (None,) * 3 for part in parts)
    return array.write(value, None if is_whole else lens)


def _assign_under(view: StandIn, mask: Value, key: Hashable, axis: int, thing: ArrayLike) -> None:
    trailing = len(view.shape) - axis - len(mask.shape)
    if mask.shape != view.shape[axis : axis + len(mask.shape)]:
        raise IndexError(f"a mask of shape {mask.shape} does not match an array of shape {view.shape}")
    if isinstance(thing, Selection) and thing.key == key and not axis and thing.items.ndim == trailing + 1:
        thing = thing.items.reshape(*mask.shape, *thing.items.shape[1:])
    elif isinstance(thing, Selection) or np.ndim(thing) > trailing:
        raise session.refusal("the number of items under this mask is known only at run time\n  try: np.where")
    condition = jnp.reshape(mask.raw, (*mask.shape, *[1] * trailing))
    view.write(values.select(condition, _for_storing(thing, view), view.read()))
