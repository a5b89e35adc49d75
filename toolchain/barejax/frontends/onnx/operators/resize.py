"""Resizing, one axis at a time with positions and weights that are worked out at import, and sampling on a grid."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from barejax.frontends.models import require
from barejax.frontends.onnx import integers
from barejax.frontends.onnx.operation import Layout, Op, rule
from barejax.frontends.onnx.reader import check_shape
from barejax.frontends.onnx.values import Value, module_for
from barejax.transforms.int8.fixed_point import Array

_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _cubic(distance: Array, a: float) -> Array:
    x, where = abs(distance), module_for(distance).where
    return where(x <= 1, ((a + 2) * x - (a + 3)) * x * x + 1, where(x < 2, a * (((x - 5) * x + 8) * x - 4), 0))


def _sizes(op: Op, axes: list[int]) -> tuple[list[int], list[float]]:
    lengths = [op[0].shape[axis] for axis in axes]
    if not (sizes := op.numbers(3, "", [])):
        scales = op.numbers(2 if op.version >= 11 and op.name == "Resize" else 1, "scales")
        return [int(np.float32(scale) * np.float32(n)) for scale, n in zip(scales, lengths, strict=True)], scales
    scales = [size / n for size, n in zip(sizes, lengths, strict=True)]
    if pick := op.choice(
        "keep_aspect_ratio_policy", {"stretch": None, "not_larger": min, "not_smaller": max}, "stretch"
    ):
        return [int(pick(scales) * n + 0.5) for n in lengths], [pick(scales)] * len(axes)
    return sizes, scales


def _sources(mode: str, length: int, size: int, scale: float, crop: tuple[float, float]) -> np.ndarray:
    """Where in the input each element of the output is."""
    at = np.arange(size, dtype=np.float64)
    centres, fraction = (at + 0.5) / scale - 0.5, at / (size - 1) if size > 1 else at + 0.5
    places = {
        "half_pixel": centres,
        "half_pixel_symmetric": centres + (length - size / scale) / 2,
        "pytorch_half_pixel": centres * (size > 1),
        "tf_half_pixel_for_nn": centres + 0.5,
        "asymmetric": at / scale,
        "align_corners": fraction * (length - 1) * (size > 1),
        "tf_crop_and_resize": (crop[0] + fraction * (crop[1] - crop[0])) * (length - 1),
    }
    require(mode in places, f"its coordinate_transformation_mode {mode!r} is not supported")
    # A scale such as 0.6 is not exact in float32, and must not move a position across a whole or a half.
    halves = np.rint(2 * places[mode]) / 2
    return np.where(abs(places[mode] - halves) <= 1e-7 * abs(halves), halves, places[mode])


def _nearest(x: Array, axis: int, places: np.ndarray) -> Array:
    length, places = x.shape[axis], places.clip(0, x.shape[axis] - 1).astype(np.int32)
    if np.array_equal(places, np.arange(length).repeat(len(places) // length)):
        return jnp.repeat(x, len(places) // length, axis)
    return jnp.take(x, places, axis, mode="clip")


def _interpolated(op: Op, x: Array, axis: int, places: np.ndarray, scale: float) -> Array:
    is_cubic = op.choice("mode", {"linear": False, "bilinear": False, "cubic": True})
    stretch = min(scale, 1) if op.attribute("antialias", 0) else 1
    reach = math.ceil((1 + is_cubic) / stretch)
    check_shape((len(places), 2 * reach))
    taps = np.floor(places)[:, None] + np.arange(1 - reach, reach + 1)
    distance = (taps - places[:, None]) * stretch
    weights = _cubic(distance, op.attribute("cubic_coeff_a", -0.75)) if is_cubic else np.maximum(1 - abs(distance), 0)
    if op.attribute("exclude_outside", 0):
        weights = weights * ((taps >= 0) & (taps < x.shape[axis]))
    weights = (weights / weights.sum(1, keepdims=True)).astype(x.dtype)
    shape = [-1 if i == axis else 1 for i in range(x.ndim)]
    terms = [_nearest(x, axis, tap) * weight.reshape(shape) for tap, weight in zip(taps.T, weights.T) if weight.any()]
    return functools.reduce(jnp.add, terms)


@rule("Resize Upsample", Layout.FIRST)
def _resize(op: Op) -> Value:
    is_old, is_nearest = op.name == "Upsample" or op.version < 11, op.attribute("mode", "nearest") == "nearest"
    mode = "asymmetric" if is_old else op.attribute("coordinate_transformation_mode", "half_pixel")
    axes, crops = list(map(op.axis, op.attribute("axes", range(op.rank)))), mode == "tf_crop_and_resize"
    crop = np.reshape(op.numbers(1), (2, len(axes))).T if crops else [(0, 1)] * len(axes)
    sizes, scales = _sizes(op, axes)
    check_shape(sizes)
    form = integers.as_bytes(op.value(0)) if is_nearest and not crops else None
    x = form.integers if form else op[0]
    require(is_nearest or x.dtype.kind not in "iu", "it interpolates integers, which runtimes round differently")
    outside = []
    for axis, size, scale, ends in zip(axes, sizes, scales, crop):
        length = x.shape[axis]
        places = _sources(mode, length, size, scale, ends)
        outside.append(((places < 0) | (places > length - 1)).reshape([-1 if i == axis else 1 for i in range(x.ndim)]))
        if np.array_equal(places, np.arange(length)):
            continue
        if is_nearest:
            default = "round_prefer_floor" if not is_old else "floor" if scale >= 1 else "ceil"
            x = _nearest(x, axis, op.choice("nearest_mode", _ROUNDINGS, default)(places))
        else:
            x = _interpolated(op, x, axis, places, scale)
    for mask in outside if crops else ():
        x = jnp.where(mask, x.dtype.type(op.attribute("extrapolation_value", 0.0)), x)
    return integers.from_scaled(op, replace(form, integers=x), op[0].dtype) if form else op.result(x)


@rule("GridSample", Layout.IMAGE)
def _grid_sample(op: Op) -> Array:
    image, grid, corners = jnp.asarray(op[0]), op[1], op.attribute("align_corners", 0)
    reach = op.choice("mode", {"nearest": 0, "linear": 1, "bilinear": 1, "cubic": 2, "bicubic": 2}, "linear")
    edge = op.choice("padding_mode", {name: name for name in ("zeros", "border", "reflection")}, "zeros")

    def brought_inside(x: Array, length: int) -> Array:
        if edge == "reflection":
            low, span = (0, max(length - 1, 1)) if corners else (-0.5, length)
            x = low + span - abs(jnp.mod(x - low, 2 * span) - span)
        return jnp.clip(x, 0, length - 1)

    def taps(axis: int) -> list[tuple[Array, Array]]:
        length, x = image.shape[axis], grid[..., op.rank - 2 - axis]
        x = (x + 1) / 2 * (length - 1) if corners else ((x + 1) * length - 1) / 2
        x = brought_inside(x, length) if edge != "zeros" and reach < 2 else x
        places = [jnp.floor(x) + i for i in range(1 - reach, reach + 1)] or [jnp.rint(x)]
        weights = [(1, 1 - abs(place - x), _cubic(place - x, -0.75))[reach] for place in places]
        if edge == "zeros":
            weights = [jnp.where((p >= 0) & (p < length), weight, 0) for p, weight in zip(places, weights)]
        return [(brought_inside(place, length).astype(np.int32), weight) for place, weight in zip(places, weights)]

    total = jnp.zeros((), image.dtype)
    for corner in itertools.product(*map(taps, range(1, op.rank - 1))):
        picked = jax.vmap(lambda x, *at: x.at[at].get(mode="clip"))(image, *(place for place, _ in corner))
        total += picked * jnp.asarray(math.prod(weight for _, weight in corner), image.dtype)[..., None]
    return total
