"""A function's results and its vector-Jacobian product, as one primitive.

How it is differentiated is settled when it is lowered, since JAX caches traces across targets.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, JaxprEqn, Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir
from jax.typing import ArrayLike

from barejax.transforms import jaxprs
from barejax.transforms.arrays import Tensor
from barejax.transforms.gradients import checkpoints, settings
from barejax.transforms.jaxprs import row_by_row

source_info_util.register_exclusion(str(Path(__file__).parent))

Arrays = list[Array]
_Result = TypeVar("_Result")


def partial(
    function: Callable[..., _Result], arguments: Sequence[ArrayLike], moving: Sequence[int]
) -> Callable[..., _Result]:
    """`function` of the arguments at the positions `moving` alone."""

    def call(*changed: ArrayLike) -> _Result:
        replacements = dict(zip(moving, changed))
        return function(*(replacements.get(position, value) for position, value in enumerate(arguments)))

    return call


def pull_back(
    jaxpr: ClosedJaxpr, arguments: Sequence[Tensor], moving: Sequence[int], cotangents: Sequence[ArrayLike]
) -> tuple[Arrays, Arrays]:
    """The function's results, and the cotangents of the moving arguments."""
    distinct = tuple(dict.fromkeys(moving))
    if jaxpr.effects:
        settings.current().note(settings.JAX_RULES, "the function calls a QPU or has side effects")
        with jax.named_scope(settings.FALLBACK_SCOPE):
            results = _with_effects(jaxpr, arguments, distinct, cotangents)
    else:
        traced = {i: value for i, value in enumerate(jaxpr.consts) if isinstance(value, jax.core.Tracer)}

        def closed(*values: Array) -> Arrays:
            given = dict(zip(traced, values[len(arguments) :]))
            consts = [given.get(i, value) for i, value in enumerate(jaxpr.consts)]
            return jax.core.eval_jaxpr(inner.jaxpr, consts, *values[: len(arguments)])

        inner = jaxprs.rewritten(jaxpr, _early_exit)
        operands = [*arguments, *traced.values()]
        results = _pull_back_p.bind(*operands, *cotangents, jaxpr=jax.make_jaxpr(closed)(*operands), moving=distinct)
    values, pulled = results[: len(cotangents)], dict(zip(distinct, results[len(cotangents) :]))
    return list(values), [pulled[position] for position in moving]


def _early_exit(equation: JaxprEqn) -> ClosedJaxpr | None:
    """A Python `for` with a `break` has a derivative for `jax.grad` that runs the full count. We need none."""
    is_custom = equation.primitive.name == "custom_jvp_call"
    return (
        equation.params["call_jaxpr"]
        if is_custom and equation.params["call_jaxpr"].jaxpr.debug_info.func_name == "stopping_early"
        else None
    )


def _with_effects(
    jaxpr: ClosedJaxpr, arguments: Sequence[Tensor], moving: Sequence[int], cotangents: Sequence[ArrayLike]
) -> Arrays:
    """Iterations that measure a qubit or drive hardware cannot be run again, so a `while` is taken forwards."""
    function, point = partial(jaxpr_as_fun(jaxpr), arguments, moving), [arguments[position] for position in moving]
    if not any(equation.primitive is lax.while_p for equation in jaxprs.equations(jaxpr.jaxpr)):
        values, pull = jax.vjp(function, *point)
        return [*values, *pull(list(cotangents))]

    def weighted(*changed: Array) -> tuple[ArrayLike, Arrays]:
        values = function(*changed)
        return sum(jnp.vdot(cotangent, value) for cotangent, value in zip(cotangents, values)), values

    pulled, values = jax.jacfwd(weighted, tuple(range(len(point))), has_aux=True)(*point)
    return [*values, *(gradient.astype(jnp.result_type(value)) for gradient, value in zip(pulled, point))]


_pull_back_p = Primitive("pull_back")
_pull_back_p.multiple_results = True


def _by_jax(*operands: Array, jaxpr: ClosedJaxpr, moving: Sequence[int]) -> Arrays:
    arguments, cotangents = operands[: len(jaxpr.in_avals)], operands[len(jaxpr.in_avals) :]
    function = partial(jaxpr_as_fun(jaxprs.rewritten(jaxpr, checkpoints.taped)), arguments, moving)
    values, pull = jax.vjp(function, *(arguments[position] for position in moving))
    return [*values, *pull(list(cotangents))]


def _by_either(*operands: Array, jaxpr: ClosedJaxpr, moving: Sequence[int]) -> Sequence[Array]:
    context = settings.current()
    derivative = context.differentiate(jaxpr, moving)
    if callable(derivative):
        context.note("Enzyme", "Catalyst's functions use it where it can follow every step")
        return derivative(*operands)
    context.note(settings.JAX_RULES, derivative)
    with jax.named_scope(settings.FALLBACK_SCOPE):
        return _by_jax(*operands, jaxpr=jaxpr, moving=moving)


def _differentiate_again(
    primals: Sequence[Array], tangents: Sequence[Array | ad.Zero], **parameters: Any
) -> tuple[Arrays, Arrays]:
    return jax.jvp(lambda *values: _by_jax(*values, **parameters), primals, tuple(map(ad.instantiate_zeros, tangents)))


_pull_back_p.def_impl(_by_jax)
_pull_back_p.def_abstract_eval(lambda *_, jaxpr, moving: [*jaxpr.out_avals, *(jaxpr.in_avals[i] for i in moving)])
mlir.register_lowering(_pull_back_p, mlir.lower_fun(_by_either, multiple_results=True))
ad.primitive_jvps[_pull_back_p] = _differentiate_again
batching.primitive_batchers[_pull_back_p] = row_by_row(_pull_back_p)
