"""Loops and look-ups with 32-bit indices, which vanish where they can be done now."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from barejax.quantum.qnodes.circuit import is_traced
from barejax.transforms.arrays import Integer

_Carry = TypeVar("_Carry")


def loop(start: Integer, stop: Integer, body: Callable[[Integer, _Carry], _Carry], carry: _Carry) -> _Carry:
    """A loop with an int32 counter, whatever JAX's default is."""
    if not is_traced(start) and not is_traced(stop) and stop - start <= 1:
        return body(int(start), carry) if stop > start else carry
    return lax.fori_loop(_int32(start), _int32(stop), body, carry)


def _int32(value: Integer) -> jax.Array | np.int32:
    return value.astype(np.int32) if is_traced(value) else np.int32(value)


def lookup(table: jax.Array | np.ndarray | Sequence[ArrayLike], index: Integer, dtype: DTypeLike = np.int32) -> Any:
    """One row, which is a NumPy value if it can be known now."""
    if is_traced(table) or is_traced(index):
        return lax.dynamic_index_in_dim(jnp.asarray(table, dtype), index, keepdims=False, allow_negative_indices=False)  # type: ignore[arg-type]
    return np.asarray(table, dtype)[index]


def stack(values: Sequence[ArrayLike], dtype: DTypeLike) -> jax.Array:
    """Of scalars."""
    return lax.concatenate([lax.reshape(jnp.asarray(value, dtype), (1,)) for value in values], 0)


def set_row(array: jax.Array, index: Integer, row: ArrayLike) -> jax.Array:
    return lax.dynamic_update_index_in_dim(array, row, index, 0, allow_negative_indices=False)
