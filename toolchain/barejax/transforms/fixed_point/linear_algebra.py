"""Factorisations and solves of small real matrices, unrolled, so that each column has formats of its own."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import jaxpr_as_fun

from barejax.errors import CompileError
from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.inliner import Node, Replacement

LARGEST_ORDER = 16


def _lu(node: Node, matrix: Array) -> tuple[Array, Array, Array]:
    """With LAPACK's choice of pivots. Rows are exchanged by selection, as an index would cost their formats."""
    rows, order, pivots = list(matrix), list[fx.Data](np.arange(len(matrix), dtype=np.int32)), []
    for k in range(min(matrix.shape)):
        pivots.append(pivot := (jnp.argmax(abs(jnp.stack([row[k] for row in rows[k:]]))) + k).astype(np.int32))
        for items in (rows, order):
            first = items[k]
            for i in range(k + 1, len(rows)):
                items[k], items[i] = jnp.where(pivot == i, items[i], items[k]), jnp.where(pivot == i, first, items[i])
        for i in range(k + 1, len(rows)):
            factor = rows[i][k] / rows[k][k]
            rows[i] = jnp.concatenate([rows[i][:k], factor[None], rows[i][k + 1 :] - factor * rows[k][k + 1 :]])
    return jnp.stack(rows), jnp.stack(pivots), jnp.stack(order)


def _cholesky(node: Node, matrix: Array) -> Array:
    columns, rest = [], matrix
    for k in range(len(matrix)):
        root = jnp.sqrt(rest[0, 0])
        below = rest[1:, 0] / root
        columns.append(jnp.concatenate([jnp.zeros(k, matrix.dtype), root[None], below]))
        rest = rest[1:, 1:] - jnp.outer(below, below)
    return jnp.stack(columns, 1)


def _triangular_solve(node: Node, matrix: Array, right: Array) -> Array:
    params = node.params
    is_transposed = params["transpose_a"] == params["left_side"]
    matrix, right = matrix.T if is_transposed else matrix, right if params["left_side"] else right.T
    solved: dict[int, Array] = {}
    for i in range(len(matrix))[:: 1 if params["lower"] != is_transposed else -1]:
        rest = functools.reduce(jnp.subtract, [matrix[i, k] * row for k, row in solved.items()], right[i])
        solved[i] = rest if params["unit_diagonal"] else rest / matrix[i, i]
    return jnp.stack([solved[i] for i in range(len(matrix))], 0 if params["left_side"] else 1)


def _qr(node: Node, matrix: Array) -> tuple[Array, Array]:
    """By Householder's reflections, with LAPACK's signs."""
    (height, width), r = matrix.shape, matrix
    q = jnp.eye(height, dtype=matrix.dtype)
    for k in range(min(height - 1, width)):
        column = r[k:, k]
        length = jnp.sqrt(column @ column)
        is_reflected = (column[1:] != 0).any()
        diagonal = jnp.where(column[0] < 0, length, -length)
        v = jnp.concatenate([jnp.ones(1, matrix.dtype), column[1:] / (column[0] - diagonal)])
        w = jnp.where(is_reflected, (diagonal - column[0]) / diagonal * v, 0)
        r = r.at[k:].set(r[k:] - jnp.outer(w, v @ r[k:]))
        q = q.at[:, k:].set(q[:, k:] - jnp.outer(q[:, k:] @ v, w))
    kept = height if node.params["full_matrices"] else min(height, width)
    return q[:, :kept], jnp.triu(r)[:kept]


def _solve(node: Node, *operands: Array) -> list[Array]:
    """Without what its derivative would need."""
    lengths = node.params["const_lengths"]
    start = lengths.matvec + lengths.vecmat
    return jaxpr_as_fun(node.params["jaxprs"].solve)(
        *operands[start : start + lengths.solve], *operands[sum(lengths) :]
    )


_FACTORISATIONS: dict[str, Replacement] = {
    "cholesky": _cholesky,
    "lu": _lu,
    "qr": _qr,
    "triangular_solve": _triangular_solve,
}


def find_rewrite(node: Node) -> Replacement | None:
    if node.name == "custom_linear_solve":
        return functools.partial(_solve, node)
    if node.name not in _FACTORISATIONS or node.params.get("pivoting"):
        return None
    *batch, height, width = node.inputs[0].shape
    if max(height, width) > LARGEST_ORDER:
        raise CompileError(
            f"in fixed point, '{node.name}' takes matrices of up to {LARGEST_ORDER} rows and columns, "
            f"not {height} x {width}\n  try: leave out fixed_point to keep floating point",
            node.location,
        )
    function: Replacement = functools.partial(_FACTORISATIONS[node.name], node)
    for _ in batch:
        function = jax.vmap(function)
    return function
