"""NumPy arrays that change in place. Views share a buffer, which holds the value that its elements have now."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax import locations
from barejax.frontends import session
from barejax.frontends.numpy import spans, values, wide
from barejax.frontends.numpy.spans import Span
from barejax.frontends.numpy.values import INT, Kind, StandIn, Value
from barejax.support.jax_internals import DimensionExpression, InconclusiveDimensionOperation, dimension_as_value

CONTAINERS = (list, dict, deque)


@dataclass(frozen=True)
class Unusable:
    """Stands for a value that cannot be known. Reading it is an error, and overwriting it is not."""

    reason: str


@dataclass(frozen=True, eq=False)
class Original(StandIn):
    """The content of a real array that nothing has written at run time."""

    array: np.ndarray

    def read(self) -> Value:
        return values.constant(self.array)


class Buffer:
    """Memory. That of a JAX array or a container has no content, and only tells whether it can still be read.

    After a branch, a variable may be one of several arrays. It gets a buffer of its own, with theirs as partners,
    and a write to one makes its partners unusable.
    """

    def __init__(self, content: StandIn | Unusable | None = None, owner: object = None) -> None:
        self.content, self.owner = content, owner
        self.partners: dict[Buffer, object] = {}  # with the index of the part that each may be
        self.watchers = 0  # how many open branches and loop bodies can reach it
        self.is_returned = False  # by an early `return`, so later code never runs with it

    def pair(self, other: Buffer, index: object = ...) -> None:
        if other is not self:
            self.partners[other], other.partners[self] = index, ...

    def written(self, spares: Callable[[object], bool] = lambda index: False) -> None:
        for partner, index in self.partners.items():
            if not spares(index):
                partner.spoil()

    def spoil(self) -> None:
        if not self.is_returned and not isinstance(self.content, Unusable):
            self.content = Unusable(
                f"may share memory with an array that was assigned to at {locations.here()}, and would not see that "
                "change\n  try: .copy() where the two should differ, or return the changed array and use that"
            )


@dataclass(frozen=True, eq=False)
class Lens:
    """How a view is taken from an array, and how the array looks after the view has changed."""

    get: Callable[[jax.Array], jax.Array]
    put: Callable[[jax.Array, jax.Array | np.ndarray], jax.Array | np.ndarray]
    key: Hashable


@dataclass(frozen=True, eq=False, repr=False)
class Array(StandIn):
    buffer: Buffer
    shape: tuple[int, ...]
    is_packed: bool = True  # surely in C order with no gaps, so that NumPy's `reshape` is a view
    lenses: tuple[Lens, ...] = ()

    def content(self) -> Value:
        if isinstance(content := self.buffer.content, Unusable):
            raise session.refusal(f"this array {content.reason}")
        assert content is not None
        return content.read()

    def read(self) -> Value:
        value = self.content()
        for lens in self.lenses:
            value = seen_through(value, lens)
        return value

    def through(self, lens: Lens, is_packed: bool) -> Array | Value:
        value = seen_through(self.read(), lens)
        return Array(self.buffer, value.shape, is_packed, (*self.lenses, lens)) if value.shape else value

    def spoil(self) -> None:
        self.buffer.written()
        self.buffer.spoil()

    def write(self, value: Value, lens: Lens | None = None) -> None:
        """Put a value of this array's type in its place, or in that of a part of it."""
        old = self.content()
        if session.current().probes:
            raise session.refusal("JAX would not see this change")
        if len(old.spans) > 1:
            raise session.refusal("the dtype of this array depends on a branch\n  try: the same dtype on every path")
        lenses = (*self.lenses, lens) if lens else self.lenses
        span = spans.hull(old.span, value.span) if lenses else value.span
        dtype = values.storage({old.kind: span})

        def put(whole: jax.Array, part: jax.Array | np.ndarray, rest: tuple[Lens, ...]) -> jax.Array | np.ndarray:
            if not rest:
                return jnp.broadcast_to(part, whole.shape)
            return rest[0].put(whole, put(rest[0].get(whole), part, rest[1:]) if rest[1:] else part)

        raw = wide.moved(
            lambda a, b: put(jnp.asarray(a), b, lenses), values.cast(old, dtype), values.cast(value, dtype)
        )
        self.buffer.content = values.make(raw, old.kind, span)
        self.buffer.written()


def seen_through(value: Value, lens: Lens) -> Value:
    raw = wide.moved(lambda array: lens.get(jnp.asarray(array)), values.held(value))
    key = values.key_for(value.key, lens.key)
    if value.tag is not None:
        return Value(raw, value.spans, value.tag, key)
    return values.make(raw, value.kind, value.span, key=key).read()


def at_positions(get: Callable[[jax.Array], jax.Array], find: Callable[[np.ndarray], np.ndarray]) -> Lens:
    """A view that `find` also takes of a real array, which shows where its elements lie."""

    def put(whole: jax.Array, part: jax.Array | np.ndarray) -> jax.Array:
        positions = find(np.arange(whole.size, dtype=np.int32).reshape(whole.shape))
        flat, first = jnp.broadcast_to(part, positions.shape).ravel(), positions.min(initial=whole.size)
        is_run = np.array_equal(positions.ravel(), first + np.arange(flat.size))
        return (
            whole.ravel()
            .at[slice(first, first + flat.size) if is_run else positions.ravel()]
            .set(flat)
            .reshape(whole.shape)
        )

    return Lens(get, put, object())


def fresh(value: Value, is_packed: bool = True) -> Array | Value:
    """A new array with this content. NumPy's scalars never change, so they are plain values."""
    return Array(Buffer(value), value.shape, is_packed or len(value.shape) == 1) if value.shape else value


def is_packed(thing: object) -> bool:
    if isinstance(thing, np.ndarray):
        return thing.flags.c_contiguous
    return not isinstance(thing, Array) or thing.is_packed


def _root(array: np.ndarray) -> np.ndarray:
    base: object = array
    while (base := getattr(base, "base", None)) is not None:
        array = base if isinstance(base, np.ndarray) else array
    return array


def buffer_of(thing: object, create: bool = True) -> Buffer | None:
    if isinstance(thing, Array):
        return thing.buffer
    if isinstance(thing, StandIn | tuple | int | float | str | np.generic | None):
        return None
    if isinstance(thing, jax.Array) and not thing.ndim:
        return None
    owner = _root(thing) if isinstance(thing, np.ndarray) else thing
    buffers = session.current().buffers
    if create and id(owner) not in buffers:
        buffers[id(owner)] = Buffer(Original(owner) if isinstance(owner, np.ndarray) else None, owner)
    return buffers.get(id(owner))


def why_unreadable(thing: object) -> str | None:
    buffer = buffer_of(thing, create=False)
    return buffer.content.reason if buffer and isinstance(buffer.content, Unusable) else None


def is_followed(thing: object) -> bool:
    """Whether a write to this real array has to be traced, even if what is written is known."""
    buffer = buffer_of(thing, create=False) if isinstance(thing, np.ndarray) else None
    return buffer is not None and bool(buffer.watchers or buffer.partners)


def mutable(thing: Any) -> Array:
    """The stand-in through which an array is written."""
    if isinstance(thing, Array):
        return thing
    buffer, root = buffer_of(thing), _root(thing)
    assert buffer is not None
    if thing is root:
        return Array(buffer, thing.shape, thing.flags.c_contiguous)
    if thing.dtype != root.dtype or not root.flags.forc:
        raise session.refusal("this view of an array cannot be written at run time\n  try: .copy()")
    places = np.empty_like(root, np.int32)
    places[...] = np.arange(root.size).reshape(root.shape)
    offset = (thing.ctypes.data - root.ctypes.data) // root.itemsize * 4
    strides = [stride // root.itemsize * 4 for stride in thing.strides]
    positions: np.ndarray = np.ndarray(thing.shape, np.int32, places.ravel("K"), offset, strides).copy()
    first = positions.min(initial=root.size)
    is_run = np.array_equal(positions.ravel(), first + np.arange(thing.size))
    index = slice(first, first + thing.size) if is_run else positions
    lens = at_positions(lambda whole: whole.ravel()[index].reshape(thing.shape), lambda _: positions)
    return Array(buffer, thing.shape, thing.flags.c_contiguous, (lens,))


def current(thing: object) -> Any:
    """A real array that has been written at run time is known only through its stand-in."""
    if isinstance(thing, np.ndarray) and (buffer := buffer_of(thing, create=False)):
        return thing if isinstance(buffer.content, Original) else mutable(thing)
    return thing


def parts(thing: object) -> Iterator[Any]:
    """What lists, tuples, dicts and slices hold."""
    if isinstance(thing, list | tuple | deque | dict):
        for item in thing.values() if isinstance(thing, dict) else thing:
            yield from parts(item)
    elif isinstance(thing, slice):
        yield from parts((thing.start, thing.stop, thing.step))
    else:
        yield current(thing)


def is_run_time(thing: object) -> bool:
    """Whether this is, or holds, something that is known only at run time."""
    return any(isinstance(part, StandIn | jax.core.Tracer) for part in parts(thing))


def is_numeric(thing: object) -> bool:
    if isinstance(thing, np.ndarray | np.generic):
        return thing.dtype.kind in "biufc" or jnp.issubdtype(thing.dtype, jnp.floating)
    return isinstance(thing, StandIn | jax.Array | int | float | complex | DimensionExpression)


def read(thing: object) -> Value:
    """The value that a number or an array of any sort has now."""
    thing = current(thing)
    if isinstance(thing, StandIn):
        return thing.read()
    if isinstance(thing, jax.core.Tracer):
        key = _key_of_tracer(thing)
        return values.make(thing, Kind(np.dtype(thing.dtype)), key=key, facts=session.current().tests.get(key)).read()
    if isinstance(thing, DimensionExpression):
        size = dimension_as_value(thing)
        return values.make(size, INT, Span(_least(thing), 2**24), key=values.key_for(str(thing))).read()
    return values.constant(np.asarray(thing) if isinstance(thing, jax.Array) else thing)


def _key_of_tracer(tracer: jax.Array) -> int:
    session.current().constants[id(tracer)] = tracer
    return values.key_for("tracer", id(tracer))


def _least(size: DimensionExpression) -> int:
    try:
        return 0 if size >= 0 else -(2**24)
    except InconclusiveDimensionOperation:
        return -(2**24)


def copied(thing: object) -> Array | Value:
    """As `np.array` does, this gives a Python number NumPy's type."""
    value = read(thing)
    if value.tag is None:
        return fresh(replace(value, spans={Kind(value.kind.dtype): value.span}))
    return fresh(value)


def for_jax(thing: Any) -> Any:
    """A pytree with JAX's arrays in place of stand-ins: the same object if it has none."""
    thing = current(thing)
    if isinstance(thing, StandIn):
        array = thing.__jax_array__()
        if isinstance(thing, Value) and thing.facts and isinstance(array, jax.core.Tracer):
            session.current().tests[_key_of_tracer(array)] = thing.facts
        return array
    if isinstance(thing, slice):
        return slice(*for_jax((thing.start, thing.stop, thing.step)))
    if type(thing) in (list, tuple, dict):
        old = list(thing.values()) if isinstance(thing, dict) else thing
        new = list(map(for_jax, old))
        if all(a is b for a, b in zip(new, old)):
            return thing
        return dict(zip(thing, new)) if isinstance(thing, dict) else type(thing)(new)
    if not jax.tree_util.all_leaves([thing]) and any(isinstance(current(x), StandIn) for x in jax.tree.leaves(thing)):
        return jax.tree.map(for_jax, thing)
    return thing
