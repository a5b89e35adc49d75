"""The singular value decomposition, by bidiagonal reduction and the QR sweeps of Demmel and Kahan.

The choices of path, direction, shift and rotation are LAPACK's, so that the vectors get the same signs.
"""

import jax
import jax.numpy as jnp
from jax import lax

from barejax.graph.expansions.frame import Frame, Scalar
from barejax.graph.expansions.householder import bidiagonal, diagonal_of, form_q, multiply_by_q, qr
from barejax.graph.expansions.rotations import Rotation, givens, link, normalised, rotate_columns, sort_with_columns
from barejax.graph.expansions.scalars import choose, hypot, roundoff, times_real, with_sign_of

SWEEPS_PER_VALUE = 40


def svd(matrix: jax.Array, vectors: bool, full: bool) -> tuple[jax.Array, list[jax.Array], jax.Array]:
    """Return the singular values, U and V^H if they are wanted, and 1 on failure."""
    scaled, scale, finite = normalised(matrix)
    wide = matrix.shape[0] < matrix.shape[1]
    turn = -1 if wide else 1
    tall = scaled.T.conj() if wide else scaled
    rows, order = tall.shape
    columns = rows if full else order
    if rows > order and rows >= order * 11 // 6:
        # Far from square, it is cheaper to decompose the triangle of a QR factorisation.
        reflectors, _, taus = qr(tall)
        triangle = jnp.triu(reflectors[:order])
        values, sides, failed = _decompose(triangle.T.conj() if wide else triangle, order * vectors, False, finite)
        if vectors:
            inner, short = sides[::turn]
            padded = lax.dynamic_update_slice(jnp.eye(rows, columns, dtype=inner.dtype), inner, (0, 0))
            sides = [multiply_by_q(reflectors, taus, padded), short][::turn]
    else:
        values, sides, failed = _decompose(tall, columns * vectors, wide, finite)
    return values * scale, [sides[0], sides[1].T.conj()] if vectors else [], failed.astype(jnp.int32)


def _decompose(
    tall: jax.Array, columns: int, adjoint: bool, finite: jax.Array
) -> tuple[jax.Array, list[jax.Array], jax.Array]:
    """The values, U and V of a tall matrix or of its adjoint, with that many columns in the longer of the two."""
    order = tall.shape[1]
    reduced, left_taus, right_taus = bidiagonal(tall)
    sides = []
    if columns:
        sides = [form_q(reduced, left_taus, columns), form_q(reduced[:order].T.conj(), right_taus, order, shift=1)]
    problem = _Bidiagonal(diagonal_of(reduced).real, diagonal_of(reduced, 1).real, sides[:: -1 if adjoint else 1])
    failed = ~finite
    if order > 1:
        if adjoint:
            problem.make_upper()
        failed = problem.iterate(finite)
    problem.make_positive_and_sort()
    return problem.d.value, [side.value for side in problem.sides], failed


class _Bidiagonal:
    """A bidiagonal matrix on its way to being diagonal, with the U and V that collect the rotations."""

    def __init__(self, diagonal: jax.Array, beside: jax.Array, sides: list[jax.Array]) -> None:
        self.frame, self.order = Frame(), len(diagonal)
        self.d, self.e = self.frame.variable(diagonal), self.frame.variable(beside)
        self.sides = [self.frame.variable(side) for side in sides]
        self.roundoff = roundoff(diagonal.dtype)
        self.tolerance = max(10, min(100, self.roundoff**-0.125)) * self.roundoff

    def make_upper(self) -> None:
        d, e = self.d, self.e

        @self.frame.loop(0, self.order - 1)
        def _(i: Scalar) -> None:
            cosine, sine, d[i] = givens(d[i], e[i])
            e[i], d[i + 1] = sine * d[i + 1], cosine * d[i + 1]
            if self.sides:
                rotate_columns(self.frame, self.sides[0], i, i + 1, (cosine, sine))

    def make_positive_and_sort(self) -> None:
        if self.sides:
            # LAPACK gives the sign to V, except where there is only one value.
            side = self.sides[self.order > 1]
            signs = with_sign_of(jnp.ones_like(self.d.value), self.d.value)
            side.value = times_real(side.value, jnp.pad(signs, (0, side.shape[1] - self.order), constant_values=1))
        self.d.value = abs(self.d.value)
        sort_with_columns(self.frame, self.d, self.sides, descending=True)

    def iterate(self, finite: jax.Array) -> jax.Array:
        """Sweep until the matrix is diagonal, and return whether that failed."""
        frame, d, e = self.frame, self.d, self.e
        smallest = self._smallest_value(0, self.order - 1, 1, deflate=False)[0] / self.order**0.5
        floor = jnp.maximum(self.tolerance * smallest, 6 * self.order**2 * jnp.finfo(d.dtype).tiny)
        budget, bottom = frame.index(choose(finite, SWEEPS_PER_VALUE * self.order, 0)), frame.index(self.order - 1)
        old_top, old_bottom, direction = frame.index(-1), frame.index(-1), frame.index(1)
        most_steps = (SWEEPS_PER_VALUE + 1) * self.order  # each makes a sweep or finishes a value

        @frame.repeat_while(lambda: (bottom.value > 0) & (budget.value > 0), most=most_steps)
        def _() -> None:
            last = bottom.value
            top, largest = frame.index(last), frame.variable(abs(d[last]))

            @frame.repeat_while(lambda: (top.value > 0) & (abs(e[top.value - 1]) > floor), most=self.order)
            def _() -> None:
                top.value -= 1
                largest.value = lax.max(largest.value, lax.max(abs(d[top.value]), abs(e[top.value])))

            first = top.value
            size = last - first + 1
            e[first - 1] = choose(first > 0, 0, e[first - 1])
            bottom.value -= choose(size > 2, 0, size)
            frame.when(size == 2)(lambda: self._solve_pair(first))

            @frame.when(size > 2)
            def _() -> None:
                # A new block is chased from its larger end to its smaller one.
                fresh = (first > old_bottom.value) | (last < old_top.value)
                step = choose(fresh, choose(abs(d[first]) >= abs(d[last]), jnp.int32(1), -1), direction.value)
                start, end = choose(step > 0, first, last), choose(step > 0, last, first)
                smallest, split = self._smallest_value(start, end, step, deflate=True)
                direction.value = step
                budget.value -= 1

                @frame.when(~split)
                def _() -> None:
                    old_top.value, old_bottom.value = first, last
                    shift = _pair_values(d[end - step], e[link(end - step, step)], d[end])[1]
                    # A shift would spoil the relative accuracy of a value that is far below the others.
                    graded = self.order * self.tolerance * smallest <= self.roundoff * largest.value
                    unshifted = graded | ((shift / d[start]) ** 2 < self.roundoff)
                    frame.when(unshifted)(lambda: self._unshifted_sweep(start, end, step))
                    frame.when(~unshifted)(lambda: self._shifted_sweep(start, end, step, shift))

        return ~finite | (bottom.value > 0)

    def _smallest_value(self, start: Scalar, end: Scalar, step: Scalar, deflate: bool) -> tuple[jax.Array, jax.Array]:
        """Estimate a block's smallest singular value. If asked, clear one negligible entry and say so."""
        frame, d, e = self.frame, self.d, self.e
        estimate, smallest = frame.variable(abs(d[start])), frame.variable(abs(d[start]))
        tail = link(end - step, step)
        negligible = frame.index(choose(abs(e[tail]) <= self.tolerance * abs(d[end]), tail, jnp.int32(-1)))

        @frame.loop(0, (end - start) * step, limit=self.order - 1)
        def _(count: Scalar) -> None:
            i = start + count * step
            entry, before = abs(e[link(i, step)]), estimate.value
            found = (negligible.value < 0) & (entry <= self.tolerance * before)
            negligible.value = choose(found, link(i, step), negligible.value)
            estimate.value = choose(before == 0, 0, abs(d[i + step]) * (before / (before + entry)))
            smallest.value = lax.min(smallest.value, estimate.value)

        if deflate:
            e[negligible.value] = choose(negligible.value >= 0, 0, e[negligible.value])
        return smallest.value, negligible.value >= 0

    def _rotate(self, i: Scalar, step: Scalar, left: Rotation, right: Rotation) -> None:
        """Collect two rotations. An upward sweep works on the transpose, so U and V change places."""
        for side, (down, up) in zip(self.sides, [(left, right), (right, left)]):
            rotation = choose(step > 0, down[0], up[0]), choose(step > 0, down[1], up[1])
            rotate_columns(self.frame, side, i, i + step, rotation)

    def _unshifted_sweep(self, start: Scalar, end: Scalar, step: Scalar) -> None:
        frame, d, e = self.frame, self.d, self.e
        right_cosine, left_cosine, left_sine = (frame.variable(value, d.dtype) for value in (1, 1, 0))

        @frame.loop(0, (end - start) * step, limit=self.order - 1)
        def _(count: Scalar) -> None:
            i = start + count * step
            right_cosine.value, right_sine, length = givens(d[i] * right_cosine.value, e[link(i, step)])
            previous = link(i - step, step)
            e[previous] = choose(count > 0, left_sine.value * length, e[previous])
            left_cosine.value, left_sine.value, d[i] = givens(left_cosine.value * length, d[i + step] * right_sine)
            self._rotate(i, step, (left_cosine.value, left_sine.value), (right_cosine.value, right_sine))

        rest = d[end] * right_cosine.value
        d[end], e[link(end - step, step)] = rest * left_cosine.value, rest * left_sine.value

    def _shifted_sweep(self, start: Scalar, end: Scalar, step: Scalar, shift: jax.Array) -> None:
        frame, d, e = self.frame, self.d, self.e
        lead = frame.variable((abs(d[start]) - shift) * (jnp.sign(d[start]) + shift / d[start]))
        bulge = frame.variable(e[link(start, step)])

        @frame.loop(0, (end - start) * step, limit=self.order - 1)
        def _(count: Scalar) -> None:
            i = start + count * step
            previous, here, following = link(i - step, step), link(i, step), link(i + step, step)
            cosine, sine, length = givens(lead.value, bulge.value)
            e[previous] = choose(count > 0, length, e[previous])
            above, corner = cosine * e[here] - sine * d[i], cosine * d[i + step]
            c, s, d[i] = givens(cosine * d[i] + sine * e[here], sine * d[i + step])
            lead.value, d[i + step] = c * above + s * corner, c * corner - s * above
            bulge.value = s * e[following]
            e[following] *= choose(i + step != end, c, 1)
            self._rotate(i, step, (c, s), (cosine, sine))

        e[link(end - step, step)] = lead.value

    def _solve_pair(self, i: Scalar) -> None:
        f, g, h = self.d[i], self.e[i], self.d[i + 1]
        larger, smaller = _pair_values(f, g, h)
        left, right = _pair_rotations(f, g, h)
        larger = with_sign_of(larger, left[0] * (f * right[0] + g * right[1]) + left[1] * h * right[1])
        self.d[i], self.d[i + 1], self.e[i] = larger, with_sign_of(smaller, larger * f * h), 0
        self._rotate(i, jnp.int32(1), left, right)


def _pair_values(f: jax.Array, g: jax.Array, h: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The singular values of [[f, g], [0, h]], where g is not 0."""
    larger = (hypot(abs(f) + abs(h), g) + hypot(abs(f) - abs(h), g)) / 2
    return larger, abs(f) / larger * abs(h)


def _pair_rotations(f: jax.Array, g: jax.Array, h: jax.Array) -> tuple[Rotation, Rotation]:
    """The left and right rotations that make [[f, g], [0, h]] diagonal, where g is not 0."""
    swap = abs(h) > abs(f)
    f, h = choose(swap, h, f), choose(swap, f, h)
    gap, slope = (abs(f) - abs(h)) / abs(f), g / f
    outer, inner = hypot(2 - gap, slope), hypot(gap, slope)
    growth = (outer + inner) / 2
    tangent = (slope / (outer + 2 - gap) + slope / (inner + gap)) * (1 + growth) / 2
    length = hypot(tangent, jnp.ones_like(tangent))
    cosine, sine = 1 / length, tangent / length
    dominant = abs(f) < roundoff(f.dtype) * abs(g)
    right = choose(dominant, f / g, cosine), choose(dominant, 1, sine)
    left = choose(dominant, 1, (cosine + sine * slope) / growth), choose(dominant, h / g, h / f * sine / growth)
    return (
        (choose(swap, right[1], left[0]), choose(swap, right[0], left[1])),
        (choose(swap, left[1], right[0]), choose(swap, left[0], right[1])),
    )
