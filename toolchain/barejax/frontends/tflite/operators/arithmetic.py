"""Elementwise operators of several operands."""

import functools
import operator
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.tflite.layer import BOOL, FLOAT, INT8, INT16, INT32, Layer, Rule, require
from barejax.frontends.tflite.transcendental import one_over_one_plus
from barejax.transforms.int8.affine import Affine, clamp
from barejax.transforms.int8.fixed_point import Array, multiply_q31, quantize_multiplier, rescale, shift_right_rounded
from barejax.transforms.int8.layers import ALL_INT8, WeightedSum, look_up

Binary = Callable[[Array, Array], Array]


def _align(x: Array, source: Affine, factor: float, headroom: int) -> Array:
    """One term of a sum: centred, with `headroom` more bits, and brought to the scale that the terms share."""
    if factor == 0.5 and headroom:  # the term with the larger scale needs no multiplication
        return source.centre(x) << (headroom - 1)
    return rescale(source.centre(x) << headroom, factor)


def _add(layer: Layer, combine: Binary) -> Array:
    layer.expect(FLOAT, INT8, INT16, INT32, operands=2)
    if not layer.is_quantized:
        return clamp(combine(layer.value(0), layer.value(1)), layer.bounds)
    sources, target = (layer.affine(0), layer.affine(1)), layer.output_affine
    headroom = 20 if target.dtype == INT8 else 15
    shared = 2 * max(source.scale for source in sources)

    def exact(*terms: Array) -> Array:
        a, b = (_align(x, s, s.scale / shared, headroom) for x, s in zip(terms, sources))
        return target.store(rescale(combine(a, b), shared / (2**headroom * target.scale)), layer.bounds)

    # Two multiplications nearly always give the same int8 result for all 65,536 pairs as the three roundings above.
    if target.dtype == INT8 and (estimate := WeightedSum.nearest(*sources, target, sign=combine(0, 1))):
        table = exact(ALL_INT8[:, None], ALL_INT8)
        if shortcut := estimate.matching(table):
            return shortcut(layer.value(0), layer.value(1)).clip(np.int32(table.min()), table.max()).astype(np.int8)
    return exact(layer.value(0), layer.value(1))


def _add_n(layer: Layer) -> Array:
    layer.expect(FLOAT, INT32, operands=len(layer.inputs))
    return functools.reduce(operator.add, layer.values)


def _multiply(layer: Layer) -> Array:
    layer.expect(FLOAT, INT8, INT16, INT32, operands=2)
    if not layer.is_quantized:
        return clamp(layer.value(0) * layer.value(1), layer.bounds)
    a, b, target = layer.affine(0), layer.affine(1), layer.output_affine
    product = a.centre(layer.value(0)) * b.centre(layer.value(1))
    return target.store(rescale(product, a.scale * b.scale / target.scale), layer.bounds)


def _divide(layer: Layer) -> Array:
    layer.expect(FLOAT, INT8, INT32, operands=2)
    a, b = jnp.broadcast_arrays(layer.value(0), layer.value(1))
    if not layer.is_quantized:
        return clamp(lax.div(a, b), layer.bounds)
    target = layer.output_affine
    multiplier, shift = quantize_multiplier(layer.affine(0).scale / (layer.affine(1).scale * target.scale))
    require(shift <= 23, "its output scale is too small for its inputs")
    a, b = layer.affine(0).centre(a), layer.affine(1).centre(b)
    a, b = jnp.where(b < 0, -a, a), jnp.maximum(abs(b), 1)
    divisors = np.arange(1, 256, dtype=np.int32)
    reciprocals = one_over_one_plus((divisors << (32 - np.frexp(divisors)[1])) & 0x7FFFFFFF)
    headroom = lax.clz(a ^ (a >> 31)) - 1
    quotient = multiply_q31(multiply_q31(a << headroom, look_up(reciprocals, b - 1)), multiplier)
    bits = headroom + 31 - lax.clz(b) - shift
    return target.store(jnp.where(bits > 31, 0, shift_right_rounded(quotient, bits.clip(max=31))), layer.bounds)


def _squared_difference(layer: Layer) -> Array:
    layer.expect(FLOAT, INT8, INT16, INT32, operands=2)
    if not layer.is_quantized:
        return jnp.square(layer.value(0) - layer.value(1))
    sources, target = (layer.affine(0), layer.affine(1)), layer.output_affine
    headroom = 7 if target.dtype == INT8 else 0
    shared = 2 * max(source.scale for source in sources)
    a, b = (_align(layer.value(i), source, source.scale / shared, headroom) for i, source in enumerate(sources))
    return target.store(rescale((a - b) * (a - b), shared * shared / (4**headroom * target.scale)))


def _plain(function: Binary, *dtypes: np.dtype) -> Rule:
    """For operators that take no notice of scales."""

    def rule(layer: Layer) -> Array:
        layer.expect(*dtypes, operands=2)
        return function(layer.value(0), layer.value(1))

    return rule


def _compare(layer: Layer, relation: Binary) -> Array:
    a, b = layer.value(0), layer.value(1)
    require(a.dtype == b.dtype and a.dtype in (FLOAT, INT8, INT32, BOOL), f"it compares {a.dtype} with {b.dtype}")
    if layer.is_quantized:
        a, b = (rescale(layer.affine(i).centre(layer.value(i)) << 8, layer.affine(i).scale) for i in (0, 1))
    return relation(a, b)


def _select(layer: Layer) -> Array:
    condition, a, b = (layer.value(i) for i in range(3))
    require(condition.dtype == BOOL and a.dtype == b.dtype, "it takes a bool and two tensors of one type")
    return jnp.where(condition, a, b)


_RELATIONS = {
    "EQUAL": operator.eq,
    "NOT_EQUAL": operator.ne,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
}

RULES: dict[str, Rule] = {
    "ADD": lambda layer: _add(layer, operator.add),
    "SUB": lambda layer: _add(layer, operator.sub),
    "ADD_N": _add_n,
    "MUL": _multiply,
    "DIV": _divide,
    "SQUARED_DIFFERENCE": _squared_difference,
    "MAXIMUM": _plain(jnp.maximum, FLOAT, INT8, INT16, INT32),
    "MINIMUM": _plain(jnp.minimum, FLOAT, INT8, INT16, INT32),
    "FLOOR_DIV": _plain(lambda a, b: jnp.floor(a / b) if a.dtype == FLOAT else jnp.floor_divide(a, b), FLOAT, INT32),
    "FLOOR_MOD": _plain(jnp.mod, FLOAT, INT32),
    "LOGICAL_AND": _plain(operator.and_, BOOL),
    "LOGICAL_OR": _plain(operator.or_, BOOL),
    "SELECT_V2": _select,
    **{name: functools.partial(_compare, relation=relation) for name, relation in _RELATIONS.items()},
}
