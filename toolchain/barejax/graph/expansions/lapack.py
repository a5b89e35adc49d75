"""The LAPACK custom calls that JAX emits for a CPU, and StableHLO's own linear algebra, mapped to their algorithms."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from barejax.errors import CompileError
from barejax.graph.expansions import elimination, householder
from barejax.graph.expansions.eig import eig, schur_form
from barejax.graph.expansions.eigh import eigh
from barejax.graph.expansions.frame import batched
from barejax.graph.expansions.operation import Expansion, Operation, Rule
from barejax.graph.expansions.svd import svd

Attributes = Mapping[str, Any]
Routine = Callable[..., Sequence[Any]]
"""From an operation's attributes and one matrix of each operand to its results. None stands for one that is not set."""


def _is(attributes: Attributes, name: str, letter: str) -> bool:
    return bool(attributes[name] == ord(letter))


def _trsm(attributes: Attributes, a: jax.Array, b: jax.Array, alpha: jax.Array | None = None) -> list[jax.Array]:
    solution = elimination.solve_triangular(
        a,
        b if alpha is None else alpha * b,
        left_side=_is(attributes, "side", "L"),
        lower=_is(attributes, "uplo", "L"),
        transpose=not _is(attributes, "trans_x", "N"),
        conjugate=_is(attributes, "trans_x", "C"),
        unit=_is(attributes, "diag", "U"),
    )
    return [solution]


def _gesdd(attributes: Attributes, a: jax.Array) -> list[Any]:
    values, vectors, info = svd(a, vectors=not _is(attributes, "mode", "N"), full=_is(attributes, "mode", "A"))
    return [None, values, *vectors, info] if vectors else [None, values, None, None, info]


def _parts(values: jax.Array, like: jax.Array) -> list[jax.Array]:
    """Eigenvalues as LAPACK returns them: for a real matrix, in two real arrays."""
    return [values] if jnp.iscomplexobj(like) else [values.real, values.imag]


def _geev(attributes: Attributes, a: jax.Array) -> list[Any]:
    values, *rest = eig(a, left=_is(attributes, "compute_left", "V"), right=_is(attributes, "compute_right", "V"))
    return [*_parts(values, a), *rest]


def _gees(attributes: Attributes, a: jax.Array) -> list[Any]:
    triangle, vectors, values, info = schur_form(a)
    return [triangle, vectors, *_parts(values, a), None, info]


def _ormqr(attributes: Attributes, a: jax.Array, taus: jax.Array, other: jax.Array) -> list[jax.Array]:
    adjoint, left = bool(attributes["transpose"]), bool(attributes["left"])
    return [householder.multiply_by_q(a, taus, other, adjoint=adjoint, left=left)]


def _widened(array: jax.Array) -> jax.Array:
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


def _triangular_solve(attributes: Attributes, a: jax.Array, b: jax.Array) -> list[jax.Array]:
    solution = elimination.solve_triangular(
        _widened(a),
        _widened(b),
        left_side=bool(attributes["left_side"]),
        lower=bool(attributes["lower"]),
        transpose=attributes["transpose_a"] != "NO_TRANSPOSE",
        conjugate=attributes["transpose_a"] == "ADJOINT",
        unit=bool(attributes["unit_diagonal"]),
    )
    return [solution.astype(b.dtype)]


def _cholesky(attributes: Attributes, a: jax.Array) -> list[jax.Array]:
    lower = bool(attributes.get("lower", False))
    factor, info = elimination.cholesky(_widened(a), lower)
    return [(jnp.tril if lower else jnp.triu)(jnp.where(info == 0, factor, jnp.nan)).astype(a.dtype)]


_ROUTINES: dict[str, Routine] = {
    "getrf": lambda _, a: elimination.lu(a),
    "potrf": lambda attributes, a: elimination.cholesky(a, _is(attributes, "uplo", "L")),
    "trsm": _trsm,
    "gtsv": lambda _, *operands: elimination.solve_tridiagonal(*operands),
    "geqrf": lambda _, a: householder.qr(a)[::2],
    "geqp3": lambda _, a, free_columns: householder.qr(a, pivoting=True),
    "orgqr ungqr": lambda _, a, taus: [householder.form_q(a, taus, a.shape[1])],
    "ormqr unmqr": _ormqr,
    "gehrd": lambda _, a: [*householder.hessenberg(a), None],
    "sytrd hetrd": lambda attributes, a: [*householder.tridiagonal(a, _is(attributes, "uplo", "L")), None],
    "syevd heevd": lambda attributes, a: eigh(a, _is(attributes, "uplo", "L")),
    "gesdd gesvd": _gesdd,
    "geev": _geev,
    "gees": _gees,
}


def _rule(routine: Routine) -> Rule:
    def expand(operation: Operation) -> Expansion:
        # The matrix is the operand of the highest rank. Only the scale factor of older triangular solves has no batch.
        batch = max((operand.shape for operand in operation.operands), key=len)[:-2]
        shapes = [(result.shape[len(batch) :], result.dtype) for result in operation.results]

        def single(*operands: jax.Array) -> list[jax.Array]:
            empty = any(x.size == 0 and x.ndim == 2 for x in operands)
            results = [None] * len(shapes) if empty else routine(operation.attributes, *operands)
            return [jnp.zeros(*shape) if x is None else x for x, shape in zip(results, shapes, strict=True)]

        def checked(*operands: jax.Array) -> list[jax.Array]:
            # MLIR verifies nothing about a custom call, so this is the first that looks at its signature.
            problem = CompileError(f"{operation.name} has operands, results or attributes that do not fit that routine")
            try:
                results = batched(single, batch)(*(x if x.ndim else jnp.full(batch, x) for x in operands))
            except (IndexError, KeyError, TypeError, ValueError) as error:
                raise problem from error
            if [(x.shape, x.dtype) for x in results] != [(x.shape, x.dtype) for x in operation.results]:
                raise problem
            return results

        return checked

    return expand


RULES: dict[str, Rule] = {
    "stablehlo.cholesky": _rule(_cholesky),
    "stablehlo.triangular_solve": _rule(_triangular_solve),
} | {
    f"lapack_{letter}{name}_ffi": _rule(routine)
    for names, routine in _ROUTINES.items()
    for name in names.split()
    for letter in "sdcz"
}
