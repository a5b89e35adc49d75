"""Enzyme differentiates code, and does not know what it stands for. This finds where that would differ from JAX."""

import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from barejax.transforms import jaxprs

FLOAT_TYPES = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}

# The primitives whose derivative is that of the code that computes them. Others carry a rule of their own, as
# `custom_vjp` and `stop_gradient` do, or are computed in a way that differentiates badly, as `logistic` and `eigh` are.
_DIFFERENTIABLE_AS_CODE = re.compile(
    r"abs|add|add_any|clamp|convert_element_type|copy|device_put|div|integer_pow|max|min|mul|neg|rem|select_n|sign|square|sub"
    r"|atan|atan2|cbrt|ceil|cos|erf|exp|expm1|floor|log|log1p|pow|round|rsqrt|sin|sqrt|tan|tanh"
    r"|broadcast_in_dim|concatenate|dynamic_(update_)?slice|gather|iota|pad|reshape|rev|scatter(-add)?|slice|sort|split"
    r"|squeeze|transpose|conv_general_dilated|cum(sum|prod)|dot_general|reduce_(window_)?(sum|prod|max|min)"
    r"|closed_call|cond|jit|scan|while"
)


def objection(jaxpr: ClosedJaxpr) -> str | None:
    """Why Enzyme is not to be given this function, if it is not."""
    edges: list[Any] = [*jaxpr.in_avals, *jaxpr.out_avals]
    kinds = list(edges)
    for equation in jaxprs.equations(jaxpr.jaxpr):
        name, results = equation.primitive.name, [variable.aval for variable in equation.outvars]
        kinds += results
        if not _DIFFERENTIABLE_AS_CODE.fullmatch(name) and any(map(_is_float, results)):
            return f"{name} has a rule that only JAX knows"
        if _pins_a_float(equation):
            return "floats are tested for equality, and LLVM may then replace one by a constant"
    for kind in kinds:
        if not all(isinstance(size, int) for size in kind.shape):
            return "a dimension is bounded"
        if not _is_float(kind) and getattr(kind.dtype, "kind", "") not in ("b", "i", "u"):
            return f"the function has {kind.dtype} values"
    return None if all(kind.size for kind in edges) else "an argument or a result is empty"


def _is_float(kind: Any) -> bool:
    return kind.dtype in FLOAT_TYPES


def _pins_a_float(equation: JaxprEqn) -> bool:
    """After `x == 2`, LLVM uses 2 for x, whose derivative is then lost. It cannot with 0, which has two signs."""
    if equation.primitive.name not in ("eq", "ne") or not _is_float(equation.invars[0].aval):
        return False
    left, right = equation.invars
    is_harmless = any(isinstance(x, Literal) and np.all((x.val == 0) | np.isinf(x.val)) for x in (left, right))
    return left is not right and not is_harmless


def regular(equation: JaxprEqn) -> ClosedJaxpr | None:
    """A rule for `jaxprs.rewritten`: the same values, from code whose derivative is JAX's at singular points too."""
    name, kinds = equation.primitive.name, [variable.aval for variable in equation.outvars]
    if name == "sign" and _is_float(kinds[0]):  # as code it returns a zero as it is, with a slope of 1
        return _traced(lambda x: jnp.floor(jnp.sign(x)), kinds[0])
    if name == "integer_pow" and (exponent := equation.params["y"]) < -1:  # the slope of 1 / x**n overflows early
        return _traced(lambda x: (1 / x) ** -exponent, kinds[0])
    return None


def _traced(function: Callable[[jax.Array], jax.Array], kind: Any) -> ClosedJaxpr:
    return jax.make_jaxpr(function)(jax.ShapeDtypeStruct(kind.shape, kind.dtype))
