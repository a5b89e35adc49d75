"""What a function can reach before it is traced: whether that is JAX's, and whether the function changes it."""

from __future__ import annotations

import dis
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import jax
import numpy as np

from barejax import locations
from barejax.frontends import session
from barejax.frontends.numpy import arrays
from barejax.frontends.python.state import UNSET, Snapshot, is_users_class

if TYPE_CHECKING:
    from jax.extend.core import ClosedJaxpr

_PLAIN = {"numpy", "scipy", *sys.stdlib_module_names}
_IMPURE = {"random", "time", "secrets", "default_rng"}


def _package(thing: object) -> str:
    if isinstance(thing, types.ModuleType):
        return thing.__name__.partition(".")[0]
    if isinstance(thing, types.FunctionType):
        return thing.__globals__.get("__name__", "").partition(".")[0]
    kind = thing if isinstance(thing, type) else type(thing)
    return "builtins" if is_users_class(kind) else kind.__module__.partition(".")[0]


def _all_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _all_code(constant)


class Surroundings:
    def __init__(self, function: Callable[..., object], *fixed: object) -> None:
        self._roots: tuple[Callable[..., object], *tuple[object, ...]] = (function, *fixed)
        self._snapshot = Snapshot(*self._roots)
        self._code = [inner for code in self._snapshot.code for inner in _all_code(code)]
        self._names = {name.partition(".")[0] for code in self._code for name in code.co_names}
        self._place = next((locations.Location(c.co_filename, c.co_firstlineno) for c in self._code), None)

    @property
    def uses_jax(self) -> bool:
        """Or any other library, which may be written in it."""
        is_foreign = any(_package(thing) not in _PLAIN for _, thing in self._snapshot.others if thing is not UNSET)
        return is_foreign or not self._names.isdisjoint(("jax", "at"))

    @property
    def is_near_jax(self) -> bool:
        """Whether its module has imported JAX. A function of operators alone is then taken to be written for it."""
        scope = getattr(inspect.unwrap(self._roots[0]), "__globals__", {})
        return any(_package(thing) in ("jax", "jaxlib") for thing in list(scope.values()))

    @property
    def may_differ_in_jax(self) -> bool:
        """Whether it may change an array in place, or read what changes between calls. JAX would not notice."""
        steps = (step for code in self._code for step in dis.get_instructions(code))
        modules = {_package(thing) for _, thing in self._snapshot.others}
        return (
            not (self._names | modules).isdisjoint({"sort", "Generator", *_IMPURE})
            or any(step.opname == "BINARY_OP" and step.argrepr.endswith("=") for step in steps)
            or any(isinstance(thing, np.random.Generator | np.random.RandomState) for _, thing in self._snapshot.others)
        )

    def restore(self) -> None:
        self._snapshot.restore()

    def check(self, traced: jax.stages.Traced, again: Callable[[], jax.stages.Traced]) -> None:
        """Refuse a function that keeps state. One that fills a cache gives the same program a second time."""
        changes = self._snapshot.differences()
        if not changes:
            return
        kept = [name for name, _, new in changes if _holds_run_time(new)]
        if not kept:
            second = Snapshot(*self._roots)
            is_same = _is_same_program(traced.jaxpr, again().jaxpr)
            unsettled = [
                name
                for name, old, new in second.differences()
                if (arrays.is_numeric(new) or not self.uses_jax) and not _is_equal(old, new)  # JAX's users log traces
            ]
            if is_same and not unsettled:
                return
            kept = unsettled or [name for name, _, _ in changes]
        raise session.Refusal(state_is_lost(kept), self._place)


def state_is_lost(names: list[str]) -> str:
    listed = ", ".join(dict.fromkeys(name.lstrip(".") for name in names[:4]))
    return (
        f"the function changes {listed}, and a compiled function would forget that between calls"
        "\n  try: compile the object, with methods=; or pass the value in and return the new one, with state="
    )


def _holds_run_time(thing: object) -> bool:
    return arrays.is_run_time(thing) or any(isinstance(x, jax.core.Tracer) for _, x in Snapshot(thing).others)


def _is_equal(old: object, new: object) -> bool:
    return (
        type(old) is type(new)
        and not _holds_run_time(new)
        and np.array_equal(np.array(old, object), np.array(new, object))
    )


def _is_same_program(first: ClosedJaxpr, second: ClosedJaxpr) -> bool:
    pairs = zip(first.consts, second.consts)
    return str(first) == str(second) and all(a is b or np.array_equal(a, b) for a, b in pairs)
