"""Look through, and rewrite, a jaxpr and those nested in it."""

from collections.abc import Callable, Iterator
from typing import Any

from jax._src.core import closed_call_p, jaxprs_in_params
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn


def equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def rewritten(value: Any, rule: Callable[[JaxprEqn], ClosedJaxpr | None]) -> Any:
    """Replace each equation for which `rule` gives a jaxpr by a call of that, from the inside out."""
    if type(value) is tuple:
        return tuple(rewritten(item, rule) for item in value)
    if isinstance(value, ClosedJaxpr):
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
