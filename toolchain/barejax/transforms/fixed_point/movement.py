"""Operations that only rearrange elements, each of which takes its format along where it can."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.fixed_point.arithmetic import Fixed
from barejax.transforms.fixed_point.emitter import TINY, Emitter, union
from barejax.transforms.fixed_point.recursion import SMALL, count, is_inexact
from barejax.transforms.inliner import Node

_SCATTERS = {"scatter": lax.scatter, "scatter-min": lax.scatter_min, "scatter-max": lax.scatter_max}


def _broadcast(node: Node, x: np.ndarray) -> np.ndarray:
    shape, kept = node.outputs[0].shape, node.params["broadcast_dimensions"]
    return np.broadcast_to(np.expand_dims(x, [axis for axis in range(len(shape)) if axis not in kept]), shape)


def _concatenate(node: Node, *parts: np.ndarray) -> np.ndarray:
    return np.concatenate(parts, node.params["dimension"])


def _slice(node: Node, x: np.ndarray) -> np.ndarray:
    first, last, strides = (node.params[key] for key in ("start_indices", "limit_indices", "strides"))
    return x[tuple(map(slice, first, last, strides or [1] * x.ndim))]


# XLA would compile each of these anew for every shape.
_IN_NUMPY: dict[str, Callable[..., np.ndarray]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "reshape": lambda node, x: x.transpose(node.params["dimensions"] or range(x.ndim)).reshape(node.outputs[0].shape),
    "slice": _slice,
    "squeeze": lambda node, x: x.reshape(node.outputs[0].shape),
    "transpose": lambda node, x: x.transpose(node.params["permutation"]),
}


def apply(node: Node, operands: Sequence[Any], filler: int = 0) -> list[Array]:
    """The operation on integers in place of its floats."""
    if node.name.startswith("scatter"):
        keys = ("dimension_numbers", "indices_are_sorted", "unique_indices", "mode")
        return [_SCATTERS.get(node.name, lax.scatter_add)(*operands, **{key: node.params[key] for key in keys})]
    return node.apply(*operands, **({"fill_value": filler} if node.name == "gather" else {}))


def _with(emitter: Emitter, node: Node, arrays: Sequence[fx.Data]) -> list[fx.Data]:
    """The node's operands, with `arrays` for its floats."""
    rest = iter(arrays)
    return [next(rest) if is_inexact(value) else emitter.read(value) for value in node.inputs]


def _sources(emitter: Emitter, node: Node) -> list[np.ndarray]:
    """For each element of each result, its place among the elements of all the float operands, counted from 1."""
    key = "sources", node
    if key not in emitter.formats.memory:
        floats = [value for value in node.inputs if is_inexact(value)]
        starts = np.cumsum([1, *map(count, floats)])
        places = [np.arange(a, b, dtype=np.int32).reshape(x.shape) for a, b, x in zip(starts, starts[1:], floats)]
        if node.name in _IN_NUMPY:
            found = [_IN_NUMPY[node.name](node, *places)]
        else:
            with jax.core.eval_context():
                found = [np.asarray(x) for x in apply(node, _with(emitter, node, places))]
        emitter.formats.memory[key] = found
    return emitter.formats.memory[key]


def _filler(node: Node) -> float:
    return float(np.nan_to_num(np.real(node.params.get("fill_value") or 0)))


def moved(emitter: Emitter, node: Node) -> list[Fixed]:
    floats = [value for value in node.inputs if is_inexact(value)]
    is_static = all(value.is_constant for value in node.inputs if value not in floats) and not _filler(node)
    if is_static and emitter.by_element(node) and (len(floats) > 1 or not emitter.read(floats[0]).is_uniform):
        parts = [emitter.operand(value, node, count(value) <= SMALL) for value in floats]
        dtype = np.result_type(*(x.data.dtype for x in parts))
        results = apply(node, _with(emitter, node, [x.data.astype(dtype) for x in parts]))
        columns = [
            np.concatenate([[0], *(np.broadcast_to(getattr(x, name), x.data.shape).ravel() for x in parts)])
            for name in ("fraction", "low", "high")
        ]
        return [Fixed(data, *(x[at] for x in columns)) for data, at in zip(results, _sources(emitter, node))]
    parts = in_one_format(emitter, node, by_element=False)
    first = parts[0]
    filler = fx.quantize(np.asarray(_filler(node)), first.fraction, fx.word_limits(8 * first.data.dtype.itemsize))
    results = apply(node, _with(emitter, node, [x.data for x in parts]), int(filler.data))
    return [union([*parts, *[filler] * (node.name == "gather")], data) for data in results]


def in_one_format(emitter: Emitter, node: Node, by_element: bool) -> list[Fixed]:
    """The float operands of a node that takes each element of its result from one of them."""
    result, floats = node.outputs[0], [value for value in node.inputs if is_inexact(value)]
    if len(floats) == 1:
        return [emitter.operand(floats[0], node, by_element)]
    path, parts = emitter.formats.path(result), emitter.addends(node, by_element)
    if count(result) <= TINY or result in emitter.formats.recursion.values:
        return path.align(*parts)
    parts = [x if value.is_constant else emitter.factor(value, node, by_element) for value, x in zip(floats, parts)]
    fraction = fx.common_fraction(parts, 0.0, path.bits - 1)
    words = [fx.saturate(x, fraction, path.bits, path.rounds(path.bits)) for x in parts]
    aligned: list[Fixed] = [fx.Aligned(x.data, fraction, x.low, x.high) for x in words]
    emitter.rounded(result, union(aligned, aligned[0].data))
    return aligned


def selected(emitter: Emitter, node: Node) -> Fixed:
    parts = in_one_format(emitter, node, emitter.by_element(node))
    return union(parts, node.apply(*_with(emitter, node, [x.data for x in parts]))[0])


def ordered(emitter: Emitter, node: Node) -> list[Fixed | Array]:
    """For operations that compare elements. A float result has those of the first operand, or for sort, the same."""
    operands = [emitter.operand(x, node, False) if is_inexact(x) else emitter.read(x) for x in node.inputs]
    results = node.apply(*(x.data if isinstance(x, Fixed) else x for x in operands))
    models = operands if node.name == "sort" else [operands[0]] * len(results)
    return [replace(x, data=data) if out.is_float else data for x, data, out in zip(models, results, node.outputs)]


def scattered_extreme(emitter: Emitter, node: Node) -> Fixed:
    parts = in_one_format(emitter, node, by_element=False)
    return union(parts, apply(node, _with(emitter, node, [x.data for x in parts]))[0])


def scattered_sum(emitter: Emitter, node: Node) -> Fixed:
    terms, path = math.prod(node.inputs[1].shape[:-1]), emitter.formats.path(node.outputs[0])
    base, updates = fx.align(emitter.addends(node, False), path.room - (terms + 1).bit_length())
    low, high = base.low + terms * np.minimum(updates.low, 0), base.high + terms * np.maximum(updates.high, 0)
    operands = _with(emitter, node, [base.working(low, high), updates.working(low, high)])
    return Fixed(apply(node, operands)[0], base.fraction, low, high)


def paired(emitter: Emitter, node: Node) -> Fixed:
    """A complex array from its two parts."""
    parts, shape = in_one_format(emitter, node, by_element=False), node.outputs[0].shape
    return union(parts, jax.numpy.stack([jax.numpy.broadcast_to(x.data, shape) for x in parts], -1))


def _part(index: int, emitter: Emitter, node: Node) -> Fixed:
    return emitter.read(node.inputs[0]).rearranged(lambda pairs: pairs[..., index])


real_part, imaginary_part = functools.partial(_part, 0), functools.partial(_part, 1)
