"""What derivatives need to know of the program being compiled, and the code that they add to it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from jax.extend.core import ClosedJaxpr

from barejax.registry import Target

DEFAULT_TAPE_BYTES = 16384

# Takes a function and the positions of its moving arguments. It gives their derivative, or None to leave it to JAX.
Differentiate = Callable[[ClosedJaxpr, Sequence[int]], Callable[..., Any] | None]


@dataclass(frozen=True)
class Settings:
    target: Target | None = None  # None when JAX itself will run the result
    differentiate: Differentiate = lambda jaxpr, moving: None
    tape_bytes: int = DEFAULT_TAPE_BYTES
    bounds: Mapping[str, int] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)  # a function that the program calls, and LLVM IR for it


_settings: ContextVar[Settings | None] = ContextVar("gradient_settings", default=None)


def current() -> Settings:
    return _settings.get() or Settings()


@contextmanager
def differentiating(
    target: Target, differentiate: Differentiate, tape_bytes: int | None, bounds: Mapping[str, int]
) -> Iterator[dict[str, str]]:
    """Lower within this. It yields the modules, by the function that each defines, to link into the program."""
    settings = Settings(target, differentiate, DEFAULT_TAPE_BYTES if tape_bytes is None else int(tape_bytes), bounds)
    token = _settings.set(settings)
    try:
        yield settings.modules
    finally:
        _settings.reset(token)
