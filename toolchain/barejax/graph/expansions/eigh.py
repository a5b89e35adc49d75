"""Eigenvalues and eigenvectors of a Hermitian matrix, by tridiagonal reduction and implicit QL or QR sweeps.

The choices of direction, shift and rotation are LAPACK's, so that the eigenvectors get the same signs.
"""

import jax
import jax.numpy as jnp
from jax import lax

from barejax.graph.expansions.frame import Frame, Scalar, Variable
from barejax.graph.expansions.householder import form_q, tridiagonal
from barejax.graph.expansions.rotations import givens, link, normalised, rotate_columns, signed_hypot, sort_with_columns
from barejax.graph.expansions.scalars import choose, hypot, roundoff

SWEEPS_PER_VALUE = 30


def eigh(matrix: jax.Array, lower: bool) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Return the eigenvectors, the eigenvalues in ascending order, and 1 on failure."""
    order = len(matrix)
    if order == 1:
        return jnp.ones_like(matrix), matrix[0].real, jnp.int32(0)
    flip = (lambda x: x) if lower else jnp.flip
    scaled, scale, finite = normalised(jnp.tril(flip(matrix)))
    reflectors, diagonal, beside, taus = tridiagonal(scaled, lower=True)

    frame = Frame()
    d, e = frame.variable(flip(diagonal)), frame.variable(flip(beside))
    vectors = frame.variable(flip(form_q(reflectors, taus, order, shift=1)))
    budget, start = frame.index(choose(finite, SWEEPS_PER_VALUE * order, 0)), frame.index(0)
    most_steps = (SWEEPS_PER_VALUE + 1) * order  # each makes a sweep or finishes a value

    @frame.repeat_while(lambda: (start.value < order) & (budget.value > 0), most=order)
    def _() -> None:
        first = start.value
        last = _block_end(frame, d, e, first, order - 1, 1)
        start.value = last + 1
        # Values converge at the end of the block where the diagonal is smaller.
        upward = abs(d[last]) < abs(d[first])
        step, far = choose(upward, jnp.int32(-1), 1), choose(upward, first, last)
        near = frame.index(choose(upward, last, first))

        @frame.repeat_while(lambda: ((far - near.value) * step > 0) & (budget.value > 0), most=most_steps)
        def _() -> None:
            end = _block_end(frame, d, e, near.value, far, step)
            size = (end - near.value) * step + 1
            frame.when(size == 2)(lambda: _solve_pair(frame, d, e, vectors, lax.min(near.value, end)))
            frame.when(size > 2)(lambda: _sweep(frame, d, e, vectors, near.value, end, step))
            near.value += choose(size > 2, 0, size * step)
            budget.value -= size > 2

    sort_with_columns(frame, d, [vectors], descending=False)
    return vectors.value, d.value * scale, (budget.value <= 0).astype(jnp.int32)


def _block_end(frame: Frame, d: Variable, e: Variable, start: Scalar, limit: Scalar, step: Scalar) -> jax.Array:
    """Walk from `start` to the first negligible off-diagonal entry, and clear it."""
    end = frame.index(start)

    def coupled() -> jax.Array:
        i = end.value
        floor = roundoff(d.dtype) ** 2 * abs(d[i]) * abs(d[i + step]) + jnp.finfo(d.dtype).tiny
        return (i != limit) & (e[link(i, step)] ** 2 > floor)

    @frame.repeat_while(coupled, most=len(d.value))
    def _() -> None:
        end.value += step

    cut = link(end.value, step)
    e[cut] = choose(end.value != limit, 0, e[cut])
    return end.value


def _solve_pair(frame: Frame, d: Variable, e: Variable, vectors: Variable, i: Scalar) -> None:
    """Diagonalise a 2 x 2 block directly, with the eigenvalue of larger size first."""
    a, b, c = d[i], e[i], d[i + 1]
    total, gap = a + c, a - c
    spread = hypot(gap, 2 * b)
    larger = (total + choose(total < 0, -spread, spread)) / 2
    d[i], d[i + 1], e[i] = larger, choose(total == 0, -larger, a / larger * c - b / larger * b), 0
    x, y = -2 * b, gap + choose(gap < 0, -spread, spread)
    length = hypot(x, y)
    length = choose(choose(abs(y) > abs(x), y, x) < 0, -length, length)
    x, y = x / length, y / length
    turn = (total < 0) == (gap < 0)
    rotate_columns(frame, vectors, i, i + 1, (choose(turn, -y, x), choose(turn, x, y)))


def _sweep(frame: Frame, d: Variable, e: Variable, vectors: Variable, near: Scalar, far: Scalar, step: Scalar) -> None:
    """Chase the bulge of one Wilkinson shift from the far end of a block to the near one."""
    coupling = e[link(near, step)]
    ratio = (d[near + step] - d[near]) / (2 * coupling)
    lead = frame.variable(d[far] - d[near] + coupling / (ratio + signed_hypot(ratio, jnp.ones_like(ratio))))
    cosine, sine, moved = (frame.variable(value, d.dtype) for value in (1, 1, 0))

    @frame.loop(0, (far - near) * step, limit=len(d.value) - 1)
    def _(count: Scalar) -> None:
        behind = far - count * step
        i = behind - step
        entry = e[link(i, step)]
        kept = cosine.value * entry
        c, s, length = givens(lead.value, sine.value * entry)
        previous = link(behind, step)
        e[previous] = choose(count > 0, length, e[previous])
        rest = d[behind] - moved.value
        mixed = (d[i] - rest) * s + 2 * c * kept
        d[behind] = rest + s * mixed
        cosine.value, sine.value, moved.value, lead.value = c, s, s * mixed, c * mixed - kept
        rotate_columns(frame, vectors, behind, i, (c, s))

    d[near] -= moved.value
    e[link(near, step)] = lead.value
