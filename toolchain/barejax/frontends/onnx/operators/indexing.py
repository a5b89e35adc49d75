"""Gathers and scatters. An index that is out of range at run time reads the nearest element, and writes nothing."""

import jax.numpy as jnp
import numpy as np

from barejax.frontends.models import require
from barejax.frontends.onnx.operation import Op, rule
from barejax.frontends.onnx.reader import check_shape
from barejax.transforms.int8.fixed_point import Array


def _positions(indices: Array, lengths: Array) -> Array:
    """In int32 and counted from the start. One that is out of range stays so."""
    if isinstance(indices, np.ndarray):
        require(np.all((indices >= -lengths) & (indices < lengths)), "one of its indices is out of range")
        return np.where(indices < 0, indices + lengths, indices).astype(np.int32)
    narrow = (indices.clip(-(2**30), 2**30) if indices.dtype.itemsize > 4 else indices).astype(np.int32)
    return jnp.where(narrow < 0, narrow + np.asarray(lengths, np.int32), narrow)


def take(x: Array, indices: Array, axis: int) -> Array:
    check_shape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])
    indices, before = _positions(indices, x.shape[axis]), (slice(None),) * axis
    if isinstance(indices, np.ndarray):
        if isinstance(x, np.ndarray):
            return np.take(x, indices, axis)
        if not indices.ndim:
            return x[(*before, int(indices))]
        if indices.ndim == 1 and indices.size and np.all(np.diff(indices) == 1):
            return x[(*before, slice(int(indices[0]), int(indices[-1]) + 1))]
    return jnp.take(x, indices, axis, mode="clip")


@rule("Gather", selects=True)
def _gather(op: Op) -> Array:
    return take(op[0], op[1], op.axis(op.attribute("axis", 0)))


def _elements(op: Op) -> tuple[Array, ...]:
    axis = op.axis(op.attribute("axis", 0))
    index = [grid.astype(np.int32) for grid in np.indices(op[1].shape, sparse=True)]
    index[axis] = _positions(op[1], op[0].shape[axis])
    return tuple(index)


def _points(op: Op) -> tuple[Array, ...]:
    batch, count = op.attribute("batch_dims", 0), op[1].shape[-1]
    indices = _positions(op[1], np.array(op[0].shape[batch : batch + count]))
    grids = np.indices(indices.shape[:-1], np.int32, sparse=True)[:batch]
    check_shape(indices.shape[:-1] + op[0].shape[batch + count :])
    return (*grids, *(indices[..., i] for i in range(count)))


@rule("GatherElements GatherND", selects=True)
def _gather_at(op: Op) -> Array:
    index = _points(op) if op.name == "GatherND" else _elements(op)
    if op.is_constant:
        picked = op[0][index]
    else:
        picked = jnp.asarray(op[0]).at[index].get(mode="clip", wrap_negative_indices=False)
    return picked if index else op.xp.broadcast_to(picked, op[1].shape[:-1] + picked.shape)


@rule("Scatter ScatterElements ScatterND")
def _scatter(op: Op) -> Array:
    index = _points(op) if op.name == "ScatterND" else _elements(op)
    methods = {"none": "set", "add": "add", "mul": "multiply", "max": "max", "min": "min"}
    if not index:  # each update is the whole tensor
        updates = op[2].reshape(-1, *op[0].shape)
        places = jnp.asarray(op[0])[None].at[np.zeros(len(updates), np.int32)]
        return getattr(places, op.choice("reduction", methods, "none"))(updates)[0]
    update = getattr(jnp.asarray(op[0]).at[index], op.choice("reduction", methods, "none"))
    return update(op[2], mode="drop", wrap_negative_indices=False)


@rule("TensorScatter")
def _tensor_scatter(op: Op) -> Array:
    axis = op.axis(op.attribute("axis", -2))
    cache, update = jnp.moveaxis(op[0], axis, 1), jnp.moveaxis(op[1], axis, 1)
    places = op.get(2, np.zeros(len(cache), np.int32))[:, None] + np.arange(update.shape[1], dtype=np.int32)
    if op.choice("mode", {"linear": False, "circular": True}, "linear"):
        places %= cache.shape[1]
    return jnp.moveaxis(cache.at[np.arange(len(cache))[:, None], places].set(update, mode="drop"), 1, axis)


@rule("OneHot")
def _one_hot(op: Op) -> Array:
    depth, axis = int(op.numbers(1)[0]), op.axis(op.attribute("axis", -1), op[0].ndim + 1)
    check_shape((*op[0].shape, depth))
    hot = _positions(jnp.asarray(op[0]), depth)[..., None] == np.arange(depth, dtype=np.int32)
    return jnp.moveaxis(jnp.where(hot, op[2][1], op[2][0]), -1, axis)


@rule("NonZero")
def _nonzero(op: Op) -> Array:
    return np.array(np.nonzero(np.atleast_1d(op.constant(0))), np.int64)


@rule("Compress", selects=True)
def _compress(op: Op) -> Array:
    kept = np.flatnonzero(op.constant(1))
    return take(op[0], kept, op.axis(op.attribute("axis"))) if "axis" in op.attributes else take(op[0].ravel(), kept, 0)
