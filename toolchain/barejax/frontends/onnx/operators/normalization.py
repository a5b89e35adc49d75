"""Softmax and the normalisations."""

import jax
import jax.numpy as jnp
from jax import lax

from barejax.frontends.models import require
from barejax.frontends.onnx.operation import Layout, Op, rule
from barejax.frontends.onnx.operators.reductions import along_softmax_axis, widened
from barejax.frontends.onnx.values import module_for
from barejax.transforms.int8.fixed_point import Array


@rule("Softmax LogSoftmax")
def _softmax(op: Op) -> Array:
    function = jax.nn.softmax if op.name == "Softmax" else jax.nn.log_softmax
    return along_softmax_axis(op, lambda x, axis: function(widened(x), axis).astype(x.dtype))


def _standardized(op: Op, x: Array, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """With the mean and the reciprocal of the deviation."""
    mean = widened(x).mean(axes, keepdims=True)
    centred = x - mean
    factor = lax.rsqrt((centred * centred).mean(axes, keepdims=True) + op.attribute("epsilon", 1e-5))
    return (centred * factor).astype(x.dtype), mean, factor


@rule("BatchNormalization", Layout.FIRST)
def _batch_norm(op: Op) -> Array:
    is_training = op.attribute("training_mode", 0) or any(op.wanted[1:])
    require(not is_training, "it is in training mode: export the model for inference")
    require(op.attribute("spatial", 1), "it has statistics for each position, which is not supported")
    scale, bias, mean, variance = (op.along(1 % op.rank, widened(op[i])) for i in range(1, 5))
    gain = scale / module_for(variance).sqrt(variance + op.attribute("epsilon", 1e-5))
    return ((op[0] - mean) * gain + bias).astype(op[0].dtype)


@rule("InstanceNormalization", Layout.FIRST)
def _instance_norm(op: Op) -> Array:
    x = _standardized(op, op[0], tuple(map(op.axis, range(2, op.rank))))[0]
    return x * op.along(1, op[1]) + op.along(1, op[2])


@rule("GroupNormalization")
def _group_norm(op: Op) -> Array:
    x, groups = op[0], op.attribute("num_groups")
    scale, bias = (op.along(1, op.xp.repeat(op[i], x.shape[1] // op[i].size)) for i in (1, 2))
    return _standardized(op, x.reshape(len(x), groups, -1), (2,))[0].reshape(x.shape) * scale + bias


@rule("LayerNormalization")
def _layer_norm(op: Op) -> list[Array]:
    x, mean, factor = _standardized(op, op[0], tuple(range(op.axis(op.attribute("axis", -1)), op.rank)))
    return [x * op[1] + op[2] if op.has(2) else x * op[1], mean, factor]


@rule("LpNormalization", Layout.FIRST)
def _lp_norm(op: Op) -> Array:
    order = op.choice("p", {1: 1, 2: 2}, 2)
    norm = jnp.linalg.norm(widened(op[0]), order, op.axis(op.attribute("axis", -1)), keepdims=True)
    return jnp.where(norm == 0, 0, op[0] / norm).astype(op[0].dtype)


@rule("LRN", Layout.IMAGE)
def _local_response(op: Op) -> Array:
    x, size = widened(op[0]), op.attribute("size")
    ones, pads = (1,) * (x.ndim - 1), [(0, 0)] * (x.ndim - 1) + [((size - 1) // 2, size // 2)]
    squares = lax.reduce_window(x * x, x.dtype.type(0), lax.add, (*ones, size), (*ones, 1), pads)
    divisor = (op.attribute("bias", 1.0) + op.attribute("alpha", 1e-4) / size * squares) ** op.attribute("beta", 0.75)
    return (x / divisor).astype(op[0].dtype)
