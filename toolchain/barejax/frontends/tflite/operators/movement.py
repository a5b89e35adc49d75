"""Operators that move elements and compute nothing. Like the reference, most take no notice of scales."""

import functools
from collections.abc import Callable, Sequence
from types import EllipsisType, ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.tflite.layer import INT32, Layer, Rule, require
from barejax.transforms.int8.affine import UNBOUNDED
from barejax.transforms.int8.fixed_point import Array


def _numpy(*arrays: Array) -> ModuleType:
    """NumPy for constants, which may be int64."""
    return jnp if any(isinstance(x, jax.Array) for x in arrays) else np


def _pairs(values: Sequence[int]) -> list[tuple[int, int]]:
    return list(zip(values[::2], values[1::2], strict=True))


def _reshape(layer: Layer) -> Array:
    return layer.value(0).reshape(layer.output.shape)


def _same_typed(layer: Layer) -> list[Array]:
    values = [layer.value(i) for i in range(len(layer.inputs))]
    require({value.dtype for value in values} == {layer.output.dtype}, "its tensors must have one type")
    return values


def _concatenate(layer: Layer) -> Array:
    values = _same_typed(layer)
    require(layer.bounds == UNBOUNDED, "it must have no fused activation")
    if layer.is_quantized and len(layer.output.scales):
        require({layer.affine(i) for i in range(len(values))} == {layer.output_affine}, "it must not change the scale")
    return _numpy(*values).concatenate(values, layer.option("Axis"))


def _pack(layer: Layer) -> Array:
    values = _same_typed(layer)
    return _numpy(*values).stack(values, layer.option("Axis"))


def _unpack(layer: Layer) -> list[Array]:
    x, axis = layer.value(0), layer.option("Axis")
    require(x.shape[axis] == len(layer.outputs), "it must have an output for each slice")
    return list(_numpy(x).unstack(x, axis=axis))


def _split(layer: Layer, x: Array, axis: int) -> list[Array]:
    ends = np.cumsum([output.shape[axis] for output in layer.outputs])
    return list(_numpy(x).split(x, ends[:-1].tolist(), axis))


def _pad(layer: Layer) -> Array:
    x = layer.value(0)
    widths = _pairs(layer.integers(1))
    require(min(layer.integers(1), default=0) >= 0, "its paddings must not be negative")
    _require_shape(layer, [n + before + after for n, (before, after) in zip(x.shape, widths, strict=True)])
    return lax.pad(x, layer.value(2).reshape(()) if layer.has(2) else _zero(layer), [(*w, 0) for w in widths])


def _mirror_pad(layer: Layer) -> Array:
    x, widths = layer.value(0), _pairs(layer.integers(1))
    require(all(0 <= w <= n for n, pair in zip(x.shape, widths) for w in pair), "its paddings exceed its input")
    return jnp.pad(x, widths, "symmetric" if layer.option("Mode") else "reflect")


def _zero(layer: Layer) -> Array:
    quantized = layer.is_quantized and len(layer.output.scales)
    return layer.output.dtype.type(layer.output_affine.zero_point if quantized else 0)


def _require_shape(layer: Layer, shape: Sequence[int]) -> None:
    """Checks a shape before anything of that size is made."""
    require(tuple(shape) == layer.output.shape, f"it gives {list(shape)}, not {list(layer.output.shape)} as declared")


def _slice(layer: Layer) -> Array:
    x = layer.value(0)
    if isinstance(layer.value(1), jax.Array):
        return lax.dynamic_slice(x, list(layer.value(1)), layer.output.shape)
    starts, sizes = layer.integers(1), layer.integers(2)
    require(len(starts) == len(sizes) == x.ndim and min(starts, default=0) >= 0, "its start or size is invalid")
    return x[tuple(slice(start, None if size == -1 else start + size) for start, size in zip(starts, sizes))]


def _strided_slice(layer: Layer) -> Array:
    require(not layer.option("Offset"), "its option `offset` is not supported")
    index: list[int | slice | EllipsisType | None] = []
    for axis, (start, stop, step) in enumerate(zip(*(layer.integers(i) for i in (1, 2, 3)), strict=True)):
        masks = {name for name in ("Begin", "End", "Ellipsis", "NewAxis", "ShrinkAxis") if _bit(layer, name, axis)}
        if masks & {"Ellipsis", "NewAxis"}:
            index.append(... if "Ellipsis" in masks else None)
        elif "ShrinkAxis" in masks:
            index.append(0 if "Begin" in masks else start)
        else:
            index.append(slice(None if "Begin" in masks else start, None if "End" in masks else stop, step))
    # NumPy rejects an index that is out of range, where JAX would clamp it.
    _require_shape(layer, np.broadcast_to(0, layer.input(0).shape)[tuple(index)].shape)
    return layer.value(0)[tuple(index)]


def _bit(layer: Layer, mask: str, axis: int) -> int:
    return layer.option(f"{mask}Mask") >> axis & 1


def _gather(layer: Layer, x: Array, indices: Array, axis: int, batch_rank: int) -> Array:
    require(indices.dtype.kind == "i", "its indices must be integers")
    axis += x.ndim * (axis < 0)
    batch_rank += indices.ndim * (batch_rank < 0)
    require(0 <= batch_rank <= axis < x.ndim, "its axis is out of range")
    _require_shape(layer, x.shape[:axis] + indices.shape[batch_rank:] + x.shape[axis + 1 :])
    if isinstance(indices, np.ndarray):
        require(np.all((indices >= 0) & (indices < x.shape[axis])), "an index is out of range")
    take: Callable[..., jax.Array | np.ndarray] = functools.partial(
        (jnp if batch_rank else _numpy(x, indices)).take, axis=axis - batch_rank, mode="clip"
    )
    for _ in range(batch_rank):
        take = jax.vmap(take)
    return take(x, indices)


def _gather_nd(layer: Layer) -> Array:
    x, indices = layer.value(0), layer.value(1)
    require(indices.dtype == INT32 and indices.shape[-1] <= x.ndim, "its indices must be int32, and fit its input")
    _require_shape(layer, indices.shape[:-1] + x.shape[indices.shape[-1] :])
    return jnp.asarray(x).at[jnp.unstack(jnp.maximum(indices, 0), axis=-1)].get(mode="clip")


def _depth_to_space(layer: Layer) -> Array:
    (batch, height, width, _), block = layer.input(0).shape, layer.option("BlockSize")
    x = layer.value(0).reshape(batch, height, width, block, block, -1)
    return x.transpose(0, 1, 3, 2, 4, 5).reshape(batch, height * block, width * block, -1)


def _space_to_depth(layer: Layer) -> Array:
    (batch, height, width, depth), block = layer.input(0).shape, layer.option("BlockSize")
    x = layer.value(0).reshape(batch, height // block, block, width // block, block, depth)
    return x.transpose(0, 1, 3, 2, 4, 5).reshape(batch, height // block, width // block, -1)


def _blocks(layer: Layer) -> tuple[Array, list[int], list[tuple[int, int]]]:
    """The input, block shape and margins of SPACE_TO_BATCH_ND or its inverse, as for two spatial dimensions."""
    x, blocks, margins = layer.value(0), layer.integers(1), _pairs(layer.integers(2))
    require(x.ndim in (3, 4) and len(blocks) == len(margins) == x.ndim - 2, "it needs one or two spatial dimensions")
    require(min(blocks) > 0 and 0 <= np.min(margins) <= np.max(margins) <= 1024, "its blocks or margins are invalid")
    return (x, blocks, margins) if x.ndim == 4 else (x[:, :, None], [*blocks, 1], [*margins, (0, 0)])


def _space_to_batch(layer: Layer) -> Array:
    x, (rows, columns), margins = _blocks(layer)
    x = lax.pad(x, _zero(layer), [(0, 0, 0), *((*margin, 0) for margin in margins), (0, 0, 0)])
    batch, height, width, depth = x.shape
    x = x.reshape(batch, height // rows, rows, width // columns, columns, depth).transpose(2, 4, 0, 1, 3, 5)
    return x.reshape(-1, *x.shape[3 : len(layer.input(0).shape) + 1], depth)


def _batch_to_space(layer: Layer) -> Array:
    x, (rows, columns), ((top, bottom), (left, right)) = _blocks(layer)
    height, width, depth = x.shape[1] * rows, x.shape[2] * columns, x.shape[3]
    x = x.reshape(rows, columns, -1, *x.shape[1:]).transpose(2, 3, 0, 4, 1, 5).reshape(-1, height, width, depth)
    x = x[:, top : height - bottom, left : width - right]
    return x if len(layer.input(0).shape) == 4 else x[:, :, 0]


def _broadcast(layer: Layer, x: Array) -> Array:
    return _numpy(x).broadcast_to(x, layer.output.shape)


def _update_slice(layer: Layer) -> Array:
    starts = jnp.maximum(layer.value(2), 0)
    return lax.dynamic_update_slice(layer.value(0), layer.value(1), list(starts))


RULES: dict[str, Rule] = {
    "RESHAPE": _reshape,
    "SQUEEZE": _reshape,
    "EXPAND_DIMS": _reshape,
    "TRANSPOSE": lambda layer: layer.value(0).transpose(layer.integers(1)),
    "REVERSE_V2": lambda layer: jnp.flip(layer.value(0), layer.integers(1)),
    "CONCATENATION": _concatenate,
    "PACK": _pack,
    "UNPACK": _unpack,
    "SPLIT": lambda layer: _split(layer, layer.value(1), layer.integers(0)[0]),
    "SPLIT_V": lambda layer: _split(layer, layer.value(0), layer.integers(2)[0]),
    "PAD": _pad,
    "PADV2": _pad,
    "MIRROR_PAD": _mirror_pad,
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "DYNAMIC_UPDATE_SLICE": _update_slice,
    "GATHER": lambda layer: _gather(layer, layer.value(0), layer.value(1), *map(layer.option, ("Axis", "BatchDims"))),
    "GATHER_ND": _gather_nd,
    "EMBEDDING_LOOKUP": lambda layer: _gather(layer, layer.value(1), layer.value(0), 0, 0),
    "DEPTH_TO_SPACE": _depth_to_space,
    "SPACE_TO_DEPTH": _space_to_depth,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "BROADCAST_TO": lambda layer: _broadcast(layer, layer.value(0)),
    "FILL": lambda layer: _broadcast(layer, layer.value(1).reshape(())),
    "ZEROS_LIKE": lambda layer: np.zeros(layer.input(0).shape, layer.input(0).dtype),
    "SHAPE": lambda layer: np.array(layer.input(0).shape, layer.output.dtype),
}
