"""What converted code remembers while it is traced, and how it refuses a program."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from barejax.errors import CompileError
from barejax.locations import here

if TYPE_CHECKING:
    from barejax.frontends.numpy.arrays import Buffer

# What a test has shown, by the key of the value that it is about: bounds, or the codes that are still possible.
Facts = dict[int, tuple[float, float] | frozenset[int]]


class Refusal(CompileError):
    """Python's meaning cannot be kept. Converted code cannot catch this."""


@dataclass
class Session:
    """One call of a converted function."""

    arrays_are_values: bool = False  # Catalyst's rule: assigning to an item changes one variable only
    stands_in: bool = False  # whether the running code takes stand-ins; a library's takes only JAX's arrays
    unrolls: bool = False  # every loop of a fixed length, as plain tracing does
    probes: bool = False  # whether `+=` makes a new array, as in JAX, and seeing the old one is refused
    buffers: dict[int, Buffer] = field(default_factory=dict)  # by the `id` of their owners, which they keep alive
    constants: dict[Hashable, object] = field(default_factory=dict)
    keys: dict[Hashable, int] = field(default_factory=dict)
    facts: Facts = field(default_factory=dict)
    tests: dict[int, tuple[Facts, Facts]] = field(default_factory=dict)  # what follows from a tracer, by its key
    handlers: tuple[type[BaseException], ...] = ()  # the exceptions that enclosing `try` statements catch
    generators: list[object] = field(default_factory=list)  # of random numbers, which the function seeded itself
    regions: int = 0  # how many traced branches and loop bodies enclose the running code
    trials: int = 0  # how many of those are loops that can still be unrolled


_session: ContextVar[Session | None] = ContextVar("autograph_session", default=None)


def is_converting() -> bool:
    return _session.get() is not None


def current() -> Session:
    """A converted closure can outlive the call that made it; it then starts with no history."""
    return _session.get() or Session()


@contextmanager
def changed(**settings: object) -> Iterator[Session]:
    """The running session, or a new one, with these settings for a while."""
    session = current()
    previous = {name: getattr(session, name) for name in settings}
    vars(session).update(settings)
    token = _session.set(session)
    try:
        yield session
    finally:
        _session.reset(token)
        vars(session).update(previous)


def refusal(message: str) -> Refusal:
    return Refusal(message, here())


def give_up_trial(reason: str) -> None:
    """Unroll the enclosing loop, if one can be."""
    if current().trials:
        raise refusal(reason)


def may_raise(kind: type[BaseException]) -> None:
    """Python might raise this here. Compiled code cannot go on in a handler."""
    if issubclass(kind, current().handlers):
        raise refusal(
            f"this may raise {kind.__name__} at run time, and compiled code cannot catch it"
            "\n  try: an `if` that tests for the case, in place of `try`"
        )
