"""Evaluate a program in fixed point: where values are rounded, and to which format."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.fixed_point.arithmetic import Fixed
from barejax.transforms.fixed_point.tally import Tally, Tallying
from barejax.transforms.inliner import Node, Value

# A result that only one of these reads is not rounded first. A dense layer then rounds once, after bias and ReLU.
_EXACT_USERS = {"add", "add_any", "sub", "neg", "abs", "max", "min", "reduce_sum", "result"}

Rule = Callable[["Emitter", Node], Any]


class Emitter(Tallying):
    """The tally counts the elements that saturate. `formats` collects the fractional bits in effect."""

    def __init__(self, rules: Mapping[str, Rule], bits: int, fractions: Mapping[int, int], tally: Tally) -> None:
        super().__init__(tally)
        self._rules, self.bits, self._fractions = rules, bits, fractions
        self.formats: dict[Value, int] = {}

    def fraction(self, step: Node) -> int:
        """What calibration chose for the step's result."""
        return self._fractions[step.outputs[0].number]

    def read(self, tensor: Value) -> Any:
        if not tensor.is_constant or not tensor.is_float:
            return super().read(tensor)
        fixed = fx.quantize_to_word(tensor.evaluate(), self.bits)
        if np.unique(tensor.evaluate()).size > 1:
            self.formats[tensor] = fixed.fraction
        return fixed

    def read_addends(self, step: Node, exactly: bool = False) -> list[Fixed]:
        """The float operands. A constant gets the precision of the others, and an infinity lies beyond them all."""
        tensors = [tensor for tensor in step.inputs if tensor.is_float]
        others = [self.read(tensor) for tensor in tensors if not tensor.is_constant]
        if step.outputs[0].is_float:
            others.append(Fixed(None, self.fraction(step), *fx.word_limits(self.bits)))
        reach = max(x.magnitude_bits - x.fraction for x in others) + 1

        def constant(values: np.ndarray) -> Fixed:
            sizes = np.abs(values.astype(np.float64))
            whole_bits = reach if exactly else max(reach, math.frexp(sizes[np.isfinite(sizes)].max(initial=0))[1] + 1)
            fraction = min(max(x.fraction for x in others), fx.WIDEST - 2 - whole_bits)
            limit = 1 << whole_bits + fraction
            if not exactly:
                return fx.quantize(values, fraction, (-limit, limit))
            # To a comparison, anything strictly between two steps is as good as the point halfway.
            steps = np.ldexp(values.astype(np.float64), fraction)
            return fx.quantize(
                np.ldexp(np.floor(steps) + np.ceil(steps), -fraction - 1), fraction + 1, (-2 * limit, 2 * limit)
            )

        return [self.read(tensor) if not tensor.is_constant else constant(tensor.evaluate()) for tensor in tensors]

    def saturate(self, tensor: Value, x: Fixed, fraction: int) -> Fixed:
        """Round to `fraction` bits, and saturate to a word."""
        x, (low, high) = fx.approach(x, fraction, self.bits), fx.word_limits(self.bits)
        if tensor.number in self.state and not x.fits(self.bits):
            data = x.working(low, high)
            self.state[tensor.number] += jnp.sum((data < low) | (data > high), dtype=np.int64)
        return fx.clip(x, low, high).stored(self.bits)

    def write(self, tensor: Value, value: Any) -> None:
        if isinstance(value, Fixed) and value.fits(self.bits):
            value = value.stored(self.bits)
        elif isinstance(value, Fixed) and not (
            len(tensor.users) == 1 and (tensor.users[0].name if tensor.users[0] else "result") in _EXACT_USERS
        ):
            self.formats[tensor] = min(value.fraction, self._fractions[tensor.number])
            value = self.saturate(tensor, value, self.formats[tensor])
        super().write(tensor, value)

    def pack(self, holder: Value, source: Value) -> Array:
        if not holder.is_float:
            return jnp.asarray(self.read(source))
        self.formats[holder] = fraction = self._fractions[holder.number]
        if source.is_constant:
            return jnp.asarray(
                fx.quantize(source.evaluate(), fraction, fx.word_limits(self.bits)).stored(self.bits).data
            )
        return self.saturate(holder, self.read(source), fraction).data

    def unpack(self, holder: Value, array: Array) -> Any:
        return Fixed(array, self._fractions[holder.number], *fx.word_limits(self.bits)) if holder.is_float else array

    def apply(self, step: Node) -> Sequence[Any]:
        if not any(tensor.is_float for tensor in step.inputs + step.outputs):
            return step.apply(*map(self.read, step.inputs))
        results = self._rules[step.name](self, step)
        return results if isinstance(results, list) else [results]
