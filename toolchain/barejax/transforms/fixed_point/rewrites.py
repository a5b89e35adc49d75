"""Float operations spelt with simpler ones. This comes before calibration, so each part gets its own format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.transforms.inliner import Node


def _power(x: Array, exponent: int) -> Array:
    if exponent < 0:
        return 1 / _power(x, -exponent)
    if exponent < 2:
        return x if exponent else jnp.ones_like(x)
    half = _power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _real_power(base: np.ndarray | None, exponent: np.ndarray | None) -> Callable[[Array, Array], Array] | None:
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


def _atan2(y: Array, x: Array) -> Array:
    smaller, larger = jnp.minimum(abs(x), abs(y)), jnp.maximum(abs(x), abs(y))
    angle = jnp.arctan(smaller / jnp.where(larger > 0, larger, 1))
    angle = jnp.where(abs(y) > abs(x), np.pi / 2 - angle, angle)
    angle = jnp.where(x < 0, np.pi - angle, angle)
    return jnp.where(y < 0, -angle, angle)


def find_rewrite(node: Node) -> Callable[..., Any] | None:
    if not any(value.is_float for value in node.inputs):
        return None
    name, params = node.name, node.params
    constants = [value.evaluate() if value.is_constant else None for value in node.inputs]
    if name == "div" and constants[1] is not None and constants[1].all():
        return lambda x, y: x * (1 / constants[1]).astype(x.dtype)
    if name == "select_n" and constants[0] is not None and np.unique(constants[0]).size == 1:
        return lambda which, *cases: cases[int(constants[0].flat[0])]
    if name in ("device_put", "optimization_barrier"):
        return lambda *operands: operands
    if name == "pow":
        return _real_power(*constants)
    rewrites: dict[str, Callable[..., Array]] = {
        "integer_pow": lambda x: _power(x, params["y"]),
        "square": lambda x: x * x,
        "log1p": lambda x: jnp.log(1 + x),
        "tan": lambda x: jnp.sin(x) / jnp.cos(x),
        "atan2": _atan2,
        "clamp": lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high),
    }
    return rewrites.get(name)
