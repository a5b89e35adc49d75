"""What derivatives need to know of the program being compiled, and the code that they add to it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from jax import Array
from jax.extend.core import ClosedJaxpr

from barejax.registry import Target

DEFAULT_TAPE_BYTES = 16384
JAX_RULES = "JAX's rules"
FALLBACK_SCOPE = "in_place_of_enzyme"
_JAX_DERIVATIVE = re.compile(rf'loc\("jit\((?![^"]*{FALLBACK_SCOPE})[^"]*\bjvp\(')

# Takes a function and the positions of its moving arguments. It gives their derivative, or why it is left to JAX.
Differentiate = Callable[[ClosedJaxpr, Sequence[int]], Callable[..., Sequence[Array]] | str]


@dataclass(frozen=True)
class Settings:
    target: Target | None = None  # None when JAX itself will run the result
    differentiate: Differentiate = lambda jaxpr, moving: "JAX runs the result"
    tape_bytes: int = DEFAULT_TAPE_BYTES
    bounds: Mapping[str, int] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)  # a function that the program calls, and LLVM IR for it
    notes: list[str] = field(default_factory=list)

    def note(self, method: str, reason: str) -> None:
        if (text := f"{method}: {reason}") not in self.notes:
            self.notes.append(text)

    def methods(self, stablehlo: Iterable[str]) -> tuple[str, ...]:
        """What made each kind of gradient in the program, and why. JAX's own leave their name in the locations."""
        if any(_JAX_DERIVATIVE.search(text) for text in stablehlo):
            self.note(JAX_RULES, "jax.grad, jvp and their relatives always use them")
        return tuple(self.notes)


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
