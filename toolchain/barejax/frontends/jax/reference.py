"""What a compiled function is compared with."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.errors import BarejaxError, RunError, summary
from barejax.frontends.calling import Tree, is_key, without_key_type
from barejax.frontends.jax.tracing import FlatFunction, explained, reordered
from barejax.frontends.python import needs_conversion
from barejax.locations import raised_at
from barejax.support import jax_internals

JAX, PYTHON, CONVERSION = "JAX", "Python", "the converted function under JAX"


def _like(
    array: np.ndarray, example: Any, kind: jax.ShapeDtypeStruct, for_jax: bool
) -> jax.Array | np.ndarray | np.generic | complex:
    """A copy of an input, of the type that its example has."""
    if is_key(example):
        return jax.random.wrap_key_data(jnp.asarray(array), impl=example.dtype._impl)
    if isinstance(example, jax.Array) or (for_jax and not kind.weak_type):
        return jnp.asarray(array.item() if kind.weak_type and not kind.shape else array)
    if isinstance(example, int | float | complex) and not isinstance(example, np.generic) or kind.weak_type:
        return array.item() if not kind.shape else array.copy()
    return array.astype(
        example.dtype.newbyteorder("=") if isinstance(example, np.ndarray | np.generic) else kind.dtype
    )[()]


def _as_result(value: object, dtype: np.dtype) -> np.ndarray:
    """An integer that the program's type cannot hold is left as it is, so that a comparison fails."""
    array = np.asarray(without_key_type(value))
    if array.dtype.kind == "c" and dtype.kind != "c":
        return array
    with np.errstate(all="ignore"), contextlib.suppress(OverflowError):
        converted = array.astype(dtype)
        if dtype.kind not in "biu" or np.array_equal(converted, array):
            return converted
    return array.astype(float) if array.dtype == object else array


def _is_for_jax(error: Exception) -> bool:
    """Whether CPython failed only because the function needs JAX's arrays, or needs converting."""
    return needs_conversion(error) or (isinstance(error, AttributeError) and error.name == "at")


class Reference:
    """From a program's inputs to its results. A function that was converted is run by CPython, as it was written.

    `name` says which reference that is. It changes if CPython turns out to be unable to run the function.
    """

    def __init__(
        self,
        flat: FlatFunction,
        types: Sequence[jax.ShapeDtypeStruct],
        order: Sequence[int],
        dtypes: Sequence[np.dtype],
        setting: Callable[[], contextlib.AbstractContextManager[None]],
    ) -> None:
        self._flat, self._types, self._order, self._dtypes, self._setting = flat, types, order, dtypes, setting
        self._jitted = jax.jit(lambda *values: reordered(flat(*values), order))
        self._ways: list[tuple[str, Callable[[Sequence[np.ndarray]], Sequence[object]]]] = [(JAX, self._by_xla)]
        if flat.is_converted:
            self._ways = [
                (PYTHON, lambda values: self._by_python(values, for_jax=False)),
                (PYTHON, lambda values: self._by_python(values, for_jax=True)),
                (CONVERSION, self._by_xla),
            ]

    @property
    def name(self) -> str:
        return self._ways[0][0]

    def __call__(self, *values: np.ndarray) -> list[np.ndarray]:
        with self._setting(), jax_internals.config.xla_runtime_errors(True):
            while True:
                try:
                    return [
                        _as_result(x, dtype) for x, dtype in zip(self._ways[0][1](values), self._dtypes, strict=True)
                    ]
                except Exception as error:
                    if self.name == PYTHON and _is_for_jax(error):
                        del self._ways[0]
                    elif isinstance(error, BarejaxError):
                        raise
                    else:
                        where = f"\n  at {place}: {place.text}" if (place := raised_at(error)) else ""
                        raise RunError(f"the reference, run by {self.name}, raised {summary(error)}{where}") from error

    def _by_xla(self, values: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        weakly_typed = [np.asarray(x).item() if t.weak_type and not t.shape else x for x, t in zip(values, self._types)]
        with explained():
            return [np.asarray(result) for result in self._jitted(*weakly_typed)]

    def _by_python(self, values: Sequence[np.ndarray], for_jax: bool) -> Sequence[object]:
        flat = self._flat
        given = [_like(np.asarray(x), like, kind, for_jax) for x, like, kind in zip(values, flat.examples, self._types)]
        with np.errstate(all="ignore"):
            returned = flat.written(*flat.arguments.join(given))
        return reordered(Tree.split(returned, strings=True)[1], self._order)
