"""How functions of another tracer, such as `qjit`, are made ordinary JAX. The driver knows which there are."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

Binding = Callable[[], contextlib.AbstractContextManager[None]]

_current: ContextVar[Binding] = ContextVar("binding", default=contextlib.nullcontext)


@contextlib.contextmanager
def binding(bind: Binding) -> Iterator[None]:
    token = _current.set(bind)
    try:
        with bind():
            yield
    finally:
        _current.reset(token)


def current_binding() -> Binding:
    """A reference runs after the build has ended, and enters this again."""
    return _current.get()
