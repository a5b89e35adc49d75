"""Householder reflections: QR, and the reductions to Hessenberg, tridiagonal and bidiagonal form.

A reflector is I - tau v v^H. It is stored as LAPACK stores it: v starts with an implied 1, and the rest of it takes
the place of the zeros that it made.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.graph.expansions.frame import Frame, Matrix, Scalar, Transposed, Variable, swap_rows
from barejax.graph.expansions.scalars import binade, choose, magnitude, squared, times_real, with_sign_of


def _column_norm(frame: Frame, a: Matrix, row: Scalar, column: Scalar) -> jax.Array:
    zero = jnp.zeros((), jnp.finfo(a.dtype).dtype)
    scale, inverse = binade(frame.fold(row, a.shape[0], zero, lambda total, i: total + magnitude(a[i, column])))
    square = frame.fold(row, a.shape[0], zero, lambda total, i: total + squared(times_real(a[i, column], inverse)))
    return lax.sqrt(square) * scale


def _eliminate(frame: Frame, a: Matrix, row: Scalar, column: Scalar) -> jax.Array:
    """Reflect a column to be real at `row` and zero below, do the same to the later columns, and return tau."""
    head = a[row, column]
    needed = frame.fold(row + 1, a.shape[0], head.imag != 0, lambda found, i: found | (a[i, column] != 0))
    beta = choose(needed, -with_sign_of(_column_norm(frame, a, row, column), head.real), head.real)
    tau, divisor = choose(needed, (beta - head) / beta, 0), choose(needed, head - beta, 1)
    a[row, column] = beta

    @frame.loop(row + 1, a.shape[0])
    def _(i: Scalar) -> None:
        a[i, column] /= divisor

    _reflect(frame, a, row, column, tau.conj(), a, column + 1)
    return tau


def _reflect(frame: Frame, v: Matrix, row: Scalar, column: Scalar, tau: Scalar, target: Matrix, start: Scalar) -> None:
    """Multiply the columns of `target` from `start` on by the reflector that is stored at v[row:, column]."""

    @frame.loop(start, target.shape[1])
    def _(j: Scalar) -> None:
        head = target[row, j]
        weight = tau * frame.fold(row + 1, v.shape[0], head, lambda dot, i: dot + v[i, column].conj() * target[i, j])
        target[row, j] = head - weight

        @frame.loop(row + 1, v.shape[0])
        def _(i: Scalar) -> None:
            target[i, j] -= weight * v[i, column]


def qr(matrix: jax.Array, pivoting: bool = False) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Return R above the reflectors, the order of the columns counted from 1, and the reflectors' taus."""
    frame, columns = Frame(), matrix.shape[1]
    a, taus = frame.variable(matrix), frame.variable(np.zeros(min(matrix.shape)), matrix.dtype)
    order = frame.index(np.arange(1, columns + 1))

    @frame.loop(0, min(matrix.shape))
    def _(k: Scalar) -> None:
        if pivoting:
            best, largest = frame.index(k), frame.variable(-1, matrix.real.dtype)

            @frame.loop(k, columns)
            def _(j: Scalar) -> None:
                size = _column_norm(frame, a, k, j)
                better = size > largest.value
                best.value, largest.value = choose(better, j, best.value), choose(better, size, largest.value)

            swap_rows(frame, Transposed(a), k, best.value)
            order[k], order[best.value] = order[best.value], order[k]
        taus[k] = _eliminate(frame, a, k, k)

    return a.value, order.value, taus.value


def multiply_by_q(
    reflectors: jax.Array, taus: jax.Array, other: jax.Array, *, adjoint: bool = False, left: bool = True
) -> jax.Array:
    """Multiply `other` by the product of the reflectors, or by its adjoint, from either side."""
    frame = Frame()
    v, tau, product = frame.variable(reflectors), frame.variable(taus), frame.variable(other)
    target = product if left else Transposed(product, conjugate=True)
    adjoint ^= not left

    @frame.loop(0, len(taus), reverse=not adjoint)
    def _(k: Scalar) -> None:
        _reflect(frame, v, k, k, tau[k].conj() if adjoint else tau[k], target, 0)

    return product.value


def form_q(reflectors: jax.Array, taus: jax.Array, columns: int, shift: int = 0) -> jax.Array:
    """The first columns of the product of the reflectors, which start `shift` rows below the diagonal."""
    frame = Frame()
    v, tau = frame.variable(reflectors), frame.variable(taus)
    q = frame.variable(jnp.eye(len(reflectors), columns, dtype=reflectors.dtype))

    @frame.loop(0, len(taus), reverse=True)
    def _(k: Scalar) -> None:
        _reflect(frame, v, k + shift, k, tau[k], q, k + shift)

    return q.value


def hessenberg(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Reduce by similarity to zeros below the first subdiagonal. Return that above the reflectors, and their taus."""
    frame, order = Frame(), len(matrix)
    a, taus = frame.variable(matrix), frame.variable(np.zeros(order - 1), matrix.dtype)

    @frame.loop(0, order - 1)
    def _(k: Scalar) -> None:
        taus[k] = tau = _eliminate(frame, a, k + 1, k)
        _reflect(frame, a, k + 1, k, tau.conj(), Transposed(a, conjugate=True), 0)

    return a.value, taus.value


def tridiagonal(matrix: jax.Array, lower: bool) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    """Reduce the Hermitian matrix of which one triangle is given. Return reflectors, both diagonals and taus."""
    if not lower:
        reflectors, diagonal, beside, taus = tridiagonal(matrix[::-1, ::-1], lower=True)
        return reflectors[::-1, ::-1], diagonal[::-1], beside[::-1], taus[::-1]
    row, column = jnp.indices(matrix.shape, np.int32)
    mirrored = choose(row == column, matrix.real, matrix.T.conj())
    reduced, taus = hessenberg(choose(row > column, matrix, mirrored))
    return choose(row >= column, reduced, matrix), diagonal_of(reduced).real, diagonal_of(reduced, -1).real, taus


def bidiagonal(matrix: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Reduce a tall matrix to a real upper bidiagonal one. Return it among the reflectors, and both sides' taus."""
    frame, columns = Frame(), matrix.shape[1]
    a = frame.variable(matrix)
    left, right = (frame.variable(np.zeros(count), matrix.dtype) for count in (columns, columns - 1))

    def eliminate_row(taus: Variable, k: Scalar) -> None:
        taus[k] = _eliminate(frame, Transposed(a, conjugate=True), k + 1, k)

    @frame.loop(0, columns)
    def _(k: Scalar) -> None:
        left[k] = _eliminate(frame, a, k, k)
        frame.when(k < columns - 1)(lambda: eliminate_row(right, k))

    return a.value, left.value, right.value


def diagonal_of(matrix: jax.Array, offset: int = 0) -> jax.Array:
    """A diagonal of a matrix that is not wide, as a strided slice rather than a gather."""
    columns = matrix.shape[1]
    start = offset if offset >= 0 else -offset * columns
    return matrix.reshape(-1)[start :: columns + 1][: columns - abs(offset)]
