"""Variables and loops for writing scalar algorithms in JAX as one would in C.

A `Frame` threads its variables through `lax.while_loop` and `lax.cond`, so a body simply assigns to them. The same
source gives straight-line code when the frame is unrolled: arrays are then held element by element, counted loops
run while tracing, and branches become selects.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Scalar = Any
"""A traced scalar, or a Python or NumPy number."""


def load(array: jax.Array, *index: Scalar) -> jax.Array:
    """One element. Unlike `array[index]`, it clamps a negative index, which costs nothing in a loop."""
    return lax.dynamic_slice(array, _starts(index), (1,) * len(index), allow_negative_indices=False).reshape(())


def store(array: jax.Array, value: Scalar, *index: Scalar) -> jax.Array:
    """The array with one element replaced."""
    element = lax.convert_element_type(value, array.dtype).reshape((1,) * len(index))
    return lax.dynamic_update_slice(array, element, _starts(index), allow_negative_indices=False)


def uninitialized(shape: tuple[int, ...], dtype: np.dtype) -> jax.Array:
    """A real array of which every element will be stored before it is loaded."""
    return lax.composite(lambda: jnp.zeros(shape, dtype), name="barejax.uninitialized")()


def _starts(index: tuple[Scalar, ...]) -> list[Scalar]:
    return [np.int32(max(i, 0)) if isinstance(i, int) else i.astype(np.int32) for i in index]


def _as_tuple(index: Scalar) -> tuple[Scalar, ...]:
    return index if isinstance(index, tuple) else (index,)


class Variable:
    """A scalar or an array that can be assigned to, whole through `value` or by element."""

    def __init__(self, value: jax.Array) -> None:
        self.shape, self.dtype = value.shape, value.dtype
        self.parts: list[jax.Array] = []
        self.value = value

    @property
    def value(self) -> jax.Array:
        return self._join()

    @value.setter
    def value(self, value: Scalar) -> None:
        self.parts = self._split(lax.convert_element_type(value, self.dtype))

    def _join(self) -> jax.Array:
        return self.parts[0]

    def _split(self, value: jax.Array) -> list[jax.Array]:
        return [value]

    def __getitem__(self, index: Scalar) -> jax.Array:
        return load(self.value, *_as_tuple(index))

    def __setitem__(self, index: Scalar, value: Scalar) -> None:
        self.parts = [store(self.value, value, *_as_tuple(index))]


class _Registers(Variable):
    """An array of an unrolled frame. Its indices are known while tracing."""

    def _join(self) -> jax.Array:
        return lax.concatenate([part.reshape(1) for part in self.parts], 0).reshape(self.shape)

    def _split(self, value: jax.Array) -> list[jax.Array]:
        return [lax.slice(value, at, [i + 1 for i in at]).reshape(()) for at in np.ndindex(self.shape)]

    def __getitem__(self, index: Scalar) -> jax.Array:
        return self.parts[np.ravel_multi_index(_as_tuple(index), self.shape)]

    def __setitem__(self, index: Scalar, value: Scalar) -> None:
        self.parts[np.ravel_multi_index(_as_tuple(index), self.shape)] = lax.convert_element_type(value, self.dtype)


class Transposed:
    """A view of a matrix variable, through which an algorithm on columns works on rows."""

    def __init__(self, matrix: Variable, conjugate: bool = False) -> None:
        self._matrix = matrix
        self._conjugate: Callable[[Scalar], Scalar] = jnp.conj if conjugate else lambda value: value
        self.shape, self.dtype = matrix.shape[::-1], matrix.dtype

    def __getitem__(self, index: tuple[Scalar, Scalar]) -> jax.Array:
        return self._conjugate(self._matrix[index[::-1]])

    def __setitem__(self, index: tuple[Scalar, Scalar], value: Scalar) -> None:
        self._matrix[index[::-1]] = self._conjugate(value)


Matrix = Variable | Transposed


class Frame:
    """The variables in scope. `loop`, `repeat_while` and `when` are decorators that run their body at once."""

    def __init__(self, unrolled: bool = False) -> None:
        self.unrolled = unrolled
        self._variables: list[Variable] = []

    def variable(self, value: Scalar, dtype: Any = None) -> Variable:
        """Declare a variable, which lives until the end of the enclosing body."""
        value = jnp.asarray(value, dtype)
        self._variables.append((_Registers if self.unrolled and value.ndim else Variable)(value))
        return self._variables[-1]

    def index(self, value: Scalar) -> Variable:
        return self.variable(value, np.int32)

    def loop(
        self, start: Scalar, stop: Scalar, *, reverse: bool = False, limit: int | None = None
    ) -> Callable[[Callable[[Scalar], None]], None]:
        """Run the body for each index from `start` up to, but not including, `stop`.

        `limit` is never below `stop`. It is spelt out where the ranges of integers do not show it, for the time bound.
        """
        stop = stop if limit is None or isinstance(stop, int) else jnp.minimum(stop, limit)

        def run(body: Callable[[Scalar], None]) -> None:
            known = isinstance(start, int) and isinstance(stop, int)
            if known and (self.unrolled or stop - start <= 1):
                for i in range(start, stop)[:: -1 if reverse else 1]:
                    self._run(self._state(), body, i)
                return

            def iterate(carry: tuple[jax.Array, Any]) -> tuple[jax.Array, Any]:
                i, state = carry
                state = self._run(state, body, start + stop - 1 - i if reverse else i)
                return i + 1, state

            first = lax.convert_element_type(start, np.int32)
            self._restore(lax.while_loop(lambda carry: carry[0] < stop, iterate, (first, self._state()))[1])

        return run

    def repeat_while(
        self, condition: Callable[[], jax.Array], most: int | None = None
    ) -> Callable[[Callable[[], None]], None]:
        """The condition always fails within `most` trips. They are counted all the same, which bounds the time."""

        def holds(carry: tuple[Any, Any]) -> jax.Array:
            self._restore(carry[1])
            return condition() if most is None else condition() & (carry[0] < most)

        def run(body: Callable[[], None]) -> None:
            start = np.int32(0), self._state()
            self._restore(lax.while_loop(holds, lambda carry: (carry[0] + 1, self._run(carry[1], body)), start)[1])

        return run

    def when(self, condition: Scalar) -> Callable[[Callable[[], None]], None]:
        def run(body: Callable[[], None]) -> None:
            before = self._state()
            if isinstance(condition, bool):
                self._restore(self._run(before, body) if condition else before)
            elif self.unrolled:
                after = self._run(before, body)
                self._restore(jax.tree.map(lambda a, b: a if a is b else lax.select(condition, a, b), after, before))
            else:
                self._restore(lax.cond(condition, lambda state: self._run(state, body), lambda state: state, before))

        return run

    def fold(self, start: Scalar, stop: Scalar, initial: jax.Array, step: Callable[[Scalar, Scalar], Scalar]) -> Scalar:
        """Accumulate `step(total, index)` over a range."""
        total = self.variable(initial)

        @self.loop(start, stop)
        def _(i: Scalar) -> None:
            total.value = step(total.value, i)

        return self._variables.pop().value

    def _state(self) -> list[list[jax.Array]]:
        return [list(variable.parts) for variable in self._variables]

    def _restore(self, state: Any) -> None:
        for variable, parts in zip(self._variables, state, strict=True):
            variable.parts = list(parts)

    def _run(self, state: Any, body: Callable[..., None], *arguments: Scalar) -> list[list[jax.Array]]:
        self._restore(state)
        body(*arguments)
        del self._variables[len(state) :]
        return self._state()


def swap_rows(frame: Frame, matrix: Matrix, first: Scalar, second: Scalar) -> None:
    @frame.loop(0, matrix.shape[1])
    def _(j: Scalar) -> None:
        matrix[first, j], matrix[second, j] = matrix[second, j], matrix[first, j]


def batched(function: Callable[..., object], batch: tuple[int, ...]) -> Callable[..., Any]:
    """Loop a function over leading axes that all its operands share, so that its scratch space is needed once."""
    if not batch:
        return function

    def mapped(*operands: jax.Array) -> Any:
        count = int(np.prod(batch))
        rows = [x.reshape(count, *x.shape[len(batch) :]) for x in operands]
        if count == 1:
            return jax.tree.map(lambda y: y.reshape(batch + y.shape), function(*(x[0] for x in rows)))
        return jax.tree.map(lambda y: y.reshape(batch + y.shape[1:]), lax.map(lambda row: function(*row), rows))

    return mapped
