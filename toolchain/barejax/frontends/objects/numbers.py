"""A number or an array in its three forms: as CPython has it, as it is stored, and as converted code sees it."""

from __future__ import annotations

import enum
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.frontends.calling import is_array, is_key, without_key_type


def is_run_time(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def is_number(value: Any) -> bool:
    return not isinstance(value, type) and is_array(value) and kind_of(value) in "biufcVk"


def shape_of(value: Any) -> tuple[int, ...]:
    return tuple(getattr(value, "shape", ()))


def kind_of(value: Any) -> str:
    """NumPy's letter, or k for a random key."""
    return "k" if is_key(value) else getattr(getattr(value, "dtype", None) or np.asarray(value).dtype, "kind", "O")


def array_of(value: Any) -> Any:
    return without_key_type(value)


def may_share(a: Any, b: Any) -> bool:
    return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.shares_memory(a, b)


@dataclass(frozen=True)
class NumberType:
    shape: tuple[int, ...]
    dtype: np.dtype
    python: Any  # what makes one in CPython

    @classmethod
    def of(cls, value: Any) -> NumberType:
        kind = jax.typeof(array_of(value if not isinstance(value, enum.Enum) else value.value))
        return cls(kind.shape, np.dtype(kind.dtype), value.dtype if is_key(value) else type(value))

    def widened(self, value: Any) -> NumberType:
        old = jax.ShapeDtypeStruct((), self.dtype, weak_type=self.python in (int, float))
        return replace(
            self,
            dtype=np.dtype(jax.eval_shape(lambda a: jnp.zeros((), jnp.result_type(a, array_of(value))), old).dtype),
        )

    @property
    def meaning(self) -> str:
        return ""

    def entered(self, array: Any) -> Any:
        return jax.random.wrap_key_data(array) if not isinstance(self.python, type) else array

    def stored(self, value: Any) -> Any:
        return jnp.asarray(array_of(value)).astype(self.dtype)

    def in_python(self, array: np.ndarray) -> Any:
        return (
            jax.random.wrap_key_data(array)
            if not isinstance(self.python, type)
            else array
            if self.shape
            else array.item()
        )

    def from_python(self, value: Any) -> np.ndarray:
        return np.asarray(array_of(value)).astype(self.dtype)

    def can_hold(self, value: Any) -> bool:
        return True


def call(*a: Any) -> Any:
    from barejax.frontends.python import calls

    return calls.call(*a)
