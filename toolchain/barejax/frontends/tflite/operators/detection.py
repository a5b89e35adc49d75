"""TFLite_Detection_PostProcess: decodes an SSD's boxes, and keeps the best of those that overlap."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.frontends.tflite.layer import FLOAT, Layer, Rule, require
from barejax.transforms.int8.fixed_point import Array

NAME = "TFLite_Detection_PostProcess"
MOST_DETECTIONS = 4096


def output_shapes(options: Mapping[str, Any]) -> list[tuple[int, ...]] | None:
    """Of the boxes, classes, scores and count, which files leave to the runtime."""
    factors = options.get("max_detections"), options.get("max_classes_per_detection")
    if not all(isinstance(n, int) and 0 < n <= MOST_DETECTIONS for n in factors):
        return None
    rows = options["max_detections"] * options["max_classes_per_detection"]
    return [(1, rows, 4), (1, rows), (1, rows), (1,)] if rows <= MOST_DETECTIONS else None


def _real(layer: Layer, index: int, x: Array) -> Array:
    return x if x.dtype == FLOAT else layer.affine(index).dequantize(x)


def _corners(layer: Layer) -> Array:
    """[anchor, (top, left, bottom, right)]"""
    scales = np.array([layer.option(f"{name}_scale") for name in "yxhw"], np.float32)
    require(np.all(scales > 0), "its y_scale, x_scale, h_scale and w_scale must be positive")
    offsets = _real(layer, 0, layer.value(0)[0, :, :4]) / scales
    anchors = _real(layer, 2, jnp.asarray(layer.value(2)))
    centres, halves = offsets[:, :2] * anchors[:, 2:] + anchors[:, :2], 0.5 * jnp.exp(offsets[:, 2:]) * anchors[:, 2:]
    return jnp.concatenate([centres - halves, centres + halves], 1)


def _area(top_left: Array, bottom_right: Array) -> Array:
    sides = jnp.maximum(bottom_right - top_left, 0)
    return sides[..., 0] * sides[..., 1]


def _suppress(layer: Layer, boxes: Array, scores: Array, count: int) -> tuple[Array, Array]:
    """The best `count` anchors that no better one overlaps, and their scores, which are -inf once none is left."""
    most_overlap = np.float32(layer.option("nms_iou_threshold"))
    require(0 < most_overlap <= 1, "its nms_iou_threshold must be above 0 and at most 1")

    def pick(scores: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        best = lax.argmax(scores, 0, np.int32)
        box = boxes[best]
        shared = _area(jnp.maximum(boxes[:, :2], box[:2]), jnp.minimum(boxes[:, 2:], box[2:]))
        overlap = shared / (_area(box[:2], box[2:]) + _area(boxes[:, :2], boxes[:, 2:]) - shared)
        return jnp.where(overlap > most_overlap, -np.inf, scores).at[best].set(-np.inf), (best, scores[best])

    candidates = jnp.where(scores >= np.float32(layer.option("nms_score_threshold")), scores, -np.inf)
    return lax.scan(pick, candidates, length=count)[1]


def _detect(layer: Layer) -> list[Array]:
    require(output_shapes(layer.options), f"it must give 1 to {MOST_DETECTIONS:,} detections")
    require(layer.input(0).shape[0] == layer.input(1).shape[0] == 1, "its batch must be 1")
    count, classes, rows = layer.option("max_detections"), layer.option("num_classes"), layer.outputs[0].shape[1]
    require(0 < classes <= layer.input(1).shape[2] <= classes + 1, "its num_classes does not fit its scores")
    boxes, by_class = _corners(layer), layer.value(1)[0, :, -classes:]
    if layer.option("use_regular_nms"):
        each = min(layer.options.get("detections_per_class", 100), count)
        anchors, scores = lax.map(lambda x: _suppress(layer, boxes, _real(layer, 1, x), each), by_class.T)
        scores, places = lax.top_k(scores.ravel(), min(count, scores.size))
        anchors, labels, is_found = anchors.ravel()[places], places // each, scores > -np.inf
        found = is_found.sum()
    else:
        anchors, best = _suppress(layer, boxes, _real(layer, 1, by_class.max(1)), count)
        found, width = (best > -np.inf).sum(), rows // count
        scores, labels = lax.top_k(_real(layer, 1, by_class[anchors]), min(width, classes))
        scores, labels = (jnp.pad(x, [(0, 0), (0, width - x.shape[1])]).ravel() for x in (scores, labels))
        anchors, is_found = anchors.repeat(width), ((best > -np.inf)[:, None] & (np.arange(width) < classes)).ravel()

    def filled(x: Array) -> Array:
        x = jnp.where(is_found.reshape(-1, *[1] * (x.ndim - 1)), x, 0).astype(np.float32)
        return jnp.pad(x, [(0, rows - len(x))] + [(0, 0)] * (x.ndim - 1))[None]

    return [filled(boxes[anchors]), filled(labels), filled(scores), found.astype(np.float32)[None]]


RULES: dict[str, Rule] = {NAME: _detect}
