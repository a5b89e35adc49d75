"""Operators that combine the elements along some axes."""

import math
from collections.abc import Callable
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.models import require
from barejax.frontends.onnx import integers
from barejax.frontends.onnx.operation import Op, rule, runtime_type
from barejax.frontends.onnx.values import Scaled, Value
from barejax.support import dtypes
from barejax.transforms.int8.fixed_point import Array


def limits(dtype: np.dtype) -> tuple[np.generic, np.generic]:
    low, high = dtypes.limits(dtype) if dtype.kind in "iub" else (-math.inf, math.inf)
    return dtype.type(low), dtype.type(high)


def widened(x: Array) -> Array:
    """Sums of 16-bit floats are formed in float32."""
    return x.astype(np.float32) if x.dtype in dtypes.HALVES else x


def _mean(xp: ModuleType, x: Array, axes: tuple[int, ...]) -> Array:
    if x.dtype.kind not in "iu":
        return jnp.mean(x, axes)
    return lax.div(jnp.sum(x, axes, x.dtype), x.dtype.type(math.prod(x.shape[axis] for axis in axes)))


_REDUCTIONS: dict[str, Callable[[ModuleType, Array, tuple[int, ...]], Array]] = {
    "ReduceSum": lambda xp, x, axes: xp.sum(x, axes, x.dtype if x.dtype.kind in "iu" else None),
    "ReduceProd": lambda xp, x, axes: xp.prod(x, axes, x.dtype),
    "ReduceMax": lambda xp, x, axes: xp.max(x, axes, initial=None if x.size else limits(x.dtype)[0]),
    "ReduceMin": lambda xp, x, axes: xp.min(x, axes, initial=None if x.size else limits(x.dtype)[1]),
    "ReduceMean": _mean,
    "ReduceL1": lambda xp, x, axes: xp.sum(abs(x), axes),
    "ReduceL2": lambda xp, x, axes: xp.sqrt(xp.sum(x * x, axes)),
    "ReduceSumSquare": lambda xp, x, axes: xp.sum(x * x, axes),
    "ReduceLogSum": lambda xp, x, axes: xp.log(xp.sum(x, axes)),
    "ReduceLogSumExp": lambda xp, x, axes: jax.nn.logsumexp(x, axes),
}


@rule(" ".join(_REDUCTIONS))
def _reduce(op: Op) -> Value:
    x, axes = op[0], tuple(map(op.axis, op.numbers(1, "axes", [])))
    if not axes and not op.attribute("noop_with_empty_axes", 0):
        axes = tuple(range(x.ndim))
    keeps, count = op.attribute("keepdims", 1), math.prod(x.shape[axis] for axis in axes)
    shape = [1 if axis in axes else n for axis, n in enumerate(x.shape) if keeps or axis not in axes]
    if op.name in ("ReduceSum", "ReduceMean") and (form := integers.as_bytes(op.value(0))) and 0 < count < 2**22:
        total = form.centred().sum(axes, np.int32).reshape(shape)
        return integers.from_scaled(op, Scaled(total, form.scale / (count if "Mean" in op.name else 1)), x.dtype)
    return op.result(_REDUCTIONS[op.name](op.xp, widened(x), axes).astype(x.dtype).reshape(shape))


def as_index(x: Array) -> Array:
    return x.astype(runtime_type(np.int64))


@rule("ArgMax ArgMin")
def _extreme_position(op: Op) -> Array:
    form, axis = integers.as_bytes(op.value(0)), op.axis(op.attribute("axis", 0))
    x, find = form.integers if form else op[0], lax.argmax if op.name == "ArgMax" else lax.argmin
    if op.attribute("select_last_index", 0):
        found = x.shape[axis] - 1 - find(jnp.flip(x, axis), axis, np.int32)
    else:
        found = find(x, axis, np.int32)
    return as_index(jnp.expand_dims(found, axis) if op.attribute("keepdims", 1) else found)


@rule("Hardmax")
def _hardmax(op: Op) -> Array:
    return along_softmax_axis(
        op, lambda x, axis: jax.nn.one_hot(x.argmax(axis), x.shape[axis], dtype=x.dtype, axis=axis)
    )


def along_softmax_axis(op: Op, function: Callable[[Array, int], Array]) -> Array:
    """Before opset 13, all axes from the given one on count as one."""
    x, axis = op[0], op.axis(op.attribute("axis", -1 if op.version >= 13 else min(1, op[0].ndim - 1)))
    flat = x if op.version >= 13 else x.reshape(*x.shape[:axis], math.prod(x.shape[axis:]))
    return function(flat, axis).reshape(x.shape) if x.size else x


@rule("TopK")
def _top(op: Op) -> list[Array]:
    axis, (k,) = op.axis(op.attribute("axis", -1)), op.numbers(1, "k")
    x = jnp.moveaxis(op[0], axis, -1)
    turn = (lambda x: x) if op.attribute("largest", 1) else jnp.invert if x.dtype.kind in "iu" else jnp.negative
    values, positions = lax.top_k(turn(x), k)
    return [jnp.moveaxis(turn(values), -1, axis), jnp.moveaxis(as_index(positions), -1, axis)]


@rule("CumSum CumProd")
def _cumulate(op: Op) -> Array:
    require(op.value(1).is_constant, "its axis must be a constant")
    x, axis, reverse = jnp.asarray(op[0]), op.axis(op.numbers(1)[0]), bool(op.attribute("reverse", 0))
    if op.attribute("exclusive", 0) and x.size:
        shift = [(0, 0, 0)] * x.ndim
        shift[axis] = (-1, 1, 0) if reverse else (1, -1, 0)
        x = lax.pad(x, x.dtype.type(op.name == "CumProd"), shift)
    return (lax.cumsum if op.name == "CumSum" else lax.cumprod)(x, axis, reverse)
