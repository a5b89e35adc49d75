"""Plane rotations, and what else the iterations for eigenvalues and singular values share."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from barejax.graph.expansions.frame import Frame, Matrix, Scalar, Transposed, Variable, swap_rows
from barejax.graph.expansions.scalars import binade, choose, hypot, magnitude, times_real, with_sign_of

Rotation = tuple[jax.Array, jax.Array]
"""A cosine and a sine."""


def link(i: Scalar, step: Scalar) -> Scalar:
    """Where the off-diagonal entry between i and i + step is kept, for a step of 1 or -1.

    Past either end the index is clamped, so a sweep may read there, and write back what it read.
    """
    return i + (step >> 1)


def givens(f: jax.Array, g: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The cosine and sine that rotate (f, g) to (r, 0), and r. As in LAPACK, the cosine is never negative."""
    length = hypot(f, g)
    r = choose(f < 0, -length, length)
    return choose(g == 0, 1, f / r), choose(g == 0, 0, g / r), r


def rotate_columns(
    frame: Frame,
    a: Matrix,
    first: Scalar,
    second: Scalar,
    rotation: Rotation,
    rows: tuple[Scalar, Scalar] | None = None,
) -> None:
    cosine, sine = rotation

    @frame.loop(*(rows or (0, a.shape[0])))
    def _(i: Scalar) -> None:
        x, y = a[i, first], a[i, second]
        a[i, first] = times_real(x, cosine) + times_real(y, sine)
        a[i, second] = times_real(y, cosine) - times_real(x, sine)


def sort_with_columns(frame: Frame, values: Variable, matrices: Sequence[Variable], descending: bool) -> None:
    """Sort by selection, which moves each column at most once."""
    count = values.shape[0]

    @frame.loop(0, count - 1)
    def _(step: Scalar) -> None:
        def place(rank: Scalar) -> Scalar:
            return count - 1 - rank if descending else rank

        def smaller(best: Scalar, rank: Scalar) -> Scalar:
            return choose(values[place(rank)] < values[best], place(rank), best)

        here = place(step)
        best = frame.fold(step + 1, count, jnp.int32(here), smaller)
        values[here], values[best] = values[best], values[here]
        for matrix in matrices:
            swap_rows(frame, Transposed(matrix), here, best)


def normalised(matrix: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The matrix scaled exactly to entries near 1, the factor that undoes this, and whether it is finite."""
    largest = magnitude(matrix).max()
    scale, inverse = binade(largest)
    return times_real(matrix, inverse), scale, jnp.isfinite(matrix).all()


def signed_hypot(x: jax.Array, y: jax.Array) -> jax.Array:
    """The length of (x, y) with the sign of x, so that adding it to x never cancels."""
    return with_sign_of(hypot(x, y), x)
