"""Evaluate a program in fixed point: where values are rounded and saturated, and to which format."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from barejax.transforms.arrays import Tensor
from barejax.transforms.fixed_point import arithmetic as fx
from barejax.transforms.fixed_point.arithmetic import Fixed, Numbers
from barejax.transforms.fixed_point.formats import Format, Formats, as_pairs
from barejax.transforms.fixed_point.recursion import MOVES, SMALL, count, is_inexact
from barejax.transforms.fixed_point.tally import Tally, Tallying
from barejax.transforms.inliner import Node, Value

TINY = 16  # a tensor with no more elements stays as long as a sum is, and each element has its own format
EVERY_VALUE = -2  # the key of a tally that counts all saturation together

# A result that only one of these reads is not rounded first. A dense layer then rounds once, after bias and ReLU.
_EXACT_USERS = {"add", "add_any", "sub", "neg", "abs", "max", "min", "reduce_sum", "sqrt", "rsqrt", "log"}

Rule = Callable[["Emitter", Node], Fixed | Tensor | list[Fixed] | list[Fixed | Array]]


@dataclass
class Record:
    """What a walk did, for the report."""

    fractions: dict[Value, Numbers] = field(default_factory=dict)  # the coarsest that each value was rounded to
    formats: dict[Value, Format] = field(default_factory=dict)  # of the values that were cut to a word
    saturated: set[Value] = field(default_factory=set)
    sizes: dict[Value, Numbers] = field(default_factory=dict)  # the bound of what each holder was last given
    unreachable: list[tuple[Node, float]] = field(default_factory=list)  # comparisons, and their thresholds


class Emitter(Tallying[Any]):
    """The tally counts the elements that saturate."""

    def __init__(self, rules: Mapping[str, Rule], formats: Formats, tally: Tally) -> None:
        super().__init__(tally)
        self._rules, self.formats, self.record = rules, formats, Record()
        self._rows: dict[Value, Fixed] = {}

    def apply(self, node: Node) -> Sequence[Fixed | Tensor]:
        if not any(map(is_inexact, node.inputs + node.outputs)):
            return super().apply(node)
        results = self._rules[node.name](self, node)
        return results if isinstance(results, list) else [results]

    # Operands

    def by_element(self, node: Node) -> bool:
        """Whether each element of the node's result may have a format of its own."""
        size = max(map(count, node.outputs))
        if size <= TINY or size > SMALL:
            return size <= TINY
        given = [self.read(x) for x in node.inputs if is_inexact(x) and not x.is_constant]
        is_spread = any(x.fraction.ndim and (node.name in MOVES or np.ptp(x.fraction) >= 8) for x in given)
        return is_spread or node.outputs[0] in self.formats.recursion.values

    def read(self, value: Value) -> Any:
        """A Fixed if the value is inexact, and otherwise an array."""
        if value.is_constant and is_inexact(value):
            return fx.constant(as_pairs(value.evaluate()), by_element=count(value) <= SMALL)
        return super().read(value)

    def operand(self, value: Value, node: Node, by_element: bool | None = None) -> Fixed:
        """With one format, unless the node's result has one for each element."""
        x = self.read(value)
        if self.by_element(node) if by_element is None else by_element:
            return x
        return fx.constant(as_pairs(value.evaluate()), by_element=False) if value.is_constant else fx.uniform(x)

    def tamed(self, value: Value, slack: int) -> Fixed:
        """Saturated to what calibration expects, where its bounds are more than `slack` bits wider than that."""
        if value.is_constant or self.formats.is_probing and slack >= 0:
            return self.read(value)
        key: Any = value, slack
        if key not in self.values:
            self.values[key] = self._tame(value, self.read(value), max(slack, 0))
        return cast(Fixed, self.values[key])

    def _tame(self, value: Value, x: Fixed, slack: int) -> Fixed:
        reach = self.formats.reach(value)
        wanted = np.maximum(fx.exponent_of(reach) + x.fraction, 1)
        is_loose = (x.bits > wanted + slack) & (reach > 0)
        if not is_loose.any():
            return x
        limit = 1 << fx.compact(np.where(is_loose, wanted, np.maximum(x.bits, 1)), x.is_zero)
        return fx.clip(x, -limit, limit - 1, self.noting(value))

    def factor(self, value: Value, node: Node, by_element: bool | None = None) -> Fixed:
        """For an operation that keeps only the top bits of its operand."""
        if value.is_constant:
            return self.operand(value, node, by_element)
        # On an FPGA, saturation within a recursion would lengthen the path that limits the clock.
        x = self.tamed(value, max(self.formats.path(node.outputs[0]).slack, value in self.formats.recursion.values))
        return x if (self.by_element(node) if by_element is None else by_element) else fx.uniform(x)

    def addends(self, node: Node, by_element: bool | None = None) -> list[Fixed]:
        """The inexact operands. A constant gets the precision of the others, and an infinity lies beyond them all."""
        path, values = self.formats.path(node.outputs[0]), [x for x in node.inputs if is_inexact(x)]
        by_element = self.by_element(node) if by_element is None else by_element
        found = {x: self.tamed(x, path.room - min(path.bits, 24)) for x in values if not x.is_constant}
        found = {value: x if by_element else fx.uniform(x) for value, x in found.items()}
        beyond = 2 * max([self.formats.reach(node.outputs[0]).max(), *(x.size.max() for x in found.values())])
        finest = max((x.fraction.max() for x in found.values()), default=-2000)

        def constant(value: Value) -> Fixed:
            real = np.nan_to_num(as_pairs(value.evaluate()).astype(np.float64), posinf=beyond, neginf=-beyond)
            x = fx.constant(real, by_element=by_element)
            return fx.rescale(x, np.minimum(x.fraction, np.maximum(finest, x.fraction + path.bits - 1 - x.bits)))

        return [constant(x) if x.is_constant else found[x] for x in values]

    # Results

    def noting(self, value: Value) -> fx.Note:
        def note(outside: Array) -> None:
            self.record.saturated.add(value)
            for key in {value.number, EVERY_VALUE} & self.state.keys():
                self.state[key] += jnp.sum(outside, dtype=self.state[key].dtype)

        return note

    def rounded(self, value: Value, x: Fixed, is_listed: bool = True) -> Fixed:
        """Record that `value` is used as `x`."""
        fraction = np.where(x.is_zero, x.fraction.max(), x.fraction)
        if np.ndim(fraction) and fraction.shape != value.shape:
            fraction = fraction.min()
        self.record.fractions[value] = np.minimum(self.record.fractions.get(value, fraction), fraction)
        if is_listed:
            self.record.formats[value] = Format(fx.compact(fraction), int(fx.magnitude_bits(x).max()) + 1)
        return x

    def write(self, value: Value, x: Fixed | Tensor) -> None:
        if isinstance(x, Fixed):
            if value.producer and value.producer.name not in MOVES:
                self.rounded(value, x, is_listed=False)
            if count(value) > TINY and value not in self.formats.recursion.values:
                x = self._in_memory(value, x)
            elif x.data.dtype == np.int64:
                x = replace(x, data=x.working())
        super().write(value, x)

    def _in_memory(self, value: Value, x: Fixed) -> Fixed:
        path, (first, *others) = self.formats.path(value), value.users or [None]
        if x.fits(path.bits):
            return x.stored(path.bits)
        if not others and (first is None or first.name in _EXACT_USERS):
            return x
        x = self._tame(value, x, min(path.slack, 1))
        fraction = x.fraction - np.maximum(x.bits - (path.bits - 1), 0)
        return self.rounded(value, fx.saturate(x, fraction, path.bits))

    def pack(self, holder: Value, source: Value) -> Array:
        if not is_inexact(holder):
            return jnp.asarray(self.read(source))
        x = self.read(source)
        self.record.sizes[holder], form = x.size, self.formats.held(holder, x)
        if source.is_constant:
            x = fx.quantize(as_pairs(source.evaluate()), form.fraction, fx.word_limits(form.bits)).stored(form.bits)
        else:
            rounds = self.formats.path(holder).rounds(form.bits)
            x = fx.saturate(x, form.fraction, form.bits, rounds, self.noting(holder))
        return jnp.asarray(x.data)

    def unpack(self, holder: Value, packed: Any) -> Fixed | Tensor:
        if holder in self._rows:
            return replace(self._rows[holder], data=packed)
        if not is_inexact(holder):
            return packed
        form = self.formats.held(holder)
        return self.rounded(holder, Fixed(packed, form.fraction, *fx.word_limits(form.bits)))

    def rows(self, holder: Value, source: Value) -> fx.Data:
        if not is_inexact(source):
            return self.read(source)
        x = self.read(source)
        if source.is_constant:
            bits = self.formats.path(holder).bits
            x = fx.constant(as_pairs(source.evaluate()), bits, by_element=False).stored(bits)
        self._rows[holder] = x = fx.uniform(x)
        return x.data


def union(values: Sequence[Fixed], data: fx.Data) -> Fixed:
    """`data` has elements of aligned `values`."""
    low, high = (
        functools.reduce(np.minimum, [x.low for x in values]),
        functools.reduce(np.maximum, [x.high for x in values]),
    )
    return Fixed(data, values[0].fraction, low, high)
