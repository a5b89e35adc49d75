"""Factorisations and transforms. Vectors are compared as they are, so their signs must be LAPACK's."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import linalg

import barejax
from tests.graph.operations.cases import Case, Table, normal, positive_definite

C64 = np.complex64
SINGULAR = np.float32([[1, 2, 3], [4, 5, 7], [1, 2, 3]])
NEEDS_PIVOTS = np.float32(np.eye(6)[::-1] + 1e-9)


def awkward(order):
    """Matrices on which an iteration could stall, overflow or divide by zero."""
    eye, dense = np.eye(order), normal(order, order)
    graded = dense * np.logspace(0, -12, order)
    kinds = [0 * eye, eye, eye**0, np.roll(eye, 1, 0), eye + np.eye(order, k=1), graded, dense * 1e30, dense * 1e-30]
    return np.float32(kinds)


def residual(rebuild):
    """How far a decomposition is from its matrix, plus 1 so that the tolerance is absolute."""
    return lambda stack: lax.map(lambda a: 1 + jnp.abs(rebuild(a) - a).max() / (jnp.abs(a).max() + 1e-35), stack)


def from_svd(a):
    u, s, vh = jnp.linalg.svd(a)
    return u * s @ vh


def from_eigh(a):
    w, v = jnp.linalg.eigh(a)
    return v * w @ v.T


def from_schur(a):
    t, z = linalg.schur(a)
    return z @ t @ z.conj().T


def up_to_phase(a):
    values, left, right = lax.linalg.eig(a)
    return values, abs(left), abs(right), 1 + a @ right - right * values


def triangular_solves(a, b):
    flags = [{"lower": True}, {"transpose_a": True, "unit_diagonal": True}, {"transpose_a": True, "conjugate_a": True}]
    return [lax.linalg.triangular_solve(a, b if side else b.T, left_side=side, **f) for f in flags for side in (0, 1)]


ELIMINATION = {
    "solve_tiny": Case(jnp.linalg.solve, normal(3, 3), normal(3, 7), slack=5),
    "solve_pivots": Case(jnp.linalg.solve, NEEDS_PIVOTS, normal(6)),
    "inverse_batched": Case(jnp.linalg.inv, normal(2, 2, 7, 7), slack=20),
    "determinant": Case(lambda a: (jnp.linalg.det(a), jnp.linalg.slogdet(a)), normal(5, 5, dtype=C64)),
    "lu_wide": Case(lax.linalg.lu, normal(2, 4)),
    "lu_tall": Case(lax.linalg.lu, normal(9, 5)),
    "lu_singular": Case(lambda a: (lax.linalg.lu(a), lax.linalg.lu(0 * a)), SINGULAR),
    "cholesky": Case(jnp.linalg.cholesky, positive_definite(6, dtype=C64)),
    "cholesky_fails_alone": Case(jnp.linalg.cholesky, positive_definite(2, 3) * np.float32([1, -1])[:, None, None]),
    "triangular_tiny": Case(triangular_solves, positive_definite(2, dtype=C64), normal(2, 3, dtype=C64)),
    "triangular": Case(triangular_solves, positive_definite(5) / 4, normal(5, 2)),
    "triangular_half": Case(lax.linalg.triangular_solve, positive_definite(3).astype("f2"), normal(2, 3, dtype="f2")),
    "tridiagonal": Case(lax.linalg.tridiagonal_solve, *normal(3, 9), normal(9, 2), slack=10),
    "solve_gradient": Case(jax.grad(lambda a: jnp.linalg.solve(a, a[0] ** 2).sum()), positive_definite(5), slack=10),
    "empty": Case(lambda a: (jnp.linalg.inv(a), jnp.linalg.cholesky(a), jnp.linalg.qr(a)), normal(2, 0, 0)),
    "expm": Case(linalg.expm, normal(5, 5), slack=10),
}

ORTHOGONAL = {
    "qr": Case(partial(jnp.linalg.qr, mode="complete"), normal(2, 6, 4)),
    "qr_wide": Case(jnp.linalg.qr, normal(3, 5, dtype=C64)),
    "qr_pivoted": Case(partial(linalg.qr, pivoting=True), normal(5, 4)),
    "hessenberg": Case(partial(linalg.hessenberg, calc_q=True), normal(5, 5)),
    "tridiagonal": Case(partial(lax.linalg.tridiagonal, lower=False), positive_definite(4), slack=5),
    "eigh": Case(jnp.linalg.eigh, positive_definite(3, 6), slack=10),
    "eigh_upper": Case(partial(jnp.linalg.eigh, UPLO="U", symmetrize_input=False), normal(4, 4, dtype=C64), slack=10),
    "eigh_awkward": Case(residual(from_eigh), awkward(5) + awkward(5).swapaxes(1, 2)),
    "svd_wide": Case(jnp.linalg.svd, normal(3, 4, 5), slack=10),
    "svd_awkward": Case(residual(from_svd), awkward(5)),
    "least_squares": Case(jnp.linalg.lstsq, normal(12, 3), normal(12), slack=5),
    "not_finite": Case(lambda a: (jnp.linalg.svdvals(a), jnp.linalg.eigvalsh(a)), np.full((3, 3), np.nan, "f")),
    "one_by_one": Case(lambda a: (jnp.linalg.svd(a), jnp.linalg.eigh(a), jnp.linalg.eig(a)), np.float32([[-2]])),
    "eig": Case(up_to_phase, normal(5, 5), slack=10),
    "schur_awkward": Case(residual(from_schur), awkward(4)),
}

RARER = {
    "svd_complex": Case(partial(jnp.linalg.svd, full_matrices=False), normal(3, 8, dtype=C64), slack=10),
    "svd_of_a_row": Case(jnp.linalg.svd, normal(4, 1, 3)),
    "svd_large": Case(jnp.linalg.svdvals, normal(40, 30, dtype=np.float64)),
    "eigh_large": Case(jnp.linalg.eigvalsh, positive_definite(40, dtype=np.complex128)),
    "eig_complex": Case(partial(lax.linalg.eig), normal(4, 4, dtype=C64), slack=10),
    "roots": Case(partial(jnp.roots, strip_zeros=False), np.poly([1e3, 1, -0.5 + 0.1j, -0.5 - 0.1j, 1e-3]), slack=10),
    "square_root": Case(linalg.sqrtm, positive_definite(4), slack=10),
    "polar": Case(partial(linalg.polar, method="svd"), normal(4, 3), slack=10),
    "polynomial_fit": Case(partial(jnp.polyfit, deg=2), normal(9), normal(9, seed=1), slack=10),
}


def real_transforms(x):
    spectrum = jnp.fft.rfft(x)
    return spectrum, jnp.fft.irfft(spectrum * (1 + 1j), x.shape[-1])


FOURIER = {
    **{f"real_{size}": Case(real_transforms, normal(size)) for size in (1, 2, 17, 45, 64)},
    **{f"complex_{size}": Case(jnp.fft.fft, normal(size, dtype=C64)) for size in (1, 7, 23, 6 * 6 * 5 * 2)},
    "inverse_batched": Case(partial(jnp.fft.ifft, axis=0), normal(20, 3, dtype=C64)),
    "three_dimensions": Case(lambda x: (jnp.fft.rfftn(x), jnp.fft.irfftn(x + 1j * x[::-1])), normal(3, 4, 5)),
    "empty": Case(jnp.fft.rfft, normal(0, 8)),
    "gradient": Case(jax.grad(lambda x: jnp.abs(jnp.fft.rfft(x)).sum()), normal(10)),
    "nyquist_is_real": Case(lambda x: jnp.angle(jnp.fft.rfft(x)[::18]), np.float32([-2, 1] * 18)),
}

TABLES = {"elimination": Table(ELIMINATION), "orthogonal": Table(ORTHOGONAL), "fourier": Table(FOURIER)}
RARER_TABLE = Table(RARER, x64=True)


@pytest.mark.parametrize(("table", "name"), [(key, name) for key, table in TABLES.items() for name in table.cases])
def test_agrees_with_jit(table, name, target):
    TABLES[table].check(name, target)


@pytest.mark.sweep
@pytest.mark.parametrize("name", RARER)
def test_rarer_forms_agree_with_jit(name, target):
    RARER_TABLE.check(name, target)


@pytest.mark.sweep
@pytest.mark.parametrize("size", [*range(3, 35), 97, 121, 480, 1000, 1009, 2048, 4096])
def test_fft_of_any_length(size):
    cases = {"real": Case(real_transforms, normal(size)), "complex": Case(jnp.fft.ifft, normal(size, dtype=complex))}
    table = Table(cases, x64=True)
    for name in cases:
        table.check(name, "host")


def test_code_does_not_grow_with_the_matrix():
    def flash(order):
        program = barejax.compile(jnp.linalg.solve, normal(order, order), normal(order), target="cortex-m4f")
        return program.report.flash_bytes

    assert flash(60) < 1.5 * flash(12)
