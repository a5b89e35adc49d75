"""Float operations spelt with simpler ones. This comes before calibration, so each part gets its own format."""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core

from barejax.transforms.fixed_point import complex_numbers, linear_algebra
from barejax.transforms.fixed_point.recursion import SMALL, is_inexact
from barejax.transforms.inliner import Body, Node, Replacement, Value, find_users, inline


def _power(x: Array, exponent: int) -> Array:
    if exponent < 0:
        return 1 / _power(x, -exponent)
    if exponent < 2:
        return x if exponent else jnp.ones_like(x)
    half = _power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _real_power(
    base: np.ndarray | Array | None, exponent: np.ndarray | Array | None
) -> Callable[[Array, Array], Array] | None:
    if base is not None and (base > 0).all():
        return lambda x, y: jnp.exp(y.astype(x.dtype) * jnp.log(x))
    if exponent is None or exponent.ndim:
        return None
    if float(exponent).is_integer():
        return lambda x, y: _power(x, int(exponent))
    if abs(exponent) == 0.5:
        return lambda x, y: lax.sqrt(x) if exponent > 0 else lax.rsqrt(x)
    if exponent > 0:
        return lambda x, y: jnp.where(x > 0, jnp.exp(y * jnp.log(jnp.where(x > 0, x, 1))), 0)
    return lambda x, y: jnp.exp(y * jnp.log(x))


def _product(x: Array, axes: tuple[int, ...]) -> Array:
    factors = jnp.moveaxis(x, axes, range(len(axes)))
    factors = factors.reshape(-1, *factors.shape[len(axes) :])
    while len(factors) > 1:
        half = len(factors) // 2
        factors = jnp.concatenate([factors[:half] * factors[half : 2 * half], factors[2 * half :]])
    return factors.sum(0) if len(factors) else jnp.ones(factors.shape[1:], x.dtype)


def _scattered(node: Node, base: Array, indices: Array, updates: Array) -> Array:
    """Where no place has two updates, they can be put in place first."""
    options = {key: node.params[key] for key in ("dimension_numbers", "indices_are_sorted", "unique_indices", "mode")}
    spread = lax.scatter(jnp.full_like(base, node.name == "scatter-mul"), indices, updates, **options)
    return {"scatter-add": lax.add, "scatter-sub": lax.sub, "scatter-mul": lax.mul}[node.name](base, spread)


def _leg(x: Array) -> Array:
    return jnp.sqrt((1 - x) * (1 + x))


_PASSED_ON = ("device_put", "optimization_barrier", "stop_gradient", "reduce_precision", "name", "stage")
_REAL: dict[str, Callable[..., Array]] = {
    "acos": lambda x: jnp.arctan2(_leg(x), x),
    "acosh": lambda x: jnp.log(x + jnp.sqrt((x - 1) * (x + 1))),
    "asin": lambda x: jnp.arctan2(x, _leg(x)),
    "asinh": lambda x: jnp.sign(x) * jnp.log(abs(x) + jnp.sqrt(x * x + 1)),
    "atan": lambda x: jnp.arctan2(x, 1),
    "atanh": lambda x: (jnp.log(1 + x) - jnp.log(1 - x)) / 2,
    "cbrt": lambda x: jnp.sign(x) * abs(x) ** (1 / 3),
    "clamp": lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high),
    "fma": lambda a, b, c: a * b + c,
    "log1p": lambda x: jnp.log(1 + x),
    "log2": lambda x: jnp.log(x) * (1 / np.log(2)).item(),
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "tan": lambda x: jnp.sin(x) / jnp.cos(x),
}


def _constant(value: Value) -> np.ndarray | Array | None:
    return value.evaluate() if value.is_constant else None


def _find_rewrite(node: Node) -> Replacement | None:
    name, inexact = node.name, [value for value in node.inputs + node.outputs if is_inexact(value)]
    if not inexact:
        return None
    if name in _PASSED_ON:
        return lambda *operands: operands
    if name in ("integer_pow", "square"):
        return lambda x: _power(x, node.params.get("y", 2))
    if name == "reduce_prod":
        return lambda x: _product(x, node.params["axes"])
    if name == "custom_linear_solve" or all(value.is_float for value in inexact):
        return _find_real_rewrite(node) or linear_algebra.find_rewrite(node)
    return complex_numbers.find_rewrite(node)


def _find_real_rewrite(node: Node) -> Replacement | None:
    name, first, last = node.name, node.inputs[0], node.inputs[-1]
    if name == "div" and last.is_constant and last.evaluate().all():
        return lambda x, y: x * (1 / last.evaluate()).astype(x.dtype)
    if name == "select_n" and first.is_constant and np.unique(first.evaluate()).size == 1:
        return lambda which, *cases: cases[int(first.evaluate().item(0))]
    if name in ("scatter-add", "scatter-sub", "scatter-mul") and node.params["unique_indices"]:
        return functools.partial(_scattered, node) if name != "scatter-add" or first.aval.size <= SMALL else None
    if name in ("dot_general", "conv_general_dilated") and not (first.is_float and last.is_float):
        return lambda *operands: node.apply(*(x.astype(node.outputs[0].dtype) for x in operands))
    return _real_power(_constant(first), _constant(last)) if name == "pow" else _REAL.get(name)


def _shortcut(node: Node) -> Value | None:
    """The value that the node gives back, if it undoes what made its operand."""
    maker = node.inputs[0].producer if node.inputs else None
    if maker and not maker.is_constant and len(node.outputs) == 1:
        if maker.name == "complex" and node.name in ("real", "imag"):
            return maker.inputs[node.name == "imag"]
        if maker.name == "sqrt" and node.name == "mul" and node.inputs[0] is node.inputs[1]:
            return maker.inputs[0]
    return None


def simplified(jaxpr: core.ClosedJaxpr) -> Body:
    program, replaced = inline(jaxpr, _find_rewrite), dict[Value, Value]()
    bodies = [program]
    for node in program.walk():
        node.inputs = [replaced.get(value, value) for value in node.inputs]
        bodies += node.bodies
        if value := _shortcut(node):
            replaced[node.outputs[0]] = value
        elif not node.bodies and not node.equation.effects and all(x.is_constant for x in node.inputs):
            node.is_constant = True
            for result in node.outputs:
                result.is_constant = True
    for body in bodies:
        body.outputs = [replaced.get(value, value) for value in body.outputs]
    find_users(program)
    return program
