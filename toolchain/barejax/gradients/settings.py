"""What derivatives need to know of the program being compiled, and the code that they add to it."""

import numbers
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from barejax.errors import CompileError
from barejax.registry import Target

DEFAULT_TAPE_BYTES = 16384


@dataclass(frozen=True)
class Settings:
    target: Target | None = None  # None when JAX itself will run the result
    tape_bytes: int = DEFAULT_TAPE_BYTES
    bounds: Mapping[str, int] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)  # a function that the program calls, and LLVM IR for it


_settings: ContextVar[Settings | None] = ContextVar("gradient_settings", default=None)


def current() -> Settings:
    return _settings.get() or Settings()


@contextmanager
def differentiating(
    target: Target, tape_bytes: int | None = None, bounds: Mapping[str, int] | None = None
) -> Iterator[dict[str, str]]:
    """Lower within this. It yields the modules, by the function that each defines, to link into the program."""
    is_size = isinstance(tape_bytes, numbers.Integral) and not isinstance(tape_bytes, bool) and 0 <= tape_bytes < 2**30
    if tape_bytes is not None and not is_size:
        raise CompileError(f"tape_bytes is a whole number of bytes, from 0 to 1 GiB, not {tape_bytes!r}")
    settings = Settings(target, DEFAULT_TAPE_BYTES if tape_bytes is None else int(tape_bytes), bounds or {})
    token = _settings.set(settings)
    try:
        yield settings.modules
    finally:
        _settings.reset(token)
