"""`searchsorted` in a table of bounded length, and with it `digitize` and `interp`. JAX's needs a fixed one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

_SEARCHSORTED = jnp.searchsorted


def _searchsorted(
    a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None, **options: str
) -> jax.Array:
    if jnp.ndim(a) != 1 or isinstance(jnp.shape(a)[0], int) or side not in ("left", "right"):
        return _SEARCHSORTED(a, v, side, sorter, **options)
    table, wanted = (jnp.asarray(x, jnp.result_type(a, v)) for x in (a, v))
    table = table if sorter is None else table[sorter]
    length = jnp.asarray(table.shape[0], np.int32)

    def halve(_: jax.Array, bounds: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        low, high = bounds
        middle = low + (high - low >> 1)
        entry = jnp.take(table, middle, mode="clip")
        # NaN is sorted last.
        if side == "left":
            is_before = (wanted <= entry) | jnp.isnan(entry)
        else:
            is_before = (wanted < entry) | jnp.isnan(entry) & ~jnp.isnan(wanted)
        return jnp.where(is_before, low, middle), jnp.where(is_before, middle, high)

    start = jnp.zeros(wanted.shape, np.int32), jnp.broadcast_to(length, wanted.shape)
    return lax.fori_loop(np.int32(0), 32 - lax.clz(length), halve, start)[1]


@contextmanager
def bounded_search() -> Iterator[None]:
    """JAX's other functions find it in the module that defines it."""
    home = sys.modules[jnp.digitize.__wrapped__.__globals__["__name__"]]  # type: ignore[attr-defined]
    with patch.object(jnp, "searchsorted", _searchsorted), patch.object(home, "searchsorted", _searchsorted):
        yield
