"""NumPy's functions that `jax.numpy` lacks or means otherwise, written in terms of the others."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends import session
from barejax.frontends.numpy import arrays, building, dispatch, indexing, operators, selections, values, wide
from barejax.frontends.numpy.arrays import Array, Lens
from barejax.frontends.numpy.building import array, operand
from barejax.frontends.numpy.dispatch import Function
from barejax.frontends.numpy.selections import Selection
from barejax.frontends.numpy.values import Kind, NdArray, Numeric

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

_Function = TypeVar("_Function", bound=Function)
_Copy = TypeVar("_Copy")
Shape = int | Sequence[int]
OWN: dict[str, Function] = {"array": array}


def _named(*names: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        OWN.update(dict.fromkeys(names, function))
        return function

    return register


@_named("asarray", "asanyarray")
def _asarray(a: ArrayLike, dtype: DTypeLike | None = None, *, copy: bool | None = None) -> NdArray:
    return array(a, dtype, copy=copy)


@_named("ascontiguousarray")
def _packed(a: ArrayLike, dtype: DTypeLike | None = None) -> NdArray:
    result = array(a, dtype, copy=None, ndmin=1)
    return result if arrays.is_packed(result) else np.ravel(result).reshape(result.shape)


@_named("shape")
def _shape(a: object) -> tuple[int | values.Value, ...]:
    return getattr(operand(a), "shape", ())


OWN["copy"] = lambda a, order="K": array(a, order=order)
OWN["astype"] = lambda x, dtype, *, copy=True: array(x, dtype, copy=copy)
OWN["fromiter"] = lambda items, dtype, count=-1: array(list(items)[: None if count < 0 else count], dtype)
OWN["ndim"] = lambda a: a.items.ndim if isinstance(a, Selection) else len(_shape(a))
OWN["size"] = lambda a, axis=None: operand(a).size if axis is None else operand(a).shape[axis]
for _name in ("isscalar", "iscomplexobj", "isrealobj", "result_type", "iterable"):
    OWN[_name] = lambda *things, _name=_name: getattr(np, _name)(*(building.sample(operand(x)) for x in things))


@_named("full")
def _full(shape: Shape, fill_value: ArrayLike, dtype: DTypeLike | None = None) -> NdArray:
    return np.broadcast_to(array(fill_value, dtype), shape).copy()


@_named("full_like")
def _full_like(
    a: ArrayLike, fill_value: ArrayLike, dtype: DTypeLike | None = None, *, shape: Shape | None = None
) -> NdArray:
    a = array(a, copy=None)
    shape, dtype = a.shape if shape is None else shape, a.dtype if dtype is None else dtype
    if arrays.is_run_time(fill_value) or all(isinstance(size, int) for size in np.ravel(np.array(shape, object))):
        return _full(shape, fill_value, dtype)
    return _full(shape, arrays.read(np.array(fill_value, dtype)), dtype)


for _name, _filler in (("zeros_like", 0), ("empty_like", 0), ("ones_like", 1)):
    OWN[_name] = lambda a, dtype=None, *, shape=None, _filler=_filler: _full_like(a, _filler, dtype, shape=shape)


@_named("clip")
def _clip(
    a: ArrayLike,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    out: NdArray | None = None,
    *,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
) -> Numeric:
    result: NdArray | np.generic = array(a, copy=None)
    for limit, ufunc in ((min if a_min is None else a_min, np.maximum), (max if a_max is None else a_max, np.minimum)):
        if isinstance(limit, int) and result.dtype.kind in "iu":  # a limit beyond the type is none
            limit = int(np.clip(limit, np.iinfo(result.dtype).min, np.iinfo(result.dtype).max, dtype=object))
        result = result if limit is None else _ufunc(ufunc, result, limit)
    return result.copy() if out is None else operators.store(out, result)


def _ufunc(ufunc: np.ufunc, *things: ArrayLike) -> NdArray | np.generic:
    return operators.elementwise(ufunc, *things) if arrays.is_run_time(things) else ufunc(*things)


@_named("round", "around")
def _round(a: ArrayLike, decimals: int = 0, out: NdArray | None = None) -> Numeric:
    a, scale = array(a), 10 ** abs(decimals)
    if a.dtype.kind in "fc":
        a = np.rint(a) if not decimals else np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    elif decimals < 0:
        quotient, rest = np.divmod(a, scale)
        a = (quotient + ((rest > scale // 2) | ((rest == scale // 2) & (quotient % 2 == 1)))) * scale
    return a if out is None else operators.store(out, a)


OWN["divmod"] = lambda a, b: (_ufunc(np.floor_divide, a, b), _ufunc(np.remainder, a, b))


@_named("diff")
def _diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike | None = None, append: ArrayLike | None = None
) -> NdArray:
    a = array(a, copy=None)
    edge = tuple(1 if at == axis % a.ndim else size for at, size in enumerate(a.shape))
    pieces = [np.broadcast_to(x, edge) if np.ndim(x) == 0 else x for x in (prepend, a, append) if x is not None]
    a = building.moveaxis(np.concatenate(pieces, axis) if len(pieces) > 1 else a, axis, 0)
    for _ in range(n):
        a = a[1:] != a[:-1] if a.dtype == bool else a[1:] - a[:-1]
    return building.moveaxis(a, 0, axis)


@_named("polyval")
def _polyval(p: ArrayLike, x: ArrayLike) -> Numeric:
    p, x = array(p.coeffs if isinstance(p, np.poly1d) else p, copy=None), array(x, copy=None)
    if x.dtype.kind in "fc" or p.dtype.kind in "fc":
        return dispatch.through_jax(np.polyval, jnp.polyval, None, p, x)
    return functools.reduce(lambda total, term: total * x + term, p, np.zeros_like(x))


def sliding(function: Callable[..., jax.Array]) -> Function:
    """JAX convolves integers as floats."""

    def slide(a: Any, v: Any, mode: str | None = None) -> jax.Array:
        mode = mode or ("full" if function is jnp.convolve else "valid")
        if jnp.issubdtype(a.dtype, jnp.inexact):
            return function(a, v, mode)
        flips = function is jnp.correlate and len(v) > len(a)
        a, v = (a, v[::-1]) if function is jnp.correlate else (a, v)
        long, short = (a, v) if len(a) >= len(v) else (v, a)
        half, rest = len(short) // 2, len(short) - 1
        pad = {"full": (rest, rest), "valid": (0, 0), "same": (rest - half, half) if flips else (half, rest - half)}
        return lax.conv_general_dilated(long[None, None], short[None, None, ::-1], (1,), [pad[mode]])[0, 0]

    return slide


@_named("nonzero")
def _nonzero(a: ArrayLike) -> tuple[Selection, ...]:
    mask = arrays.read(array(a, bool, ndmin=1))
    return tuple(selections.under(mask, arrays.copied(places)) for places in np.indices(mask.shape))


OWN["flatnonzero"] = lambda a: _nonzero(np.ravel(a))[0]
OWN["extract"] = lambda condition, arr: np.ravel(arr)[np.ravel(condition).astype(bool)]


@_named("argwhere")
def _argwhere(a: ArrayLike) -> Selection:
    places = _nonzero(a)
    return replace(places[0], items=np.stack([chosen.items for chosen in places], 1))  # type: ignore[arg-type]


@_named("where")
def _where(condition: ArrayLike, *choices: ArrayLike) -> NdArray | tuple[Selection, ...]:
    if not choices:
        return _nonzero(condition)
    return dispatch.through_jax(
        np.where,
        lambda condition, x, y: jnp.where(condition, x, y),
        dispatch.moves,
        array(condition, bool, copy=None),
        *choices,
    )


@_named("bincount")
def _bincount(x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0) -> NdArray:
    if not minlength:
        raise session.refusal("the length of bincount() is known only at run time\n  try: minlength=")
    x = values.checked(
        arrays.read(operand(x)), dispatch.Span(0, minlength - 1), "bincount() has a value past minlength"
    )
    places = values.cast(x, values.I32)
    if weights is not None:
        return dispatch.as_floats(lambda w: jnp.bincount(places, w, length=minlength), array(weights, float))
    totals = jnp.bincount(places, length=minlength)
    return arrays.fresh(values.make(totals, Kind(values.I64), dispatch.counts([x])))


@_named("apply_along_axis")
def _along_axis(func1d: Function, axis: int, arr: ArrayLike, *arguments: object, **options: object) -> NdArray:
    rows = building.moveaxis(arr, axis, -1)
    results = array([func1d(row, *arguments, **options) for row in rows.reshape(-1, rows.shape[-1])])
    results, first = results.reshape(rows.shape[:-1] + results.shape[1:]), axis % rows.ndim
    added = results.ndim - rows.ndim + 1
    return np.moveaxis(results, tuple(range(rows.ndim - 1, results.ndim)), tuple(range(first, first + added)))


def _complex_part(name: str, val: Any) -> Numeric:
    val = operand(val)
    value = arrays.read(val)
    if value.kind.dtype.kind != "c":
        return val if name == "real" else val * 0 if operators.is_python(val) else np.zeros_like(val)[()]
    kind = Kind(np.finfo(value.kind.dtype).dtype, value.kind.is_python)
    return sharing(arrays.fresh(values.make(getattr(jnp, name)(values.held(value)), kind)), val)


def sharing(copy: _Copy, original: object) -> _Copy:
    """A copy where NumPy has a view. After a write to either, reading the other is refused."""
    if isinstance(copy, Array) and (buffer := arrays.buffer_of(original)):
        for partner in (buffer, *buffer.partners):
            copy.buffer.pair(partner)
    return copy


OWN["real"], OWN["imag"] = (functools.partial(_complex_part, name) for name in ("real", "imag"))


def reinterpreted(a: values.StandIn, dtype: DTypeLike | None = None) -> NdArray:
    """`a.view(dtype)`."""
    if dtype is None or np.dtype(dtype) == a.dtype:
        return a[...]
    dtype, shape = np.dtype(dtype), building.sample(a).view(dtype).shape
    if any(kind.kind in "bc" or (kind.kind == "f" and kind.itemsize == 8) for kind in (dtype, a.dtype)):
        raise session.refusal(f"the bits of {a.dtype} cannot be viewed as {dtype}\n  try: float32 and integers")
    raw = values.cast(arrays.read(a), a.dtype)
    raw = wide.compute(lambda bits: jnp.atleast_1d(bits).view(dtype).reshape(shape), raw, widens=wide.is_split(dtype))
    return sharing(arrays.fresh(values.make(raw, Kind(dtype))), a)


def _diag(v: ArrayLike, k: int = 0) -> NdArray:
    return np.diagonal(v, k) if np.ndim(v) == 2 else dispatch.through_jax(np.diag, jnp.diag, dispatch.moves, v, k)


OWN["diag"] = _diag


def windows(x: jax.Array, window_shape: Shape, axis: int | tuple[int, ...] | None = None) -> jax.Array:
    places = np.arange(x.size, dtype=np.int32).reshape(x.shape)
    return x.ravel()[np.lib.stride_tricks.sliding_window_view(places, window_shape, axis)]


# These change their first argument.


def _flat_assign(a: Array | np.ndarray, positions: ArrayLike, v: ArrayLike) -> None:
    target = arrays.mutable(a)
    lens = Lens(jnp.ravel, lambda whole, part: part.reshape(whole.shape), "flat")
    indexing.assign(target.through(lens, True), positions, v)


def _copyto(dst: NdArray, src: ArrayLike, *, where: ArrayLike = True) -> None:
    operators.store(dst, array(src, dst.dtype if operators.is_python(src) else None), where)


def _fill_diagonal(a: Array | np.ndarray, val: ArrayLike) -> None:
    count = min(a.shape)
    indexing.assign(a, (np.arange(count),) * a.ndim, np.resize(val, count) if np.ndim(val) else val)


def _putmask(a: Array | np.ndarray, mask: ArrayLike, values: ArrayLike) -> None:
    indexing.assign(a, ..., np.where(mask, np.resize(array(values, a.dtype), a.shape), arrays.mutable(a)))


IN_PLACE: dict[str, Function] = {
    "put": lambda a, ind, v: _flat_assign(a, np.ravel(ind), np.resize(array(v, a.dtype), np.size(ind))),
    "copyto": _copyto,
    "fill_diagonal": _fill_diagonal,
    "putmask": _putmask,
}
OWN.update(IN_PLACE)


def ufunc_method(ufunc: np.ufunc, method: str, *things: Any, **options: object) -> Numeric | None:
    """`np.add.reduce` and the like."""
    name = ufunc.__name__
    if method == "outer":
        a, b = (array(thing, copy=None) for thing in things)
        return _ufunc(ufunc, a.reshape(a.shape + (1,) * b.ndim), b)
    if method == "at" and name in ("add", "subtract", "multiply", "minimum", "maximum"):
        target, index, change = arrays.mutable(things[0]), arrays.for_jax(operand(things[1])), things[2]
        raws = (values.cast(arrays.read(x), target.dtype) for x in (target, array(change, target.dtype)))
        update = {"minimum": "min", "maximum": "max"}.get(name, name)
        raw = wide.compute(lambda whole, part: getattr(jnp.asarray(whole).at[index], update)(part), *raws)
        target.write(values.make(raw, Kind(target.dtype)))
        return None
    if method in ("reduce", "accumulate") and isinstance(function := getattr(jnp, name, None), jnp.ufunc):
        bound = {"add": dispatch.sums, "minimum": dispatch.moves, "maximum": dispatch.moves}.get(name)
        return dispatch.through_jax(getattr(ufunc, method), getattr(function, method), bound, *things, **options)
    raise session.refusal(f"numpy.{name}.{method}() cannot be compiled for run-time values\n  try: a loop")
