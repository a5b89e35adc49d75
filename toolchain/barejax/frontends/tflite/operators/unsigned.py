"""Where an operator of a uint8 model differs from the int8 one that stands for it."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import jax.numpy as jnp
import numpy as np

from barejax.frontends.tflite.layer import INT8, INT16, Layer, Rule
from barejax.frontends.tflite.reader import Tensor
from barejax.transforms.int8.fixed_point import Array, round_half_away
from barejax.transforms.int8.layers import tabulate


def _average_pool(layer: Layer, rule: Rule) -> Array:
    """Ties go upwards, as they do for numbers that are never negative."""

    def positive(tensor: Tensor) -> Tensor:
        return replace(tensor, dtype=INT16, zero_points=tensor.zero_points + 128)

    shifted = layer.value(0).astype(INT16) + np.int16(128)
    layer = replace(layer, inputs=[positive(layer.input(0))], values=[shifted], outputs=[positive(layer.output)])
    return (rule(layer) - np.int16(128)).clip(max=127).astype(INT8)


def _concatenate(layer: Layer, rule: Rule) -> Array:
    """Its inputs may have scales of their own."""
    target = layer.output_affine

    def rescaled(index: int) -> Array:
        source = layer.affine(index)
        factor = np.float32(source.scale) * (1 / np.float32(target.scale))

        def convert(x: np.ndarray) -> np.ndarray:
            steps = (x + np.float32(128)) * factor + np.float32(-source.zero_point - 128) * factor
            return target.store(round_half_away(steps).clip(-512, 512).astype(np.int32))

        return layer.value(index) if source == target else tabulate(convert, jnp.asarray(layer.value(index)))

    count = len(layer.inputs)
    return rule(replace(layer, inputs=[layer.output] * count, values=list(map(rescaled, range(count)))))


def _cast(layer: Layer, rule: Rule) -> Array:
    """It takes no notice of scales, so the 128 has to be put back."""
    x = layer.value(0)
    x = x.astype(np.int32) + 128 if x.dtype == INT8 else x
    return (x.astype(np.int32) - 128).astype(INT8) if layer.output.dtype == INT8 else rule(replace(layer, values=[x]))


def with_unsigned_forms(rules: Mapping[str, Rule]) -> dict[str, Rule]:
    def either(name: str, special: Callable[[Layer, Rule], Array]) -> Rule:
        return lambda layer: special(layer, rules[name]) if layer.option("Unsigned") else rules[name](layer)

    forms = {"AVERAGE_POOL_2D": _average_pool, "CONCATENATION": _concatenate, "CAST": _cast}
    return {**rules, **{name: either(name, special) for name, special in forms.items()}}
