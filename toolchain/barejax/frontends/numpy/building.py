"""Arrays made of run-time values, and real ones that resemble them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from barejax.frontends.numpy import arrays, spans, values, wide
from barejax.frontends.numpy.arrays import Array
from barejax.frontends.numpy.selections import Selection
from barejax.frontends.numpy.values import Kind, NdArray, StandIn, Value
from barejax.support.jax_internals import DimensionExpression

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

SEQUENCES = (list, tuple, deque, range)
SAMPLE_SIZE = 7  # of a symbolic dimension
_Thing = TypeVar("_Thing")
_Nest = Value | list["_Nest"]


def sample(thing: object, filler: int = 1) -> Any:
    """A real object of the same type and shape. A square matrix is positive definite."""
    thing = arrays.current(thing)
    if not isinstance(thing, StandIn | jax.core.Tracer | DimensionExpression):
        return thing
    value = thing.content() if isinstance(thing, Array) else arrays.read(thing)
    shape = tuple(size if isinstance(size, int) else SAMPLE_SIZE for size in getattr(thing, "shape", ()))
    if not shape:
        return type(value.kind.one)(filler)
    array = np.full(shape, filler, value.kind.dtype)
    return array + np.eye(*shape[-2:], dtype=array.dtype) if len(shape) > 1 and filler else array


def for_each_kind(function: Callable[[Sequence[Value]], _Thing], operands: Sequence[Value]) -> _Thing:
    """Call a function on values of one kind each, as often as it takes, and choose among the results at run time."""
    at = next((at for at, operand in enumerate(operands) if operand.tag is not None), None)
    if at is None:
        return function(operands)
    operand, (kind, *others) = operands[at], operands[at].spans
    results = [
        for_each_kind(
            function, [x.only(*kinds) if x.key == operand.key and x.spans == operand.spans else x for x in operands]
        )
        for kinds in ([kind], others)
    ]
    return jax.tree.map(lambda a, b: values.select(operand.has(kind), a, b) if isinstance(a, Value) else a, *results)


def _stacked(nest: _Nest, leaves: Iterator[wide.Raw]) -> wide.Raw:
    if not isinstance(nest, list):
        return next(leaves)
    items = [_stacked(item, leaves) for item in nest]
    return wide.moved(lambda *rows: jnp.stack(rows), *items)


def array(
    thing: object, dtype: DTypeLike | None = None, *, copy: bool | None = True, ndmin: int = 0, order: str = "K"
) -> NdArray:
    """As `np.array`."""
    thing = arrays.current(thing)
    if not arrays.is_run_time(thing):
        return np.array(thing, dtype, copy=copy, ndmin=ndmin)
    if isinstance(thing, SEQUENCES):
        result: StandIn = arrays.fresh(_from_nest(thing, dtype))
    elif isinstance(thing, Array) and not copy and (dtype is None or np.dtype(dtype) == thing.dtype):
        result = thing
    elif isinstance(thing, Selection):
        result = replace(thing, items=array(thing.items, dtype, copy=copy))  # type: ignore[arg-type]
    else:
        value = arrays.read(thing)
        result = arrays.copied(value if dtype is None else values.converted(value, Kind(np.dtype(dtype))))
        if isinstance(result, Array):
            result = replace(result, is_packed=order == "C" or (order != "F" and arrays.is_packed(thing)))
    missing = ndmin - np.ndim(result)
    return np.reshape(result, (1,) * missing + result.shape) if missing > 0 else result


def _from_nest(thing: object, dtype: DTypeLike | None) -> Value:
    def nested(item: object) -> _Nest:
        if not isinstance(item, SEQUENCES):
            return arrays.read(item)
        return list(map(nested, item)) if arrays.is_run_time(item) else arrays.read(np.array(item))

    nest = nested(thing)
    leaves = jax.tree.leaves(nest)

    def build(items: Sequence[Value]) -> Value:
        kind = Kind(np.result_type(*{item.kind.dtype for item in items}) if dtype is None else np.dtype(dtype))
        items = [values.converted(item, kind) for item in items]
        span = spans.hull(*(item.span for item in items))
        held = values.storage({kind: span})
        return values.make(_stacked(nest, (values.cast(item, held) for item in items)), kind, span)

    # Few lists have a type that depends on a branch: one item that surely is a float or 64 bits wide settles it.
    is_settled = dtype is not None or any(x.tag is None and x.kind.dtype.itemsize == 8 for x in leaves)
    return build(leaves) if is_settled or sum(x.tag is not None for x in leaves) > 6 else for_each_kind(build, leaves)


def moveaxis(a: ArrayLike, source: int, destination: int) -> NdArray:
    """`np.moveaxis`, whose stub takes only real arrays."""
    return np.moveaxis(a, source, destination)  # type: ignore[type-var, return-value]


def operand(thing: _Thing) -> _Thing | NdArray:
    """NumPy takes a list wherever it takes an array."""
    return array(thing) if isinstance(thing, SEQUENCES) else arrays.current(thing)
