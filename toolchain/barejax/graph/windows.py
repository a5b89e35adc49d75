"""Reads a contraction with constants, in any layout, as a window that slides over rows and columns of channels."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from barejax.graph.builder import GraphBuilder
from barejax.graph.ir import Node, Value, axes, axis_symbols
from barejax.graph.layer import Slide
from barejax.support import affine
from barejax.support.affine import Affine, Index, Symbol


@dataclass(frozen=True)
class _Axis:
    """A step along it is `step` along a dimension of the operand."""

    slide: Slide = Slide()
    dimension: int = 0
    step: int = 0
    position: Symbol | None = None
    tap: Symbol | None = None

    @property
    def has_window(self) -> bool:
        return self.slide.size > 1 or self.slide.is_padded


@dataclass(frozen=True)
class Windows:
    node: Node
    batch: list[_Axis]
    rows: _Axis
    columns: _Axis
    depth: _Axis  # the operand's channels
    channels: list[Symbol]  # the result's
    origin: tuple[int, ...]

    @property
    def spread(self) -> int:
        return math.prod(map(_extent, self.channels[1:])) if self.depth.position else 0

    def operand(self, graph: GraphBuilder, x: Value) -> Value:
        counts = [axis.slide.count for axis in self.batch]
        inner = (self.rows, self.columns, self.depth)
        shape = (math.prod(counts), *(axis.slide.length for axis in inner))
        image, *rest = axes(shape)
        index: list[Index] = list(self.origin)
        for axis, number in zip(self.batch, affine.unflatten(image, counts)):
            index[axis.dimension] += (number * axis.slide.stride - axis.slide.before) * axis.step
        for axis, number in zip(inner, rest):
            index[axis.dimension] += number * axis.step
        return graph.view(x, shape, index)

    def weights(self) -> np.ndarray:
        taps = [axis.tap for axis in (self.rows, self.columns, self.depth)]
        order = [*self.channels, *taps]
        extents = [_extent(symbol) for symbol in order]
        grid = {symbol: steps for symbol, steps in zip(order, np.ix_(*map(np.arange, extents))) if symbol}
        constant = self.node.operands[1].constant
        assert constant is not None
        picked = constant[tuple(affine.evaluate(part, grid) for part in self.node["rhs"])]
        return np.broadcast_to(picked, extents).reshape(-1, *extents[-3:]).astype(np.int64)

    def position(self, at: tuple[Index, ...]) -> tuple[Index, ...]:
        """Where the layer puts the contraction's element `at`."""
        values: dict[Symbol | None, Index] = dict(zip(axis_symbols(self.node.result.shape), at))
        groups = [axis.position for axis in self.batch], [self.rows.position], [self.columns.position], self.channels
        return tuple(affine.flatten([values.get(s, 0) for s in group], [*map(_extent, group)]) for group in groups)


def _extent(symbol: Symbol | None) -> int:
    return symbol.high + 1 if symbol else 1


def _terms(part: Index) -> dict[Symbol, int]:
    return {symbol: affine.coefficient(part, symbol) or 0 for symbol in affine.symbols(part)}


def _axis(node: Node, dimension: int, position: Symbol | None, tap: Symbol | None) -> _Axis:
    """If nothing else moves along the dimension, the axis is all of it. Otherwise it is just what is read."""
    part = node["lhs"][dimension]
    terms = _terms(part)
    stride, dilation = (terms[symbol] if symbol else 0 for symbol in (position, tap))
    if terms.keys() <= {position, tap}:
        length, before = affine.high(node.operands[0].shape[dimension]), -_constant(part)
        slide = Slide(length, _extent(position), _extent(tap), stride or 1, dilation or 1, before)
        return _Axis(slide, dimension, 1, position, tap)
    step = math.gcd(stride, dilation)
    length = ((_extent(position) - 1) * stride + (_extent(tap) - 1) * dilation) // step + 1
    slide = Slide(length, _extent(position), _extent(tap), stride // step or 1, dilation // step or 1)
    return _Axis(slide, dimension, step, position, tap)


def _constant(part: Index) -> int:
    return part.constant if isinstance(part, Affine) else part


def find_windows(node: Node) -> Windows | None:
    """For a contraction of static shapes whose second operand is a constant."""
    rank, parts = len(node.result.shape), [_terms(part) for part in node["lhs"]]
    symbols = axis_symbols((*node.result.shape, *node["reduced"]))
    outputs, summed = ([symbol for symbol in group if symbol.high] for group in (symbols[:rank], symbols[rank:]))
    of_weights = {symbol for part in node["rhs"] for symbol in affine.symbols(part)}
    dimension_of = {symbol: d for d, terms in enumerate(parts) for symbol in terms}
    steps = {symbol: step for terms in parts for symbol, step in terms.items()}
    pixels = [symbol for symbol in outputs if symbol not in of_weights]
    groups = [symbol for symbol in outputs if symbol in of_weights and symbol in steps]
    is_plain = len(steps) == sum(map(len, parts)) and min(steps.values(), default=0) > 0
    if not is_plain or steps.keys() != {*pixels, *groups, *summed} or len(groups) > 1:
        return None

    origin, extents = [_constant(part) for part in node["lhs"]], affine.static(node.operands[0].shape)
    ends = [start + sum(step * s.high for s, step in terms.items()) for start, terms in zip(origin, parts)]
    padded = {d for d, extent in enumerate(extents) if origin[d] < 0 or ends[d] >= extent}

    def may_pair(position: Symbol, tap: Symbol) -> bool:
        together = parts[dimension_of[tap]]
        return position in together and (len(together) == 2 or steps[position] % steps[tap] == 0)

    def must_slide(tap: Symbol) -> bool:
        overlaps = any(may_pair(p, tap) and steps[tap] * _extent(tap) > steps[p] for p in pixels)
        return overlaps or dimension_of[tap] in padded

    channel = next(iter(groups or [tap for tap in reversed(summed) if not must_slide(tap)]), None)
    taps = sorted((tap for tap in summed if tap is not channel), key=lambda tap: -steps[tap])
    found = []
    for position in pixels:
        tap = next((tap for tap in taps if may_pair(position, tap)), None)
        taps = [other for other in taps if other is not tap]
        found.append(_axis(node, dimension_of[position], position, tap))
    found += [_axis(node, dimension_of[tap], None, tap) for tap in taps]
    whole = {axis.dimension for axis in found if parts[axis.dimension].keys() <= {axis.position, axis.tap}}
    found.sort(key=lambda axis: axis.dimension)
    while sum(axis.has_window for axis in found[:-2]) and not all(axis.has_window for axis in found[-2:]):
        found.insert(0, found.pop(-1 if not found[-1].has_window else -2))
    if padded - whole or any(axis.has_window for axis in found[:-2]):
        return None
    if len(found) == 1 and found[0].slide.count == 1:
        found.append(_Axis())
    *batch, rows, columns = [_Axis()] * (2 - len(found)) + found
    depth = _Axis()
    if channel:
        roles = (channel, None) if groups else (None, channel)
        depth = _Axis(Slide(_extent(channel)), dimension_of[channel], steps[channel], *roles)
    channels = groups + [symbol for symbol in outputs if symbol not in steps]
    return Windows(
        node, batch, rows, columns, depth, channels, tuple(x * (d not in whole) for d, x in enumerate(origin))
    )
