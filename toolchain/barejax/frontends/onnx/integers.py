"""Keeps quantised tensors as integers through the operators between a DequantizeLinear and a QuantizeLinear."""

import math
from collections.abc import Callable
from dataclasses import replace

import jax.numpy as jnp
import numpy as np

from barejax.frontends.onnx import folding
from barejax.frontends.onnx.operation import Op, Rule
from barejax.frontends.onnx.values import Scaled, Tabulated, Value
from barejax.transforms.int8.affine import UNBOUNDED, simplest
from barejax.transforms.int8.fixed_point import Array
from barejax.transforms.int8.layers import ALL_INT8

_SUM_BITS = 20  # of the larger factor in a sum of two bytes
_MAX_TERMS = 16384  # so that products of centred bytes leave half of int32 for the bias
_LARGEST_BIAS = 2**29


def as_bytes(value: Value) -> Scaled | None:
    return value.form if isinstance(value.form, Scaled) and value.form.is_bytes else None


def from_scaled(op: Op, form: Scaled, dtype: np.dtype) -> Value:
    return op.result(form.real(dtype), form)


def selected(op: Op, rule: Rule) -> list[Value | None] | None:
    """The results of a rule that only picks elements, from the integers of its operand."""
    form = op.values[0].form if rule.selects and op.values and op.values[0] else None
    if not isinstance(form, Scaled) or not op.values[0] or op.name == "MaxPool" and op.wants(1):
        return None
    source = op.values[0]

    def pick(array: Array) -> list[Value]:
        values = [Value(array, None, source.channels_last), *op.values[1:]]
        return [value for value in folding.evaluate(replace(op, values=values), rule) if value]

    if form.is_bytes:
        forms = [(replace(form, integers=x.array), x.channels_last) for x in pick(form.integers)]
        return [Value(x.real(source.array.dtype), x, channels_last) for x, channels_last in forms]
    if op.is_constant and op.name != "MaxPool" and len(op.wanted) == 1:  # weights with a scale for each channel
        return [replace(pick(source.array)[0], form=form.moved(lambda x: pick(x)[0].array))]
    return None


def product(op: Op, x: Value, weights: Value, multiply: Callable[[Array, Array], Array], place: Callable) -> Value:
    """multiply(x, weights), in int32 if both are quantised.

    `place` takes a constant of the weights' shape to the result's axes, with the summed ones flattened in front.
    """
    left, right = as_bytes(x), weights.form
    if left and isinstance(right, Scaled) and right.integers.dtype == np.int8 and right.bounds == UNBOUNDED:
        scales = place(np.broadcast_to(right.scale, right.integers.shape))
        if 0 < len(scales) <= _MAX_TERMS and np.all(scales == scales[:1]):
            # The constant stays narrow in flash.
            second = right.centred() if right.zero.any() else jnp.asarray(right.integers).astype(np.int32)
            total = multiply(left.centred(), second)
            scale = simplest(scales[0].reshape((1,) * (total.ndim + 1 - scales.ndim) + scales.shape[1:]))
            return from_scaled(op, Scaled(total, left.scale * scale), x.array.dtype)
    return op.result(multiply(x.array, weights.array))


def plus_constant(form: Scaled | Tabulated | None, constant: Array) -> Scaled | None:
    """Sums of products with a bias, which is rounded to their step."""
    if not isinstance(form, Scaled) or form.integers.dtype != np.int32 or form.bounds != UNBOUNDED or form.zero.any():
        return None
    if not isinstance(constant, np.ndarray) or constant.ndim > form.integers.ndim:
        return None
    steps = np.rint(constant / form.scale)
    return replace(form, integers=form.integers + steps.astype(np.int32)) if _fits(steps) else None


def _fits(steps: np.ndarray) -> bool:
    return bool(np.all(np.abs(steps) < _LARGEST_BIAS))


def elementwise_form(op: Op, rule: Rule) -> Scaled | Tabulated | None:
    values = [op.value(i) for i in range(len(op.values)) if op.has(i)]
    if op.is_constant or not any(value.form for value in values) or any(x.array.dtype.kind != "f" for x in values):
        return None
    first, second = values[0], values[-1]
    if op.name in ("Relu", "Clip") and isinstance(first.form, Scaled) and all(x.is_constant for x in values[1:]):
        return _clipped(op, first.form)
    if op.name in ("Add", "Sub", "Mul") and (a := as_bytes(first)) and (b := as_bytes(second)):
        if op.name == "Mul":
            return Scaled(a.centred() * b.centred(), a.scale * b.scale)
        step = np.asarray(max(a.scale, b.scale) / 2**_SUM_BITS)
        x, y = (np.int32(np.rint(scale / step)) for scale in (a.scale, -b.scale if op.name == "Sub" else b.scale))
        offset = np.int32(-a.zero * x - b.zero * y)
        return Scaled(a.integers.astype(np.int32) * x + b.integers.astype(np.int32) * y + offset, step)
    if op.name == "Add" and first.is_constant != second.is_constant:
        constant, other = (first, second) if first.is_constant else (second, first)
        # Only where the step is fine enough for the rounding not to show, as it is not in a mean.
        if isinstance(other.form, Scaled) and (form := plus_constant(other.form, constant.array)):
            steps = constant.array / other.form.scale
            return form if np.abs(steps - np.rint(steps)).max(initial=0) < 0.01 else None
    return _tabulated(op, rule)


def _clipped(op: Op, form: Scaled) -> Scaled | None:
    low, high = 0.0, math.inf
    if op.name == "Clip":
        (low,), (high,) = op.numbers(1, "min", -math.inf), op.numbers(2, "max", math.inf)
    if form.is_bytes and (low, high) == (0, math.inf):
        return replace(form, integers=jnp.maximum(form.integers, form.zero.astype(np.int8)))
    low, high = max(low, form.bounds[0]), min(high, form.bounds[1])
    return replace(form, bounds=(low, high)) if low <= high else None


def _tabulated(op: Op, rule: Rule) -> Tabulated | None:
    """If all operands are scalars or functions of the same int8 tensor, the rule is applied to its 256 values."""
    sources, levels = [], []
    for value in (op.value(i) if op.has(i) else None for i in range(len(op.values))):
        if value is None or value.is_constant and value.array.size == 1 and value.array.ndim <= op.rank:
            levels.append(value and Value(value.array.reshape(())))
        elif isinstance(value.form, Tabulated):
            sources.append(value.form.integers)
            levels.append(Value(value.form.levels))
        elif form := as_bytes(value):
            sources.append(form.integers)
            levels.append(Value(replace(form, integers=ALL_INT8).real(value.array.dtype)))
        else:
            return None
    if not sources or any(source is not sources[0] for source in sources) or sources[0].ndim != op.rank:
        return None
    (table,) = folding.evaluate(replace(op, values=levels), rule)
    return Tabulated(sources[0], table.array) if table else None
