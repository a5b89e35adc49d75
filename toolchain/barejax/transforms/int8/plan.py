"""Decides which layers are computed in integers, and the width and scale of each tensor between them."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from barejax.support.jax_internals import scan_counts
from barejax.transforms.inliner import Node, Value
from barejax.transforms.int8.affine import Affine
from barejax.transforms.int8.calibration import Range, Traced, united
from barejax.transforms.int8.layer import Layer, kept_operand
from barejax.transforms.int8.recognition import PRODUCTS, find_layers
from barejax.transforms.int8.tables import Table

# A tensor whose range is this many times its RMS value keeps 23 dB in 8 bits, and 35 dB.
_WIDEST_IN_A_BYTE, _NOISE_OF_A_PRODUCT = 64, 16


@dataclass(frozen=True, order=True)
class Width:
    bits: int
    symmetric: bool = False  # no zero point, as the product of two activations needs


BYTE, SYMMETRIC_BYTE, HALFWORD = Width(8), Width(8, True), Width(16, True)


@dataclass(frozen=True)
class Settings:
    halfwords: bool = False  # for every activation
    integer_ports: bool = False
    states: tuple[tuple[int, int], ...] = ()  # each is an input, and the result that replaces it


def _passes(node: Node) -> Iterator[tuple[Value, Value]]:
    """Each value that a loop or a branch hands on, with the variable or the result that it becomes."""
    if node.name == "cond":
        for body in node.bodies:
            yield from zip(body.outputs, node.outputs)
    elif node.bodies:
        body = node.bodies[-1]
        count = scan_counts(node.params)[1] if node.name == "scan" else len(body.inputs)
        yield from zip(node.inputs[len(node.inputs) - len(body.inputs) :], body.inputs)
        yield from zip(body.outputs[:count], body.inputs)
        yield from zip(body.inputs[:count] + body.outputs[count:], node.outputs)


def _spread(start: Iterable[Value], steps: Sequence[tuple[Iterable[Value], Value]]) -> set[Value]:
    """The values that follow from `start`, where each step leads from any of its sources."""
    reached, count = set(start), -1
    while count != len(reached):
        count = len(reached)
        reached.update(result for sources, result in steps if not reached.isdisjoint(sources))
    return reached


class Plan:
    def __init__(self, traced: Traced, ranges: Mapping[Value, Range], settings: Settings) -> None:
        self.traced, self.settings = traced, settings
        self.ranges = {value: seen for value, seen in ranges.items() if seen.is_finite}
        self.widths: dict[Value, Width] = {}  # of the tensors that some integer layer reads
        self._candidates, self.tables = find_layers(traced.nodes, self.ranges)
        self._keeps = [(x, y) for node in traced.nodes if (x := kept_operand(node)) for y in node.outputs]
        self._passes = [(x, y) for node in traced.nodes for x, y in _passes(node) if y in self.ranges]
        self._find_origins()
        self.layers = self._choose()
        self._narrow_products()
        self._share_ranges()
        heads = {layer.head for layer in self.layers}
        self.float_products = [node for node in traced.nodes if node.name in PRODUCTS and node not in heads]

    def affine(self, value: Value, finest: float = 0.0, width: Width | None = None) -> Affine:
        width, seen = width or self.widths.get(value, HALFWORD), self.ranges[value]
        table = self._only_table(value) if width == BYTE else None
        return Affine.covering(table.seen_bounds if table else seen.bounds, finest, width.bits, width.symmetric)

    @functools.cached_property
    def ports(self) -> tuple[list[Affine | None], list[Affine | None]]:
        def form(value: Value, width: Width) -> Affine | None:
            if not self.settings.integer_ports or value not in self.ranges:
                return None
            return self.affine(value, width=HALFWORD if self.needs_halfwords(value) else width)

        body, states = self.traced.body, dict(self.settings.states)
        inputs = [form(x, HALFWORD if i in states else self.widths.get(x, BYTE)) for i, x in enumerate(body.inputs)]
        outputs = [form(value, BYTE) for value in body.outputs]
        for i, j in states.items():
            outputs[j] = inputs[i]
        return inputs, outputs

    def needs_halfwords(self, value: Value) -> bool:
        return self.settings.halfwords or self.ranges[value].crest > _WIDEST_IN_A_BYTE

    def is_carried_as_integers(self, holder: Value) -> bool:
        return holder in self.widths and holder in self._integral

    def _only_table(self, value: Value) -> Table | None:
        tables = (self.tables[x] for x in self.layers if x.kind == "table" and x.inputs[0] is value)
        return next((table for table in tables if set(value.users) <= set(table.layer.nodes)), None)

    def _find_origins(self) -> None:
        """Integers are worth it only after a product with weights, or an integer port."""
        body, moves = self.traced.body, [([x], y) for x, y in self._keeps + self._passes]
        # A scan over layers slices their weights from a constant.
        stacked = _spread((x for x, _ in self._passes if x.is_constant and x.aval.ndim > 2), moves)
        weighted = [x.output for x in self._candidates if x.weights or x.kind == "product" and stacked & {*x.inputs}]
        everything = [(node.inputs, y) for node in self.traced.nodes if not node.bodies for y in node.outputs]
        derived = _spread(weighted, everything + moves)
        # Weights that are arguments would be quantised in every call.
        self._candidates = [
            x for x in self._candidates if x.kind != "product" or x.output in weighted or derived >= {*x.inputs}
        ]
        layers = [(x.inputs, x.output) for x in self._candidates if x.kind != "variance"]
        products = [x.output for x in self._candidates if x.weights or x.kind == "product"]
        ports = [value for value in body.inputs if value in self.ranges] * self.settings.integer_ports
        self._integral = _spread(products + ports, layers + moves)
        # What a gate lets through is often a state, which small errors would add up in.
        gates = _spread((x.output for x in self._candidates if _is_gate(x)), [([x], y) for x, y in self._keeps])
        gated = [x.output for x in self._candidates if x.kind == "multiply" and _is_gated(x, gates)]
        sums = [(x.inputs, x.output) for x in self._candidates if x.kind in ("add", "subtract", "scale")]
        self._gated = _spread(gated, sums) & self._integral

    def _choose(self) -> list[Layer]:
        """Backwards from the products. A result that only float operations read is not rounded on the way."""
        chosen: set[Layer] = set()
        body, before = self.traced.body, None
        if self.settings.integer_ports:
            for value in body.inputs + body.outputs:
                self._want(value, BYTE)
            for i, j in self.settings.states:
                self._want(body.inputs[i], HALFWORD)
                self._want(body.outputs[j], HALFWORD)
        while before != (before := (len(chosen), dict(self.widths))):
            for layer in reversed(self._candidates):
                if self._is_worth_it(layer):
                    chosen.add(layer)
                    for value in layer.inputs:
                        self._want(value, self._needed(layer, value))
            for source, result in reversed(self._keeps + self._passes):
                if result in self.widths:
                    self._want(source, self.widths[result])
        return [layer for layer in self._candidates if layer in chosen]

    def _want(self, value: Value, width: Width) -> None:
        if value in self.ranges:
            self.widths[value] = max(self.widths.get(value, BYTE), HALFWORD if self.needs_halfwords(value) else width)

    def _is_worth_it(self, layer: Layer) -> bool:
        if layer.weights or layer.kind == "product" or layer.output in self._gated:
            return True
        if layer.kind in ("pool", "variance") and layer.output not in self.widths:  # a statistic, which stays in float
            return layer.inputs[0] in self.widths and layer.inputs[0] in self._integral
        return layer.output in self.widths and layer.output in self._integral

    def _needed(self, layer: Layer, value: Value) -> Width:
        if layer.weights or layer.kind == "product":
            return BYTE if layer.weights else SYMMETRIC_BYTE
        if layer.kind == "multiply" and not self._integral >= set(layer.inputs):
            return HALFWORD  # a normalisation, which magnifies the small rows
        is_fine = self.widths.get(layer.output, HALFWORD) == HALFWORD or layer.output in self._gated
        return HALFWORD if is_fine or layer.kind == "table" and self.tables[layer].is_steep else BYTE

    def _narrow_products(self) -> None:
        """The quickest kernels give bytes. They serve where that adds no more error than the operands have brought."""
        for layer in self.layers:
            value = layer.output
            if layer.weights and self.widths.get(value) == HALFWORD and not self.settings.halfwords:
                is_fine = self.needs_halfwords(layer.inputs[0]) or self.ranges[value].crest > _NOISE_OF_A_PRODUCT
                self.widths[value] = HALFWORD if is_fine else BYTE

    def _share_ranges(self) -> None:
        """A state has one range wherever it goes, so that nothing is rescaled on the way round."""
        body = self.traced.body
        pairs = [(x, y) for x, y in self._passes if y.name == "loop variable" or y.shape == x.shape]
        pairs += [(body.outputs[j], body.inputs[i]) for i, j in self.settings.states]
        for _ in range(2):
            for pair in pairs:
                if all(value in self.ranges for value in pair):
                    whole = united([self.ranges[value] for value in pair])
                    self.ranges.update({value: replace(whole, rms=self.ranges[value].rms) for value in pair})


def _is_gate(layer: Layer) -> bool:
    return layer.kind == "table" and layer.nodes[-1].name in ("logistic", "tanh")


def _is_gated(layer: Layer, gates: set[Value]) -> bool:
    return not gates.isdisjoint(layer.inputs) and layer.inputs[0].shape == layer.inputs[1].shape
