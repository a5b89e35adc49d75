"""Calls a function of NumPy or SciPy on run-time values.

JAX does the work. The real function, called on samples of the same types, says what types the results must have.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from barejax.frontends import session
from barejax.frontends.numpy import arrays, building, operators, spans, values, wide
from barejax.frontends.numpy.arrays import Array
from barejax.frontends.numpy.spans import Span
from barejax.frontends.numpy.values import I32, Kind, Value

if TYPE_CHECKING:
    from jax.tree_util import PyTreeDef

Function = Callable[..., object]
_Whole = TypeVar("_Whole", jax.Array, np.ndarray)
Bound = Callable[[Sequence[Value]], Span | None]

# JAX's names for parameters that are settings, that list arrays, and that are not computed with.
_SETTINGS = {"axis", "axes", "shape", "new_shape", "pad_width", "reps", "s", "dims", "subscripts", "kernel_size"}
_LISTS = {"arrays", "tup", "choicelist", "condlist", "choices", "keys", "multi_index"}
_INDICES = {"indices", "obj", "shift", "repeats", "sorter", "condition", "condlist", "where", "kth"}


def moves(operands: Sequence[Value]) -> Span:
    """The results are elements of the operands, or zeros."""
    return spans.hull(spans.point(0), *(operand.span for operand in operands))


def counts(operands: Sequence[Value]) -> Span:
    return Span(0, max(values.count(operand.shape) for operand in operands))


def sums(operands: Sequence[Value]) -> Span:
    """The results are sums of products with a factor from each operand."""
    size = (counts(operands).high + 1) * math.prod(max(operand.span.size, 1) for operand in operands)
    return Span(-size if any(operand.span.low < 0 for operand in operands) else 0, size)


@dataclass(frozen=True)
class _Hole:
    number: int
    is_data: bool


_Call = tuple[list[object], dict[str, object]]  # arguments and options


def _parameter_names(function: Function, count: int) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return (names + [""] * count)[:count]


def _fill(template: _Call, filler: Callable[[_Hole], object]) -> _Call:
    return jax.tree.map(lambda leaf: filler(leaf) if isinstance(leaf, _Hole) else leaf, template)


def through_jax(real: Function, function: Function, bound: Bound | None, /, *arguments: object, **options: Any) -> Any:
    """`bound` gives the bounds of integer results, which otherwise get all of their type's bits."""
    operands: list[Value] = []

    def holed(name: str, thing: object, depth: int = 0) -> object:
        if name in _LISTS and isinstance(thing, building.SEQUENCES) and (not depth or real is np.block):
            return [holed(name, item, depth + 1) for item in thing]
        is_setting = name in _SETTINGS or isinstance(thing, bool) or (name == "range" and not arrays.is_run_time(thing))
        if is_setting or not (arrays.is_numeric(thing) or isinstance(thing, building.SEQUENCES)):
            return thing
        operands.append(arrays.read(building.operand(thing)))
        return _Hole(len(operands) - 1, name not in _INDICES)

    names, out = _parameter_names(function, len(arguments)), options.pop("out", None)
    template = (list(map(holed, names, arguments)), {name: holed(name, thing) for name, thing in options.items()})
    results = building.for_each_kind(functools.partial(_call, real, function, bound, template), operands)
    is_packed = all(map(arrays.is_packed, arrays.parts(arguments)))
    results = jax.tree.map(lambda x: operators.presented(x, is_packed) if isinstance(x, Value) else x, results)
    return results if out is None else operators.store(out, results)


def _expected(real: Function, template: _Call, operands: Sequence[Value]) -> object:
    def attempt(filler: int) -> object:
        def sample(hole: _Hole) -> object:
            operand = operands[hole.number]
            if not operand.is_known:
                return building.sample(operand, filler if hole.is_data or operand.kind.dtype == bool else 0)
            return np.array(operand.raw) if operand.shape else operators.presented(operand)

        arguments, options = _fill(template, sample)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return real(*arguments, **options)

    with contextlib.suppress(IndexError, ValueError):
        return attempt(1)
    return attempt(0)


def _kind_of(result: object) -> Kind:
    return Kind(np.asarray(result).dtype, not isinstance(result, np.ndarray | np.generic))


def _call(
    real: Function, function: Function, bound: Bound | None, template: _Call, operands: Sequence[Value]
) -> object:
    structure: PyTreeDef
    wanted, structure = jax.tree.flatten(_expected(real, template, operands))
    holes = [leaf for leaf in jax.tree.leaves(template) if isinstance(leaf, _Hole)]
    data = [operands[hole.number] for hole in holes if hole.is_data]
    kind, span = _kind_of(wanted[0]), bound(data) if bound and data else None
    span = span if span and (not kind.is_whole or span.fits(kind.dtype)) else None
    common = _common_type(kind, None if bound is counts else span or spans.of_dtype(kind.dtype), data)
    given = {hole.number: _prepared(operands[hole.number], common if hole.is_data else None) for hole in holes}
    arrays_given = {number: raw for number, raw in given.items() if hasattr(raw, "dtype")}

    def run(*raws: wide.Plain) -> list[jax.Array]:
        known = given | dict(zip(arrays_given, raws))
        arguments, options = _fill(template, lambda hole: known[hole.number])
        if options.get("dtype") is not None:
            options["dtype"] = values.storage({kind: span or spans.of_dtype(kind.dtype)})
        return jax.tree.leaves(function(*arguments, **options))

    results = wide.compute(run, *arrays_given.values())
    is_static = all(isinstance(size, int) for operand in operands for size in operand.shape)
    if len(results) != len(wanted) or (is_static and any(a.shape != np.shape(b) for a, b in zip(results, wanted))):
        raise session.refusal(f"{real.__name__}() is not supported with these arguments")
    return structure.unflatten(
        [_result(raw, _kind_of(want), span, len(wanted) == 1) for raw, want in zip(results, wanted)]
    )


def _common_type(kind: Kind, span: Span | None, data: Sequence[Value]) -> np.dtype | None:
    """The type in which the operands are computed with, where JAX's own promotion would be wrong."""
    if not kind.is_whole:
        return np.dtype(np.finfo(kind.dtype).dtype if kind.dtype.kind == "c" else kind.dtype)
    if not all(operand.kind.is_whole for operand in data):
        return np.dtype(float)
    if span is not None and kind.dtype != bool:
        return values.storage({kind: spans.hull(span, *(x.span for x in data)) if kind.is_elastic else span})
    whole = spans.hull(spans.point(0), *(operand.span for operand in data))
    return values.storage(dict.fromkeys((operand.kind for operand in data), whole)) if data else None


def _prepared(operand: Value, dtype: np.dtype | None) -> Any:
    if operand.is_known and not operand.shape and (not operand.kind.is_whole or operand.span.fits(I32)):
        return np.asarray(operand.raw).item()  # JAX needs some as Python numbers
    if dtype is None and operand.kind.is_elastic:
        return values.cast(operand, I32) if operand.clipped is None else operand.clipped
    if dtype is None or operand.kind.dtype.kind == "c":
        return values.held(operand)
    return values.cast(operand, dtype)


def _result(raw: Any, kind: Kind, span: Span | None, is_alone: bool) -> Value:
    if raw.dtype.kind == "c" and kind.dtype.kind == "f":  # NumPy drops imaginary parts that happen to be zero
        kind = Kind(np.result_type(kind.dtype, np.complex64))
    if raw.dtype.kind == "f" and kind.is_whole:  # counts that JAX keeps in floats
        raw = raw.astype(I32)
    value = values.make(raw, kind, span if is_alone and kind.dtype.kind != "c" else None)
    return replace(value, raw=values.held(value))


def viewing(
    real: Callable[..., Any], function: Callable[..., Any], /, thing: object, *arguments: object, **options: object
) -> object:
    """A function whose result shares the memory of its first argument."""
    if arrays.is_run_time((arguments, options)):
        raise session.refusal(f"{real.__name__}() needs its settings when compiling")
    thing = building.operand(thing)
    array = thing if isinstance(thing, Array) else Array(arrays.Buffer(value := arrays.read(thing)), value.shape)
    array = array if array.shape else replace(array, buffer=arrays.Buffer(arrays.read(arrays.copied(thing))))

    def view(is_packed: bool, at: int | None = None) -> Array | Value:
        def take(taking: Callable[..., _Whole], whole: _Whole) -> _Whole:
            result = taking(whole, *arguments, **options)
            return result if at is None else result[at]

        lens = arrays.at_positions(functools.partial(take, function), functools.partial(take, real))
        return array.through(replace(lens, key=(real, repr((arguments, options)), at)), is_packed)

    places = (
        real(np.empty(np.shape(building.sample(array)), bool), *arguments, **options) if _is_static(array) else None
    )
    if real in (np.reshape, np.ravel) and not (array.is_packed and "F" not in (*options.values(), *arguments)):
        copy = arrays.copied(view(True))  # whether NumPy copies depends on the strides
        if isinstance(copy, Array):
            copy.buffer.pair(array.buffer)
            for partner in list(array.buffer.partners):
                copy.buffer.pair(partner)
        return replace(copy, is_packed=len(copy.shape) == 1) if isinstance(copy, Array) else copy
    if isinstance(places, list | tuple):
        return type(places)(view(False, at) for at in range(len(places)))
    is_packed = real in (np.reshape, np.ravel) if places is None else places.flags.c_contiguous
    return view(array.is_packed and is_packed)


def _is_static(array: Array) -> bool:
    return all(isinstance(size, int) for size in array.shape)


def as_floats(function: Function, *things: object) -> Any:
    """Apply a JAX function to arrays in their common floating type, which its results then have."""
    operands = [arrays.read(building.operand(thing)) for thing in things]
    dtype = np.result_type(*(operand.kind.one for operand in operands), 1.0)
    results = function(*(values.cast(operand, dtype) for operand in operands))
    return jax.tree.map(lambda raw: arrays.fresh(values.make(jnp.asarray(raw), Kind(dtype))), results)
