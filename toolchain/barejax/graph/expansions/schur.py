"""The Schur form of a general matrix, by Hessenberg reduction and Francis's QR sweeps.

A real matrix keeps each pair of complex eigenvalues in a 2 x 2 block with equal diagonal entries. The shifts are
LAPACK's, so that the eigenvalues come in the same order.
"""

import jax
import jax.numpy as jnp
from jax import lax

from barejax.graph.expansions.frame import Frame, Matrix, Scalar, Transposed
from barejax.graph.expansions.householder import diagonal_of, form_q, hessenberg
from barejax.graph.expansions.rotations import Rotation, rotate_columns
from barejax.graph.expansions.scalars import binade, choose, hypot, magnitude, squared, times_real, with_sign_of

SWEEPS_PER_VALUE = 100


def schur(matrix: jax.Array, finite: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """For a matrix with entries near 1, return T, the Z for which it is Z T Z^H, and whether that failed."""
    if len(matrix) == 1:
        return matrix, jnp.ones_like(matrix), ~finite
    reduced, taus = hessenberg(matrix)
    problem = _Hessenberg(jnp.triu(reduced, -1), form_q(reduced, taus, len(matrix), shift=1))
    failed = problem.iterate(finite)
    return problem.h.value, problem.z.value, failed


def eigenvalues(triangle: jax.Array) -> jax.Array:
    """Read them off a Schur form. Of a complex pair, the one above the real axis comes first."""
    if jnp.iscomplexobj(triangle):
        return diagonal_of(triangle)
    imag = lax.sqrt(abs(diagonal_of(triangle, 1))) * lax.sqrt(abs(diagonal_of(triangle, -1)))
    return lax.complex(diagonal_of(triangle), jnp.pad(imag, (0, 1)) - jnp.pad(imag, (1, 0)))


class _Hessenberg:
    def __init__(self, matrix: jax.Array, vectors: jax.Array) -> None:
        self.frame, self.order, self.is_real = Frame(), len(matrix), not jnp.iscomplexobj(matrix)
        self.h = self.frame.variable(matrix)
        self.z = self.frame.variable(vectors)

    def iterate(self, finite: jax.Array) -> jax.Array:
        frame, h = self.frame, self.h
        bottom, sweeps = frame.index(self.order - 1), frame.index(0)

        @frame.repeat_while(lambda: finite & (bottom.value > 0) & (sweeps.value < SWEEPS_PER_VALUE))
        def _() -> None:
            last, top = bottom.value, frame.index(bottom.value)

            @frame.repeat_while(lambda: (top.value > 0) & ~self._negligible(top.value))
            def _() -> None:
                top.value -= 1

            first = top.value
            h[first, first - 1] = choose(first > 0, 0, h[first, first - 1])
            size = last - first + 1
            done = size <= (2 if self.is_real else 1)
            bottom.value, sweeps.value = choose(done, first - 1, last), choose(done, 0, sweeps.value + 1)
            frame.when(~done)(lambda: self._sweep(first, last, sweeps.value))
            if self.is_real:
                frame.when(size == 2)(lambda: self._standardise(first))

        return ~finite | (bottom.value > 0)

    def _negligible(self, k: Scalar) -> jax.Array:
        """The test of Ahues and Tisseur for the entry to the left of h[k, k]."""
        h, info = self.h, jnp.finfo(self.h.dtype)
        below, above, corner = magnitude(h[k, k - 1]), magnitude(h[k - 1, k]), magnitude(h[k, k])
        nearby = corner + magnitude(h[k - 1, k - 1])
        nearby = choose(nearby == 0, magnitude(h[k - 1, k - 2]) + magnitude(h[k + 1, k]), nearby)
        gap, floor = magnitude(h[k - 1, k - 1] - h[k, k]), info.tiny * self.order / info.eps
        harmless = below * above <= lax.max(floor * (corner + gap + above), info.eps * corner * gap)
        return (below <= floor) | (below <= info.eps * nearby) & harmless

    def _first_column(self, first: Scalar, last: Scalar, sweeps: Scalar) -> list[jax.Array]:
        """The direction of the first column of the shifted matrix."""
        h = self.h
        # Every tenth sweep takes an arbitrary shift, to break out of a cycle.
        stuck, at_bottom = lax.rem(sweeps, jnp.int32(10)) == 0, lax.rem(sweeps, jnp.int32(20)) == 0
        row = choose(at_bottom, last, first + 1)
        size = magnitude(h[row, row - 1])
        if self.is_real:
            row = choose(at_bottom, last - 1, first + 2)
            size += abs(h[row, row - 1])
        centre = choose(at_bottom, h[last, last], h[first, first]) + 0.75 * size
        a, d = choose(stuck, centre, h[last - 1, last - 1]), choose(stuck, centre, h[last, last])
        product = choose(stuck, -0.4375 * size * size * self.is_real, h[last - 1, last] * h[last, last - 1])
        half_gap = (a - d) * 0.5
        discriminant = half_gap * half_gap + product
        root = lax.sqrt(abs(discriminant) if self.is_real else discriminant)
        root = choose((root * half_gap.conj()).real < 0, -root, root)
        nearer = choose(half_gap + root == 0, d, d - product / (half_gap + root))
        head, below = h[first, first], h[first + 1, first]
        if not self.is_real:
            return [head - nearer, below]
        real, imag = choose(discriminant < 0, d + half_gap, nearer), choose(discriminant < 0, abs(root), 0)
        inverse = 1 / (abs(head - real) + imag + abs(below))
        below *= inverse
        return [
            below * h[first, first + 1] + (head - real) * ((head - real) * inverse) + imag * (imag * inverse),
            below * (head + h[first + 1, first + 1] - 2 * real),
            below * h[first + 2, first + 1],
        ]

    def _sweep(self, first: Scalar, last: Scalar, sweeps: Scalar) -> None:
        frame, h = self.frame, self.h
        start = self._first_column(first, last, sweeps)

        @frame.loop(first, last)
        def _(k: Scalar) -> None:
            column = [choose(k + n > last, 0, choose(k == first, x, h[k + n, k - 1])) for n, x in enumerate(start)]
            beta, tau, tail = _reflector(column)
            for n in reversed(range(len(start))):
                h[k + n, k - 1] = choose(k == first, h[k + n, k - 1], 0 if n else beta)
            self._reflect(Transposed(h, conjugate=True), k, tau, tail, (k, self.order))
            self._reflect(h, k, tau, tail, (0, lax.min(k + len(start), last) + 1))
            self._reflect(self.z, k, tau, tail, (0, self.order))

    def _reflect(self, a: Matrix, k: Scalar, tau: Scalar, tail: list[jax.Array], rows: tuple[Scalar, Scalar]) -> None:
        @self.frame.loop(*rows)
        def _(i: Scalar) -> None:
            weight = tau * sum((a[i, k + n] * v for n, v in enumerate(tail, 1)), a[i, k])
            a[i, k] -= weight
            for n, v in enumerate(tail, 1):
                a[i, k + n] -= weight * v.conj()

    def _rotate(self, k: Scalar, rotation: Rotation) -> None:
        for matrix in (Transposed(self.h), self.h, self.z):
            rotate_columns(self.frame, matrix, k, k + 1, rotation)

    def _standardise(self, k: Scalar) -> None:
        """Make a 2 x 2 block triangular if its eigenvalues are real, and its diagonal entries equal if not."""
        frame, h = self.frame, self.h

        def block() -> tuple[jax.Array, ...]:
            half_gap, b, c = (h[k, k] - h[k + 1, k + 1]) / 2, h[k, k + 1], h[k + 1, k]
            _, inverse = binade(abs(half_gap) + abs(b) + abs(c))
            half_gap, b, c = half_gap * inverse, b * inverse, c * inverse
            return half_gap, b, c, half_gap * half_gap + b * c

        half_gap, b, c, discriminant = block()

        @frame.when((discriminant < 4 * jnp.finfo(h.dtype).eps) & (half_gap != 0))
        def _() -> None:
            length = hypot(b + c, 2 * half_gap)
            cosine = lax.sqrt((1 + abs(b + c) / length) / 2)
            self._rotate(k, (cosine, choose(b + c < 0, half_gap, -half_gap) / (length * cosine)))
            h[k, k] = h[k + 1, k + 1] = (h[k, k] + h[k + 1, k + 1]) / 2

        half_gap, b, c, discriminant = block()

        @frame.when((discriminant >= 0) & (c != 0))
        def _() -> None:
            lead = half_gap + with_sign_of(lax.sqrt(discriminant), half_gap)
            self._rotate(k, (lead / hypot(lead, c), c / hypot(lead, c)))
            h[k + 1, k] = 0


def _reflector(column: list[jax.Array]) -> tuple[jax.Array, jax.Array, list[jax.Array]]:
    """For a short column, the value that its head takes, tau, and the reflector after its leading 1."""
    head, *rest = column
    rest_size = sum(magnitude(x) for x in rest)
    scale, inverse = binade(magnitude(head) + rest_size)
    beta = -with_sign_of(lax.sqrt(sum(squared(times_real(x, inverse)) for x in column)) * scale, head.real)
    needed = rest_size != 0
    tail = [x / choose(needed, head - beta, 1) for x in rest]
    return choose(needed, beta, head), choose(needed, times_real(beta - head, 1 / beta), 0), tail
