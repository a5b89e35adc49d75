"""Trace one branch or loop body, and record what it did to Python's state."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import jax
from jax.core import Tracer
from jax.extend.core import ClosedJaxpr

from barejax import locations
from barejax.errors import BarejaxError
from barejax.frontends.python import aliases, session
from barejax.frontends.python.state import Slot, Snapshot, Unusable
from barejax.frontends.python.values import Flat, arrays_for, flatten, sources_for

Body = Callable[..., Any]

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
    """A traced body. Its jaxpr returns the traced leaves of `changes`, in order."""

    jaxpr: ClosedJaxpr
    changes: dict[Slot, Flat | Unusable]

    def replay(
        self,
        consts: Sequence[Any],
        arguments: Sequence[Any],
        merged: dict[Slot, Flat],
        unchanged: dict[Slot, Flat | Unusable],
    ) -> list[Any]:
        """Run the body in the current trace, and return the arrays that vary in `merged`."""
        results = iter(jax.core.eval_jaxpr(self.jaxpr.jaxpr, consts, *arguments))
        leaves = {
            slot: [next(results) if isinstance(leaf, Tracer) else leaf for leaf in flat.leaves]
            for slot, flat in self.changes.items()
            if isinstance(flat, Flat)
        }
        return [
            array
            for slot, flat in merged.items()
            for array in arrays_for(flat, self.changes.get(slot, unchanged.get(slot)), leaves.get(slot))
        ]


def trace_region(snapshot: Snapshot, body: Body, types: Sequence[Any] = (), keep: Sequence[Slot] = ()) -> Region:
    """Trace `body` and undo its changes. The slots in `keep` are recorded even if they did not change."""
    changes: dict[Slot, Flat | Unusable] = {}
    wrapped = _wrapper.get()(body)

    def record(*arguments: Any) -> list[Any]:
        result = wrapped(*arguments)
        values = {slot: slot.get() for slot in keep} | snapshot.changes() | {RESULT: result}
        changes.update({slot: flatten(value) for slot, value in values.items()})
        flats = [flat for flat in changes.values() if isinstance(flat, Flat)]
        return [leaf for flat in flats for leaf in flat.leaves if isinstance(leaf, Tracer)]

    state = session.current()
    state.regions += 1
    try:
        shapes = [jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type) for kind in types]
        return Region(jax.make_jaxpr(record)(*shapes), changes)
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
        state.regions -= 1
        snapshot.restore()


def assign(layout: dict[Slot, Flat], arrays: Sequence[Any], paths: Sequence[dict[Slot, Flat | Unusable]]) -> Any:
    """Put the arrays where `layout` varies, note what they may alias on each path, and return the result."""
    remaining, merged, result = iter(arrays), [], None
    for slot, flat in layout.items():
        leaves = [next(remaining) for _ in flat.varying]
        value = flat.fill(iter(leaves))
        merged += [*leaves, value if isinstance(value, list | dict) and leaves else None]
        if slot.name.startswith(RETURN_VALUE):
            session.current().returned.update(id(leaf) for leaf in leaves if leaf.ndim)
        if slot is RESULT:
            result = value
        else:
            slot.set(value)
    sources = [[s for slot, flat in layout.items() for s in sources_for(flat, path.get(slot))] for path in paths]
    aliases.note_merge(merged, sources)
    return result


def store(slot: Slot, value: Any) -> None:
    """Give a slot its value after a branch or loop. Only a variable can wait until it is read to fail."""
    if isinstance(value, Unusable) and not slot.is_variable:
        raise session.refusal(f"{slot.name} {value.reason}")
    slot.set(value)
