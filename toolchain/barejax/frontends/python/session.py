"""What converted code remembers while it is traced, and how it refuses a program."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from barejax.errors import CompileError
from barejax.locations import Location, here


class Refusal(CompileError):
    """Python's meaning cannot be kept. Converted code cannot catch this."""


@dataclass
class Session:
    """One call of a converted function. Tables are keyed by `id`, and keep their objects alive."""

    arrays_are_values: bool = False  # Catalyst's rule: assigning to an item changes one variable only
    overwritten: dict[int, tuple[Any, Location | None]] = field(default_factory=dict)
    bases: dict[int, list[Any]] = field(default_factory=dict)  # the arrays that a view may be part of
    views: dict[int, list[tuple[Any, Any]]] = field(default_factory=dict)  # a base's views, with their indices
    apart: dict[int, set[int]] = field(default_factory=dict)  # views of the same bases, though never at once
    returned: set[int] = field(default_factory=set)  # results of an early return: later code does not run with them
    spans: dict[int, tuple[Any, Any]] = field(default_factory=dict)  # what is known of traced integers
    regions: int = 0  # how many traced branches and loop bodies enclose the running code
    trials: int = 0  # how many of those are loops that can still be unrolled


_session: ContextVar[Session | None] = ContextVar("autograph_session", default=None)


def is_converting() -> bool:
    return _session.get() is not None


def current() -> Session:
    """A converted closure can outlive the call that made it; it then starts with no history."""
    return _session.get() or Session()


@contextmanager
def converting(arrays_are_values: bool = False) -> Iterator[Session]:
    session = current()
    previous = session.arrays_are_values
    session.arrays_are_values |= arrays_are_values
    token = _session.set(session)
    try:
        yield session
    finally:
        _session.reset(token)
        session.arrays_are_values = previous


def refusal(message: str) -> Refusal:
    return Refusal(message, here())
