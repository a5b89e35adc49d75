"""Flax NNX keeps each array in a Variable, which may change only in the trace that made it."""

import sys
from collections.abc import Iterable


def is_variable(value: object) -> bool:
    nnx = sys.modules.get("flax.nnx")
    return nnx is not None and isinstance(value, nnx.Variable)


def _slot() -> str:
    """Its name differs between releases. Going through it leaves out the variable's hooks."""
    return next(name for name in sys.modules["flax.nnx"].Variable.__slots__ if name.endswith("raw_value"))


def unwrapped(value: object) -> object:
    return getattr(value, _slot()) if is_variable(value) else value


def assign(variable: object, value: object) -> None:
    object.__setattr__(variable, _slot(), value)


class _AnyTrace:
    """Converted branches and loops carry what they change, so a copy's variables need no guard against that."""

    def is_valid(self) -> bool:
        return True


def unlock(objects: Iterable[object]) -> None:
    for value in objects if "flax.nnx" in sys.modules else ():
        holder = value if is_variable(value) else getattr(value, "__dict__", {}).get("_pytree__state")
        if holder is not None:
            object.__setattr__(holder, "_trace_state", _AnyTrace())
