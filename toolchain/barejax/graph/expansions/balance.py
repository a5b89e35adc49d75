"""Exact similarity transforms that make a general matrix's eigenvalues better conditioned."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.graph.expansions.frame import Frame, Matrix, Scalar, Transposed, swap_rows
from barejax.graph.expansions.scalars import choose, squared, times_real


def balance(matrix: jax.Array, scale: bool) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Return the balanced matrix, which row of the original each of its rows is, and the scale of each.

    Rows and columns that already show an eigenvalue move to the ends. The rest are scaled by powers of two.
    """
    frame, size = Frame(), len(matrix)
    a, origins = frame.variable(matrix), frame.index(np.arange(size))
    scales = frame.variable(np.ones(size), matrix.real.dtype)
    start, stop, changed = frame.index(0), frame.index(size), frame.variable(True)

    def until_settled(visit: Callable[[Scalar], None], reverse: bool = False) -> None:
        changed.value = True

        @frame.repeat_while(lambda: changed.value)
        def _() -> None:
            changed.value = False
            frame.loop(start.value, stop.value, reverse=reverse)(visit)

    def isolate(i: Scalar, by_row: bool) -> None:
        view = a if by_row else Transposed(a)
        coupled = frame.fold(
            start.value, stop.value, jnp.bool(False), lambda found, j: found | (j != i) & (view[i, j] != 0)
        )

        @frame.when(~coupled)
        def _() -> None:
            place = stop.value - 1 if by_row else start.value
            swap_rows(frame, a, i, place)
            swap_rows(frame, Transposed(a), i, place)
            origins[i], origins[place] = origins[place], origins[i]
            start.value, stop.value, changed.value = start.value + (not by_row), stop.value - by_row, True

    def row_norm(view: Matrix, i: Scalar) -> jax.Array:
        zero = jnp.zeros((), scales.dtype)
        return lax.sqrt(frame.fold(start.value, stop.value, zero, lambda total, j: total + squared(view[i, j])))

    def equalise(i: Scalar) -> None:
        row, column = row_norm(a, i), row_norm(Transposed(a), i)
        factor = frame.variable(1, scales.dtype)

        def ratio() -> jax.Array:
            return choose(
                (row > 0) & (column > 0) & (row + column < np.inf), column * factor.value / (row / factor.value), 1
            )

        @frame.repeat_while(lambda: (ratio() < 0.5) | (ratio() >= 2))
        def _() -> None:
            factor.value *= choose(ratio() < 1, scales.dtype.type(2), 0.5)

        @frame.when(column * factor.value + row / factor.value < 0.95 * (column + row))
        def _() -> None:
            scales[i] *= factor.value
            changed.value = True

            @frame.loop(0, size)
            def _(j: Scalar) -> None:
                a[i, j] = times_real(a[i, j], 1 / factor.value)
                a[j, i] = times_real(a[j, i], factor.value)

    until_settled(lambda i: isolate(i, by_row=True), reverse=True)
    until_settled(lambda i: isolate(i, by_row=False))
    if scale:
        until_settled(equalise)
    return a.value, origins.value, scales.value
