"""Computes a planned function with its layers in int8."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from barejax.transforms.int8.affine import Affine, Bounds, clamp
from barejax.transforms.int8.fixed_point import Array, rescale
from barejax.transforms.int8.layers import WeightedSum
from barejax.transforms.int8.plan import Layer, Plan, clip_bounds, kept_operand
from barejax.transforms.int8.trace import Node, Value


@dataclass(frozen=True)
class Quantized:
    integers: Array
    affine: Affine


class Rewrite:
    """`ranges` has, for each layer, the calibrated range of each input and then of the output."""

    def __init__(self, plan: Plan, ranges: Sequence[Sequence[Bounds]], leaves: Sequence[Array]) -> None:
        self._reals: dict[Value, Array] = dict(zip(plan.trace.inputs, leaves))
        self._integers: dict[Value, Quantized] = {}
        ends = {layer.nodes[-1]: (layer, bounds) for layer, bounds in zip(plan.layers, ranges)}
        folded = {node for layer in plan.layers for node in layer.nodes}
        for node in plan.trace.nodes:
            if node in ends:
                layer, bounds = ends[node]
                with layer.head.source():
                    self._layer(layer, bounds, layer.output in plan.wanted_as_int8)
            elif node not in folded:
                with node.source():
                    self._node(node, plan.wanted_as_int8)

    def real(self, value: Value) -> Array:
        if value not in self._reals and value in self._integers:
            stored = self._integers[value]
            self._reals[value] = stored.affine.dequantize(stored.integers).astype(value.aval.dtype)
        return self._reals.get(value, value.data)

    def _quantized(self, value: Value, bounds: Bounds) -> Quantized:
        if value not in self._integers:
            affine = Affine.covering(bounds)
            self._integers[value] = Quantized(affine.quantize_quickly(jnp.asarray(self.real(value))), affine)
        return self._integers[value]

    def _node(self, node: Node, wanted_as_int8: set[Value]) -> None:
        operand = kept_operand(node)
        if operand in self._integers and (operand not in self._reals or node.outputs[0] in wanted_as_int8):
            stored = self._integers[operand]
            self._integers[node.outputs[0]] = Quantized(_select(node, stored), stored.affine)
        else:
            self._reals.update(zip(node.outputs, node.apply(*map(self.real, node.inputs))))

    def _layer(self, layer: Layer, ranges: Sequence[Bounds], as_int8: bool) -> None:
        inputs = [self._quantized(value, bounds) for value, bounds in zip(layer.inputs, ranges)]
        if len(inputs) == 2:
            result = _add(layer, inputs[0], inputs[1], ranges[-1])
        else:
            total, step = _product(layer, inputs[0]) if layer.weights else _pool(layer, inputs[0])
            if not as_int8:
                real = (total.astype(np.float32) * step.astype(np.float32)).astype(layer.output.aval.dtype)
                real = clamp(real, layer.bounds)
                for node in layer.moves:
                    (real,) = node.apply(real)
                self._reals[layer.output] = real
                return
            # A scale finer than the sum's would gain nothing, and its shift to the left could overflow.
            target = Affine.covering(ranges[-1], finest=1.001 * step.max())
            result = Quantized(target.store(rescale(total, step / target.scale), layer.bounds), target)
        for node in layer.moves:
            result = Quantized(_select(node, result), result.affine)
        self._integers[layer.output] = result


def _select(node: Node, x: Quantized) -> Array:
    if bounds := clip_bounds(node):
        return x.affine.saturate(x.integers, bounds)
    if node.name == "convert_element_type":
        return x.integers
    padding = [np.int8(x.affine.zero_point)] if node.name == "pad" else []
    return node.apply(x.integers, *padding)[0]


def _product(layer: Layer, x: Quantized) -> tuple[Array, np.ndarray]:
    """The sums with their bias, and the real size of one step of them."""
    assert layer.weights
    weights = layer.weights.numbers()
    largest = np.abs(weights).max(layer.summed_axes, keepdims=True)
    gain, offset = layer.gain.reshape(largest.shape), layer.offset.reshape(largest.shape)
    # A channel with tiny weights gets a scale at which its bias still fits.
    scales = np.maximum(largest * np.abs(gain) / 127, np.abs(offset) / (x.affine.scale * 2**29))
    scales = np.maximum(scales, 1e-30)
    integers = jnp.asarray(np.round(weights * gain / scales).astype(np.int8)).astype(np.int32)
    operands = [integers if value is layer.weights else x.affine.centre(x.integers) for value in layer.head.inputs]
    (total,) = layer.head.apply(*operands, precision=None, preferred_element_type=np.dtype(np.int32))
    step = x.affine.scale * scales.reshape(layer.channel_shape)
    bias = np.round(offset.reshape(step.shape) / step).astype(np.int32)
    return total + bias if bias.any() else total, step


def _pool(layer: Layer, x: Quantized) -> tuple[Array, np.ndarray]:
    return layer.head.apply(x.affine.centre(x.integers))[0], x.affine.scale * layer.gain.reshape(())


def _add(layer: Layer, a: Quantized, b: Quantized, bounds: Bounds) -> Quantized:
    first, second = (Affine(x.affine.scale * layer.gain[0], x.affine.zero_point) for x in (a, b))
    target = Affine.covering(bounds, finest=(first.scale + second.scale) / 256)
    total = WeightedSum.nearest(first, second, target, sign=-1 if layer.kind == "subtract" else 1)
    assert total  # the target is coarse enough
    return Quantized(target.saturate(total(a.integers, b.integers), layer.bounds), target)
