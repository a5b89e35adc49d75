"""Gaussian elimination: LU, Cholesky, and triangular and tridiagonal systems."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.graph.expansions.frame import Frame, Scalar, Transposed, swap_rows
from barejax.graph.expansions.scalars import choose, magnitude, squared, times_real

# Up to this order the loops would cost more than the arithmetic, and the whole matrix fits in registers.
UNROLLED_ORDER = 4


def lu(matrix: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Factor with partial pivoting. Return L and U in one matrix, the row swaps from 1, and the first zero pivot."""
    rows, columns = matrix.shape
    frame = Frame(unrolled=max(rows, columns) <= UNROLLED_ORDER)
    a, swaps, info = frame.variable(matrix), frame.index(np.zeros(min(rows, columns))), frame.index(0)

    @frame.loop(0, min(rows, columns))
    def _(k: Scalar) -> None:
        best, largest = frame.index(k), frame.variable(magnitude(a[k, k]))

        @frame.loop(k + 1, rows)
        def _(i: Scalar) -> None:
            size = magnitude(a[i, k])
            better = size > largest.value
            best.value, largest.value = choose(better, i, best.value), choose(better, size, largest.value)

        swaps[k] = best.value + 1
        if frame.unrolled:
            for i in range(k + 1, rows):
                frame.when(best.value == i)(lambda i=i: swap_rows(frame, a, k, i))  # type: ignore[misc]
        else:
            swap_rows(frame, a, k, best.value)
        singular = largest.value == 0
        info.value = choose(singular & (info.value == 0), k + 1, info.value)
        pivot = a[k, k]
        inverse = choose(singular, 0, 1 / pivot)

        @frame.loop(k + 1, rows)
        def _(i: Scalar) -> None:
            # The factor of a repeated row is exactly 1, so that its determinant is 0.
            a[i, k] = factor = choose((a[i, k] == pivot) & ~singular, 1, a[i, k] * inverse)

            @frame.loop(k + 1, columns)
            def _(j: Scalar) -> None:
                a[i, j] -= factor * a[k, j]

    return a.value, swaps.value, info.value


def cholesky(matrix: jax.Array, lower: bool) -> tuple[jax.Array, jax.Array]:
    """Factor one triangle in place. Also return the order of the first minor that is not positive, or 0."""
    order = len(matrix)
    frame = Frame(unrolled=order <= UNROLLED_ORDER)
    stored, info = frame.variable(matrix), frame.index(0)
    a = stored if lower else Transposed(stored)

    @frame.loop(0, order)
    def _(j: Scalar) -> None:
        square = frame.fold(0, j, a[j, j].real, lambda rest, k: rest - squared(a[j, k]))
        info.value = choose(~(square > 0) & (info.value == 0), j + 1, info.value)
        a[j, j] = root = lax.sqrt(square)
        inverse = 1 / root

        @frame.loop(j + 1, order)
        def _(i: Scalar) -> None:
            a[i, j] = times_real(frame.fold(0, j, a[i, j], lambda rest, k: rest - a[i, k] * a[j, k].conj()), inverse)

    return stored.value, info.value


def solve_triangular(
    matrix: jax.Array, right: jax.Array, *, left_side: bool, lower: bool, transpose: bool, conjugate: bool, unit: bool
) -> jax.Array:
    """Solve op(matrix) x = right, or x op(matrix) = right."""
    # Transposing both sides turns the second form into the first.
    transpose ^= not left_side
    forward = lower != transpose
    matrix = matrix.conj() if conjugate else matrix
    if len(matrix) <= UNROLLED_ORDER:
        solution = _substitute_rows(matrix.T if transpose else matrix, right if left_side else right.T, forward, unit)
        return solution if left_side else solution.T

    order, frame = len(matrix), Frame()
    triangle, stored = frame.variable(matrix), frame.variable(right)
    a = Transposed(triangle) if transpose else triangle
    x = stored if left_side else Transposed(stored)

    @frame.loop(0, order, reverse=not forward)
    def _(i: Scalar) -> None:
        start, stop = (0, i) if forward else (i + 1, order)

        @frame.loop(0, x.shape[1])
        def _(column: Scalar) -> None:
            rest = frame.fold(start, stop, x[i, column], lambda rest, j: rest - a[i, j] * x[j, column])
            x[i, column] = rest if unit else rest / a[i, i]

    return stored.value


def _substitute_rows(a: jax.Array, right: jax.Array, forward: bool, unit: bool) -> jax.Array:
    solved: dict[int, jax.Array] = {}
    for i in range(len(a))[:: 1 if forward else -1]:
        row = right[i]
        for j, known in solved.items():
            row -= a[i, j] * known
        if not unit:
            row = row / a[i, i] if row.size == 1 else row * (1 / a[i, i])
        solved[i] = row
    return jnp.stack([solved[i] for i in range(len(a))])


def solve_tridiagonal(below: jax.Array, diagonal: jax.Array, above: jax.Array, right: jax.Array) -> list[jax.Array]:
    """Solve with partial pivoting. Return the three diagonals of U, the solution, and the first zero pivot."""
    order, frame = len(diagonal), Frame()
    # Once it has been eliminated, each entry below the diagonal makes room for the fill-in of a row swap.
    fill, d, u, x = (frame.variable(array) for array in (below, diagonal, above, right))
    info = frame.index(0)
    u[order - 1] = 0

    @frame.loop(0, order - 1)
    def _(i: Scalar) -> None:
        swap = magnitude(fill[i + 1]) > magnitude(d[i])

        def ordered(upper: Scalar, lower: Scalar) -> tuple[jax.Array, jax.Array]:
            return choose(swap, lower, upper), choose(swap, upper, lower)

        first, second, third = ordered(d[i], fill[i + 1]), ordered(u[i], d[i + 1]), ordered(0, u[i + 1])
        factor = first[1] / choose(first[0] == 0, 1, first[0])
        d[i], u[i], fill[i] = first[0], second[0], third[0]
        d[i + 1], u[i + 1] = second[1] - factor * second[0], third[1] - factor * third[0]

        @frame.loop(0, x.shape[1])
        def _(j: Scalar) -> None:
            kept, other = ordered(x[i, j], x[i + 1, j])
            x[i, j], x[i + 1, j] = kept, other - factor * kept

    fill[order - 1] = 0

    @frame.loop(0, x.shape[1])
    def _(j: Scalar) -> None:
        near, far = frame.variable(0, x.dtype), frame.variable(0, x.dtype)

        @frame.loop(0, order, reverse=True)
        def _(i: Scalar) -> None:
            info.value = choose(d[i] == 0, i + 1, info.value)
            x[i, j] = solved = (x[i, j] - u[i] * near.value - fill[i] * far.value) / d[i]
            near.value, far.value = solved, near.value

    return [fill.value, d.value, u.value, x.value, info.value]
