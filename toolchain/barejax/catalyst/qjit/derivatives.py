"""Catalyst's derivative primitives, with their operands and results in its order."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from barejax import locations
from barejax.errors import CompileError
from barejax.frontends.python import calls, is_converting
from barejax.quantum.qnodes.execution.primitive import QPU_EFFECT
from barejax.transforms import gradients

_SMALLEST_QUANTUM_STEP = 1e-3


def make_jaxpr(function: Callable[..., Any], debug_info: Any = None) -> Callable[..., Any]:
    def trace(*arguments: Any, **options: Any) -> tuple[ClosedJaxpr, None, Any]:
        jaxpr, shapes = jax.make_jaxpr(lambda *a, **o: function(*a, **o), return_shape=True)(*arguments, **options)
        return jaxpr, None, jax.tree.structure(shapes)

    return trace


def _split(operands: Sequence[Any], jaxpr: ClosedJaxpr) -> tuple[list[Any], list[Any]]:
    count = len(jaxpr.in_avals)
    return [jnp.asarray(operand) for operand in operands[:count]], list(operands[count:])


def _values_and_jacobians(operands: Sequence[Any], jaxpr: ClosedJaxpr, how: Any) -> tuple[list[Any], list[Any]]:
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


def jacobians(*operands: Any, jaxpr: ClosedJaxpr, fn: Any, grad_params: Any) -> list[Any]:
    return _values_and_jacobians(operands, jaxpr, grad_params)[1]


def values_and_gradients(*operands: Any, jaxpr: ClosedJaxpr, fn: Any, grad_params: Any) -> list[Any]:
    values, derivatives = _values_and_jacobians(operands, jaxpr, grad_params)
    return values + derivatives


def values_and_cotangents(*operands: Any, jaxpr: ClosedJaxpr, fn: Any, grad_params: Any) -> list[Any]:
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


def values_and_tangents(*operands: Any, jaxpr: ClosedJaxpr, fn: Any, grad_params: Any) -> list[Any]:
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


def vjp_as_jax(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Outside `qjit`, `catalyst.vjp` follows `jax.vjp`: it differentiates every argument."""
    jaxpr, _, result_tree = make_jaxpr(calls.callable_converted(function) if is_converting() else function)(*arguments)
    leaves, tree = jax.tree.flatten(arguments)

    def pull(cotangents: Any) -> Any:
        _, pulled = gradients.pull_back(jaxpr, leaves, range(len(leaves)), jax.tree.leaves(cotangents))
        return jax.tree.unflatten(tree, pulled)

    return result_tree.unflatten(jaxpr_as_fun(jaxpr)(*leaves)), pull
