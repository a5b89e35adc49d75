"""Between the arrays of a program's interface and the stand-ins that converted code has for them."""

from __future__ import annotations

import enum
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, overload

import jax
import jax.numpy as jnp
import numpy as np

from barejax.frontends import session
from barejax.frontends.numpy import arrays, spans, values, wide
from barejax.frontends.numpy.values import I32, U32, Kind, StandIn
from barejax.frontends.python import choices, items
from barejax.frontends.python.choices import Choice

if TYPE_CHECKING:
    from jax.typing import ArrayLike
    from numpy.typing import DTypeLike


def run_time(tracer: jax.Array, like: object) -> jax.Array | StandIn:
    """What stands for an argument that in CPython is of the type of `like`. A `Choice` gives its options."""
    if isinstance(like, Choice | enum.Enum) and not isinstance(like, enum.IntFlag):
        return Choice(tracer.astype(I32), like.options if isinstance(like, Choice) else choices.members(type(like)))
    if isinstance(like, jax.Array) or not isinstance(tracer.dtype, np.dtype):
        return tracer
    if isinstance(like, np.ndarray | np.generic):
        is_narrowed = jax.dtypes.canonicalize_dtype(like.dtype.newbyteorder("=")) == tracer.dtype
        kind = Kind(like.dtype.newbyteorder("=") if is_narrowed else np.dtype(tracer.dtype))
    elif isinstance(like, int | float | complex) or tracer.weak_type:
        kind = values.constant(np.ones((), tracer.dtype).item()).kind
    else:
        kind = Kind(np.dtype(tracer.dtype))
    return arrays.fresh(values.make(tracer, kind))


@overload
def as_jax(thing: values.Value | ArrayLike, port: np.dtype | None = None) -> ArrayLike: ...
@overload
def as_jax(thing: object, port: np.dtype | None = None) -> object: ...
def as_jax(thing: object, port: np.dtype | None = None) -> object:
    """The array that a value is now, in the fewest bits that hold it. It can be a result, whatever its width.

    An integer that would take 64 bits keeps the 32 of `port`, and the call fails if it does not fit them.
    """
    thing = items.load(thing, "the result")
    if isinstance(thing, Choice):
        return thing.code
    if isinstance(thing, enum.Enum):
        return np.int32(choices.code_of(thing))
    if isinstance(thing, jax.Array) or not arrays.is_numeric(thing):
        return thing
    value = arrays.read(thing)
    dtype = np.dtype(jax.dtypes.canonicalize_dtype(value.kind.dtype))
    if value.kind.is_whole and not value.span.fits(dtype):
        values.check_exact(value.span)
        dtype = values.storage(value.spans)
        if port in (I32, U32) and dtype.itemsize > 4:
            advice = "with @barejax.autograph on the function, it gets 64 bits"
            dtype, value = (
                port,
                values.checked(value, spans.of_dtype(port), f"a result does not fit in {port}; {advice}"),
            )
    return wide.whole(values.cast(value, dtype))


def stored(thing: object, dtype: DTypeLike) -> object:
    """As the new value of a state of this type. A Python int that does not fit ends the call with a status code."""
    thing, dtype = items.load(thing, "the state"), np.dtype(dtype)
    if isinstance(thing, str):
        return np.int32(choices.code_of(thing))
    if isinstance(thing, jax.Array | Choice | enum.Enum) or not arrays.is_numeric(thing):
        return as_jax(thing)
    value = arrays.read(thing)
    is_loose = value.kind.is_python or value.kind.is_elastic or value.tag is not None
    if value.kind.is_whole and dtype.kind in "iu" and is_loose:
        value = values.checked(value, spans.of_dtype(dtype), f"the state no longer fits in {dtype}")
    elif not (
        value.kind.is_python
        and jnp.issubdtype(dtype, jnp.inexact)
        and np.can_cast(value.kind.dtype, dtype, "same_kind")
    ):
        return as_jax(thing)
    return wide.whole(values.cast(value, dtype))


def state_dtype(thing: object, dtype: DTypeLike) -> np.dtype:
    """The type that a state of this type needs if it is to take this value too."""
    thing, dtype = items.load(thing, "the state"), np.dtype(dtype)
    if isinstance(thing, Choice | enum.Enum | str):
        return dtype
    value = arrays.read(thing)
    if not (value.kind.is_whole and dtype.kind in "biu"):
        return np.dtype(jax.dtypes.canonicalize_dtype(np.result_type(value.kind.one, dtype)))
    if value.span.fits(dtype) and (dtype.kind == "b") == (value.kind.dtype.kind == "b"):
        return dtype
    return U32 if value.span.fits(U32) and not value.span.fits(I32) else dtype if dtype.itemsize >= 4 else I32


def may_share(first: object, second: object) -> bool:
    """Whether a write to one of two arrays may show in the other."""
    one, other = (arrays.buffer_of(x) if isinstance(x, StandIn | np.ndarray) else None for x in (first, second))
    return one is not None and other is not None and (one is other or other in one.partners)


def converting(**settings: object) -> AbstractContextManager[session.Session]:
    """Stand-ins can be made and used within this."""
    return session.changed(
        stands_in=not (session.current().arrays_are_values or settings.get("arrays_are_values")), **settings
    )
