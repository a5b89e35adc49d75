"""Look through, rewrite and evaluate jaxprs. Each transformation of a JAX function starts from these."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Primitive

from barejax.locations import Location, first_of_user, is_users
from barejax.support.jax_internals import bind as bind
from barejax.support.jax_internals import closed_call_p, jaxprs_in_params

# The primitives that only call another function, and the parameter that holds it.
CALLS = {
    **dict.fromkeys(("jit", "remat2", "checkpoint"), "jaxpr"),
    **dict.fromkeys(("closed_call", "eval_jaxpr", "core_call", "custom_jvp_call", "custom_vjp_call"), "call_jaxpr"),
}

_Held = TypeVar("_Held")  # a jaxpr, or a parameter of an equation, which may hold some


def equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    """At every depth."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def has_64_bits(jaxpr: Jaxpr) -> bool:
    variables = [*jaxpr.invars, *(x for equation in equations(jaxpr) for x in equation.outvars)]
    return any(str(getattr(x.aval, "dtype", "")) in ("int64", "uint64", "float64", "complex128") for x in variables)


def rewritten(value: _Held, rule: Callable[[JaxprEqn], ClosedJaxpr | None]) -> _Held:
    """Replace each equation for which `rule` gives a jaxpr by a call of that, from the inside out."""
    if type(value) is tuple:
        return tuple(rewritten(item, rule) for item in value)  # type: ignore[attr-defined, return-value]
    if isinstance(value, ClosedJaxpr) and ClosedJaxpr is not Jaxpr:  # newer releases have one class for both
        return value.replace(jaxpr=rewritten(value.jaxpr, rule))
    if not isinstance(value, Jaxpr):
        return value
    result = []
    for equation in value.eqns:
        equation = equation.replace(params={key: rewritten(item, rule) for key, item in equation.params.items()})
        if (replacement := rule(equation)) is not None:
            equation = equation.replace(primitive=closed_call_p, params={"call_jaxpr": replacement})
        result.append(equation)
    return value.replace(eqns=result)


def users_line(traceback: object) -> Location | None:
    """Of an equation's `source_info.traceback`."""
    return first_of_user((frame.file_name, frame.line_num) for frame in getattr(traceback, "frames", ()))


def calls_a_library(equation: JaxprEqn) -> bool:
    if equation.primitive.name not in CALLS:
        return False
    function = equation.params[CALLS[equation.primitive.name]]
    file = getattr(function, "jaxpr", function).debug_info.func_filename
    return not (file and is_users(file))


def row_by_row(primitive: Primitive) -> Callable[..., tuple[list[Array], Any]]:
    """A batching rule that calls the primitive once for each row."""

    def rule(
        operands: Sequence[Array], axes: Sequence[int | None], **parameters: object
    ) -> tuple[list[Array], list[int]]:
        rows = {i: jnp.moveaxis(x, axis, 0) for i, (x, axis) in enumerate(zip(operands, axes)) if axis is not None}
        results = lax.map(
            lambda row: primitive.bind(*(row.get(i, x) for i, x in enumerate(operands)), **parameters), rows
        )
        return results, [0] * len(results)

    return rule
