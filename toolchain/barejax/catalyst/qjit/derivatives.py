"""Catalyst's derivative primitives, with their operands and results in its order."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from catalyst.jax_primitives import GradParams
from jax import Array
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.tree_util import PyTreeDef
from jax.typing import ArrayLike

from barejax import locations
from barejax.errors import CompileError
from barejax.frontends.python import calls, is_converting
from barejax.quantum.qnodes.execution.primitive import QPU_EFFECT
from barejax.transforms import gradients

_SMALLEST_QUANTUM_STEP = 1e-3


def make_jaxpr(
    function: Callable[..., object], debug_info: object = None
) -> Callable[..., tuple[ClosedJaxpr, None, PyTreeDef]]:
    def trace(*arguments: object, **options: object) -> tuple[ClosedJaxpr, None, PyTreeDef]:
        jaxpr, shapes = jax.make_jaxpr(lambda *a, **o: function(*a, **o), return_shape=True)(*arguments, **options)
        return jaxpr, None, jax.tree.structure(shapes)

    return trace


def _split(operands: Sequence[ArrayLike], jaxpr: ClosedJaxpr) -> tuple[list[Array], list[ArrayLike]]:
    count = len(jaxpr.in_avals)
    return [jnp.asarray(operand) for operand in operands[:count]], list(operands[count:])


def _values_and_jacobians(
    operands: Sequence[ArrayLike], jaxpr: ClosedJaxpr, how: GradParams
) -> tuple[list[Array], list[Array]]:
    arguments, _ = _split(operands, jaxpr)
    # A QPU's angles and results are float32, whose rounding swamps a small step. Parameter shift gives its limit.
    if how.method != "fd" or QPU_EFFECT in jaxpr.effects and how.h < _SMALLEST_QUANTUM_STEP:
        return gradients.jacobians(jaxpr, arguments, how.expanded_argnums)
    for position in how.expanded_argnums:
        if how.h < 16 * jnp.finfo(dtype := arguments[position].dtype).eps:
            raise CompileError(
                f"finite differences with h={how.h:g} are rounding error in {dtype}\n  try: h=1e-3, or method='auto'",
                locations.here(),
            )
    return gradients.finite_differences(jaxpr, arguments, how.expanded_argnums, how.h)


def jacobians(*operands: ArrayLike, jaxpr: ClosedJaxpr, fn: object, grad_params: GradParams) -> list[Array]:
    return _values_and_jacobians(operands, jaxpr, grad_params)[1]


def values_and_gradients(*operands: ArrayLike, jaxpr: ClosedJaxpr, fn: object, grad_params: GradParams) -> list[Array]:
    values, derivatives = _values_and_jacobians(operands, jaxpr, grad_params)
    return values + derivatives


def values_and_cotangents(
    *operands: ArrayLike, jaxpr: ClosedJaxpr, fn: object, grad_params: GradParams
) -> Sequence[ArrayLike]:
    arguments, cotangents = _split(operands, jaxpr)
    moving = grad_params.expanded_argnums
    if grad_params.method != "fd":
        values, pulled = gradients.pull_back(jaxpr, arguments, moving, cotangents)
        return values + pulled
    values, blocks = _values_and_jacobians(operands, jaxpr, grad_params)
    return values + [
        sum(jnp.tensordot(c, block, jnp.ndim(c)) for c, block in zip(cotangents, blocks[column :: len(moving)]))
        for column in range(len(moving))
    ]


def values_and_tangents(
    *operands: ArrayLike, jaxpr: ClosedJaxpr, fn: object, grad_params: GradParams
) -> Sequence[ArrayLike]:
    arguments, tangents = _split(operands, jaxpr)
    moving = grad_params.expanded_argnums
    if grad_params.method != "fd":
        function = gradients.partial(jaxpr_as_fun(jaxpr), arguments, moving)
        values, pushed = jax.jvp(function, [arguments[position] for position in moving], tangents)
        return [*values, *pushed]
    values, blocks = _values_and_jacobians(operands, jaxpr, grad_params)
    return values + [
        sum(jnp.tensordot(block, t, jnp.ndim(t)) for t, block in zip(tangents, blocks[row * len(moving) :]))
        for row in range(len(values))
    ]


def vjp_as_jax(function: Callable[..., object], *arguments: object) -> tuple[object, Callable[[object], object]]:
    """Outside `qjit`, `catalyst.vjp` follows `jax.vjp`: it differentiates every argument."""
    jaxpr, _, result_tree = make_jaxpr(calls.callable_converted(function) if is_converting() else function)(*arguments)
    leaves, tree = jax.tree.flatten(arguments)

    def pull(cotangents: object) -> object:
        _, pulled = gradients.pull_back(jaxpr, leaves, range(len(leaves)), jax.tree.leaves(cotangents))
        return jax.tree.unflatten(tree, pulled)

    return result_tree.unflatten(jaxpr_as_fun(jaxpr)(*leaves)), pull
