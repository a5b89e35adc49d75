"""Symbolic sizes, among all the values that converted code may hold."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeGuard

from jax import export

if TYPE_CHECKING:
    from barejax.support.jax_internals import DimensionExpression


def is_symbolic(thing: object) -> TypeGuard[DimensionExpression]:
    return export.is_symbolic_dim(thing)  # type: ignore[arg-type]  # JAX takes any object
