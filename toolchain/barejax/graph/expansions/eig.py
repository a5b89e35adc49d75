"""Eigenvalues, eigenvectors and Schur vectors of a general matrix."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.graph.expansions.balance import balance
from barejax.graph.expansions.frame import Frame, Scalar
from barejax.graph.expansions.rotations import normalised
from barejax.graph.expansions.scalars import choose, magnitude, squared, times_real
from barejax.graph.expansions.schur import eigenvalues, schur


def _decompose(matrix: jax.Array, scale_rows: bool) -> tuple[jax.Array, ...]:
    """Return T with entries near 1, its scale, Z with its rows back in order, their scales, and 1 on failure."""
    balanced, origins, scales = balance(matrix, scale_rows)
    scaled, scale, finite = normalised(balanced)
    triangle, vectors, failed = schur(scaled, finite)
    places = jnp.argsort(origins)
    return triangle, scale, vectors[places], scales[places], failed.astype(np.int32)


def schur_form(matrix: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    """Return T, Z, the eigenvalues, and 1 on failure."""
    triangle, scale, vectors, _, info = _decompose(matrix, scale_rows=False)
    return times_real(triangle, scale), vectors, times_real(eigenvalues(triangle), scale), info


def eig(matrix: jax.Array, left: bool, right: bool) -> tuple[jax.Array, jax.Array | None, jax.Array | None, jax.Array]:
    """Return the eigenvalues, the left and right eigenvectors if they are wanted, and 1 on failure."""
    triangle, scale, basis, scales, info = _decompose(matrix, scale_rows=True)
    values, is_real = eigenvalues(triangle), not jnp.iscomplexobj(matrix)
    lefts = rights = None
    if right:
        rights = _unit_columns(basis * scales[:, None] @ _triangle_vectors(triangle), is_real)
    if left:
        # Turned about its other diagonal, the triangle has the left eigenvectors on its right.
        vectors = jnp.flip(_triangle_vectors(jnp.flip(triangle).T.conj()))
        if is_real:
            vectors = vectors * choose(values.imag == 0, values.dtype.type(1), 1j * jnp.sign(values.imag))
        lefts = _unit_columns(basis / scales[:, None] @ vectors, is_real)
    return times_real(values, scale), lefts, rights, info


def _triangle_vectors(triangle: jax.Array) -> jax.Array:
    """The right eigenvectors of a Schur form, by substitution from each eigenvalue's own block upward."""
    frame, order, info = Frame(), len(triangle), jnp.finfo(triangle.dtype)
    t, values = frame.variable(triangle), frame.variable(eigenvalues(triangle))
    x = frame.variable(jnp.zeros(triangle.shape, values.dtype))

    def starts_block(i: Scalar) -> jax.Array:
        return (i >= 0) & (i < order - 1) & (t[i + 1, i] != 0)

    @frame.loop(0, order)
    def _(k: Scalar) -> None:
        value = values[k]
        top = k - starts_block(k - 1)
        paired = starts_block(top)
        b, c = t[top, top + 1], t[top + 1, top]
        turn = lax.complex(jnp.zeros_like(value.imag), jnp.sign(value.imag))
        x[top + 1, k] = choose(paired, choose(magnitude(b) >= magnitude(c), turn * abs(value.imag) / b, turn), 0)
        x[top, k] = choose(paired & (magnitude(b) < magnitude(c)), -abs(value.imag) / c, 1)
        # A repeated eigenvalue makes the system singular, and is moved by a rounding error.
        least = lax.max(info.eps * magnitude(value), info.tiny**0.25)
        row = frame.index(top - 1)

        def rest(i: Scalar) -> jax.Array:
            return frame.fold(
                row.value + 1, top + 1 + paired, jnp.zeros_like(value), lambda s, j: s - t[i, j] * x[j, k]
            )

        @frame.repeat_while(lambda: row.value >= 0)
        def _() -> None:
            # Cramer's rule. A row on its own is paired with a row of the identity.
            i, double = row.value, starts_block(row.value - 1)
            a, d = choose(double, t[i - 1, i - 1] - value, 1), t[i, i] - value
            above, below = choose(double, t[i - 1, i], 0), choose(double, t[i, i - 1], 0)
            upper, lower = rest(i - 1), rest(i)
            determinant = a * d - above * below
            floor = least * (magnitude(a) + magnitude(above))
            inverse = 1 / choose(magnitude(determinant) < floor, floor, determinant)
            x[i - 1, k] = choose(double, (upper * d - above * lower) * inverse, 0)
            x[i, k] = (a * lower - below * upper) * inverse
            row.value -= 1 + double.astype(np.int32)
            size = magnitude(x[i, k]) + magnitude(x[i - 1, k])

            @frame.when(size > 1)
            def _() -> None:
                @frame.loop(0, order)
                def _(j: Scalar) -> None:
                    x[j, k] = times_real(x[j, k], 1 / size)

    return x.value


def _unit_columns(vectors: jax.Array, is_real: bool) -> jax.Array:
    """Scale each column to length 1, with its largest entry real. In a real problem that entry keeps its sign."""
    vectors = times_real(vectors, 1 / magnitude(vectors).max(0))
    squares = squared(vectors)
    largest = jnp.take_along_axis(vectors, squares.argmax(0)[None], 0)
    size = abs(largest) * lax.sqrt(squares.sum(0))
    return vectors * times_real(largest.conj(), 1 / (choose(largest.real < 0, -size, size) if is_real else size))
