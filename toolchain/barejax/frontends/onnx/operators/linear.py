"""Convolutions and matrix products."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.models import require
from barejax.frontends.onnx import integers
from barejax.frontends.onnx.operation import Layout, Op, rule
from barejax.frontends.onnx.values import Value
from barejax.transforms.int8.fixed_point import Array

Padding = list[tuple[int, int]]


def spatial(op: Op, name: str, default: int = 1) -> list[int]:
    """An attribute with an entry for each axis of the image."""
    entries = op.attribute(name, [default] * (op.rank - 2))
    require(len(entries) == op.rank - 2 and min(entries) >= default, f"its {name} are {entries}")
    return entries


def spans(op: Op, sizes: Sequence[int]) -> list[int]:
    return [(size - 1) * gap + 1 for size, gap in zip(sizes, spatial(op, "dilations"), strict=True)]


def _halves(totals: Sequence[int], smaller_first: bool) -> Padding:
    return [(n // 2, n - n // 2) if smaller_first else (n - n // 2, n // 2) for n in totals]


def padding(op: Op, sizes: Sequence[int]) -> Padding:
    mode, count = op.attribute("auto_pad", "NOTSET") or "NOTSET", op.rank - 2
    require(mode in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"its auto_pad {mode!r} is not supported")
    if mode.startswith("SAME"):
        axes = zip(op[0].shape[1:-1], spatial(op, "strides"), spans(op, sizes))
        return _halves([max((n - 1) // step * step + span - n, 0) for n, step, span in axes], mode == "SAME_UPPER")
    pads = op.attribute("pads", [0] * 2 * count) if mode == "NOTSET" else [0] * 2 * count
    return list(zip(pads[:count], pads[count:], strict=True))


def _with_bias(total: Value, bias: Array) -> Value:
    return replace(total, array=total.array + bias, form=integers.plus_constant(total.form, bias))


def _convolve(op: Op, weights: Value, **settings: object) -> Value:
    """`weights` are [outputs, inputs of a group, ...]."""
    rank = op.rank
    image = (0, rank - 1, *range(1, rank - 1))
    convolve: Callable[..., Array] = functools.partial(
        lax.conv_general_dilated,
        rhs_dilation=spatial(op, "dilations"),
        dimension_numbers=lax.ConvDimensionNumbers(image, (rank - 1, rank - 2, *range(rank - 2)), image),
        feature_group_count=op.attribute("group", 1),
    )
    weights = weights.moved(lambda w: w.transpose(*range(2, rank), 1, 0))
    multiply = functools.partial(convolve, **settings)
    total = integers.product(op, op.value(0), weights, multiply, lambda w: w.reshape(-1, w.shape[-1]))
    return _with_bias(total, op[2]) if op.has(2) else total


@rule("Conv", Layout.IMAGE)
def _convolution(op: Op) -> Value:
    return _convolve(op, op.value(1), window_strides=spatial(op, "strides"), padding=padding(op, op[1].shape[2:]))


@rule("ConvTranspose", Layout.IMAGE)
def _transposed_convolution(op: Op) -> Value:
    (inputs, outputs, *sizes), groups = op[1].shape, op.attribute("group", 1)
    strides, extra, lengths = spatial(op, "strides"), spatial(op, "output_padding", 0), op[0].shape[1:-1]
    mode = op.attribute("auto_pad", "NOTSET")
    if "output_shape" in op.attributes or mode.startswith("SAME"):
        wanted = op.attribute("output_shape", [n * step for n, step in zip(lengths, strides)])[-len(sizes) :]
        whole = [step * (n - 1) + more + span for n, step, more, span in zip(lengths, strides, extra, spans(op, sizes))]
        cropped = _halves([max(n - m, 0) for n, m in zip(whole, wanted, strict=True)], mode == "SAME_UPPER")
        extra = [more + max(m - n, 0) for more, n, m in zip(extra, whole, wanted)]
    else:
        cropped = padding(op, sizes)
    pads = [(span - 1 - a, span - 1 - b + more) for span, (a, b), more in zip(spans(op, sizes), cropped, extra)]

    def turned(w: Array) -> Array:
        w = w.reshape(groups, inputs // groups, outputs, math.prod(sizes))[..., ::-1]
        return w.swapaxes(1, 2).reshape(groups * outputs, inputs // groups, *sizes)

    return _convolve(op, op.value(1).moved(turned), window_strides=[1] * len(sizes), padding=pads, lhs_dilation=strides)


def _matmul(op: Op, a: Value, b: Value) -> Value:
    def place(w: np.ndarray) -> np.ndarray:
        if w.ndim == 1:
            return w
        return np.moveaxis(w, -2, 0)[..., None, :] if a.array.ndim > 1 else np.moveaxis(w, -2, 0)

    return integers.product(op, a, b, jnp.matmul, place)


@rule("MatMul")
def _matrix_product(op: Op) -> Value:
    return _matmul(op, op.value(0), op.value(1))


@rule("Gemm")
def _general_product(op: Op) -> Value:
    require(min(op[0].ndim, op[1].ndim) >= 2, "its operands must be matrices")
    a, b = (
        op.value(i).moved(lambda x: x.swapaxes(-1, -2)) if op.attribute(f"trans{n}", 0) else op.value(i)
        for i, n in enumerate("AB")
    )
    total, alpha, beta = _matmul(op, a, b), op.attribute("alpha", 1.0), op.attribute("beta", 1.0)
    if alpha != 1:
        total = op.result(total.array * alpha)
    if op.has(2) and beta:
        total = _with_bias(total, op[2] if beta == 1 else op[2] * beta)
    return replace(total, array=total.array.astype(op[0].dtype))


@rule("Einsum")
def _einsum(op: Op) -> Array:
    return jnp.einsum(op.attribute("equation").replace(" ", ""), *op.arrays).astype(op[0].dtype)


@rule("Det")
def _determinant(op: Op) -> Array:
    return jnp.linalg.det(op[0])
