"""A contraction, with its axes sorted by the operands that depend on them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from barejax.graph.ir import Node, axis_symbols
from barejax.loops import intrinsics
from barejax.loops.builder import Builder
from barejax.loops.scalar import Scalar
from barejax.loops.tensors import Computed, Constant, Position, Registers, Stored, Tensor, assume_inside, at_or
from barejax.support import affine
from barejax.support.affine import Index, Shape, Symbol

Point: TypeAlias = "Mapping[Symbol, Index]"  # a value for some of the axes
Finish: TypeAlias = "Callable[[Position, Scalar], None]"  # takes each sum, and stores what follows from it


@dataclass(frozen=True)
class Axes:
    """Several axes that one number counts through."""

    symbols: tuple[Symbol, ...]

    @property
    def extents(self) -> tuple[int, ...]:
        return tuple(symbol.high + 1 for symbol in self.symbols)

    @property
    def size(self) -> int:
        return math.prod(self.extents)

    def point(self, number: Index) -> dict[Symbol, Index]:
        return dict(zip(self.symbols, affine.unflatten(number, self.extents)))

    def __getitem__(self, part: slice) -> Axes:
        return Axes(self.symbols[part])


@dataclass(frozen=True)
class Operand:
    tensor: Tensor
    index: tuple[Index, ...]
    filler: int | None = None  # its value outside the tensor, if it is read there

    @functools.cached_property
    def symbols(self) -> set[Symbol]:
        return {symbol for part in self.index for symbol in affine.symbols(part)}

    @property
    def padded_parts(self) -> list[Index]:
        """The parts of the index that can leave the tensor."""
        pairs = zip(self.index, self.tensor.shape)
        return [part for part, extent in pairs if affine.low(part) < 0 or affine.high(part) >= affine.low(extent)]

    def position(self, point: Point) -> Position:
        return tuple(affine.substitute(part, point) for part in self.index)

    def at(self, point: Point) -> Scalar:
        if self.filler is None:
            return self.tensor.at(assume_inside(self.position(point), self.tensor.shape))
        return at_or(self.tensor, self.position(point), self.tensor.builder.constant(self.filler, self.tensor.dtype))

    def address(self, point: Point) -> Index:
        """Where the element is in its buffer or, for a tensor that has none, would be."""
        position = assume_inside(self.position(point), self.tensor.shape)
        if isinstance(self.tensor, Stored):
            return self.tensor.address(position)
        return affine.flatten(position, self.tensor.shape)

    def stride(self, axes: Axes) -> int | None:
        """How far apart the elements are that `axes` counts through, if evenly."""
        counter = Symbol("k", 0, axes.size - 1)
        return affine.coefficient(self.address(axes.point(affine.of(counter))), counter)

    def values(self, *groups: Axes) -> np.ndarray:
        """A constant's elements, with a dimension for each group of axes."""
        assert isinstance(self.tensor, Constant)
        symbols = [symbol for group in groups for symbol in group.symbols]
        extents = [symbol.high + 1 for symbol in symbols]
        grid = dict(zip(symbols, np.ix_(*map(np.arange, extents))))
        picked = self.tensor.array[tuple(affine.evaluate(part, grid) for part in self.index)]
        return np.broadcast_to(picked, extents).reshape([group.size for group in groups])


@dataclass(frozen=True)
class Contraction:
    builder: Builder
    dtype: np.dtype
    shape: Shape
    reduced: Shape
    lhs: Operand
    rhs: Operand

    @classmethod
    def of(cls, node: Node, operands: Sequence[Tensor]) -> Contraction:
        lhs, rhs = Operand(operands[0], node["lhs"], node["filler"]), Operand(operands[1], node["rhs"])
        return cls(operands[0].builder, node.result.dtype, node.result.shape, node["reduced"], lhs, rhs)

    @functools.cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        return axis_symbols((*self.shape, *self.reduced))

    def _outputs(self, keep: Callable[[Symbol], bool]) -> Axes:
        return Axes(tuple(symbol for symbol in self.symbols[: len(self.shape)] if symbol.high and keep(symbol)))

    @property
    def rows(self) -> Axes:
        return self._outputs(lambda symbol: symbol not in self.rhs.symbols)

    @property
    def columns(self) -> Axes:
        return self._outputs(lambda symbol: symbol in self.rhs.symbols and symbol not in self.lhs.symbols)

    @property
    def batch(self) -> Axes:
        return self._outputs(lambda symbol: symbol in self.rhs.symbols and symbol in self.lhs.symbols)

    @property
    def depth(self) -> Axes:
        return Axes(tuple(symbol for symbol in self.symbols[len(self.shape) :] if symbol.high))

    @property
    def has_weights(self) -> bool:
        return isinstance(self.rhs.tensor, Constant)

    def position(self, point: Point) -> Position:
        return tuple(point.get(symbol, 0) for symbol in self.symbols[: len(self.shape)])

    def product(self, a: Scalar, b: Scalar) -> Scalar:
        return intrinsics.multiply(a.astype(self.dtype), b.astype(self.dtype))

    def term(self, position: Sequence[Index]) -> Scalar:
        point = dict(zip(self.symbols, position))
        return self.product(self.lhs.at(point), self.rhs.at(point))

    def unrolled(self) -> Tensor:
        """Straight-line code. The operand with more values is passed through once, and the other stays in registers."""
        by_columns = _count_values(self.rhs.tensor) > _count_values(self.lhs.tensor)
        outer = (self.columns if by_columns else self.rows).symbols
        positions = list(np.ndindex(affine.static(self.shape)))
        order = sorted(positions, key=lambda at: [i for i, symbol in zip(at, self.symbols) if symbol in outer])
        sums = {position: self.unrolled_sum(position) for position in order}
        return Registers(self.builder, self.shape, [sums[position] for position in positions])

    def by_element(self) -> Tensor:
        """The same code, for a reader that stores each result as it comes."""
        result = Computed(self.builder, self.dtype, self.shape, self.unrolled_sum)
        result.in_registers, result.flat, result.has_vector_form = affine.high(result.size), False, False
        return result

    def unrolled_sum(self, position: Position) -> Scalar:
        terms = [self.term((*position, *inner)) for inner in np.ndindex(affine.static(self.reduced))]
        return functools.reduce(Scalar.__add__, terms, self.builder.constant(0, self.dtype))


def _count_values(tensor: Tensor) -> int:
    with tensor.builder.inside([]):  # the code is thrown away
        elements = {tensor.at(position) for position in np.ndindex(affine.static(tensor.shape))}
    return sum(element.constant is None for element in elements)
