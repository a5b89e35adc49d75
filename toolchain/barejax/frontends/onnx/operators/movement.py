"""Constants, shapes, and operators that rearrange elements."""

import itertools
import math
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.models import Unsupported, require
from barejax.frontends.onnx import integers
from barejax.frontends.onnx.operation import Layout, Op, rule
from barejax.frontends.onnx.reader import check_shape, dtype_of
from barejax.frontends.onnx.values import Scaled, Value
from barejax.transforms.int8.affine import simplest
from barejax.transforms.int8.fixed_point import Array


@rule("Constant")
def _constant(op: Op) -> Array:
    ((name, value),) = op.attributes.items()
    return np.asarray(value, np.float32 if "float" in name else np.int64 if "int" in name else None)


@rule("ConstantOfShape")
def _constant_of_shape(op: Op) -> Array:
    return np.broadcast_to(op.attribute("value", np.zeros(1, np.float32)).reshape(()), op.numbers(0))


@rule("Shape")
def _shape(op: Op) -> Array:
    return np.array(op[0].shape[op.attribute("start", 0) : op.attribute("end", None)], np.int64)


@rule("Size")
def _size(op: Op) -> Array:
    return np.array(op[0].size, np.int64)


@rule("Range")
def _range(op: Op) -> Array:
    start, limit, step = (op.constant(i).item() for i in range(3))
    count = max(math.ceil((limit - start) / step), 0)
    check_shape([count])
    return (start + step * np.arange(count)).astype(op[0].dtype)


@rule("EyeLike")
def _eye_like(op: Op) -> Array:
    dtype = dtype_of(op.attribute("dtype")) if "dtype" in op.attributes else op[0].dtype
    return np.eye(op[0].shape[0], op[0].shape[1], op.attribute("k", 0), dtype)


@rule("Reshape", selects=True)
def _reshape(op: Op) -> Array:
    keeps = not op.attribute("allowzero", 0)
    return op[0].reshape([op[0].shape[i] if n == 0 and keeps else n for i, n in enumerate(op.numbers(1, "shape"))])


@rule("Flatten", selects=True)
def _flatten(op: Op) -> Array:
    shape, axis = op[0].shape, op.attribute("axis", 1)
    return op[0].reshape(math.prod(shape[:axis]), math.prod(shape[axis:]))


@rule("Squeeze", selects=True)
def _squeeze(op: Op) -> Array:
    return op[0].squeeze(tuple(op.numbers(1, "axes", [])) or None)


@rule("Unsqueeze", selects=True)
def _unsqueeze(op: Op) -> Array:
    return op.xp.expand_dims(op[0], tuple(op.numbers(1, "axes")))


@rule("Transpose", selects=True)
def _transpose(op: Op) -> Array:
    return op[0].transpose(op.attribute("perm", None))


@rule("Expand", selects=True)
def _expand(op: Op) -> Array:
    return op.xp.broadcast_to(op[0], np.broadcast_shapes(op[0].shape, tuple(op.numbers(1))))


@rule("Tile", selects=True)
def _tile(op: Op) -> Array:
    check_shape([n * times for n, times in zip(op[0].shape, op.numbers(1), strict=True)])
    return op.xp.tile(op[0], op.numbers(1))


@rule("Concat", Layout.ALL)
def _concatenate(op: Op) -> Value:
    axis, values = op.axis(op.attribute("axis")), [op.value(i) for i in range(len(op.values))]
    check_shape([sum(value.array.size for value in values)])
    array = op.xp.concatenate(op.arrays, axis)
    forms = [form for value in values if (form := integers.as_bytes(value))]
    if len(forms) < len(values):
        return op.result(array)
    lengths, shape = [x.integers.shape[axis] for x in forms], [-1 if i == axis else 1 for i in range(op.rank)]
    scale = simplest(np.repeat([x.scale for x in forms], lengths).reshape(shape))
    zero = simplest(np.repeat([x.zero for x in forms], lengths).reshape(shape))
    return integers.from_scaled(
        op, Scaled(op.xp.concatenate([x.integers for x in forms], axis), scale, zero), array.dtype
    )


def _pieces(x: Array, axis: int, lengths: list[int]) -> list[Array]:
    require(sum(lengths) == x.shape[axis] and min(lengths, default=0) >= 0, f"its parts do not make up {x.shape[axis]}")
    edges = itertools.pairwise([0, *itertools.accumulate(lengths)])
    return [x[(slice(None),) * axis + (slice(*edge),)] for edge in edges]


def _chunks(length: int, size: int, count: int) -> list[int]:
    return [max(min(size, length - i * size), 0) for i in range(count)]


@rule("Split", Layout.FIRST, selects=True)
def _split(op: Op) -> list[Array]:
    axis, count = op.axis(op.attribute("axis", 0)), len(op.wanted)
    length = op[0].shape[axis]
    return _pieces(op[0], axis, op.numbers(1, "split", []) or _chunks(length, -(-length // count), count))


@rule("Slice", Layout.FIRST, selects=True)
def _slice(op: Op) -> Array:
    x, starts, ends = op[0], op.numbers(1, "starts"), op.numbers(2, "ends")
    axes, steps = op.numbers(3, "axes", range(len(starts))), op.numbers(4, "steps", [1] * len(starts))
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(map(op.axis, axes), starts, ends, steps, strict=True):
        length = x.shape[axis]
        # Going backwards, a start before the first element is the first element, where Python has none.
        first, last, step = slice(max(start, -length), end, step).indices(length)
        index[axis] = slice(first, None if last < 0 else last, max(min(step, length), -length) or 1)
    return x[tuple(index)]


@rule("Pad", Layout.FIRST)
def _pad(op: Op) -> Value:
    x, pads = op[0], op.numbers(1, "pads")
    axes = op.numbers(3, "axes", range(x.ndim))
    widths = [(0, 0)] * x.ndim
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        widths[op.axis(axis)] = before, after
    check_shape([n + max(a, 0) + max(b, 0) for n, (a, b) in zip(x.shape, widths)])
    mode = op.choice("mode", {name: name for name in ("constant", "reflect", "edge", "wrap")}, "constant")
    filler = op[2].reshape(()) if op.has(2) and op[2].size else np.asarray(op.attribute("value", 0), x.dtype)

    def padded(x: Array, filler: Array) -> Array:
        if mode == "constant":
            return lax.pad(x, filler, [(*pair, 0) for pair in widths])
        kept = tuple(slice(max(-a, 0), n - max(-b, 0)) for n, (a, b) in zip(x.shape, widths))
        return op.xp.pad(x[kept], [(max(a, 0), max(b, 0)) for a, b in widths], mode)

    if (form := integers.as_bytes(op.value(0))) and isinstance(filler, np.ndarray):
        level = float(filler) / form.scale + form.zero
        if level in range(-128, 128):
            return integers.from_scaled(op, replace(form, integers=padded(form.integers, np.int8(level))), x.dtype)
    return op.result(padded(x, filler))


@rule("DepthToSpace", selects=True)
def _depth_to_space(op: Op) -> Array:
    (batch, channels, height, width), n = op[0].shape, op.attribute("blocksize")
    forms = {"DCR": ((n, n, -1), (0, 3, 4, 1, 5, 2)), "CRD": ((-1, n, n), (0, 1, 4, 2, 5, 3))}
    split, order = op.choice("mode", forms, "DCR")
    blocks = op[0].reshape(batch, *split, height, width).transpose(order)
    return blocks.reshape(batch, channels // n**2, height * n, width * n)


@rule("Trilu")
def _triangle(op: Op) -> Array:
    x, (rows, columns) = op[0], op[0].shape[-2:]
    diagonals = np.arange(columns, dtype=np.int32) - np.arange(rows, dtype=np.int32)[:, None]
    k = op.get(1, np.int32(0)).reshape(())
    return op.xp.where(diagonals >= k if op.attribute("upper", 1) else diagonals <= k, x, x.dtype.type(0))


def reverse_sequences(x: Array, lengths: Array) -> Array:
    """Time is the first axis and the batch the second."""
    time, lengths = np.arange(len(x), dtype=np.int32)[:, None], lengths.astype(np.int32)
    index = jnp.where(time < lengths, lengths - 1 - time, time)
    return jnp.take_along_axis(x, index.reshape(index.shape + (1,) * (x.ndim - 2)), 0, mode="clip")


@rule("ReverseSequence")
def _reverse_sequence(op: Op) -> Array:
    time = op.attribute("time_axis", 0)
    return reverse_sequences(op[0].swapaxes(0, time), op[1]).swapaxes(0, time)


# A sequence is a tuple of arrays, whose length is known at import.


def _items(op: Op) -> list[Array]:
    if not isinstance(op[0], tuple):
        raise Unsupported("input 0 must be a sequence")
    return list(op[0])


@rule("SequenceEmpty SequenceConstruct")
def _sequence(op: Op) -> tuple[Array, ...]:
    return tuple(op.arrays)


@rule("SequenceInsert")
def _insert(op: Op) -> tuple[Array, ...]:
    items = _items(op)
    items.insert(op.numbers(2, "", len(items))[0], op[1])
    return tuple(items)


@rule("SequenceAt")
def _at(op: Op) -> Array:
    return _items(op)[op.numbers(1)[0]]


@rule("SequenceLength")
def _length(op: Op) -> Array:
    return np.array(len(_items(op)), np.int64)


@rule("SplitToSequence")
def _split_to_sequence(op: Op) -> tuple[Array, ...]:
    axis, lengths = op.axis(op.attribute("axis", 0)), op.numbers(1, "", 1)
    if not op.has(1) or not op[1].ndim:
        lengths = _chunks(op[0].shape[axis], lengths[0], -(-op[0].shape[axis] // lengths[0]))
    pieces = _pieces(op[0], axis, lengths)
    return tuple(pieces if op.has(1) or op.attribute("keepdims", 1) else (x.squeeze(axis) for x in pieces))


@rule("ConcatFromSequence")
def _join(op: Op) -> Array:
    return (jnp.stack if op.attribute("new_axis", 0) else jnp.concatenate)(_items(op), op.attribute("axis"))
