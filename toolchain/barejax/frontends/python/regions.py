"""Trace one branch or loop body, and record what it did to Python's state."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
from jax.core import Tracer
from jax.extend.core import ClosedJaxpr

from barejax import locations
from barejax.errors import BarejaxError
from barejax.frontends import session
from barejax.frontends.numpy import arrays
from barejax.frontends.numpy.arrays import Buffer, Unusable
from barejax.frontends.python import flats, forms, raising
from barejax.frontends.python.flats import Flat
from barejax.frontends.python.state import Slot, Snapshot
from barejax.frontends.session import Facts
from barejax.support.jax_internals import core

if TYPE_CHECKING:
    from jax.typing import ArrayLike

Body = Callable[..., object]
Path = dict[Slot, Flat | Unusable]  # what each slot holds at its end
Layout = dict[Slot, Flat]  # merged values

# malt's names for the variables that an early return sets.
RETURN_FLAG, RETURN_VALUE = "do_return", "retval_"

RESULT = Slot(0, None, None, "the value of this expression")

_wrapper: ContextVar[Callable[[Body], Body]] = ContextVar("body_wrapper", default=lambda body: body)


@contextmanager
def wrapping_bodies(wrap: Callable[[Body], Body]) -> Iterator[None]:
    """Call `wrap(body)` just before each body is traced, and trace what it returns."""
    token = _wrapper.set(wrap)
    try:
        yield
    finally:
        _wrapper.reset(token)


@dataclass(frozen=True)
class Region:
    """A traced body. Its jaxpr returns the tracers of `changes`, in order."""

    jaxpr: ClosedJaxpr
    changes: Path
    error: Exception | None  # what it always ends by raising

    def replay(self, consts: Sequence[object], arguments: Sequence[jax.Array]) -> Path:
        """Run the body in the current trace."""
        results = iter(core.eval_jaxpr(self.jaxpr.jaxpr, consts, *arguments))

        def renewed(raw: object) -> object:
            return next(results) if isinstance(raw, Tracer) else raw

        return {slot: flat.mapped(renewed) if isinstance(flat, Flat) else flat for slot, flat in self.changes.items()}


def packed(layout: Layout, path: Mapping[Slot, Flat | Unusable]) -> list[ArrayLike]:
    """What a path gives for all that varies."""
    return [raw for slot, flat in layout.items() for raw in flats.arrays_for(flat, path.get(slot))]


def types_of(layout: Layout) -> list[core.ShapedArray]:
    return [kind for flat in layout.values() for kind in flat.types]


def typed(layout: Layout, raws: Sequence[ArrayLike]) -> list[jax.Array]:
    return [forms.typed(raw, kind) for raw, kind in zip(raws, types_of(layout), strict=True)]


def with_facts(known: Facts, more: Facts) -> Facts:
    def both(old: Any, new: Any) -> tuple[float, float] | frozenset[int]:
        return old & new if isinstance(new, frozenset) else (max(old[0], new[0]), min(old[1], new[1]))

    return known | {key: both(known.get(key, new), new) for key, new in more.items()}


def knowing(facts: Facts) -> AbstractContextManager[session.Session]:
    return session.changed(facts=with_facts(session.current().facts, facts))


def watching(*bodies: object) -> Snapshot:
    snapshot = Snapshot(*bodies)
    for name, value in snapshot.others:
        if isinstance(value, Iterator):
            raise session.refusal(
                f"{name} is an iterator, which a branch or loop that depends on run-time values cannot advance"
            )
    return snapshot


def trace_region(
    snapshot: Snapshot, body: Body, facts: Facts, types: Sequence[core.ShapedArray] = (), keep: Iterable[Slot] = ()
) -> Region:
    """Trace `body` and undo its changes. The slots in `keep` are recorded even if they did not change."""
    changes: Path = {}
    errors: list[Exception] = []
    wrapped = _wrapper.get()(body)

    def record(*arguments: jax.Array) -> list[jax.Array]:
        try:
            result = wrapped(*arguments)
        except Exception as error:
            if not (found := raising.at_run_time(error)):
                raise
            errors.append(found)
            result = False
        values = {slot: slot.get() for slot in keep} | snapshot.changes() | {RESULT: result}
        changes.update({slot: flats.flatten(value) for slot, value in values.items()})
        return [tracer for flat in changes.values() if isinstance(flat, Flat) for tracer in flat.tracers]

    for buffer in snapshot.buffers:
        buffer.watchers += 1
    try:
        with knowing(facts) as state, session.changed(regions=state.regions + 1):
            shapes = [jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type) for kind in types]
            return Region(jax.make_jaxpr(record)(*shapes), changes, next(iter(errors), None))
    except BarejaxError:
        raise
    except Exception as error:
        # A handler outside would run whatever the condition turned out to be.
        summary = str(error).strip().partition("\n")[0]
        raise session.Refusal(
            f"{type(error).__name__} in a branch or loop that depends on run-time values: {summary}",
            locations.raised_at(error) or locations.here(),
        ) from error
    finally:
        for buffer in snapshot.buffers:
            buffer.watchers -= 1
        snapshot.restore()


def sharing(layout: Layout, paths: Iterable[Mapping[Slot, Flat | Unusable]]) -> set[tuple[int, int | Buffer]]:
    """For each part of the merged values, by position, the buffers and other parts that it may share memory with."""
    found: set[tuple[int, int | Buffer]] = set()
    for path in paths:
        buffers = [buffer for slot, flat in layout.items() for buffer in flats.buffers_for(flat, path.get(slot))]
        places = [(at, buffer) for at, buffer in enumerate(buffers) if buffer]
        for at, buffer in places:
            near = {buffer, *buffer.partners}
            found |= {(at, other) for other in near} | {(at, i) for i, other in places if other in near and i != at}
    return found


def assign(layout: Layout, raws: Iterable[jax.Array], shared: set[tuple[int, int | Buffer]]) -> object:
    """Put the arrays where `layout` varies, note what they may share memory with, and return the result."""
    remaining, result = iter(raws), None
    made: list[Any] = []
    for slot, flat in layout.items():
        first = len(made)
        value = flat.fill(remaining, made)
        made[first:] = map(arrays.buffer_of, made[first:])
        for buffer in filter(None, made[first:]):
            buffer.is_returned = slot.name.startswith(RETURN_VALUE)
        if slot is RESULT:
            result = value
        else:
            slot.set(value)
    for at, other in shared:
        if made[at] and (partner := made[other] if isinstance(other, int) else other):
            made[at].pair(partner)
    return result


def store(slot: Slot, value: Unusable) -> None:
    """Give a slot its lack of a value. Only a variable or an array can wait until it is read to fail."""
    if not slot.is_variable and not slot.is_memory:
        raise session.refusal(f"{slot.name} {value.reason}")
    slot.set(value)
