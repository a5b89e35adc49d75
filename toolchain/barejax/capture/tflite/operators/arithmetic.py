"""Elementwise operators of two operands."""

from barejax.capture.tflite.layer import FLOAT, INT8, INT16, INT32, Layer, Rule, clamp
from barejax.quantization.fixed_point import Array, rescale
from barejax.quantization.layers import align


def _add(layer: Layer) -> Array:
    layer.expect(FLOAT, INT8, INT16, INT32, operands=2)
    if not layer.is_quantized:
        return clamp(layer.value(0) + layer.value(1), layer.bounds)
    headroom = 20 if layer.output.dtype == INT8 else 15
    shared = 2 * max(layer.affine(0).scale, layer.affine(1).scale)
    a, b = (align(layer.value(i), layer.affine(i), layer.affine(i).scale / shared, headroom) for i in (0, 1))
    target = layer.output_affine
    return target.store(rescale(a + b, shared / (2**headroom * target.scale)), layer.bounds)


RULES: dict[str, Rule] = {"ADD": _add}
