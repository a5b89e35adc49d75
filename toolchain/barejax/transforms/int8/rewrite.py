"""Computes a planned function with its layers in integers."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from barejax.transforms.arrays import Tensor
from barejax.transforms.inliner import Node, Value
from barejax.transforms.int8 import arithmetic
from barejax.transforms.int8.affine import Affine, Bounds, Quantized, clamp
from barejax.transforms.int8.fixed_point import rescale
from barejax.transforms.int8.layer import Layer, clip_bounds, kept_operand
from barejax.transforms.int8.plan import BYTE, SYMMETRIC_BYTE, Plan, Width
from barejax.transforms.walker import Walker

Watched = dict[int, Tensor]  # by the value's number

_INTEGER_PRODUCT = {"precision": None, "preferred_element_type": np.dtype(np.int32)}


@dataclass(frozen=True)
class _Sums:
    total: Array  # int32
    step: np.ndarray  # the real size of one unit


class Rewrite(Walker[Watched | None, Quantized | None]):
    """A value is a Quantized, or else the array that it was."""

    def __init__(self, plan: Plan, state: Watched | None = None) -> None:
        super().__init__(state)
        self._plan = plan
        self._ends = {layer.nodes[-1]: layer for layer in plan.layers}
        self._folded = {node for layer in plan.layers for node in layer.nodes[:-1]}

    def results(self, arguments: Sequence[Quantized | Tensor], as_integers: bool = False) -> list[Tensor]:
        """`arguments` are arrays or Quantized. With `as_integers`, a result with an integer port is that integer."""
        body, (inputs, outputs) = self._plan.traced.body, self._plan.ports
        given = [
            Quantized(affine.quantize(x), affine) if affine and not isinstance(x, Quantized) else x
            for x, affine in zip(arguments, inputs, strict=True)
        ]
        self.run(body, given, holders=[])
        results = []
        for value, affine in zip(body.outputs, outputs):
            with value.producer.source() if value.producer else contextlib.nullcontext():
                if affine:
                    integers = self.quantized(value, affine).integers
                    results.append(integers if as_integers else affine.dequantize(integers).astype(value.dtype))
                else:
                    results.append(self.read(value))
        return results

    def read(self, value: Value) -> Tensor:
        stored: Any = super().read(value)
        return (
            stored.affine.dequantize(stored.integers).astype(value.dtype) if isinstance(stored, Quantized) else stored
        )

    def quantized(self, value: Value, target: Affine) -> Quantized:
        stored = super().read(value)
        if isinstance(stored, Quantized):
            return arithmetic.converted(stored, target)
        if isinstance(stored, np.ndarray):
            return Quantized(jnp.asarray(target.nearest(stored)), target)
        return Quantized(target.quantize_quickly(jnp.asarray(stored)), target)

    def pack(self, holder: Value, source: Value) -> Quantized | Tensor:
        if self._plan.is_carried_as_integers(holder):
            return self.quantized(source, self._plan.affine(holder))
        return self.read(source)

    def rows(self, holder: Value, source: Value) -> Quantized | Tensor | None:
        stored = super().read(source)
        if isinstance(stored, Quantized) or not source.is_constant or holder not in self._plan.widths:
            return stored
        return self.quantized(source, self._plan.affine(holder))

    def apply(self, node: Node) -> Sequence[Quantized | Tensor | None]:
        if node in self._folded:
            return [None]
        if layer := self._ends.get(node):
            with layer.head.source():
                return [self._layer(layer)]
        operand = kept_operand(node)
        if operand and isinstance(stored := self.values.get(operand), Quantized):
            return self._select(node, stored)
        return super().apply(node)

    def _select(self, node: Node, x: Quantized) -> list[Quantized]:
        if bounds := clip_bounds(node):
            return [Quantized(x.affine.saturate(x.integers, bounds), x.affine)]
        if node.name == "convert_element_type":
            return [x]
        others = [x.affine.dtype.type(x.affine.zero_point)] if node.name == "pad" else map(self.read, node.inputs[1:])
        return [Quantized(integers, x.affine) for integers in node.apply(x.integers, *others)]

    def _operand(self, value: Value) -> Quantized:
        stored = self.values.get(value)
        return stored if isinstance(stored, Quantized) else self.quantized(value, self._plan.affine(value))

    def _factor(self, value: Value, byte: Width) -> Quantized:
        """An operand of a product, which is a byte unless that would lose too much."""
        if self._plan.needs_halfwords(value):
            return self._operand(value)
        stored = self.values.get(value)
        if (
            isinstance(stored, Quantized)
            and stored.affine.dtype == np.int8
            and not (byte.symmetric and stored.affine.zero_point)
        ):
            return stored
        return self.quantized(value, self._plan.affine(value, width=byte))

    def _layer(self, layer: Layer) -> Quantized | Tensor:
        result: Any = self._sums(layer) if layer.weights or layer.kind in ("product", "pool", "variance") else None
        if result is None:
            result = self._elementwise(layer)
        elif layer.output in self._plan.widths and layer.kind != "variance":
            # A scale finer than the sum's would gain nothing, and its shift to the left could overflow.
            target = self._plan.affine(layer.output, 1.001 * result.step.max())
            result = _requantized(result, target, layer.bounds)
        else:
            real = result.total.astype(np.float32) * result.step.astype(np.float32)
            result = clamp(real.astype(layer.output.dtype), layer.bounds)
        for node in layer.moves:
            (result,) = self._select(node, result) if isinstance(result, Quantized) else node.apply(result)
        return result

    def _sums(self, layer: Layer) -> _Sums:
        if layer.weights:
            return _weighted(layer, self._factor(layer.inputs[0], BYTE))
        if layer.kind == "product":
            return _product(layer, *(self._factor(value, SYMMETRIC_BYTE) for value in layer.inputs))
        x = self._operand(layer.inputs[0])
        centred = x.affine.centre(x.integers)
        if layer.kind == "variance":
            terms = layer.inputs[0].aval.size // layer.output.aval.size
            shift = _excess_bits(terms * x.affine.reach**2)
            return _Sums(layer.head.apply((centred * centred) >> shift)[0], np.array(x.affine.scale**2 * 2**shift))
        # The sum of a whole axis has its zero point taken off once.
        if layer.head.name == "reduce_sum":
            terms = layer.inputs[0].aval.size // layer.head.outputs[0].aval.size
            total = _sum(x.integers, layer.head.params["axes"]) - np.int32(terms * x.affine.zero_point)
            return _Sums(total, x.affine.scale * layer.gain)
        return _Sums(layer.head.apply(centred)[0], x.affine.scale * layer.gain)

    def _elementwise(self, layer: Layer) -> Quantized:
        plan, gain, offset = self._plan, layer.gain, layer.offset
        if layer.kind == "concatenate":
            target = plan.affine(layer.output)
            return Quantized(layer.head.apply(*(self.quantized(x, target).integers for x in layer.inputs))[0], target)
        inputs = list(map(self._operand, layer.inputs))
        if layer.kind == "table":
            return plan.tables[layer](inputs[0], plan.affine(layer.output))
        if layer.kind == "multiply":
            a, b = inputs
            target = plan.affine(layer.output, arithmetic.finest_product(a, b, gain, offset))
            total = arithmetic.product(a, b, gain, offset, target)
        else:
            terms = list(zip(inputs, (gain, -gain if layer.kind == "subtract" else gain)))
            target = plan.affine(layer.output, arithmetic.finest_sum(terms, offset))
            total = arithmetic.weighted_sum(terms, offset, target)
        return Quantized(target.saturate(jnp.broadcast_to(total, layer.head.outputs[0].shape), layer.bounds), target)


def _sum(x: Array, axes: Sequence[int]) -> Array:
    """Neighbouring axes are one loop."""
    first, last = min(axes, default=0), max(axes, default=0)
    if len(axes) == last - first + 1:
        x, axes = x.reshape(*x.shape[:first], -1, *x.shape[last + 1 :]), [first]
    return jnp.sum(x, tuple(axes), np.int32)


def _requantized(sums: _Sums, target: Affine, bounds: Bounds) -> Quantized:
    factor, lowest = sums.step / target.scale, target.levels(bounds)[0]
    lift = np.rint((target.zero_point - lowest) / factor)
    if target.dtype != np.int8 or not 0 < lift.max() < 2**28 or factor.max() > 1 / 8:
        return Quantized(target.store(rescale(sums.total, factor), bounds), target)
    # Counted from the lowest level, no result is negative, and the kernels round in fewer steps.
    above_lowest = rescale(sums.total + lift.astype(np.int32), factor)
    return Quantized(target.saturate(above_lowest + np.int32(lowest), bounds), target)


def _excess_bits(largest_sum: float) -> int:
    """How far terms must be shifted for their sum to leave half of int32 free."""
    return max(math.ceil(math.log2(max(largest_sum, 1))) - 30, 0)


def _coarsened(x: Quantized, bits: int) -> Quantized:
    if not bits or x.affine.dtype == np.int8:
        return x
    integers = ((x.integers.astype(np.int32) + (1 << bits - 1)) >> bits).astype(np.int16)
    return Quantized(integers, replace(x.affine, scale=x.affine.scale * 2**bits))


def _weighted(layer: Layer, x: Quantized) -> _Sums:
    assert layer.weights
    weights = layer.weights.numbers()
    largest = np.abs(weights).max(layer.summed_axes, keepdims=True)
    most = 127 * (np.abs(weights).sum(layer.summed_axes, keepdims=True) / np.maximum(largest, 1e-300)).max()
    x = _coarsened(x, _excess_bits(most * x.affine.reach))
    gain, offset = (np.broadcast_to(c, layer.channel_shape).reshape(largest.shape) for c in (layer.gain, layer.offset))
    # A channel with tiny weights gets a scale at which its bias still fits.
    scales = np.maximum(largest * np.abs(gain) / 127, np.abs(offset) / (x.affine.scale * 2**29))
    scales = np.maximum(scales, 1e-30)
    integers = jnp.asarray(np.round(weights * gain / scales).astype(np.int8)).astype(np.int32)
    operands = [integers if value is layer.weights else x.affine.centre(x.integers) for value in layer.head.inputs]
    (total,) = layer.head.apply(*operands, **_INTEGER_PRODUCT)
    step = x.affine.scale * scales.reshape(layer.channel_shape)
    bias = np.round(offset.reshape(step.shape) / step).astype(np.int32)
    return _Sums(total + bias if bias.any() else total, step)


def _product(layer: Layer, a: Quantized, b: Quantized) -> _Sums:
    terms = math.prod(layer.inputs[0].shape[axis] for axis in layer.head.params["dimension_numbers"][0][0])
    excess = _excess_bits(terms * a.affine.reach * b.affine.reach)
    first = excess if b.affine.dtype == np.int8 else 0 if a.affine.dtype == np.int8 else excess // 2
    a, b = _coarsened(a, first), _coarsened(b, excess - first)
    (total,) = layer.head.apply(*(x.affine.centre(x.integers) for x in (a, b)), **_INTEGER_PRODUCT)
    return _Sums(total, a.affine.scale * b.affine.scale * layer.gain)
